"""scikit-learn's conventions without importing it, which takes over a second. Parameters are dataclass fields."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]

# Fits a float32, and its square fits a float64.
LARGEST = 1e30


def as_matrix(X: ArrayLike, dtype: type = np.float64, columns: int | None = None) -> Array:
    """Rows by columns in the one memory layout that the kernels are compiled for."""
    matrix: Array = np.require(X, dtype, ["C", "W", "E"])
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise ValueError(f"expected rows by columns, got shape {matrix.shape}")
    if columns is not None and matrix.shape[1] != columns:
        raise ValueError(f"expected {columns} columns, got {matrix.shape[1]}")
    return matrix


def column_medians(X: Array) -> Array:
    """The median of each column's finite values, or 0 where it has none."""
    if len(X) and np.isfinite(X).all():
        return np.asarray(np.median(X, axis=0))
    finite = (column[np.isfinite(column)] for column in X.T)
    return np.array([np.median(values) if len(values) else 0.0 for values in finite])


@dataclass(eq=False)
class Estimator:
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name, value in params.items():
            if name not in known:
                raise ValueError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}")
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def _require_at_least(self, least: float, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None and not getattr(self, name) >= least:
                raise ValueError(f"{name} must be at least {least}, not {getattr(self, name)}")

    def _require_shares(self, *names: str) -> None:
        for name in names:
            if not 0 < getattr(self, name) <= 1:
                raise ValueError(f"{name} must be above 0 and at most 1, not {getattr(self, name)}")


@dataclass(eq=False, kw_only=True)
class Scorer(Estimator, ABC):
    """Higher is stranger, and always finite. A missing value counts as its column's median in the fitted rows."""

    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Take these rows as the reference, and leave their own scores in `scores_`."""
        self.scores_ = self._fit(self._reference(X))
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """Judge each new row, on its own, against the reference."""
        return self._score(self._rows(X))

    @abstractmethod
    def _fit(self, X: Array) -> Array: ...

    @abstractmethod
    def _score(self, X: Array) -> Array: ...

    def _reference(self, X: ArrayLike) -> Array:
        matrix = as_matrix(X)
        if len(matrix) < 2:
            raise ValueError(f"at least 2 rows are needed to tell what is usual, got {len(matrix)}")
        self.n_features_in_ = matrix.shape[1]
        self._medians = column_medians(matrix[:: 1 + len(matrix) // 4096])
        return self._rows(matrix)

    def _rows(self, X: ArrayLike) -> Array:
        if not hasattr(self, "n_features_in_"):
            raise ValueError(f"{type(self).__name__} is not fitted")
        matrix = as_matrix(X, columns=self.n_features_in_)
        if matrix.min(initial=0) >= -LARGEST and matrix.max(initial=0) <= LARGEST:
            return matrix
        return np.asarray(np.where(np.isnan(matrix), self._medians, matrix).clip(-LARGEST, LARGEST))


@dataclass(eq=False, kw_only=True)
class Classifier(Estimator, ABC):
    """`fit` leaves the classes in `classes_`."""

    @abstractmethod
    def predict(self, X: ArrayLike) -> Array: ...

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy: the share of rows whose class is predicted."""
        predicted, labels = self.predict(X), np.asarray(y)
        if labels.shape != predicted.shape:
            raise ValueError(f"expected one label for each of {len(predicted)} rows, got shape {labels.shape}")
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, float)
        if not weights.any():
            raise ValueError("there is no labelled row to score")
        return float(np.average(predicted == labels, weights=weights))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())


@dataclass(eq=False, kw_only=True)
class Selector(Estimator, ABC):
    """Chooses columns from labelled rows. `categorical` lists the columns whose numbers are only codes."""

    categorical: tuple[int, ...] = ()
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        matrix = as_matrix(X)
        classes, codes = np.unique(np.asarray(y), return_inverse=True)
        if codes.shape != (len(matrix),):
            raise ValueError(f"expected one label for each of {len(matrix)} rows, got shape {codes.shape}")
        if len(classes) < 2:
            raise ValueError("choosing features takes at least two classes")
        self.n_features_in_ = matrix.shape[1]
        self.support_ = np.zeros(self.n_features_in_, bool)
        filled = np.where(np.isfinite(matrix), matrix, column_medians(matrix)).clip(-LARGEST, LARGEST)
        self.support_[self._choose(filled, codes)] = True
        return self

    @abstractmethod
    def _choose(self, X: Array, y: Array) -> Array:
        """The indexes of the columns to keep, given finite rows and classes numbered from 0."""

    def get_support(self, indices: bool = False) -> Array:
        return np.flatnonzero(self.support_) if indices else self.support_

    def transform(self, X: ArrayLike) -> Array:
        rows = np.asarray(X)
        return np.ascontiguousarray(as_matrix(rows, rows.dtype.type, self.n_features_in_)[:, self.support_])

    def fit_transform(self, X: ArrayLike, y: ArrayLike) -> Array:
        return self.fit(X, y).transform(X)
