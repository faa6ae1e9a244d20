"""Features by correntropy: the mean Gaussian kernel of the differences between two rows' values."""

from dataclasses import dataclass

import numpy as np

from oddflow_detectors.estimator import Array, Selector
from oddflow_detectors.numerics.scaling import MinMax, signed_log

_STEPS = 255  # a scaled column is rounded to this many, which bounds its pairs of values


@dataclass(eq=False, kw_only=True)
class Correntropy(Selector):
    """Ranks columns by how much more alike rows of one class are than any two rows, then drops correlated ones."""

    count: int | None = None
    bandwidth: float = 0.1  # of the kernel, as a share of a column's range
    min_relevance: float = 0.05  # without `count`: as a share of the best column's
    max_correlation: float = 0.95

    def _choose(self, X: Array, y: Array) -> Array:
        self._require_at_least(1, "count")
        self._require_at_least(0, "min_relevance")
        self._require_shares("bandwidth", "max_correlation")
        logs = signed_log(X)
        scaled = MinMax(logs)(logs)
        self.importances_ = np.array(
            [self._relevance(column, y, place in self.categorical) for place, column in enumerate(scaled.T)]
        )
        centred = scaled - scaled.mean(axis=0)
        centred /= np.linalg.norm(centred, axis=0).clip(1e-300)
        alike = np.abs(centred.T @ centred) > self.max_correlation
        least = -np.inf if self.count else min(1, self.min_relevance) * self.importances_.max()
        kept: list[int] = []
        for column in np.argsort(-self.importances_, kind="stable"):
            if self.importances_[column] >= least and not alike[column, kept].any():
                kept.append(column)
        return np.array(kept[: self.count])

    def _relevance(self, column: Array, y: Array, categorical: bool) -> float:
        """On histograms, so that the mean over all pairs of rows costs one pass."""
        values, places = np.unique(column if categorical else np.round(column * _STEPS) / _STEPS, return_inverse=True)
        sizes = np.bincount(y)
        counts = np.bincount(y * len(values) + places, minlength=len(sizes) * len(values)).reshape(len(sizes), -1)
        excess = counts / sizes[:, None] - counts.sum(axis=0) / len(y)
        # Two categories are either the same or wholly unlike.
        spread = excess if categorical else excess @ np.exp(-0.5 * ((values[:, None] - values) / self.bandwidth) ** 2)
        return max(0.0, float(np.average((spread * excess).sum(axis=1), weights=sizes)))
