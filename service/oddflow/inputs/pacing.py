"""Releases recorded traffic at the pace of its own timestamps."""

import threading
import time
from collections.abc import Iterable, Iterator

import numpy as np

from oddflow.common.flows import TICK_MS, FlowBatch, Table

SHORTEST_STEP_SECONDS = 0.05
LONGEST_SILENCE_SECONDS = 60.0  # of waiting; a longer silence in the traffic is skipped


def paced(batches: Iterable[FlowBatch], speed: float, stop: threading.Event) -> Iterator[FlowBatch]:
    """The same ticks, each when it is due, `speed` times as fast as recorded. Once `stop` is set, nothing waits."""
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
            if stop.is_set() or until == released:
                until = max(released, batch.until)
            else:
                due += (until - released) / 1000 / speed
                stop.wait(due - time.monotonic())
                if (released - silent_since) / 1000 / speed > LONGEST_SILENCE_SECONDS:
                    until = max(until, int(ticks[done]) if done < len(ticks) else batch.until)
            end = len(ticks) if until >= batch.until else int(np.searchsorted(ticks, until, "right"))
            yield _part(batch, done, end, until)
            silent_since = until if end > done else silent_since
            released, done = until, end


def _part(batch: FlowBatch, start: int, end: int, until: int) -> FlowBatch:
    def is_within(table: Table) -> Table:
        return (table["row"] >= start) & (table["row"] < end)

    def rebased(table: Table) -> Table:
        part = table[is_within(table)]
        part["row"] -= start
        return part

    labels = None if batch.labels is None else batch.labels[is_within(batch.totals)]
    return FlowBatch(until, batch.rows[start:end], rebased(batch.totals), rebased(batch.queries), batch.names, labels)
