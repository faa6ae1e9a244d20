"""The base of a detector that follows records one by one, in compiled code, through bounded tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddflow.common import keyed
from oddflow.common.saved import part_of, under
from oddflow.common.tables import Table
from oddflow.kinds.detecting import Detector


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


def in_time_order(records: Table, rows: Table, times: Table) -> Table:
    """Within a tick, a cluster's partition gets records by sensor and by row."""
    return records.take(np.lexsort((times, rows["tick"][records["row"]])))


def numbers(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, "i8") for name in names])
