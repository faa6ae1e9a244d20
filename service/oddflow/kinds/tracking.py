"""The base of a detector that follows records one by one, in compiled code, through bounded tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddflow.common import keyed
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import SOURCE_SIDE
from oddflow.common.saved import part_of, under
from oddflow.common.tables import Table
from oddflow.kinds.detecting import Detector

MOST_VERDICTS_A_TICK = 200  # more come only from forged traffic, and each costs time in Python


class Tracker(Detector):
    """`tables` is a named tuple of them. Those that are `lasting` hold what is usual, and outlive a stream."""

    def __init__(self, tables: Any, lasting: tuple[str, ...] = ()) -> None:
        self.tables, self._lasting = tables, lasting

    def end_stream(self) -> None:
        for name, table in self.tables._asdict().items():
            if name not in self._lasting:
                table.keys[np.flatnonzero(table.keys)] = table.counts[0] = 0

    def snapshot(self) -> dict[str, Table]:
        parts = (under(name, keyed.saved(table)) for name, table in self.tables._asdict().items())
        return {name: array for part in parts for name, array in part.items()}

    def restore(self, saved: Mapping[str, Table]) -> None:
        for name, table in self.tables._asdict().items():
            if own := part_of(saved, name):
                keyed.restore(table, own)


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
