"""Prometheus metrics. No label holds an address, a port or a name from the traffic."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from oddflow.common.alerts import SEVERITIES
from oddflow.common.health import COSTS, PROTOCOLS, UNITS, Health, SensorStatus
from oddflow.console.store.cluster import Member
from oddflow.console.store.database import StoreError
from oddflow.console.store.records import Count
from oddflow.kinds import KINDS

Figures = dict[str, dict[Any, float]]  # by metric and labels


# By name, after `oddflow_`: the labels, and the help. Counters end in _total.
METRICS: dict[str, tuple[tuple[str, ...], str]] = {
    "packets_total": ((), "Packets read, or records of a flow log."),
    "packets_used_total": ((), "Packets counted into a flow."),
    "packets_ignored_total": (("reason",), "Packets read but not used."),
    "packets_dropped_total": ((), "Packets that the kernel dropped before they were read."),
    "flows_total": ((), "Flows begun."),
    "traffic_bytes_total": (("protocol",), "IP bytes that detection has seen."),
    "traffic_packets_total": (("protocol",), "Packets that detection has seen."),
    "traffic_flows_total": (("protocol",), "New flows that detection has seen."),
    "table_entries": (("table",), "Entries in each bounded table."),
    "shed_total": (("table",), "Entries that a full table or queue gave up."),
    "lost_total": (("table",), "Of those, the entries that were still of use."),
    "tables_too_small": ((), "1 for a day after the tables lost something of use for lack of memory."),
    "stage_seconds_total": (("stage",), "Time spent in each stage."),
    "warm_up_ratio": (("stage",), "How far each stage has learned, from 0 to 1."),
    "lag_seconds": ((), "How far a live sensor is behind the wall clock."),
    "clock_seconds": ((), "Packet time, since the epoch."),
    "live": ((), "1 for a live sensor, and 0 for a replay."),
    "failing": (("part",), "1 while a part is failing."),
    "failures_total": (("part",), "Errors that were contained."),
    "alerts_total": (("kind", "severity"), "Unsuppressed alerts raised. One that gets worse counts again."),
    "open_alerts": (("kind", "severity"), "Incidents going on now, neither suppressed nor judged."),
    "stored_alerts": (("kind", "severity", "attention"), "Alerts in the store: new, suppressed, or by verdict."),
    "notifications_total": (("notifier",), "Alerts that a notifier delivered."),
    "event_stream_clients": ((), "Clients of /alerts/stream."),
    "exporter_silence_seconds": (("exporter",), "Time since a NetFlow, IPFIX or sFlow exporter was last heard."),
    "exporter_clock_error_seconds": (("exporter",), "How far its clock is ahead."),
    "exporter_datagrams_total": (("exporter",), "Datagrams that it sent."),
    "exporter_records_total": (("exporter",), "Records or samples in them."),
    "exporter_malformed_total": (("exporter",), "Datagrams that could not be read to their end."),
    "exporter_gaps_total": (("exporter",), "Gaps in its sequence numbers."),
    "exporter_missed_records_total": (("exporter",), "Records in those gaps, for v5 and IPFIX."),
    "exporter_missed_datagrams_total": (("exporter",), "Datagrams in those gaps, for v9 and sFlow."),
    "sensor_silence_seconds": (("sensor",), "Time since a cluster's sensor was last heard."),
    "sensor_running": (("sensor",), "0 once it has stopped in good order."),
    "sensor_lag_seconds": (("sensor",), "How far it was behind its wall clock, if live."),
    "sensor_problems": (("sensor",), "Its inputs that have a fault."),
    "sensor_packets_total": (("sensor",), "Packets that it read."),
    "sensor_packets_dropped_total": (("sensor",), "Packets that its kernel dropped."),
    "sensor_exporter_gaps_total": (("sensor",), "Gaps in the sequence numbers of its exporters."),
    "sensor_flows_total": (("sensor",), "Flows that it began."),
    "sensor_evicted_flows_total": (("sensor",), "Flows that its full table ended early."),
    "sensor_sent_bytes_total": (("sensor",), "Bytes that Kafka took from it."),
    "sensor_buffered_bytes": (("sensor",), "Bytes that it holds for Kafka."),
    "sensor_shed_rows_total": (("sensor",), "Rows that its full buffer gave up."),
    "partition_silence_seconds": (("partition",), "Time since a worker last reported on a cluster's partition."),
    "partition_lag_messages": (("partition",), "Consumer lag: messages that wait in Kafka."),
    "partition_clock_seconds": (("partition",), "Its packet time, since the epoch."),
    "partition_warm_up_ratio": (("partition",), "How far its coldest stage has learned, from 0 to 1."),
    "partition_failing": (("partition",), "Its detectors that are failing."),
    "partition_tables_too_small": (("partition",), "1 for a day after its tables lost something of use."),
    "partition_rows_total": (("partition",), "Rows examined. A row is what one flow did in one second."),
    "partition_late_rows_total": (("partition",), "Rows counted in a later second than their own."),
    "partition_dropped_rows_total": (("partition",), "Rows too late to count."),
    "partition_repeated_rows_total": (("partition",), "Rows left out because another sensor had the flow."),
    "partition_verdicts_total": (("partition",), "False verdicts learned from."),
    "partition_replays_total": (("partition",), "Replays examined to their end."),
    "partition_set_aside_total": (("partition", "reason"), "Messages that could not be used."),
    "partition_shed_total": (("partition", "table"), "Entries that a full table gave up."),
}


def family(name: str) -> CounterMetricFamily | GaugeMetricFamily:
    labels, text = METRICS[name]
    return (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
        f"oddflow_{name}", text, labels=labels
    )


def _filled(name: str, values: Mapping[Any, float] | float) -> Metric:
    metric = family(name)
    for labels, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        metric.add_metric([labels] if isinstance(labels, str) else labels, value)
    return metric


def every_kind_and_severity() -> list[tuple[str, str]]:
    """These series are there from the start, at zero, since increase() misses a series' first value."""
    return list(product((kind.name for kind in KINDS), SEVERITIES))


def _zeros(keys: Iterable[Any]) -> dict[Any, int]:
    return dict.fromkeys(keys, 0)


class _Service(Collector):
    def __init__(self, health: Health, census: Callable[[], list[Count]], members: Callable[[], list[Member]]) -> None:
        self._health, self._census, self._members = health, census, members

    def collect(self) -> Iterator[Metric]:
        health = self._health
        sensor = health.sensor() if health.sensor else None
        failing = health.problems()
        failures = _zeros(["store"]) | dict(health.failures) | (sensor.failures if sensor else {})
        figures: Figures = {}
        try:
            yield from _stored(self._census())
            figures = _of_cluster(self._members())
        except StoreError as error:
            failing["store"] = str(error)
        yield _filled("failing", _zeros(failures) | dict.fromkeys(failing, 1))
        yield _filled("failures_total", failures)
        shed = {**health.shed, **(sensor.shed if sensor else {})}
        yield _filled("shed_total", shed)
        yield _filled("lost_total", {table: shed.get(table, 0) for table in COSTS})
        raised = dict(health.raised) | figures.pop("alerts_total", {})
        yield _filled("alerts_total", _zeros(every_kind_and_severity()) | raised)
        yield from (_filled(name, values) for name, values in figures.items())
        yield _filled("notifications_total", dict(health.sent))
        yield _filled("event_stream_clients", health.stream_clients)
        if sensor:
            yield from _sensed(sensor)
            for unit in UNITS:
                yield _filled(f"traffic_{unit}_total", {name: health.traffic[unit, name] for name in PROTOCOLS})


def _stored(census: list[Count]) -> Iterator[Metric]:
    stored: Counter[tuple[str, str, str]] = Counter()
    ongoing = _zeros(every_kind_and_severity())
    for each in census:
        stored[each.kind, each.severity, each.attention] += each.alerts
        if (each.status, each.attention) == ("open", "new"):
            ongoing[each.kind, each.severity] = each.alerts
    yield _filled("stored_alerts", stored)
    yield _filled("open_alerts", ongoing)


def _of_cluster(members: list[Member]) -> Figures:
    """A member's figure is named `NAME:LABEL:...`. Without such a metric for its role, it is of the whole cluster."""
    found: Figures = {}
    for member in members:
        for key, value in (member.figures | {"silence_seconds": member.silence_seconds}).items():
            figure, *labels = key.split(":")
            own, named = f"{member.role}_{figure}", [member.name, *labels]
            for name, values in ((own, named), (f"{own}_total", named), (f"{figure}_total", labels)):
                if name in METRICS and len(values) == len(METRICS[name][0]):
                    found.setdefault(name, {})[tuple(values)] = value
                    break
    return found


def _sensed(sensor: SensorStatus) -> Iterator[Metric]:
    values: dict[str, Mapping[str, float] | float] = {
        "packets_total": sensor.read,
        "packets_used_total": sensor.used,
        "packets_ignored_total": sensor.ignored,
        "packets_dropped_total": sensor.dropped,
        "flows_total": sensor.flows,
        "table_entries": sensor.tables,
        "tables_too_small": sensor.tables_too_small,
        "stage_seconds_total": sensor.stage_seconds,
        "warm_up_ratio": sensor.warm_up,
        "lag_seconds": sensor.lag_seconds,
        "clock_seconds": sensor.clock / 1000 if sensor.clock else {},
        "live": sensor.live,
    }
    for name in (name for name in METRICS if name.startswith("exporter_") and sensor.exporters):
        figure = name.removeprefix("exporter_").removesuffix("_total")
        values[name] = {each.address: getattr(each, figure) for each in sensor.exporters}
    return (_filled(name, value) for name, value in values.items())


def registry(
    health: Health, census: Callable[[], list[Count]], members: Callable[[], list[Member]]
) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_Service(health, census, members))
    ProcessCollector(namespace="oddflow", registry=collectors)
    return collectors
