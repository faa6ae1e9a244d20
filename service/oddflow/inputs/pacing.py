"""Releases recorded traffic at the pace of its own timestamps."""

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FINAL, FIRST, TICK_MS
from oddflow.inputs.ledger import SourceStats

SHORTEST_STEP_SECONDS = 0.05  # of wall time between batches; shorter would cost CPU and look no smoother
LONGEST_SILENCE_SECONDS = 60.0  # of waiting; a longer silence in the traffic is skipped


def paced(batches: Iterable[FlowBatch], speed: float, stop: threading.Event) -> Iterator[FlowBatch]:
    """The same ticks, each when it is due, `speed` times as fast as recorded. A stop drops what was read ahead."""
    step = max(1, round(min(speed * SHORTEST_STEP_SECONDS, 1e9) * 1000 / TICK_MS)) * TICK_MS
    released, silent_since, due = None, 0, 0.0
    for batch in batches:
        ticks = np.ascontiguousarray(batch.rows["tick"])
        if released is None:
            released = silent_since = int(ticks[0] if len(ticks) else batch.until) - TICK_MS
            due = time.monotonic()
        done = 0
        while released < batch.until or done < len(ticks):
            until = max(released, min(released + step, batch.until))
            if until == released:
                until = max(released, batch.until)
            else:
                due += (until - released) / 1000 / speed
                stop.wait(due - time.monotonic())
                if (released - silent_since) / 1000 / speed > LONGEST_SILENCE_SECONDS:
                    until = max(until, int(ticks[done]) if done < len(ticks) else batch.until)
            if stop.is_set():
                return
            end = len(ticks) if until >= batch.until else int(np.searchsorted(ticks, until, "right"))
            yield replace(batch.cut(done, end), until=until)
            silent_since = until if end > done else silent_since
            released, done = until, end


class Released:
    """Counts what a paced replay has let out, since its source is read far ahead of that."""

    def __init__(self) -> None:
        self._packets = self._flows = self._ended = 0

    def count(self, batch: FlowBatch) -> None:
        rows = batch.rows
        self._packets += int(rows["up_packets"].sum() + rows["down_packets"].sum())
        self._flows += int(np.count_nonzero(rows["events"] & FIRST))
        self._ended += int(np.count_nonzero(rows["events"] & FINAL))

    def within(self, stats: SourceStats, *, of_log: bool) -> SourceStats:
        """A log's records are counted as its flows. What was ignored has no time, and counts once it is met."""
        used = min(stats.used, self._flows if of_log else self._packets)
        open_flows = max(0, self._flows - self._ended)
        return replace(
            stats, read=used + sum(stats.ignored.values()), used=used, flows=self._flows, open_flows=open_flows
        )
