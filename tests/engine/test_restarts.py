"""One snapshot carries the windows, the baselines and the incidents over a restart."""

import tracemalloc
from dataclasses import replace

import numpy as np
import psutil
import pytest

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.saved import PartOf
from oddflow.console.store.folder import StateFolder
from oddflow.engine import snapshots
from oddflow.engine.engine import VISITING, Engine
from oddflow.engine.sequel import Tail
from oddflow.kinds import KINDS
from oddflow.kinds.simulating import simulations
from oddflow.lab.scenes.scenario import office_under_attack
from oddflow.runtime.state_saver import StateSaver
from tests.engine.test_engine import beacon, scan
from tests.kinds import toy
from tests.kinds.toy.detector import Listener
from tests.replaying import batches_of, final_alerts, new_site, written
from tests.stored import ids, save


def restarted(engine, kinds=KINDS):
    successor = Engine(kinds=kinds)
    successor.restore(snapshots.unpack(snapshots.pack(engine.snapshot())))
    return successor


@pytest.mark.parametrize("seed", range(2))
def test_restarts_change_no_alert_even_if_a_signal_comes_and_goes(tmp_path, seed):
    batches = batches_of(written(office_under_attack(seed, 50, 5, list(simulations())), tmp_path), batch_rows=100)
    engine, alerts = Engine(), {}
    for number, batch in enumerate(batches):
        alerts |= {alert.id: alert for alert in engine.step(batch)}
        if number % (len(batches) // 6) == 0:
            engine = restarted(engine, [*KINDS, toy.KIND] if number % 2 else KINDS)
    alerts |= {alert.id: alert for alert in engine.finish()}
    assert len(alerts) >= 5
    assert list(alerts.values()) == final_alerts(Engine(), batches)


@pytest.mark.parametrize("has_snapshot", [True, False])
@pytest.mark.parametrize("is_live", [True, False])
def test_older_traffic_after_a_restart_is_judged_as_from_a_cold_start(tmp_path, has_snapshot, is_live):
    def the_same_scan(start):
        site, traffic = new_site(start=start)
        scan(site, traffic.remote(), traffic.local(), ports=100)
        return batches_of(written(site, tmp_path))

    [newer] = final_alerts(engine := Engine(), the_same_scan(1_800_000_000), finish=False)
    older, engine = the_same_scan(1_799_999_000), restarted(engine) if has_snapshot else Engine()
    engine.resume([newer], is_live=is_live)
    misdated = [replace(newer, status="closed")] * is_live  # a live sensor's clock was wrong; a replay knows nothing
    assert final_alerts(engine, older) == [*misdated, *final_alerts(Engine(), older)]


@pytest.mark.parametrize(
    ("has_snapshot", "age"), [(True, None), (True, 60), (True, 100_000_000), (False, None), (False, 5000)]
)
def test_an_old_replay_into_a_live_folder_leaves_its_attack_to_carry_on(tmp_path, has_snapshot, age):
    def a_scan(seed, start):
        site, traffic = new_site(seed, start=start)
        scan(site, traffic.remote(), traffic.local(), seconds=100, ports=1000)
        return batches_of(written(site, tmp_path), batch_rows=1)

    def run(batches, is_live, saves=True):
        saver, engine = StateSaver(folder, database, Health(), 60), Engine()
        saver.attach(engine, is_live=is_live)
        save(database, *(alerts := final_alerts(engine, batches, finish=not is_live)))
        assert (VISITING in engine.status().warnings) == bool(has_snapshot and age and not is_live)
        if saves:
            saver.close()
        return alerts

    live, folder = a_scan(1, 1_800_000_000), StateFolder(tmp_path)
    with folder.open_database(create=True) as database:
        [attack] = run(live[:30], is_live=True, saves=has_snapshot)
        before = has_snapshot and folder.baselines.read_bytes()
        old = run(a_scan(2, 1_800_000_000 - age) if age else [], is_live=False)
        assert len(old) == bool(age) and ids(database, status="open") == [attack.id]
        assert not has_snapshot or folder.baselines.read_bytes() == before
        [after] = run(live[35:], is_live=True)
        assert (after.id, after.status) == (attack.id, "open") and after.last_seen > attack.last_seen


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_a_scan_across_two_restarts_closes_and_so_does_a_stored_twin(tmp_path, has_snapshot):
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local(), seconds=100, ports=1000)
    batches, engine, stored = batches_of(written(site, tmp_path), batch_rows=1), Engine(), {}
    for run in (batches[:30], batches[35:60], [*batches[65:], FlowBatch(batches[-1].until + 3_600_000)]):
        engine = restarted(engine) if has_snapshot else Engine()
        if len(stored) == 1:
            stored["twin"] = replace(*stored.values(), id="twin")
        engine.resume([alert for alert in stored.values() if alert.status == "open"])
        stored |= {alert.id: alert for alert in final_alerts(engine, run, finish=False)}
    assert [alert.status for alert in stored.values()] == ["closed", "closed"]


@pytest.mark.parametrize("snapshot_after", [None, 10, 30, 35])
def test_an_open_incident_carries_on_whether_the_store_or_the_snapshot_is_ahead(tmp_path, snapshot_after):
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local(), seconds=100, ports=1000)
    batches = batches_of(written(site, tmp_path), batch_rows=1)
    [stored], engine = final_alerts(Engine(), batches[:30], finish=False), Engine()
    if snapshot_after:
        final_alerts(engine, batches[:snapshot_after], finish=False)
        engine = restarted(engine)
    engine.resume([stored])
    [after] = final_alerts(engine, batches[35:])
    assert (after.id, after.first_seen, after.raised_at) == (stored.id, stored.first_seen, stored.raised_at)
    assert after.last_seen > stored.last_seen and after.status == "closed"


def test_a_resumed_incident_keeps_its_severity_whatever_its_sentence_says(tmp_path):
    site, traffic = new_site()
    beacon(site, host := traffic.local())
    scan(site, host, traffic.local(), after=200)
    batches = batches_of(written(site, tmp_path), batch_rows=1)
    early = [batch for batch in batches if batch.until < (site.start + 250) * 1000]
    stored = [replace(alert, summary="Reworded.") for alert in final_alerts(Engine(), early, finish=False)]
    assert [(alert.kind, alert.severity) for alert in stored] == [
        ("command_and_control", "medium"),
        ("port_scan", "medium"),
    ]
    engine = Engine()
    engine.resume(stored)
    after = {alert.id: alert.severity for alert in final_alerts(engine, batches[len(early) :])}
    assert after == {alert.id: "medium" for alert in stored}


def test_a_detector_that_cannot_read_its_state_fails_alone_until_the_next_snapshot(monkeypatch):
    monkeypatch.setattr(Listener, "snapshot", lambda _: {"old_name": np.zeros(1)})
    monkeypatch.setattr(Listener, "restore", lambda _, saved: saved["new_name"])
    with_toy = [*KINDS, toy.KIND]
    engine = restarted(Engine(kinds=with_toy), with_toy)
    assert engine.status().failing == ["toy"]
    engine.snapshot()
    assert (engine.status().failing, engine.status().failures) == ([], {"toy": 1})


@pytest.mark.parametrize("name", ["ways", "ways_places", "waiting"])
def test_windows_whose_indexes_disagree_are_refused(tmp_path, name):
    site, traffic = new_site()
    for _ in range(3):
        scan(site, traffic.remote(), traffic.local(), seconds=100, ports=1000)
    final_alerts(engine := Engine(), batches_of(written(site, tmp_path), batch_rows=1)[:32], finish=False)
    saved = engine.snapshot()
    assert len(saved[f"windows/pair/{name}"]) > 1
    saved[f"windows/pair/{name}"][:] = 0
    with pytest.raises(OddflowError, match="pair windows are damaged"):
        Engine().restore(saved)


def test_a_checkpoint_is_written_and_read_without_a_whole_copy(tmp_path):
    def pieces():
        return ((f"part/{number}", np.full(1 << 20, number)) for number in range(32))

    tracemalloc.start()
    with (tmp_path / "saved").open("w+b") as file:
        file.writelines(snapshots.packed(pieces()))
        file.seek(0)
        saved = PartOf(snapshots.opened(file), "part")
        assert [int(saved[name].sum()) >> 20 for name in saved] == list(range(32))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 << 20  # of 256 MB


def test_damage_anywhere_in_a_checkpoint_is_refused():
    whole = snapshots.pack(saved := {"rows": np.arange(500), "flag": np.array(True), "none": np.zeros((0, 3))})
    refused = 0
    for place in range(len(whole)):
        try:
            read = dict(snapshots.unpack(whole[:place] + bytes([whole[place] ^ 0x24]) + whole[place + 1 :]))
        except OddflowError:
            refused += 1
        else:  # a bit that means nothing
            np.testing.assert_equal(read, saved)
    assert refused > 0.9 * len(whole)


def test_a_checkpoint_that_fails_halfway_leaves_the_last_one(tmp_path, monkeypatch):
    folder, health = StateFolder(tmp_path), Health()
    with folder.open_database(create=True) as database:
        saver = StateSaver(folder, database, health, 60)
        saver.attach(Engine())
        saver.close()
        before = folder.baselines.read_bytes()
        monkeypatch.setattr(Tail, "snapshot", lambda _: 1 / 0)
        saver.close()
    assert folder.baselines.read_bytes() == before and list(health.failing) == ["checkpoint"]


def test_engines_that_come_and_go_give_their_memory_back(tmp_path):
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local(), ports=1000)
    batches, sizes = batches_of(written(site, tmp_path)), []
    for _ in range(6):
        final_alerts(Engine(), batches)
        sizes.append(psutil.Process().memory_info().rss)
    assert sizes[-1] - sizes[0] < 100 << 20
