"""Prometheus metrics. No label holds an address, a port or a name from the wire."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from oddflow.alerts.model import SEVERITIES
from oddflow.health import PROTOCOLS, UNITS, Health, SensorStatus
from oddflow.store.database import StoreError
from oddflow.store.records import Count

# Present from the start, at zero: increase() misses a series' first value.
KINDS = (
    *("port_scan", "host_sweep", "flood", "slow_dos", "password_guessing"),
    *("dns_tunnel", "icmp_tunnel", "beacon", "exfiltration", "anomaly"),
)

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


def _zeros(keys: Iterable[Any]) -> dict[Any, int]:
    return dict.fromkeys(keys, 0)


class _Service(Collector):
    def __init__(self, health: Health, census: Callable[[], list[Count]]) -> None:
        self._health, self._census = health, census

    def collect(self) -> Iterator[Metric]:
        health = self._health
        sensor = health.sensor() if health.sensor else None
        failing = health.problems()
        failures = _zeros(["store"]) | dict(health.failures) | (sensor.failures if sensor else {})
        try:
            yield from _stored(self._census())
        except StoreError as error:
            failing["store"] = str(error)
        yield _filled("failing", _zeros(failures) | dict.fromkeys(failing, 1))
        yield _filled("failures_total", failures)
        yield _filled("shed_total", {**health.shed, **(sensor.shed if sensor else {})})
        yield _filled("alerts_total", _zeros(product(KINDS, SEVERITIES)) | dict(health.raised))
        yield _filled("notifications_total", dict(health.sent))
        yield _filled("event_stream_clients", health.stream_clients)
        if sensor:
            yield from _sensed(sensor)
            for unit in UNITS:
                yield _filled(f"traffic_{unit}_total", {name: health.traffic[unit, name] for name in PROTOCOLS})


def _stored(census: list[Count]) -> Iterator[Metric]:
    stored: Counter[tuple[str, str, str]] = Counter()
    ongoing = _zeros(product(KINDS, SEVERITIES))
    for each in census:
        stored[each.kind, each.severity, each.attention] += each.alerts
        if (each.status, each.attention) == ("open", "new"):
            ongoing[each.kind, each.severity] = each.alerts
    yield _filled("stored_alerts", stored)
    yield _filled("open_alerts", ongoing)


def _sensed(sensor: SensorStatus) -> Iterator[Metric]:
    values: dict[str, Mapping[str, float] | float] = {
        "packets_total": sensor.read,
        "packets_used_total": sensor.used,
        "packets_ignored_total": sensor.ignored,
        "packets_dropped_total": sensor.dropped,
        "flows_total": sensor.flows,
        "table_entries": sensor.tables,
        "stage_seconds_total": sensor.stage_seconds,
        "warm_up_ratio": sensor.warm_up,
        "lag_seconds": sensor.lag_seconds,
        "clock_seconds": sensor.clock / 1000 if sensor.clock else {},
        "live": sensor.live,
    }
    return (_filled(name, value) for name, value in values.items())


def registry(health: Health, census: Callable[[], list[Count]]) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_Service(health, census))
    ProcessCollector(namespace="oddflow", registry=collectors)
    return collectors
