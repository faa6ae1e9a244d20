"""Column scaling, learned from one set of rows and applied to any."""

import numpy as np

from oddflow_detectors.compiled import lean_kernel
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.distances import box_distance


class MinMax:
    """Maps the fitted rows into [0, 1]. A column narrower than `min_span` is not stretched to fill it."""

    def __init__(self, X: Array, min_span: float = 0.0) -> None:
        self.low = X.min(axis=0)
        span = np.maximum(X.max(axis=0) - self.low, min_span)
        self.span = np.where(span > 0, span, 1.0)

    def __call__(self, X: Array) -> Array:
        scaled: Array = X - self.low
        scaled /= self.span
        return scaled


class Fence:
    """The box that holds all but the outer 1% of each column. It sees what trees and dropped columns cannot."""

    def __init__(self, X: Array) -> None:
        ordered = np.sort(X, axis=0)
        outer = len(X) // 100
        self.low, self.high = ordered[outer].copy(), ordered[-1 - outer].copy()

    def ignore(self, columns: Array) -> None:
        self.low[columns], self.high[columns] = -np.inf, np.inf

    def overshoot(self, X: Array) -> Array:
        """Each row's distance from the box."""
        distances = np.empty(len(X))
        _overshoot(X, self.low, self.high, distances)
        return distances


def signed_log(X: Array) -> Array:
    """Tames counts of bytes and packets, and leaves small values much as they are."""
    return np.asarray(np.sign(X) * np.log1p(np.abs(X)))


@lean_kernel
def _overshoot(X: Array, low: Array, high: Array, distances: Array) -> None:
    for row in range(len(X)):
        distances[row] = np.sqrt(box_distance(X[row], low, high))
