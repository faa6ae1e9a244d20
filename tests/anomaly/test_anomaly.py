import io
import json
from pathlib import Path

import numpy as np
import pytest

from oddflow.anomaly import snapshot as anomaly_snapshot
from oddflow.anomaly.budget import SHARE, AlertBudget
from oddflow.anomaly.stage import Anomaly
from oddflow.common.alerts import milliseconds
from oddflow.common.durations import DAY_MS
from oddflow.common.errors import OddflowError
from oddflow.common.saved import from_json, to_json
from oddflow.common.settings import DetectionSettings
from oddflow.engine import snapshots
from oddflow.engine.engine import Engine
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from oddflow_detectors.registry import LIVE_SCORERS
from tests.replaying import alerts_of, batches_of, final_alerts, is_loud, new_site, text, written

HOUR, DAY = 3600, 86400
FORMAT_1 = Path(__file__).with_name("baselines-v1.npz")


def quiet_site(seconds, hosts=4, **options):
    """Hosts that each fetch something every few minutes."""
    site, traffic = new_site(1, seconds, **options)
    site.hosts, server = [traffic.local() for _ in range(hosts)], traffic.remote()
    for host in site.hosts:
        for time in site.dice.arrivals(site.start, site.end, int(seconds / 120)):
            traffic.connect(time, host, server, 443, protocols.alternating(site.dice.count(200, 900), 1200))
    return site, traffic


def small_office(seconds, seed=1):
    site, _ = new_site(seed, seconds)
    site.add_office(hosts=5)
    return site


def upload(site, host, after, megabytes=40):
    script = [Say(CLIENT, int(megabytes * 1e6)), Say(SERVER, 100)]
    site.traffic.connect(site.start + after, host, bytes([203, 0, 113, 9]), 443, script)


def scan(site, attacker, after):
    for port in range(1, 1001):
        site.traffic.knock(site.start + after + port / 100, attacker, site.hosts[0], port, "refuse")


def loud(alerts):
    return [alert for alert in alerts if is_loud(alert)]


def test_warm_up_is_visible(tmp_path):
    engine = Engine()
    assert engine.status().warm_up == {"baselines": 0, "ga-ldof": 0, "proximity": 0, "channels": 0}
    final_alerts(engine, batches_of(written(small_office(1200), tmp_path)))
    assert engine.status().warm_up == {"baselines": 1, "ga-ldof": 1, "proximity": 1, "channels": 1}


@pytest.mark.parametrize("stages", [None, ["baselines"], *(["baselines", name] for name in LIVE_SCORERS), ["lof"]])
def test_a_new_host_with_an_unknown_attack_is_judged_by_its_peers(tmp_path, stages):
    site, traffic = quiet_site(HOUR)
    scan(site, attacker := traffic.local(), 3000)
    settings = DetectionSettings(anomaly_stages=stages) if stages else None
    [alert] = loud(alerts_of(written(site, tmp_path), settings, withheld=["port_scan"]))
    assert (alert.kind, alert.src) == ("anomaly", text(attacker))
    assert alert.evidence.measures[0].observed > 100 * alert.evidence.measures[0].usual


def test_an_unknown_stage_is_refused_by_name():
    with pytest.raises(OddflowError, match="'lofty'"):
        Engine(DetectionSettings(anomaly_stages=["lofty"]))


def test_exfiltration_is_judged_against_the_hosts_own_history(tmp_path):
    site, _ = quiet_site(2 * HOUR)
    camera, workstation = site.hosts[:2]
    for after in range(0, 2 * HOUR, 300):
        upload(site, camera, after, 20)
    upload(site, workstation, 6000, 60)
    site.traffic.connect(site.start + 6200, workstation, camera, 80, protocols.http(100, 100))
    [alert] = loud(alerts_of(written(site, tmp_path), withheld=["command_and_control"]))
    assert (alert.kind, alert.src, alert.dst) == ("exfiltration", text(workstation), "203.0.113.9")
    assert f"{alert.domain} (203.0.113.9) on TCP port 443" in alert.summary
    assert {flow.dst for flow in alert.evidence.flows} == {"203.0.113.9"}
    assert milliseconds(alert.last_seen) / 1000 - site.start < 6030


def test_local_networks_can_be_set(tmp_path):
    site, _ = quiet_site(HOUR, public=True)
    upload(site, site.hosts[0], 3000, 60)
    capture, settings = written(site, tmp_path), DetectionSettings(local_networks=["198.18.0.0/16"])
    assert [alert.kind for alert in loud(alerts_of(capture))] == []
    assert [alert.kind for alert in loud(alerts_of(capture, settings))] == ["exfiltration"]


def test_a_sustained_attack_does_not_become_normal(tmp_path):
    site, _ = quiet_site(5 * DAY, hosts=2)
    for after in range(2 * HOUR, 5 * DAY, 2 * HOUR):
        scan(site, site.hosts[1], after)
    alerts = loud(alerts_of(written(site, tmp_path), withheld=["port_scan"]))
    assert max(milliseconds(alert.last_seen) for alert in alerts) / 1000 > site.end - 3 * HOUR


def test_a_nightly_job_is_accepted_once_it_has_lasted_but_not_by_day(tmp_path):
    site, _ = quiet_site(9 * DAY, hosts=2)
    for day in range(8):
        upload(site, site.hosts[0], day * DAY + 16 * HOUR)
    upload(site, site.hosts[0], 8 * DAY + 4 * HOUR, 60)
    alerts = [alert for alert in loud(alerts_of(written(site, tmp_path))) if alert.kind == "exfiltration"]
    assert [int((milliseconds(alert.raised_at) / 1000 - site.start) // DAY) for alert in alerts] == [0, 1, 2, 3, 8]


def test_baselines_survive_a_restart(tmp_path):
    before = Engine()
    final_alerts(before, batches_of(written(site := quiet_site(HOUR)[0], tmp_path)))
    later, _ = new_site(1, 600, start=site.end)
    upload(later, site.hosts[0], 10, 60)
    batches, after = batches_of(written(later, tmp_path)), Engine()
    after.restore(snapshots.unpack(snapshots.pack(before.snapshot())))
    assert [alert.kind for alert in final_alerts(after, batches)] == ["exfiltration"]
    assert final_alerts(Engine(), batches) == []


@pytest.mark.parametrize("finish", [True, False])
def test_an_anomaly_that_is_replayed_again_after_a_restart_keeps_its_id(tmp_path, finish):
    before, after = Engine(), Engine()
    final_alerts(before, batches_of(written(site := quiet_site(HOUR)[0], tmp_path)))
    later, _ = new_site(1, 600, start=site.end)
    upload(later, site.hosts[0], 10, 14)
    before.start_afresh()
    [first] = final_alerts(before, batches := batches_of(written(later, tmp_path)), finish)
    after.restore(before.snapshot())
    assert [alert.id for alert in final_alerts(after, batches)] == [first.id]


def test_a_verdict_of_false_is_learned(tmp_path):
    engine = Engine()
    site, _ = quiet_site(HOUR)
    upload(site, site.hosts[0], 2000, 60)
    [alert] = final_alerts(engine, batches_of(written(site, tmp_path)), finish=False)
    engine.accept(alert)
    later, _ = new_site(1, 600, start=site.end + HOUR)
    upload(later, site.hosts[0], 10, 60)
    assert [again for again in final_alerts(engine, batches_of(written(later, tmp_path))) if again.id != alert.id] == []


def test_format_1_still_opens():
    engine = Engine()
    engine.restore(snapshots.unpack(FORMAT_1.read_bytes()))
    assert engine.status().warm_up["baselines"] == 1
    with np.load(FORMAT_1) as stored:
        for name in ("keys", "baselines", "reference"):
            np.testing.assert_allclose(engine.snapshot()[f"anomaly/{name}"], stored[name])


@pytest.mark.parametrize("is_older", [False, True])
def test_a_spent_budget_stays_spent_after_a_restart(is_older):
    before, after = Anomaly(DetectionSettings()), Anomaly(DetectionSettings())
    floor = before.budget.floor
    before.budget.margin("noisy", DAY_MS, floor + 1)
    saved = anomaly_snapshot.take(before)
    if is_older:
        saved["facts"] = to_json(from_json(saved["facts"]) | {"peaks": from_json(saved.pop("budget/peaks"))})
    anomaly_snapshot.restore(after, saved)
    assert after.budget.margin("other", DAY_MS, floor + 0.5) == pytest.approx(-0.51)


def test_saved_baselines_follow_their_measures_names_and_a_new_one_is_learned_first(tmp_path):
    before = Engine()
    final_alerts(before, batches_of(written(site := quiet_site(HOUR)[0], tmp_path)))
    later, _ = new_site(1, 600, start=site.end)
    upload(later, site.hosts[0], 10, 60)
    batches = batches_of(written(later, tmp_path))

    def kinds_after_renaming(measure):
        saved, after = before.snapshot(), Engine()
        facts = saved["anomaly/facts"].tobytes().replace(f'"{measure}"'.encode(), b'"dropped"')
        after.restore(saved | {"anomaly/facts": np.frombuffer(facts, np.uint8)})
        return [alert.kind for alert in final_alerts(after, batches)]

    assert kinds_after_renaming("stalls") == ["exfiltration"]
    assert "exfiltration" not in kinds_after_renaming("uploaded")


def test_damaged_and_newer_checkpoints_are_refused():
    with np.load(FORMAT_1) as stored:
        arrays = dict(stored)
    newer, narrow = io.BytesIO(), io.BytesIO()
    np.savez(newer, **arrays | {"header": json.dumps({"version": 99})})
    np.savez(narrow, **arrays | {"baselines": arrays["baselines"][..., :3]})
    with pytest.raises(OddflowError, match="newer"):
        Engine().restore(snapshots.unpack(newer.getvalue()))
    for damaged in (
        b"",
        b"rubbish",
        FORMAT_1.read_bytes()[:-100],
        narrow.getvalue(),
        snapshots.pack(Engine().snapshot())[:-9],
    ):
        with pytest.raises(OddflowError, match="no usable snapshot"):
            Engine().restore(snapshots.unpack(damaged))


def test_a_young_sensor_does_not_page_for_an_everyday_upload_but_does_for_a_large_one(tmp_path):
    site = small_office(HOUR)
    upload(site, site.hosts[0], 2400, 20)
    upload(site, site.hosts[1], 3000, 150)
    alerts = alerts_of(written(site, tmp_path), withheld=["command_and_control"])
    uploads = {alert.src: alert for alert in alerts if alert.kind == "exfiltration"}
    assert [is_loud(uploads[text(host)]) for host in site.hosts[:2]] == [False, True]


@pytest.mark.parametrize(("hosts", "notifies"), [(4, True), (30, False)])
def test_a_young_sensor_doubts_a_small_sweep_by_its_own_hosts_and_not_their_servers(tmp_path, hosts, notifies):
    site, traffic = quiet_site(1800, hosts)
    for _ in range(60):
        traffic.connect(site.start + 100, site.hosts[0], traffic.remote(), 443, protocols.alternating(500, 900))
    for number in range(1, 120):
        traffic.knock(site.start + 1500 + number / 10, site.hosts[1], bytes([10, 99, 0, number]), 80, "drop")
    [alert] = alerts_of(written(site, tmp_path), withheld=["host_sweep"])
    assert (alert.kind, alert.src, is_loud(alert)) == ("anomaly", text(site.hosts[1]), notifies)


@pytest.mark.parametrize("alerts_a_day", [2, 10])
def test_a_noisy_network_is_held_to_its_budget(alerts_a_day):
    budget, random = AlertBudget(alerts_a_day), np.random.default_rng(0)
    raised = [
        budget.margin(f"host {random.integers(1000)}", time, budget.floor + random.exponential(0.3)) >= 0
        for time in range(0, 40 * DAY_MS, DAY_MS // 50)
    ]
    assert sum(raised[10 * 50 :]) / 30 == pytest.approx(SHARE * alerts_a_day, rel=0.35)
