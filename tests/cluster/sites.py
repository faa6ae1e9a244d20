"""Traffic to split over sensors, and a cluster's parts joined by lists in place of Kafka."""

from collections import Counter
from itertools import zip_longest

from oddflow.cluster import flow_messages, wire
from oddflow.cluster.keeper import Keeper
from oddflow.cluster.partition import TIME_PASSES, Partition
from oddflow.cluster.publisher import lightened
from oddflow.cluster.routing import route
from oddflow.common.settings import DetectionSettings
from oddflow.kinds import kind_named
from oddflow.kinds.simulating import simulations
from oddflow.lab.scenes.scenario import office_under_attack
from oddflow.simulate.wire import write_capture
from tests.replaying import alerts_of

NOW = 2_000_000_000_000
PATIENCE = 4


class Site:
    """An office under every attack, as one capture and as two: `east` and `west` each have half of the flows."""

    def __init__(self, folder, seed=1):
        scenario = office_under_attack(seed, 40, 5, list(simulations()))
        self.whole, self.east, self.west = (folder / f"{name}.pcap" for name in ("whole", "east", "west"))
        scenario.write(self.whole)
        packets = [packet for packet in scenario.traffic.packets if packet.time < scenario.end]
        for half, path in enumerate((self.east, self.west)):
            write_capture(path, (packet for packet in packets if _half_of(packet) == half))
        self.expected = named(alerts_of(self.whole))


def _half_of(packet):
    """By ports, so that each scan and flood crosses the sensors."""
    return (packet.src_port + packet.dst_port) % 2 if packet.protocol in (6, 17) else 0


def named(alerts):
    """Kinds and parties."""
    return Counter(
        (alert.kind, alert.src, alert.dst, alert.dst_port, alert.domain)
        for alert in alerts
        if not kind_named(alert.kind).from_anomaly_stage
    )


def published(name, batches, partitions, started=1, statistics=False):
    """What a sensor sends, as (partition, message)."""
    header, until = wire.FlowsHeader(sensor=name, started=started, live=False, partitions=partitions), 0
    for batch in batches:
        for number, part in enumerate(route(lightened(batch, statistics), partitions)):
            yield from ((number, message) for message, _ in flow_messages.messages(header, part, until))
        until = batch.until
    last = wire.pack(header.model_copy(update={"until": until, "ended": True}))
    yield from ((number, last) for number in range(partitions))


def logs_of(sensors, partitions, **options):
    """Each partition's messages, with the sensors taking turns, and then time enough to stop waiting."""
    logs = [[] for _ in range(partitions)]
    for turn in zip_longest(*(published(name, batches, partitions, **options) for name, batches in sensors.items())):
        for number, message in filter(None, turn):
            logs[number].append(message)
    return [[*log, *[TIME_PASSES] * PATIENCE] for log in logs]


def new_partition(number=0, **settings):
    return Partition(number, DetectionSettings(**settings), PATIENCE)


def feed(partition, log, start=0, end=None):
    """The packed reports. Messages are a second apart."""
    taken = (partition.take(log[at], NOW + 1000 * at, at) for at in range(start, len(log) if end is None else end))
    return [wire.pack(wire.ToKeeper(content=report)) for reports in taken for report in reports]


def kept(reports, keeper=None):
    keeper = keeper or Keeper()
    for report in reports:
        keeper.take(report, NOW)
    return list(keeper.alerts.values())


def cluster_alerts(sensors, partitions=4):
    logs = logs_of(sensors, partitions)
    return kept(report for number, log in enumerate(logs) for report in feed(new_partition(number), log))
