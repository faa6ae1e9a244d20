"""The histogram-based outlier score."""

from dataclasses import dataclass

import numpy as np

from oddflow_detectors.compiled import helper, lean_kernel
from oddflow_detectors.estimator import Array, Scorer
from oddflow_detectors.numerics.scaling import MinMax


@dataclass(eq=False, kw_only=True)
class Hbos(Scorer):
    """The sum over columns of -log2(density + alpha), in bins of equal width. Beyond them it grows with distance."""

    bins: int = 10
    alpha: float = 0.1

    def _fit(self, X: Array) -> Array:
        self._require_at_least(2, "bins")
        self._require_shares("alpha")
        scale = MinMax(X)
        self._low, self._per_unit = scale.low, self.bins / np.maximum(scale.span, 1e-100)
        counts = np.zeros((X.shape[1], self.bins))
        _count(X, self._low, self._per_unit, counts)
        self._surprise = -np.log2(counts * self._per_unit[:, None] / len(X) + self.alpha)
        return self._score(X)

    def _score(self, X: Array) -> Array:
        scores = np.empty(len(X))
        _add_up(X, self._low, self._per_unit, self._surprise, -np.log2(self.alpha), scores)
        return scores


@helper
def _bin(position: float, bins: int) -> int:
    return int(position) if position < bins else bins - 1


@lean_kernel
def _count(X: Array, low: Array, per_unit: Array, counts: Array) -> None:
    for row in range(len(X)):
        for column in range(len(low)):
            counts[column, _bin((X[row, column] - low[column]) * per_unit[column], counts.shape[1])] += 1


@lean_kernel
def _add_up(X: Array, low: Array, per_unit: Array, surprise: Array, of_nothing: float, scores: Array) -> None:
    bins = surprise.shape[1]
    for row in range(len(X)):
        total = 0.0
        for column in range(len(low)):
            position = (X[row, column] - low[column]) * per_unit[column]
            beyond = abs(position - bins / 2) - bins / 2
            # Half a bin past the last value seen still counts as that bin.
            if beyond > 0.5:
                total += of_nothing + 2 * np.log2(0.5 + beyond)
            else:
                total += surprise[column, _bin(position, bins)]
        scores[row] = total
