"""Columns as small whole numbers: words for topic models, and values for naive Bayes."""

import numpy as np

from oddflow_detectors.estimator import Array

_MOST_CATEGORIES = 1024  # a categorical column with more is binned like a number, which bounds the tables


class Bins:
    """Bins of equal count. A categorical column, or one with few values, has a bin for each value."""

    def __init__(self, X: Array, bins: int, categorical: tuple[int, ...] = ()) -> None:
        self._edges = []
        for place, column in enumerate(X.T):
            values = np.unique(column)
            if len(values) > (_MOST_CATEGORIES if place in categorical else bins):
                values = np.unique(np.quantile(column, np.linspace(0, 1, bins + 1)[1:], method="lower"))
            self._edges.append(values[:-1])
        self.sizes = np.array([len(edges) + 1 for edges in self._edges])

    def __call__(self, X: Array) -> Array:
        return np.column_stack([np.searchsorted(edges, column) for edges, column in zip(self._edges, X.T, strict=True)])
