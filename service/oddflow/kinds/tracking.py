"""The base of a detector that follows records one by one, in compiled code, through bounded tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddflow.common import keyed
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import SOURCE_SIDE
from oddflow.common.saved import part_of, under
from oddflow.common.sizing import allowed, is_recent
from oddflow.common.tables import Table
from oddflow.kinds.detecting import Detector
from oddflow_detectors.compiled import inlined, lean_kernel

MOST_VERDICTS_A_TICK = 200  # more come only from forged traffic, and each costs time in Python
SIDE = keyed.WAYS << 20  # the lowest of the bits of a key that choose its set


class Tracker(Detector):
    """`tables` is a named tuple of them. Those that are `lasting` hold what is usual, and outlive a stream."""

    loss = ""  # what can be missed once the tables are too small
    # By table: a record that gives way is missed if its worth is not this far behind the clock.
    needed_ms: tuple[tuple[str, int], ...] = ()

    def __init__(self, tables: Any, lasting: tuple[str, ...] = ()) -> None:
        self.tables, self._lasting = tables, lasting

    def trackers(self) -> list["Tracker"]:
        return [self]

    def fit(self, memory_mb: int) -> None:
        """Only while the tables are empty."""
        for name, table in self.tables._asdict().items():
            if (size := max(allowed(len(table.keys), memory_mb), keyed.WAYS)) != len(table.keys):
                self.tables = self.tables._replace(**{name: keyed.new_table(size, table.records.dtype)})

    def note_time(self, now: int) -> None:
        """Before each batch. It bears on the warning alone, and so may depend on how batches are cut."""
        for name, needed_ms in self.needed_ms:
            getattr(self.tables, name).counts[keyed.HELD_FROM] = now - needed_ms

    def tend(self, now: int) -> None:
        """After each batch. These tables have their full size from the start, so it only notes a shortage."""
        for table in self.tables:
            if table.counts[keyed.PRESSURE]:
                _tend(table._replace(records=table.worths), now)

    def is_short(self, now: int) -> bool:
        return any(is_recent(table.counts[keyed.SHORT_AT], now) for table in self.tables)

    def end_stream(self) -> None:
        for name, table in self.tables._asdict().items():
            if name not in self._lasting:
                table.keys[np.flatnonzero(table.keys)] = table.counts[keyed.USED] = 0

    def snapshot(self) -> dict[str, Table]:
        parts = (under(name, keyed.saved(table)) for name, table in self.tables._asdict().items())
        return {name: array for part in parts for name, array in part.items()}

    def restore(self, saved: Mapping[str, Table]) -> None:
        for name, table in self.tables._asdict().items():
            if own := part_of(saved, name):
                keyed.restore(table, own)


@lean_kernel
def _tend(table: keyed.Keyed, now: int) -> None:
    keyed.tend(table, now, table.counts[keyed.HELD_FROM])


@inlined
def sided(key: Any, is_local: Any) -> Any:
    """Local hosts have one half of a table's sets, and outsiders the other, so neither can take the other's room."""
    return np.uint64(key) & ~np.uint64(SIDE) | np.uint64(SIDE * (is_local != 0))


@inlined
def beside(key: Any, other: Any) -> Any:
    """The key, on the side that the other is on."""
    return sided(key, np.uint64(other) & np.uint64(SIDE))


def is_on_source_side(batch: FlowBatch, rows: Table) -> Table:
    """For each of these places of rows, whether it is this engine's to judge: in a cluster, its source's partition."""
    is_own: Table = batch.shares["side"][rows] == SOURCE_SIDE if len(batch.shares) else np.ones(len(rows), bool)
    return is_own


def in_row_order(batch: FlowBatch, records: Table) -> Table:
    """The places of the records that are this engine's to judge, in an order that a cluster's partition shares."""
    places = np.argsort(records["row"], kind="stable")
    return places[is_on_source_side(batch, records["row"][places])]


def bounded(batch: FlowBatch, verdicts: Table, rows: Table) -> Table:
    """The first verdicts of each tick. They are in the order of their ticks, and `rows` has the place of each's row."""
    ticks = batch.rows["tick"][rows]
    kept: Table = verdicts[np.arange(len(ticks)) - np.searchsorted(ticks, ticks) < MOST_VERDICTS_A_TICK]
    return kept


def in_time_order(records: Table, rows: Table, times: Table) -> Table:
    """Within a tick, a cluster's partition gets records by sensor and by row."""
    return records.take(np.lexsort((times, rows["tick"][records["row"]])))


def numbers(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, "i8") for name in names])
