"""Traffic that is reported more than once, in a running total."""

import numpy as np

from oddflow.common import keyed
from oddflow.common.hashing import mix
from oddflow.common.tables import Table
from oddflow.inputs.netflow import values as v
from oddflow_detectors.compiled import lean_kernel

MOST_TOTALS = 1 << 18  # flows; the one that was reported longest ago gives way

TOTAL = np.dtype([("counts", "i8", 4)])


class Totals:
    def __init__(self) -> None:
        self._sums, self._calls = keyed.new_table(MOST_TOTALS, TOTAL), 0

    def subtract(
        self, values: Table, sessions: Table, starts: Table, counts: Table, is_kept: Table, is_total: Table
    ) -> Table:
        """Leaves in the totals among `counts` what is new. Gives whether each record's flow was reported before."""
        was_told, self._calls = np.zeros(len(starts), np.bool_), self._calls + 1
        if is_kept.any():
            _subtract(self._sums, self._calls, values, sessions ^ starts, counts, is_kept, is_total, was_told)
        return was_told


@lean_kernel
def _subtract(
    sums: keyed.Keyed,
    time: int,
    values: Table,
    seeds: Table,
    counts: Table,
    is_kept: Table,
    is_total: Table,
    was_told: Table,
) -> None:
    for index in range(len(seeds)):
        if not is_kept[index]:
            continue
        key = mix(0, seeds[index])
        for row in (v.SRC, v.SRC + 1, v.DST, v.DST + 1, v.SRC_PORT, v.DST_PORT, v.PROTOCOL):
            key = mix(key, values[row, index])
        told = keyed.used(sums, key, time)["counts"]
        was_told[index] = told[0] + told[1] + told[2] + told[3] > 0
        goes_on = counts[2, index] >= told[2] and counts[3, index] >= told[3]  # or else the count has begun anew
        for place in range(4):
            if is_total[index] and goes_on:
                counts[place, index] = max(counts[place, index] - told[place], 0)
            elif is_total[index]:
                told[place] = 0
            told[place] += counts[place, index]
