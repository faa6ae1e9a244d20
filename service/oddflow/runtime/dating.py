"""Dates a live capture's alerts by the machine's clock, even while detection's is ahead of it."""

from collections import deque
from dataclasses import replace

import numpy as np

from oddflow.common.alerts import Alert, milliseconds, rfc3339
from oddflow.common.batch import FlowBatch
from oddflow.inputs.wall_clock import WallClock
from oddflow.runtime.sensor import Listener

PRECISION_MS = 500  # the lead is noted again once it has changed by this much
MOST_LEADS = 1 << 14  # enough for steps of two hours in all


class Dating:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._clock = WallClock()  # it runs as the capture's own does
        self._leads = deque([(0, 0)], MOST_LEADS)  # from each time of detection's on, its lead over the machine's

    def take(self, batch: FlowBatch, changed: list[Alert]) -> None:
        now, lead, before = self._clock.read_ms(), self._clock.lead // 1_000_000, self._leads[-1][1]
        if abs(lead - before) >= PRECISION_MS or (before and not lead):
            self._leads.append((now, lead))
        self._listener(batch, [self._redated(alert) for alert in changed])

    def _redated(self, alert: Alert) -> Alert:
        """An alert that began before a step never ends before it, so its times stay in order."""
        first = milliseconds(alert.first_seen)
        if first >= self._leads[-1][0] and not self._leads[-1][1]:
            return alert
        times, leads = np.array(self._leads).T
        times[0] = 0
        start = np.searchsorted(times, first, "right")

        def date(text: str) -> str:
            end = np.searchsorted(times, time := milliseconds(text), "right")
            before_turns = times[start:end] - leads[start - 1 : end - 1]
            return rfc3339(int(before_turns.max(initial=time - leads[end - 1])))

        evidence = replace(
            alert.evidence,
            series=[replace(point, time=date(point.time)) for point in alert.evidence.series],
            flows=[replace(flow, time=date(flow.time)) for flow in alert.evidence.flows],
        )
        first_seen, last_seen, raised_at = map(date, (alert.first_seen, alert.last_seen, alert.raised_at))
        return replace(alert, evidence=evidence, first_seen=first_seen, last_seen=last_seen, raised_at=raised_at)
