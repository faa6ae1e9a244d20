"""Replays one after another on one state: what follows on carries on, and what comes again changes nothing."""

import json
from pathlib import Path

import pytest

from oddflow.cli import run
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import SUMMARISED
from oddflow.engine.engine import Engine
from oddflow.engine.sequel import Tail, not_before
from oddflow.simulate.wire import write_capture
from tests.engine.test_engine import beacon, scan
from tests.engine.test_restarts import restarted
from tests.replaying import batches_of, final_alerts, new_site, written

CASES = Path(__file__).parents[1] / "cases"


def runs(*streams):
    engine, told = Engine(), []
    for batches in streams:
        told.append(final_alerts(engine, batches))
        engine = restarted(engine)
    return told


def split(capture, seconds):
    whole = FlowBatch.joined(batches := batches_of(capture), batches[-1].until)
    return [[part] for part in whole.split_at(int(whole.rows["tick"][0]) + seconds * 1000)]


@pytest.mark.parametrize("seconds", [1800, 3600, 6600])
def test_a_slow_scan_in_two_runs_is_the_incident_that_it_is_in_one(seconds):
    [whole] = final_alerts(Engine(), batches_of(CASES / "two-hour-scan.pcap.xz"))
    first, second = runs(*split(CASES / "two-hour-scan.pcap.xz", seconds))
    assert {alert.id for alert in first + second} == {whole.id}
    assert (whole.kind, (first + second)[-1].status) == ("port_scan", "closed")


def test_rotated_files_one_by_one_give_the_folders_beacon_and_again_change_nothing(tmp_path, capsys):
    def printed(*arguments):
        assert run([*map(str, arguments), "--json"]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    site, traffic = new_site(seconds=420)
    beacon(site, traffic.local())
    (folder := tmp_path / "rotated").mkdir()
    files, state = [folder / f"{number}.pcap" for number in range(6)], tmp_path / "state"
    for number, file in enumerate(files):
        write_capture(file, (each for each in traffic.packets if (each.time - site.start) // 70 == number), "ethernet")
    [whole] = printed("replay", folder)
    for file in [*files, files[-1], files[0]]:
        printed("replay", file, "--state", state)
    [stored] = printed("alerts", "--state", state)
    facts = ("id", "kind", "status", "first_seen", "summary")
    assert [stored[fact] for fact in facts] == [whole[fact] for fact in facts]


def test_the_second_half_again_is_no_new_attack_and_a_later_run_does_not_retell_it(tmp_path):
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local(), seconds=100, ports=1000)
    early, late = split(written(site, tmp_path), 50)
    site, traffic = new_site(start=site.start + 150)
    traffic.ask(site.start, traffic.local(), traffic.remote(), 123, 48, 48)
    [begun], [carried], [again] = runs(early, late, late)
    assert begun.id == carried.id and begun.last_seen < carried.last_seen
    assert (again.id, again.summary, again.first_seen) == (carried.id, carried.summary, carried.first_seen)
    assert runs(early, late, batches_of(written(site, tmp_path)))[-1] == []


@pytest.mark.parametrize("seconds", [0.2, 100])
def test_a_capture_twice_is_judged_alike(tmp_path, seconds):
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local(), seconds=seconds, ports=1000)
    batches = batches_of(written(site, tmp_path))
    first, second = runs(batches, batches)
    assert first == second != []


def test_a_log_may_overlap_the_last_unless_it_repeats_it():
    [whole] = split(CASES / "two-hour-scan.pcap.xz", 10_000)[0]
    rows, tail = whole.rows.copy(), Tail()
    tail.note(rows)
    other = rows[-1:].copy()
    other["tick"] -= 300_000
    other["src_low"] += 1
    assert not tail.is_followed_by(other)
    other["state"] |= SUMMARISED
    rows["state"] |= SUMMARISED
    assert tail.is_followed_by(other) and not tail.is_followed_by(rows[-1:])
    moved = FlowBatch.joined(list(not_before(whole, middle := int(rows["tick"][20]))), whole.until)
    assert moved.rows["tick"].tolist() == rows["tick"].clip(middle).tolist()
