"""Releases recorded traffic at the pace of its own timestamps."""

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS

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
