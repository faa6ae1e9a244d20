"""Feature extraction by TF-IDF and non-negative matrix factorisation, then selection by chi-squared."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oddflow_detectors.estimator import LARGEST, Array, Estimator, Selector, as_matrix
from oddflow_detectors.numerics.rows import at_most
from oddflow_detectors.numerics.scaling import MinMax

_FACTORISED_ROWS = 20_000  # the components are learned from a sample of this size, which bounds the time
_SWEEPS = 60  # updates of a row's weights; a fixed number, so that they do not depend on its batch


@dataclass(eq=False, kw_only=True)
class ChiSquared(Selector):
    """Keeps the `count` columns, or else the half, whose mass is spread least evenly over the classes."""

    count: int | None = None

    def _choose(self, X: Array, y: Array) -> Array:
        self._require_at_least(1, "count")
        mass = MinMax(X)(X)
        observed = np.column_stack([np.bincount(y, column) for column in mass.T])
        expected = np.outer(np.bincount(y) / len(y), observed.sum(axis=0))
        self.importances_ = ((observed - expected) ** 2 / expected.clip(1e-300)).sum(axis=0)
        return np.argsort(-self.importances_, kind="stable")[: self.count or (X.shape[1] + 1) // 2]


@dataclass(eq=False, kw_only=True)
class NmfChiSquared(Estimator):
    """Impute, drop near-zero columns, weigh by TF-IDF, factorise to `components`, keep the best `count`."""

    components: int = 30
    count: int = 20
    min_mean: float = 1e-3  # a column whose mean, as a share of its range, is lower is near zero
    logarithm: bool = True  # the paper takes raw values, in which byte counts drown all else
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        from sklearn.decomposition import NMF
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.feature_extraction.text import TfidfTransformer

        self._require_at_least(1, "components", "count")
        rows = as_matrix(X)
        self.n_features_in_ = rows.shape[1]
        finite = np.isfinite(rows)
        self._means = np.where(finite, rows, 0).clip(-LARGEST, LARGEST).sum(axis=0) / finite.sum(axis=0).clip(1)
        self._low = np.where(finite, rows, 0).min(axis=0).clip(-LARGEST, 0)
        counts = self._counts(rows)
        self.columns_ = np.flatnonzero(counts.mean(axis=0) > self.min_mean * counts.max(axis=0))
        if not len(self.columns_):
            raise ValueError("every column is near zero")
        self._idf = TfidfTransformer().fit(counts[:, self.columns_]).idf_
        sample = self._weighted(at_most(_FACTORISED_ROWS, rows, np.random.default_rng(self.random_state)))
        nmf = NMF(min(self.components, *sample.shape), init="nndsvda", random_state=self.random_state)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the factors need only be good, not final
            self.components_ = nmf.fit(sample).components_
        self.selector_ = ChiSquared(count=self.count).fit(self._mixtures(rows), y)
        return self

    def transform(self, X: ArrayLike) -> Array:
        return self.selector_.transform(self._mixtures(as_matrix(X, columns=self.n_features_in_)))

    def fit_transform(self, X: ArrayLike, y: ArrayLike) -> Array:
        return self.fit(X, y).transform(X)

    def _counts(self, rows: Array) -> Array:
        counts = (np.where(np.isfinite(rows), rows, self._means) - self._low).clip(0, LARGEST)
        return np.asarray(np.log1p(counts) if self.logarithm else counts)

    def _weighted(self, rows: Array) -> Array:
        weighted = self._counts(rows)[:, self.columns_] * self._idf
        return np.asarray(weighted / np.linalg.norm(weighted, axis=1, keepdims=True).clip(1e-300))

    def _mixtures(self, rows: Array) -> Array:
        """A fixed number of sweeps. NMF.transform stops on the whole batch's error, so a row would depend on others."""
        from sklearn.decomposition import non_negative_factorization
        from sklearn.exceptions import ConvergenceWarning

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            weighted, basis = self._weighted(rows), self.components_
            found = non_negative_factorization(weighted, H=basis, update_H=False, tol=0, max_iter=_SWEEPS)
        return np.asarray(found[0])
