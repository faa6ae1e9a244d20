"""A cluster's logic against a single process, without the servers."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from oddflow.cluster import flow_messages, routing, wire
from oddflow.cluster.keeper import Keeper
from oddflow.cluster.partition import TIME_PASSES
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import DESTINATION_SIDE, ROW, whole_shares
from oddflow.engine.engine import Engine
from oddflow.site.channel import CHANNEL
from oddflow.site.servers import Servers
from tests.cluster.sites import NOW, PATIENCE, Site, cluster_alerts, feed, kept, logs_of, named, new_partition
from tests.engine.test_engine import beacon, flood, scan
from tests.evaluation import made_up
from tests.inputs.capture import forms
from tests.replaying import alerts_of, batches_of, final_alerts, new_site, written

HEADER = wire.FlowsHeader(sensor="east", started=1, live=True, partitions=1)
PREVALENCE = [
    f"{what}_{name}" for what in ("site", "server", "service", "fingerprint") for name in ("hosts", "seconds")
]


def halves(site, **options):
    return {"east": batches_of(site.east, **options), "west": batches_of(site.west, **options)}


def watch_channels(monkeypatch, hide_prevalence):
    """Gives the list that gathers all readings. With prevalence hidden, no server is common and none is new."""
    step, readings = Servers.step, []

    def watched(memory, batch):
        tables = step(memory, batch)
        for column in PREVALENCE if hide_prevalence else ():
            tables["channels"][column] = 100 if column == "site_hosts" else 1
        readings.extend(tables["channels"][[name for name in CHANNEL.names if name != "row"]].tolist())
        return tables

    monkeypatch.setattr(Servers, "step", watched)
    return readings


@pytest.mark.parametrize(("seed", "partitions"), [(2, 1), (3, 3), (4, 8)])
def test_any_number_of_partitions_names_what_one_process_does(tmp_path, monkeypatch, seed, partitions):
    """Each partition counts prevalence among its own hosts, and nothing else may make a difference."""
    watch_channels(monkeypatch, hide_prevalence=partitions > 1)
    site = Site(tmp_path, seed)
    assert len(site.expected) >= 6
    assert named(cluster_alerts(halves(site, batch_rows=500), partitions)) == site.expected


def test_a_partition_knows_all_that_one_process_does_of_a_channel(site, monkeypatch):
    readings = watch_channels(monkeypatch, hide_prevalence=False)
    alerts_of(site.whole)
    alone = Counter(readings)
    readings.clear()
    cluster_alerts({"east": batches_of(site.whole)}, 1)
    assert len(alone) > 500 and Counter(readings) == alone


def test_neither_the_order_of_arrival_nor_the_batch_size_changes_an_alert(site):
    swapped = dict(reversed(halves(site, batch_rows=300).items()))
    first, second = ({alert.id: alert for alert in cluster_alerts(each)} for each in (halves(site), swapped))
    assert first == second


def test_rules_between_incidents_hold_across_partitions(tmp_path):
    site, traffic = new_site()
    crowded, taken = traffic.local(), traffic.local()
    scan(site, traffic.remote(), traffic.local(), seconds=2, ports=65535)  # at its victim, it looks like a flood
    for number in range(8):
        scan(site, traffic.remote(), crowded, after=number * 20, ports=100)
    beacon(site, taken)
    scan(site, taken, traffic.local(), after=300)
    alone, together = alerts_of(capture := written(site, tmp_path)), cluster_alerts({"east": batches_of(capture)})
    assert named(together) == named(alone)
    assert sorted((each.kind, each.severity) for each in together) == sorted((a.kind, a.severity) for a in alone)


def test_a_flow_that_two_sensors_see_counts_once_and_names_both(tmp_path):
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local())
    [alone] = alerts_of(capture := written(site, tmp_path))
    [seen_twice] = cluster_alerts({name: batches_of(capture) for name in ("east", "west")} | {"idle": []})
    assert (seen_twice.summary, seen_twice.sensors) == (alone.summary, ["east", "west"])
    assert seen_twice.evidence.measures == alone.evidence.measures


def test_a_flood_is_thinned_for_its_victim_and_keeps_its_size(tmp_path):
    site, traffic = new_site()
    flood(site, traffic.local(), packets=100_000)
    [alone] = alerts_of(capture := written(site, tmp_path))
    parts = [part for batch in batches_of(capture) for part in routing.route(batch, 4)]
    assert sum((part.shares["side"] == DESTINATION_SIDE).sum() for part in parts) <= 11 * routing.MOST_LONE_ROWS
    [together] = cluster_alerts({"east": batches_of(capture)})
    assert named([together]) == named([alone])
    for ours, theirs in zip(together.evidence.measures, alone.evidence.measures, strict=True):
        assert ours.observed == pytest.approx(theirs.observed, rel=0.02)


def test_a_trained_model_judges_each_flow_once(tmp_path):
    model, log = made_up.trained(tmp_path), tmp_path / "traffic.csv"
    made_up.write(log, made_up.browsing(500, seed=1) + made_up.exploits(30))
    logs = enumerate(logs_of({"east": batches_of(log)}, 3, statistics=True))
    alerts = kept(report for number, each in logs for report in feed(new_partition(number, model=model), each))
    [alert] = [alert for alert in alerts if "flow_forest" in alert.detectors]
    assert f"took 30 of 30 flows from {made_up.ATTACKER}" in alert.summary


def test_going_back_to_any_checkpoint_changes_no_alert(site):
    dice, logs = random.Random(1), logs_of(halves(site, batch_rows=100), 2)
    straight = kept(report for number, log in enumerate(logs) for report in feed(new_partition(number), log))
    reports = []
    for number, log in enumerate(logs):
        partition, start = new_partition(number), 0
        for saved_at in sorted(dice.sample(range(len(log)), 3)):
            reports += feed(partition, log, start, saved_at)
            checkpoint = partition.checkpoint()
            reports += feed(partition, log, saved_at, min(saved_at + 9, len(log)))  # and then it dies
            partition, start = new_partition(number), saved_at
            partition.restore(checkpoint)
        reports += feed(partition, log, start)
    alerts, keeper = {}, Keeper()
    for start in range(0, len(reports), 7):
        alerts |= {alert.id: alert for alert in kept(reports[start : start + 7], keeper)}
        checkpoint, keeper = keeper.checkpoint(), Keeper()
        keeper.restore(checkpoint)
    assert len(straight) >= 6
    assert alerts == {alert.id: alert for alert in straight}


def test_a_second_replay_of_an_earlier_date_is_examined_too(tmp_path):
    logs = [[], []]
    for started, after in enumerate((80_000, 0)):
        site, traffic = new_site(seed=started, seconds=90_000)
        scan(site, traffic.remote(), traffic.local(), after=after)
        for log, more in zip(
            logs, logs_of({"east": batches_of(written(site, tmp_path))}, 2, started=started), strict=True
        ):
            log += more
    first, second = (feed(new_partition(number), log) for number, log in enumerate(logs))
    alerts = kept(report for pair in zip(first, second, strict=True) for report in pair)
    assert [(alert.kind, alert.status) for alert in alerts] == [("port_scan", "closed")] * 2


def tick_of(sensor, second, live=True):
    rows = np.zeros(1, ROW)
    rows["tick"], rows["src_low"] = second * 1000, ord(sensor[0])
    header = HEADER.model_copy(update={"sensor": sensor, "live": live})
    return flow_messages.pack(header, FlowBatch(second * 1000, rows, {"shares": whole_shares(1)}))


def run_seconds(partition, seconds, **behind):
    """Each sensor sends one row a second, so far behind. Gives the packet time that was reached."""
    for second in seconds:
        for sensor, delay in behind.items():
            partition.take(tick_of(sensor, second - delay), second * 1000, 0)
    return partition.watermarks.progress.released_until // 1000


def test_time_follows_the_slowest_sensor_but_not_a_silent_or_late_one():
    partition = new_partition()
    assert run_seconds(partition, range(1000, 1020), east=0, west=2) == 1017
    assert run_seconds(partition, range(1020, 1023), east=0) == 1017
    assert run_seconds(partition, range(1023, 1030), east=0) == 1029
    assert run_seconds(partition, range(1030, 1040), east=0, west=60, north=900) == 1039
    assert (partition.counts["late_rows"], partition.counts["dropped_rows"]) == (10, 10)
    assert run_seconds(partition, range(1040, 1050), east=0, west=2) == 1047


def test_an_outage_of_the_broker_makes_no_sensor_late():
    partition = new_partition()
    run_seconds(partition, range(1000, 1020), east=0, west=0)
    for sensor in ("east", "west"):
        for second in range(1020, 1300):
            partition.take(tick_of(sensor, second), 1_300_000, 0)
    assert (partition.counts["late_rows"], partition.counts["rows"]) == (0, 600)


@pytest.mark.parametrize(("live", "steps"), [(True, 110), (False, 10)])
def test_a_quick_replay_s_rows_wait_a_second_for_more_and_live_ones_never(live, steps):
    partition = new_partition()
    reports = [partition.take(tick_of("east", 1 + at, live), NOW + 100 * at, at) for at in range(200)]
    assert sum(map(len, reports[90:])) == steps


def test_a_replay_that_dies_is_ended_by_the_passing_of_time():
    partition = new_partition()
    reports = feed(partition, [tick_of("east", 5, live=False), *[TIME_PASSES] * (PATIENCE + 1)])
    assert wire.unpack(wire.ToKeeper, reports[-1])[0].content.ended
    assert not partition.watermarks.is_waiting()


def test_a_sensor_from_the_future_cannot_make_the_others_late():
    with pytest.raises(wire.Unreadable, match="ahead of the broker's clock"):
        new_partition().take(tick_of("east", NOW // 1000 + 3600), NOW, 0)


def test_the_filter_of_a_cluster_s_alert_steps_over_vlan_tags(tmp_path):
    probes = [
        (forms.START + port * 10_000, forms.ip("10.9.0.1", "10.8.0.1", 6, forms.tcp(40000, port, 0x02), port))
        for port in range(1, 1000)
    ]
    (capture := tmp_path / "tagged.pcap").write_bytes(forms.wrapped(probes, "vlan"))
    (alert,) = cluster_alerts({"east": batches_of(capture)}, 3)
    assert "vlan" in alert.evidence.bpf and [alert.evidence.bpf] == [each.evidence.bpf for each in alerts_of(capture)]
    final_alerts(engine := Engine(), batches_of(capture))
    engine.start_afresh()  # as a partition does between two replays
    untagged = [replace(batch, tables={}) for batch in batches_of(capture)]
    assert "vlan" not in final_alerts(engine, untagged)[-1].evidence.bpf
