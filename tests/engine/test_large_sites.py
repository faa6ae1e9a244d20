"""A small memory setting stands in for a large site."""

import numpy as np
import pytest

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import SOURCE_SIDE, whole_shares
from oddflow.common.scopes import Scope
from oddflow.common.settings import DetectionSettings
from oddflow.engine.engine import Engine
from oddflow.site.site import Site
from oddflow.windows.windows import Windows
from tests.benchmarks.large_site import (
    HOSTS,
    HOUR,
    MONDAY,
    PUBLIC_SERVER,
    UNUSED,
    LargeSite,
    batch_of,
    found,
    made,
    outside,
    text,
)
from tests.replaying import final_alerts, is_loud

LOCAL = DetectionSettings().local_networks
SMALL = DetectionSettings(memory_mb=50)


def in_batches(*parts, seconds=600):
    table = np.concatenate(parts)
    ends = range(MONDAY + seconds, table["start"].max() // 1000 + seconds + 1, seconds)
    return [batch_of(table[(end * 1000 - 1 - table["start"]) // (seconds * 1000) == 0], end) for end in ends]


def calls(channels, period, times, hosts=2000):
    """Each channel has a server of its own."""
    numbers, rounds = np.tile(np.arange(channels), times), np.repeat(np.arange(times), channels)
    seconds = MONDAY + period * (rounds + numbers / channels)
    return made(seconds, HOSTS + numbers % hosts, outside(numbers), 443, 700, 4000)


def lone_call(seconds):
    return made(np.array([MONDAY + seconds]), HOSTS, outside(1), 443, 700, 4000)


def stepped(windows, batches):
    """The hosts that each census read as sources."""
    censuses = []
    for batch in batches:
        Site(LOCAL, memory_mb=50).mark_local(batch.rows)
        for readings in windows.step(batch):
            read = readings.vectors[readings.vectors["census"] & (readings.vectors["scope"] == Scope.source)]
            censuses += [read["host_low"][read["tick"] == tick] for tick in np.unique(read["tick"])]
    return censuses


def test_timers_and_slow_sweeps_outlast_a_churn_that_refills_the_tables_between_two_calls():
    random, count, steps = np.random.default_rng(0), 130_000, np.arange(20)
    one_off = made(MONDAY + 12_000 * random.random(count), 0, outside(np.arange(count)), 443, 700, 4000)
    one_off["src"] = HOSTS + random.integers(0, 300, count)
    beacons = [
        made(MONDAY + 900 + 600 * steps + each, HOSTS + each, outside(-1 - each), 443, 700, 4000) for each in range(5)
    ]
    sweep = made(MONDAY + 900 + 300 * np.arange(36), HOSTS + 9, UNUSED + np.arange(36), 445)
    engine = Engine(SMALL)
    alerts = final_alerts(engine, in_batches(one_off, *beacons, sweep))
    attackers = {"beacon": {text(HOSTS + each) for each in range(5)}, "host_sweep": {text(HOSTS + 9)}}
    assert found(attackers, alerts) == {"beacon": 5, "host_sweep": 1}
    status = engine.status()
    assert status.shed["evicted_windows"] > 100_000 and status.shed["channels"] > 100_000
    assert status.warnings == []  # since nothing of use was lost


def test_a_sensor_with_too_many_timers_says_what_it_can_miss_until_a_day_later():
    engine = Engine(SMALL)
    final_alerts(engine, in_batches(calls(12_000, 300, 6, hosts=500), lone_call(1801)), finish=False)
    [warning] = engine.status().warnings
    assert "beacons" in warning and "memory_mb from 50 to 100" in warning and "sweeps" not in warning
    engine.step(batch_of(lone_call(100_000), MONDAY + 100_001))
    assert engine.status().warnings == []


def test_every_local_host_of_a_large_site_has_a_window_and_its_turn_in_the_census():
    windows = Windows()
    censuses = stepped(windows, in_batches(calls(20_000, 300, 8, hosts=20_000)))
    assert max(map(len, censuses)) < 10_000
    assert len(np.unique(np.concatenate(censuses[-6:]))) == 20_000


def test_a_public_server_s_visitors_leave_a_later_local_host_its_baseline():
    numbers = np.arange(3000)
    visits = made(MONDAY + 2.0 * numbers, outside(numbers), PUBLIC_SERVER, 443, 700, 4000)
    browsing = made(MONDAY + 6000 + 47.0 * np.arange(100), HOSTS, outside(np.arange(100)), 443, 700, 4000)
    upload = made(MONDAY + 10_000 + np.arange(20.0), HOSTS, outside(-1), 443, 25_000_000, 6000)
    alerts = final_alerts(Engine(SMALL), in_batches(visits, browsing, upload))
    assert found({"exfiltration": {text(HOSTS)}}, alerts) == {"exfiltration": 1}


def test_among_many_hosts_a_large_attachment_is_low_and_a_popular_server_is_nothing():
    site = LargeSite(600, MONDAY + 9 * HOUR, HOUR)
    pieces, crowd = site.start + 3000 + np.arange(10.0), np.arange(12_000)
    site.planted = np.concatenate(
        [
            made(pieces, HOSTS + 1, outside(-1), 443, 5_000_000, 6000),
            made(pieces, HOSTS + 2, outside(-2), 443, 50_000_000, 6000),
            made(site.start + 2400 + crowd / 40, HOSTS + crowd % 600, outside(-3), 443, 700, 4000 * (crowd % 50 > 0)),
        ]
    )
    alerts = final_alerts(Engine(), site.batches())
    assert [(alert.kind, alert.src) for alert in alerts if is_loud(alert)] == [("exfiltration", text(HOSTS + 2))]


@pytest.fixture(scope="module")
def grown():
    batches, windows = in_batches(calls(60_000, 100, 7), seconds=100), Windows()
    stepped(windows, batches[:-1])
    return dict(windows.pieces()), batches


def test_tables_grow_with_the_site_whatever_the_batches_and_restarts(grown):
    saved, batches = grown
    restarted, whole = Windows(), Windows()
    restarted.restore(saved)
    stepped(restarted, batches[-1:])
    stepped(whole, [FlowBatch.joined(batches, batches[-1].until)])
    assert whole.sizes()["channel_windows"] > 55_000 and whole.losses() == []
    ours, theirs = dict(restarted.pieces()), dict(whole.pieces())
    for name in ("channel/ways", "channel/holds", "channel/counts", "channel/counters", "traces/records"):
        assert np.array_equal(ours[name], theirs[name]), name


@pytest.mark.parametrize("memory_mb", [200, 3000])
def test_saved_windows_carry_on_under_another_memory_setting(grown, memory_mb):
    saved, windows = grown[0], Windows(memory_mb=memory_mb)
    windows.restore(saved)
    kept = dict(windows.pieces())
    assert len(kept["channel/slots"]) > (20_000 if memory_mb == 200 else 55_000)

    def flows_by_key(parts):
        flows, filled = np.zeros(len(parts["channel/slots"])), parts["channel/slots"]["filled"]
        owners = np.nonzero(filled >> np.arange(6)[:, None] & 1)[1]
        np.add.at(flows, owners, parts["channel/counts"][:, parts["channel/count_names"].tolist().index("flows")])
        return dict(zip(parts["channel/holds"][["tag", "spread"]].tolist(), flows, strict=True))

    assert flows_by_key(kept).items() <= flows_by_key(saved).items()
    born = kept["channel/slots"]["born"][:50].copy()
    again = made(np.full(50, MONDAY + 650), 0, 0, 443, 700, 4000)
    again["src"], again["dst"] = (kept["channel/samples"][f"{end}_low"][:50, 0] & 0xFFFFFFFF for end in ("src", "dst"))
    stepped(windows, [batch_of(again, MONDAY + 651)])
    after = dict(windows.pieces())["channel/slots"][:50]
    assert (after["born"] == born).all() and (after["last"] == (MONDAY + 650) * 1000).all()


def test_a_partition_holds_the_timers_and_sweeps_that_one_process_does():
    sweep = made(MONDAY + 50.0 * np.arange(36), HOSTS + 9, UNUSED + np.arange(36), 445)
    strays = made(MONDAY + np.arange(6000) / 20, HOSTS + np.arange(6000), UNUSED, 23)
    parts = calls(5000, 300, 6, hosts=5000), strays, sweep

    def holds(is_partition):
        windows, batches = Windows(memory_mb=50), in_batches(*parts)
        for batch in batches if is_partition else ():
            batch.tables["shares"] = whole_shares(len(batch.rows))
            batch.shares["side"] = SOURCE_SIDE
        stepped(windows, batches)
        return [np.count_nonzero(dict(windows.pieces())[f"{scope}/holds"]["until"]) for scope in ("channel", "fan_out")]

    channels, fan_outs = holds(is_partition=False)
    assert holds(is_partition=True) == [channels, fan_outs] and channels > 1000 and fan_outs > 0
