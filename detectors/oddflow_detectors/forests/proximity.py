"""Outliers by forest proximity within a service (Zhang, Zulkernine and Haque)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oddflow_detectors.compiled import lean_kernel
from oddflow_detectors.estimator import LARGEST, Array, Scorer
from oddflow_detectors.forests.grow import grow_forest
from oddflow_detectors.numerics.rows import at_most, distinct_rows, in_parallel
from oddflow_detectors.numerics.scaling import Fence, MinMax

_MOST_SERVICES = 128  # each is a class of the forest; rarer ones are set against all rows
# How fast proximity fades for each column span that a row lies outside its service's range.
_FADE = 4.0


class _Service:
    """The reference rows of one service, as the leaves that they reach."""

    def __init__(self, rows: Array, leaves: Array) -> None:
        self.size = len(rows)
        self._fence = Fence(rows)
        distinct, _, self._counts = distinct_rows(leaves)
        self._leaves = np.ascontiguousarray(distinct.T)
        self.raw = self.raw_outlierness(rows, leaves, among_reference=True)
        self._median = np.median(self.raw)
        # A service of equal rows has no deviation of its own to divide by.
        self._deviation = max(np.abs(self.raw - self._median).mean(), self._median / 2)

    def raw_outlierness(self, rows: Array, leaves: Array, among_reference: bool = False) -> Array:
        """N over the sum of squared proximities, a row's proximity of 1 to itself included."""
        squares = np.empty(len(rows))

        def work(part: slice) -> None:
            shared = np.empty(len(self._counts), np.uint32)
            _squared_proximities(leaves[part], self._leaves, self._counts, shared, squares[part])

        in_parallel(work, len(rows), cost=self._leaves.size // 4)
        # A tree sends a row far beyond its last cut to the same leaf as one just beyond it.
        outside = self._fence.overshoot(rows)
        return np.asarray(self.size * (1 + outside) / (1 + (squares - among_reference) * np.exp(-_FADE * outside)))

    def standardise(self, raw: Array) -> Array:
        return np.asarray((raw - self._median) / self._deviation)


@dataclass(eq=False, kw_only=True)
class ProximityOutliers(Scorer):
    """A forest learns each row's service; a row that shares few leaves with the rest of its service is strange.

    Scores are deviations above the service's median. A rare or unseen service is set against all rows.
    """

    trees: int = 32
    tree_rows: int = 4096
    min_split: int = 16
    pure_depth: int = 4  # further random cuts of a node that holds one service; 0 in the paper
    min_service: int = 20
    max_service: int = 2048  # a larger service is represented by a sample
    min_span: float = 1.0  # a column that varies less is not stretched

    def fit(self, X: ArrayLike, services: ArrayLike | None = None) -> Self:
        self.scores_ = self._fit(self._reference(X), services)
        return self

    def score_samples(self, X: ArrayLike, services: ArrayLike | None = None) -> Array:
        return self._score(self._rows(X), services)

    def misplaced(self, X: ArrayLike, services: ArrayLike) -> Array:
        """The second kind of outlier: rows of a known service that the forest takes for another."""
        scaled = self._scaled(self._rows(X))
        groups = self._groups(services, len(scaled))
        return np.asarray((groups < len(self.services_)) & (self.forest_.predict(scaled) != groups))

    def _fit(self, X: Array, services: ArrayLike | None = None) -> Array:
        self._require_at_least(1, "trees")
        self._require_at_least(2, "tree_rows", "min_split", "min_service", "max_service")
        self._require_at_least(0, "pure_depth", "min_span")
        rng = np.random.default_rng(self.random_state)
        ids, counts = np.unique(np.empty(0, int) if services is None else np.asarray(services), return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_SERVICES]
        self.services_ = np.sort(ids[common[counts[common] >= self.min_service]])
        groups = self._groups(services, len(X))
        self._scale = MinMax(X, self.min_span)
        scaled = self._scaled(X)
        # With nothing to tell apart, all cuts are random ones.
        depth = self.pure_depth if np.ptp(groups) else 2 * self.pure_depth
        self.forest_, _ = grow_forest(
            scaled, groups, rng, trees=self.trees, rows=self.tree_rows, min_split=self.min_split, pure_depth=depth
        )
        leaves = self.forest_.leaves(scaled)
        scores = np.empty(len(X))
        self._references = []
        for group in range(len(self.services_) + 1):
            own = groups == group
            members = np.flatnonzero(own) if group < len(self.services_) else np.arange(len(X))
            sample = at_most(self.max_service, members, rng)
            service = _Service(scaled[sample], leaves[sample])
            raw = np.empty(len(X))
            raw[sample] = service.raw
            rest = np.setdiff1d(np.flatnonzero(own), sample, assume_unique=True)
            raw[rest] = service.raw_outlierness(scaled[rest], leaves[rest])
            scores[own] = service.standardise(raw[own])
            self._references.append(service)
        return scores

    def _score(self, X: Array, services: ArrayLike | None = None) -> Array:
        scaled, groups = self._scaled(X), self._groups(services, len(X))
        leaves = self.forest_.leaves(scaled)
        scores = np.empty(len(X))
        for group in np.flatnonzero(np.bincount(groups)):
            service, own = self._references[group], groups == group
            scores[own] = service.standardise(service.raw_outlierness(scaled[own], leaves[own]))
        return scores

    def _scaled(self, X: Array) -> Array:
        return np.asarray(self._scale(X).clip(-LARGEST, LARGEST))

    def _groups(self, services: ArrayLike | None, rows: int) -> Array:
        """Each row's place in `services_`, or one past the end."""
        known = self.services_
        if services is not None and np.shape(services) != (rows,):
            raise ValueError(f"expected one service for each of {rows} rows, got shape {np.shape(services)}")
        if services is None or not len(known):
            return np.full(rows, len(known))
        place = np.searchsorted(known, np.asarray(services))
        return np.where(known.take(place, mode="clip") == services, place, len(known))


@lean_kernel
def _squared_proximities(leaves: Array, reference: Array, counts: Array, shared: Array, squares: Array) -> None:
    trees = len(reference)
    for row in range(len(leaves)):
        for other in range(len(shared)):
            shared[other] = 0
        for tree in range(trees):
            leaf, theirs = leaves[row, tree], reference[tree]
            for other in range(len(shared)):
                shared[other] += np.uint32(theirs[other] == leaf)
        total = 0
        for other in range(len(shared)):
            total += counts[other] * np.int64(shared[other]) * np.int64(shared[other])
        squares[row] = total / (trees * trees)
