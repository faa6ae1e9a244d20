"""Times that are written in this machine's zone, where an hour comes twice when the clocks go back."""

import time

import numpy as np
import polars as pl

from oddflow.common.tables import Table
from oddflow_detectors.compiled import lean_kernel

QUARTER_HOUR_MS = 900_000  # time zones change their offset only at multiples of this
LONGEST_FOLD_MS = 7_200_000  # no zone sets its clocks back by more


def from_local(clock_ms: pl.Series) -> pl.Series:
    """Milliseconds since the epoch. A time that comes twice is taken for the first."""
    quarters = clock_ms.cast(pl.Int64) // QUARTER_HOUR_MS * QUARTER_HOUR_MS
    offsets = {quarter: _first_moment(quarter) - quarter for quarter in quarters.drop_nulls().unique().to_list()}
    return (clock_ms + quarters.replace_strict(offsets, default=None, return_dtype=pl.Float64)).clip(lower_bound=0)


def _first_moment(clock_ms: int) -> int:
    moment = 1000 * int(time.mktime((*time.gmtime(clock_ms // 1000)[:8], -1)))
    fold = _offset(moment - LONGEST_FOLD_MS) - _offset(moment)
    return moment - fold if fold > 0 and _fold(moment - fold) else moment


def _offset(moment: int) -> int:
    return 1000 * time.localtime(max(moment, 0) // 1000).tm_gmtoff


def _fold(moment: int) -> int:
    """How much later the clocks show the same time again, or 0."""
    fold = _offset(moment) - _offset(moment + LONGEST_FOLD_MS)
    return fold if fold > 0 and _offset(moment + fold) != _offset(moment) else 0


class RepeatedHour:
    """Follows one log, whose order tells which of the two hours a record is of."""

    def __init__(self) -> None:
        self._latest = np.zeros(2, np.int64)  # start and end

    def unfolded(self, records: pl.DataFrame) -> pl.DataFrame:
        starts, ends = (records[name].to_numpy(writable=True) for name in ("start", "end"))
        quarters, places = np.unique(starts // QUARTER_HOUR_MS * QUARTER_HOUR_MS, return_inverse=True)
        folds = np.array([_fold(quarter) for quarter in quarters.tolist()], np.int64)[places]
        _unfold(self._latest, starts, ends, folds)
        return records.with_columns(start=starts, end=ends)


@lean_kernel
def _unfold(latest: Table, starts: Table, ends: Table, folds: Table) -> None:
    for index, fold in enumerate(folds):
        # Logs are in the order of their starts or of their ends, so both must be nearer to the second hour.
        if fold and min(latest[0] - starts[index], latest[1] - ends[index]) >= fold // 2:
            ends[index] += fold if ends[index] < starts[index] + fold else 0  # a later end was not in doubt
            starts[index] += fold
        latest[0], latest[1] = max(latest[0], starts[index]), max(latest[1], ends[index])
