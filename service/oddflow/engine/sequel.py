"""Whether a replay takes up where the last one ended, as the next of a series of rotated files does."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.durations import DAY_MS
from oddflow.common.flows import SUMMARISED, TICK_MS
from oddflow.common.tables import Table

LONGEST_GAP_MS = DAY_MS  # after which no window holds anything
# A flow is logged once it has timed out, so the next log can begin minutes before the last one ended.
LOG_OVERLAP_MS, PACKET_OVERLAP_MS = 600_000, 2 * TICK_MS
KEPT_ROWS = 1 << 16  # by which an overlap is told from the same traffic again


class Tail:
    """The ticks and marks of a stream's last rows."""

    def __init__(self) -> None:
        self._parts: deque[Table] = deque()
        self._rows = 0

    def note(self, rows: Table) -> None:
        if len(last := rows[-KEPT_ROWS:]):
            self._keep(np.stack([last["tick"], _marks(last)]))

    def is_followed_by(self, rows: Table) -> bool:
        if not self._parts:
            return False
        (ticks, marks), first = self._whole(), rows[0]
        overlap = LOG_OVERLAP_MS if first["state"] & SUMMARISED else PACKET_OVERLAP_MS
        is_in_time = ticks[0] < first["tick"] and -overlap <= first["tick"] - ticks[-1] <= LONGEST_GAP_MS
        return bool(is_in_time and _marks(rows[:1])[0] not in marks)

    @property
    def last_tick(self) -> int:
        return int(self._parts[-1][0, -1]) if self._parts else 0

    def snapshot(self) -> dict[str, Table]:
        return {"rows": self._whole()} if self._parts else {}

    def restore(self, saved: Mapping[str, Table]) -> None:
        if saved:
            self._keep(saved["rows"].reshape(2, -1))

    def _keep(self, part: Table) -> None:
        self._parts.append(part)
        self._rows += part.shape[1]
        while self._rows - self._parts[0].shape[1] >= KEPT_ROWS:
            self._rows -= self._parts.popleft().shape[1]

    def _whole(self) -> Table:
        return np.concatenate(self._parts, axis=1)[:, -KEPT_ROWS:]


def _marks(rows: Table) -> Table:
    marks: Table = (rows["first"] << 16 | rows["src_port"]) ^ (rows["src_low"] + rows["dst_low"]).view(np.int64)
    return marks


def not_before(batch: FlowBatch, tick: int) -> Iterator[FlowBatch]:
    """Earlier ticks are moved up to this one. Each stays a batch of its own, so that the batch size changes nothing."""
    while len(batch.rows) and batch.rows["tick"][0] < tick:
        late, batch = batch.split_at(int(batch.rows["tick"][0]))
        late = replace(late, rows=late.rows.copy())
        late.rows["tick"] = tick
        yield late
    yield batch
