"""Scorers that set a row against the nearest large cluster. They can share one `Clusters`."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddflow_detectors.estimator import Array, Scorer
from oddflow_detectors.numerics.clustering import Clusters, Points
from oddflow_detectors.numerics.rows import widened


@dataclass(eq=False, kw_only=True)
class ClusterScorer(Scorer):
    clusters: int = 8

    def fit_clusters(self, clusters: Clusters) -> Self:
        """Fit on rows that are clustered already."""
        self._reference(clusters.rows)
        self.scores_ = self._fit_clusters(clusters)
        return self

    def _fit(self, X: Array) -> Array:
        self._require_at_least(1, "clusters")
        return self._fit_clusters(Clusters(X, self.clusters, np.random.default_rng(self.random_state)))

    def _fit_clusters(self, clusters: Clusters) -> Array:
        large = self._large(clusters.partition.sizes)
        self.centres_ = clusters.centres[large]
        self._learn(clusters, large)
        return self._score(clusters.rows)

    @abstractmethod
    def _large(self, sizes: Array) -> Array:
        """The indexes of the clusters that count as normal."""

    def _learn(self, clusters: Clusters, large: Array) -> None:
        """Keep what `_score` needs beside the centres."""


@dataclass(eq=False, kw_only=True)
class Cblof(ClusterScorer):
    """Cluster-based local outlier factor, unweighted: the distance to the nearest large cluster's centre."""

    alpha: float = 0.9  # share of the rows that large clusters hold
    beta: float = 5.0  # size of the last large cluster over the first small one

    def _large(self, sizes: Array) -> Array:
        self._require_shares("alpha")
        self._require_at_least(1, "beta")
        order = np.argsort(-sizes, kind="stable")
        hold = sizes[order].cumsum()[:-1] >= self.alpha * sizes.sum()
        drop = sizes[order[:-1]] >= self.beta * sizes[order[1:]]
        return next((order[: met.argmax() + 1] for met in (hold & drop, hold, drop) if met.any()), order)

    def _score(self, X: Array) -> Array:
        return Points(X).partition(self.centres_).distances


@dataclass(eq=False, kw_only=True)
class _GammaScorer(ClusterScorer):
    gamma: float = 0.1  # a cluster under this share of the mean size is small

    def _large(self, sizes: Array) -> Array:
        self._require_shares("gamma")
        return np.flatnonzero(sizes >= self.gamma * sizes.mean())


@dataclass(eq=False, kw_only=True)
class Ldcof(_GammaScorer):
    """Local density cluster-based outlier factor: that distance over the cluster's mean radius."""

    def _learn(self, clusters: Clusters, large: Array) -> None:
        self._radii = widened(clusters.partition.radii[large], clusters.resolution)

    def _score(self, X: Array) -> Array:
        nearest = Points(X).partition(self.centres_)
        return np.asarray(nearest.distances / self._radii[nearest.labels])


@dataclass(eq=False, kw_only=True)
class Cmgos(_GammaScorer):
    """Clustering-based multivariate Gaussian outlier score: squared Mahalanobis distance over a chi-squared quantile.

    Above 1, a row is outside the ellipsoid that holds `probability` of its cluster.
    """

    probability: float = 0.975
    reductions: int = 1  # times that rows outside the ellipsoid are removed and the covariance estimated again

    def _learn(self, clusters: Clusters, large: Array) -> None:
        from scipy.special import chdtri

        if not 0 < self.probability < 1:
            raise ValueError(f"probability must lie between 0 and 1, not {self.probability}")
        self._require_at_least(0, "reductions")
        width = clusters.rows.shape[1]
        self._limit = chdtri(width, 1 - self.probability)
        self._whiteners = []
        for cluster in large:
            offsets = clusters.rows[clusters.partition.labels == cluster] - clusters.centres[cluster]
            for _ in range(self.reductions + 1):
                variances, axes = np.linalg.eigh(offsets.T @ offsets / max(1, len(offsets) - 1))
                # Constant and dependent columns leave directions with no variance at all.
                flat = variances <= 1e-12 * max(variances.max(), clusters.resolution**2)
                whitener = axes / np.sqrt(np.where(flat, clusters.resolution**2 / width, variances))
                offsets = offsets[np.square(offsets @ whitener).sum(axis=1) <= self._limit]
            self._whiteners.append(whitener)

    def _score(self, X: Array) -> Array:
        labels = Points(X).partition(self.centres_).labels
        scores = np.empty(len(X))
        for cluster, (centre, whitener) in enumerate(zip(self.centres_, self._whiteners, strict=True)):
            own = labels == cluster
            # Unlike BLAS, einsum gives equal rows equal bits, so that ties stay ties.
            whitened = np.einsum("ij,jk->ik", X[own] - centre, whitener).clip(-1e100, 1e100)
            scores[own] = np.square(whitened).sum(axis=1) / self._limit
        return scores
