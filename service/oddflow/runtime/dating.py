"""Dates a live capture's alerts, flows and names by the machine's clock, even while detection's is ahead of it."""

from collections import deque
from dataclasses import replace

import numpy as np

from oddflow.common.alerts import Alert, milliseconds, rfc3339
from oddflow.common.batch import FlowBatch
from oddflow.common.identity import Sighting
from oddflow.common.tables import Table
from oddflow.inputs.wall_clock import WallClock

PRECISION_MS = 500  # the lead is noted again once it has changed by this much
MOST_LEADS = 1 << 14  # enough for steps of two hours in all


class Dating:
    def __init__(self, is_on_wire: bool) -> None:
        """A file or a log brings its own dates, which stay as they are."""
        self._clock = WallClock() if is_on_wire else None  # it runs as the capture's own does
        self._leads = deque([(0, 0)], MOST_LEADS)  # from each time of detection's on, its lead over the machine's

    def follow_clock(self) -> None:
        """At each batch. It changes the dates of later times only, so a flow keeps its start."""
        if self._clock:
            now, lead, before = self._clock.read_ms(), self._clock.lead // 1_000_000, self._leads[-1][1]
            if abs(lead - before) >= PRECISION_MS or (before and not lead):
                self._leads.append((now, lead))

    def alerts(self, changed: list[Alert]) -> list[Alert]:
        return [self._redated(alert) for alert in changed]

    def batch(self, batch: FlowBatch) -> FlowBatch:
        """For storing. Nothing in a flow is dated before its start."""
        if len(self._leads) == 1 or self._is_right(int(batch.rows["start"].min(initial=batch.until))):
            return batch
        rows = batch.rows.copy()
        names = ("start", "first", "last", "tick")
        dates = self._dates(np.stack([rows[name] for name in names]))
        for name, column in zip(names, np.maximum(dates, dates[0]), strict=True):
            rows[name] = column
        return replace(batch, rows=rows, until=int(self._dates(np.array(batch.until))))

    def sightings(self, news: list[Sighting]) -> list[Sighting]:
        if all(self._is_right(each.first) for each in news):
            return news
        spells = self._dates(np.array([(each.first, each.last) for each in news])).tolist()
        return [each._replace(first=spell[0], last=max(spell)) for each, spell in zip(news, spells, strict=True)]

    def _is_right(self, since: int) -> bool:
        return since >= self._leads[-1][0] and not self._leads[-1][1]

    def _dates(self, moments: Table) -> Table:
        times, leads = np.array(self._leads).T
        dates: Table = moments - leads[np.searchsorted(times[1:], moments, "right")]
        return dates

    def _redated(self, alert: Alert) -> Alert:
        """An alert that began before a step never ends before it, so its times stay in order."""
        first = milliseconds(alert.first_seen)
        if self._is_right(first):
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
