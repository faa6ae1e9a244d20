"""A replay's traffic and alerts as OpenMetrics with their original times, for promtool to turn into blocks."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from prometheus_client.core import Metric
from prometheus_client.openmetrics.exposition import generate_latest

from oddflow.common.alerts import SEVERITIES, Alert, milliseconds
from oddflow.common.batch import FlowBatch
from oddflow.common.health import PROTOCOLS, UNITS
from oddflow.console.metrics import every_kind_and_severity, family
from oddflow.console.traffic_sums import by_protocol

STEP_MS = 15_000  # between samples, as a usual scrape would take them
# Those of the supplied Prometheus configuration, so that the same dashboards show both.
TARGET = {"job": "oddflow", "instance": "replay"}


class Backfill:
    def __init__(self) -> None:
        self._traffic: dict[int, dict[tuple[str, str], int]] = {}  # by the end of each step
        self._alerts: Sequence[Alert] = ()

    def take(self, batch: FlowBatch, changed: list[Alert]) -> None:
        ends, starts = np.unique(-(-batch.rows["tick"] // STEP_MS) * STEP_MS, return_index=True)
        for end, rows in zip(ends.tolist(), np.split(batch.rows, starts[1:]), strict=False):
            before = self._traffic.get(end, {})
            self._traffic[end] = {key: count + before.get(key, 0) for key, count in by_protocol(rows).items()}

    def write(self, file: BinaryIO, alerts: Sequence[Alert]) -> None:
        self._alerts = alerts
        file.write(generate_latest(self))  # type: ignore[no-untyped-call]

    def collect(self) -> Iterator[Metric]:
        # A sample on each side of the traffic gives rate() its zero, and a silence of years costs nothing.
        times = sorted({end + offset * STEP_MS for end in self._traffic for offset in (-2, -1, 0, 1)})
        for unit in UNITS:
            metric = family(f"traffic_{unit}_total")
            for protocol in PROTOCOLS:
                added = [self._traffic.get(time, {}).get((unit, protocol), 0) for time in times]
                _add(metric, {"protocol": protocol}, times, np.cumsum(added).tolist())
            yield metric
        # Every severity has a series, so that a dashboard shows 0 for it and not a lack of data.
        groups: dict[tuple[str, str], list[Alert]] = defaultdict(
            list, {key: [] for key in every_kind_and_severity()[: len(SEVERITIES)]}
        )
        for alert in self._alerts:
            groups[alert.kind.lower(), alert.severity].append(alert)
        raised, ongoing = family("alerts_total"), family("open_alerts")
        for (kind, severity), alerts in groups.items():
            starts = sorted(milliseconds(alert.first_seen) for alert in alerts)
            ends = sorted(milliseconds(alert.last_seen) + STEP_MS for alert in alerts)
            begun = [bisect_right(starts, time) for time in times]
            going = [count - bisect_left(ends, time) for count, time in zip(begun, times, strict=True)]
            _add(raised, {"kind": kind, "severity": severity}, times, begun)
            _add(ongoing, {"kind": kind, "severity": severity}, times, going)
        yield from (raised, ongoing)


def _add(metric: Metric, labels: dict[str, str], times: list[int], values: list[int]) -> None:
    name, labels = metric.name + ("_total" if metric.type == "counter" else ""), labels | TARGET
    for time, value in zip(times, values, strict=True):
        metric.add_sample(name, labels, value, time // 1000)
