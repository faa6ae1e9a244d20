"""What the kinds' tables and the outsiders' windows do when they are full. A small memory setting fills them soon."""

import numpy as np
import pytest

from oddflow.common.saved import from_json
from oddflow.common.settings import DetectionSettings
from oddflow.engine.engine import Engine
from oddflow.kinds import KINDS, kind_named
from oddflow.kinds.lateral_movement.judging import Deed
from oddflow.kinds.lateral_movement.signs import Sign
from oddflow.kinds.loading import detector_of
from oddflow.kinds.tracking import MOST_VERDICTS_A_TICK
from oddflow.simulate import protocols
from oddflow.site.site import Site
from tests.benchmarks.large_site import HOSTS, MONDAY, PUBLIC_SERVER, batch_of, made, outside
from tests.engine.test_large_sites import LOCAL, SMALL, in_batches, lone_call
from tests.kinds.tracked import findings_of
from tests.replaying import final_alerts, new_site, text


def probes(probers, each, seconds):
    numbers = np.arange(probers * each)
    return made(
        MONDAY + numbers * seconds / len(numbers), outside(numbers // each), PUBLIC_SERVER, 1000 + numbers % each
    )


def warnings_after(flows, settings=SMALL):
    engine = Engine(settings, [kind_named("port_scan")])
    final_alerts(engine, in_batches(flows, seconds=60), finish=False)
    return engine, engine.status()


def test_every_tracker_says_what_its_tables_hold_and_grows_with_the_memory_setting():
    trackers = [tracker for kind in KINDS for tracker in detector_of(kind).trackers()]
    assert len(trackers) >= 12
    for tracker in trackers:
        sizes = [len(table.keys) for table in tracker.tables]
        tracker.fit(3000)
        assert [len(table.keys) for table in tracker.tables] == [2 * size for size in sizes]
        assert tracker.loss and {name for name, _ in tracker.needed_ms} & set(tracker.tables._fields)


def test_a_kind_says_what_it_can_miss_and_more_memory_ends_that():
    flows = probes(3500, 2, 3500)
    engine, status = warnings_after(flows)
    assert status.tables_too_small and "a scanner that comes back for a real session" in status.warnings[-1]
    engine.step(batch_of(lone_call(100_000), MONDAY + 100_001))
    assert engine.status().warnings == []
    assert warnings_after(flows, DetectionSettings(memory_mb=200))[1].warnings == []


def test_outsiders_who_come_once_and_slowly_give_way_without_a_warning():
    _, status = warnings_after(probes(5000, 1, 20_000))
    assert status.shed["kind_records"] > 2000 and status.shed["evicted_windows"] > 2000 and status.warnings == []


def test_a_rush_of_outsiders_is_told_but_asks_for_no_memory():
    _, status = warnings_after(probes(20_000, 1, 120))
    [warning] = status.warnings
    assert warnings_after(probes(10_000, 1, 120), DetectionSettings())[1].warnings == []  # the tables had room
    assert "slow port scans" in warning and "from outside" in warning and not status.tables_too_small


def test_a_burst_of_outsiders_is_over_too_soon_to_hide_a_slow_attack():
    _, status = warnings_after(probes(20_000, 1, 10))
    assert status.shed["evicted_windows"] > 2000 and status.warnings == []


def test_a_crowd_of_outside_web_scanners_does_not_hide_a_slow_local_one(tmp_path):
    site, traffic = new_site(seconds=3600)
    insider, server = traffic.local(), traffic.local()

    def ask(time, client):
        request = protocols.http(0, 300, "404 Not Found", path=f"/{site.dice.word(7)}/.env")
        traffic.connect(site.start + time, client, server, 80, request)

    for step in range(20):
        ask(25 * step, insider)
        for outsider in (traffic.remote() for _ in range(30)):
            for attempt in range(3):
                ask(25 * step + 1 + attempt, outsider)
    detector = detector_of(kind := kind_named("web_scan"))
    detector.fit(4)  # 64 visits
    assert {each.src for each in findings_of(kind, site, tmp_path, detector)} == {text(insider)}


def test_strangers_stories_give_way_before_a_local_hosts_and_the_loss_is_told():
    detector = detector_of(kind_named("lateral_movement"))
    detector.fit(50)
    deed = Deed(*[0] * len(Deed._fields))._replace(tick=MONDAY * 1000, flow=(), name="")
    detector._add("10.0.0.5", "10.0.0.9", Sign.REPLICATED, deed._replace(source_known_ms=5000))
    assert not detector.is_short(deed.tick)
    for number in range(100):
        detector._add(f"203.0.113.{number}", "10.0.0.9", Sign.REPLICATED, deed)
    kept = [source for source, *_ in from_json(detector.snapshot()["deeds"])]
    assert len(kept) == 32 and "10.0.0.5" in kept and detector.is_short(deed.tick)


@pytest.mark.parametrize("kind", ["port_scan", "exfiltration"])
def test_forged_sessions_give_a_bounded_number_of_findings_in_a_tick(kind):
    forgers = np.arange(3 * MOST_VERDICTS_A_TICK)
    sessions = made(np.full(len(forgers), MONDAY + 1500), outside(forgers), HOSTS + forgers, 22, 1000, 600_000_000)
    detector, found = detector_of(kind_named(kind)), []
    for batch in in_batches(probes(len(forgers), 30, 1400), sessions):
        Site(LOCAL).mark_local(batch.rows)
        found += [each for tracker in detector.trackers() for each in tracker.examine(batch)]
    assert len(found) == MOST_VERDICTS_A_TICK
