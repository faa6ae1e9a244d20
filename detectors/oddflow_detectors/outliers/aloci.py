"""The approximate local correlation integral: box counts in shifted grids, with cells kept as hashes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddflow_detectors.compiled import lean_kernel
from oddflow_detectors.estimator import Array, Scorer
from oddflow_detectors.numerics.rows import distinct_rows, in_parallel

# A row's own cell is counted this many more times, which steadies the deviation in sparse regions.
_SMOOTHING = 2


class _Cells(NamedTuple):
    keys: Array  # sorted
    values: Array

    def get(self, keys: Array) -> Array:
        """Zeros for a cell that holds no row."""
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.asarray(self.values[place].T * (self.keys[place] == keys))


@dataclass(eq=False, kw_only=True)
class Aloci(Scorer):
    """The most, over all scales, by which a row's cell is emptier than the cells around it, in deviations."""

    grids: int = 20
    levels: int = 10
    level_gap: int = 4  # a sampling cell is 2 ** level_gap counting cells wide
    min_rows: int = 20  # that a sampling cell needs for its scale to count

    def _fit(self, X: Array) -> Array:
        self._require_at_least(1, "grids", "level_gap", "min_rows")
        if not 1 <= self.levels <= 40:
            raise ValueError(f"levels must be from 1 to 40, not {self.levels}")
        rng = np.random.default_rng(self.random_state)
        self._rows_seen, self._low, self._high = len(X), X.min(axis=0), X.max(axis=0)
        # The rows fill half of the root cell's side, so that no shift pushes one out of it.
        self._side = 2 * max((self._high - self._low).max(), 1e-100) if (self._high > self._low).any() else 2.0
        self.shifts_ = rng.random((self.grids, X.shape[1])) / 2
        self.shifts_[0] = 0
        self._salts = rng.integers(1 << 63, size=(self.grids, X.shape[1] + 1)) | 1
        points, inverse, counts = distinct_rows((X - self._low) / self._side)
        self._scales = [self._count(points, counts, level) for level in range(1, self.levels + 1)]
        return np.asarray(self._deviations(points, unseen=0)[inverse])

    def _score(self, X: Array) -> Array:
        # Far outside the reference no cell has rows to compare with. There the score rises to its bound and beyond.
        outside = np.linalg.norm(X - X.clip(self._low, self._high), axis=1) * 2 / self._side
        inside = self._deviations(((X - self._low) / self._side).clip(-2, 2), unseen=1)
        return np.asarray(np.maximum(inside, np.sqrt(self._rows_seen) * outside * np.minimum(outside, 1)))

    def _sampling(self, level: int) -> int:
        """The coarsest counting cells are set against the root. Only they can show a row far from all others."""
        return max(0, level - self.level_gap)

    def _count(self, points: Array, counts: Array, level: int) -> tuple[_Cells, _Cells]:
        """The rows in each counting cell; and for each sampling cell, the first three power sums of those counts."""
        small, large, sizes = [], [], []
        for grid in range(self.grids):
            only = slice(grid, grid + 1)
            keys, first, cell = np.unique(self._nearest(points, level, only)[0], True, True)
            small.append(keys)
            large.append(self._nearest(points[first], self._sampling(level), only)[0])
            sizes.append(np.bincount(cell, counts))
        keys, size = np.concatenate(small), np.concatenate(sizes)
        parents, parent = np.unique(np.concatenate(large), return_inverse=True)
        sums = np.column_stack([np.bincount(parent, size**power) for power in (1, 2, 3)])
        order = np.argsort(keys)
        return _Cells(keys[order], size[order]), _Cells(parents, sums)

    def _deviations(self, points: Array, unseen: int) -> Array:
        scores = np.zeros(len(points))
        for level, (counting, sampling) in enumerate(self._scales, 1):
            keys, grids = self._nearest(points, level)
            cells, shifts = 2.0**level, self.shifts_[grids]
            centres = (np.floor((points + shifts) * cells) + 0.5) / cells - shifts
            own = counting.get(keys) + unseen
            sums = sampling.get(self._nearest(centres, self._sampling(level))[0])
            rows, squares, cubes = (sums[power] + _SMOOTHING * own ** (power + 1) for power in range(3))
            mean = squares / rows
            deviation = np.sqrt((cubes / rows - mean**2).clip(0))
            counted = (sums[0] >= self.min_rows) & (deviation > 1e-6 * mean)
            scores = np.maximum(scores, np.divide(mean - own, deviation, out=np.zeros(len(own)), where=counted))
        return scores

    def _nearest(self, points: Array, level: int, among: slice = slice(None)) -> tuple[Array, Array]:
        """For each point the cell whose centre is nearest to it: its key, and the grid that it is in."""
        keys, grids = np.empty((2, len(points)), np.int64)
        shifts, salts = self.shifts_[among], self._salts[among]
        by_column = shifts.T.copy()

        def work(part: slice) -> None:
            _nearest(points[part], by_column, salts, 2.0**level, np.empty(len(shifts)), keys[part], grids[part])

        in_parallel(work, len(points), cost=shifts.size)
        return keys, grids


@lean_kernel
def _nearest(points: Array, shifts: Array, salts: Array, cells: float, off: Array, keys: Array, grids: Array) -> None:
    for row in range(len(points)):
        best = 0
        if len(off) > 1:
            for grid in range(len(off)):
                off[grid] = 0.0
            for column in range(len(shifts)):
                value, shift = points[row, column], shifts[column]
                for grid in range(len(off)):
                    position = (value + shift[grid]) * cells
                    gap = position - np.floor(position) - 0.5
                    off[grid] += gap * gap
            for grid in range(len(off)):
                best = grid if off[grid] < off[best] else best
        key = salts[best, -1]
        for column in range(len(shifts)):
            key += salts[best, column] * np.int64(np.floor((points[row, column] + shifts[column, best]) * cells))
        keys[row], grids[row] = key, best
