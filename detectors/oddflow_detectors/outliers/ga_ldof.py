"""The GA/LDOF pipeline: normalise, rank columns, place centroids, prune inliers, and score the rest by LDOF."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddflow_detectors.estimator import Array, Scorer
from oddflow_detectors.forests.grow import structure_importance
from oddflow_detectors.numerics.clustering import Points, evolve_centres, k_means
from oddflow_detectors.numerics.neighbourhoods import inner_distances
from oddflow_detectors.numerics.neighbours import NeighbourIndex, Neighbours
from oddflow_detectors.numerics.rows import at_most, distinct_rows
from oddflow_detectors.numerics.scaling import Fence, MinMax

# By the triangle inequality no LDOF is lower, which leaves the scores below it for pruned rows.
_LEAST_LDOF = 0.5
_RANKING_ROWS = 2048  # the columns are ranked on a sample, so that a live refit stays quick
_EVOLUTION_ROWS = 512  # fewer still, since every candidate of every generation is measured on them


@dataclass(eq=False, kw_only=True)
class GaLdof(Scorer):
    """Pruned rows score under 0.5, rows among their neighbours about 1. A second `fit` warm-starts the GA."""

    k: int = 20
    clusters: int = 8
    importance_kept: float = 0.9
    population: int = 12
    generations: int = 10
    genetic: bool = True  # otherwise k-means places the centroids
    prune: bool = True
    small_cluster: float = 0.02  # share of the rows under which a cluster is never pruned
    min_span: float = 1.0  # a column that varies less is not stretched
    min_width: float = 0.05  # neighbours count as at least this far apart, in column spans

    def _fit(self, X: Array) -> Array:
        self._require_at_least(2, "k", "clusters", "population")
        self._require_at_least(0, "generations", "small_cluster", "min_span")
        self._require_shares("importance_kept", "min_width")
        rng = np.random.default_rng(self.random_state)
        self._scale = MinMax(X, self.min_span)
        scaled = self._scale(X)
        self.importances_ = structure_importance(at_most(_RANKING_ROWS, scaled, rng), rng)
        ranked = np.argsort(-self.importances_, kind="stable")
        self.columns_ = np.sort(ranked[: 1 + np.searchsorted(self.importances_[ranked].cumsum(), self.importance_kept)])
        self._fence = Fence(scaled)
        self._fence.ignore(self.columns_)

        kept = scaled.take(self.columns_, axis=1)
        self._index = index = NeighbourIndex(kept, self.k)
        self.centres_ = self._place_centres(kept, rng)
        clusters = Points(index.points, index.counts).partition(self.centres_)
        prunable = self.prune & (clusters.sizes >= self.small_cluster * len(X))
        self._radii = np.where(prunable, clusters.radii, 0)
        order = np.argsort(index.inverse, kind="stable")
        scores = np.empty(len(X))
        scores[order] = self._judge(scaled[order], lambda rows: index.around(index.inverse[order[rows]]))
        return scores

    def _score(self, X: Array) -> Array:
        scaled = self._scale(X)
        return self._judge(scaled, lambda rows: self._index.query(scaled[rows].take(self.columns_, axis=1)))

    def _place_centres(self, kept: Array, rng: np.random.Generator) -> Array:
        rows, _, counts = distinct_rows(at_most(_EVOLUTION_ROWS, kept, rng))
        points = Points(rows, counts)
        if not self.genetic:
            return k_means(points, self.clusters, rng)
        # Kept in the caller's units and columns, because the next fit scales and selects afresh.
        low, span = self._scale.low[self.columns_], self._scale.span[self.columns_]
        shape = (self.population, self.clusters, self.n_features_in_)
        start = points.draw(shape[:2], rng)
        last: Array = getattr(self, "population_", np.empty(0))
        if last.shape == shape:
            heirs = self.population * 3 // 4
            start[:heirs] = (last[:heirs][..., self.columns_] - low) / span
        evolved = evolve_centres(points, start, self.generations, rng)
        self.population_ = np.broadcast_to(self._medians, shape).copy()
        self.population_[..., self.columns_] = evolved * span + low
        return np.asarray(evolved[0])

    def _judge(self, scaled: Array, neighbours_of: Callable[[Array], Neighbours]) -> Array:
        # Dropped columns count only where a row lies outside their usual range.
        outside = self._fence.overshoot(scaled)
        nearest = Points(scaled.take(self.columns_, axis=1)).partition(self.centres_)
        distance, radius = np.hypot(nearest.distances, outside), self._radii[nearest.labels]
        pruned = distance < radius
        scores: Array = np.divide(_LEAST_LDOF * distance, radius, out=np.zeros(len(scaled)), where=pruned)
        rest = np.flatnonzero(~pruned)
        found = neighbours_of(rest)
        width = np.maximum(inner_distances(self._index.points, found), self.min_width)
        scores[rest] = np.maximum(np.hypot(found.distance.mean(axis=1), outside[rest]) / width, _LEAST_LDOF)
        return scores
