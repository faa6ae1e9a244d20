"""Scorers that set a row against its k nearest neighbours. They can share one `NeighbourIndex`."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddflow_detectors.estimator import Array, Scorer
from oddflow_detectors.numerics.neighbourhoods import chaining_distances, inner_distances
from oddflow_detectors.numerics.neighbours import NeighbourIndex, Neighbours
from oddflow_detectors.numerics.rows import widened


@dataclass(eq=False, kw_only=True)
class NeighbourScorer(Scorer):
    k: int = 20

    def fit_index(self, index: NeighbourIndex) -> Self:
        """Fit on the rows of an index, with its k, and so without searching again."""
        self._reference(index.points)
        self.scores_ = self._fit_index(index)
        return self

    def _fit(self, X: Array) -> Array:
        self._require_at_least(1, "k")
        return self._fit_index(NeighbourIndex(X, self.k))

    def _fit_index(self, index: NeighbourIndex) -> Array:
        self._index = index
        return np.asarray(self._learn(index.graph)[index.inverse])

    def _score(self, X: Array) -> Array:
        return self._judge(self._index.query(X))

    def _learn(self, graph: Neighbours) -> Array:
        """Keep what `_judge` needs of the reference's points, and return their scores."""
        return self._judge(graph)

    @abstractmethod
    def _judge(self, found: Neighbours) -> Array: ...

    def _widened(self, widths: Array) -> Array:
        return widened(widths, self._index.resolution)


@dataclass(eq=False, kw_only=True)
class Knn(NeighbourScorer):
    """The mean distance to the k neighbours or, with `kth`, the distance to the last of them."""

    kth: bool = False

    def _judge(self, found: Neighbours) -> Array:
        return np.array(found.distance[:, -1] if self.kth else found.distance.mean(axis=1))


@dataclass(eq=False, kw_only=True)
class Ldof(NeighbourScorer):
    """Local distance-based outlier factor: the mean distance to the neighbours over the mean distance among them."""

    def _judge(self, found: Neighbours) -> Array:
        return np.asarray(found.distance.mean(axis=1) / self._widened(inner_distances(self._index.points, found)))


@dataclass(eq=False, kw_only=True)
class _WidthRatio(NeighbourScorer):
    """How wide a row's neighbourhood is, against how wide those of its neighbours are."""

    def _learn(self, graph: Neighbours) -> Array:
        self._widths = self._widened(self._width(graph))
        return self._ratio(self._widths, graph)

    def _judge(self, found: Neighbours) -> Array:
        return self._ratio(self._widened(self._width(found)), found)

    @abstractmethod
    def _width(self, found: Neighbours) -> Array: ...

    def _ratio(self, widths: Array, found: Neighbours) -> Array:
        return np.asarray(widths / self._widths[found.index].mean(axis=1))


@dataclass(eq=False, kw_only=True)
class Lof(_WidthRatio):
    """Local outlier factor: the neighbours' mean reachability density over the row's own."""

    def _width(self, found: Neighbours) -> Array:
        reach = self._index.radii[found.index]
        return np.asarray(np.maximum(reach, found.distance, out=reach).mean(axis=1))

    def _ratio(self, widths: Array, found: Neighbours) -> Array:
        return np.asarray(widths * (1 / self._widths)[found.index].mean(axis=1))


@dataclass(eq=False, kw_only=True)
class Cof(_WidthRatio):
    """Connectivity-based outlier factor: the row's chaining distance over its neighbours' mean."""

    def _width(self, found: Neighbours) -> Array:
        return chaining_distances(self._index.points, found)


@dataclass(eq=False, kw_only=True)
class Loop(_WidthRatio):
    """Local outlier probability, from 0 to 1."""

    extent: float = 3.0

    def _width(self, found: Neighbours) -> Array:
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", found.distance, found.distance) / found.distance.shape[1]))

    def _learn(self, graph: Neighbours) -> Array:
        self._require_at_least(1, "extent")
        factors = super()._learn(graph) - 1
        # The floor keeps rounding noise from being stretched where all rows are equally dense.
        self._scale = self.extent * max(np.sqrt(2 * np.average(factors**2, weights=self._index.counts)), 1e-6)
        return self._probability(factors)

    def _judge(self, found: Neighbours) -> Array:
        return self._probability(super()._judge(found) - 1)

    def _probability(self, factors: Array) -> Array:
        return np.fromiter(map(math.erf, (factors / self._scale).clip(0).tolist()), float, len(factors))


@dataclass(eq=False, kw_only=True)
class Inflo(NeighbourScorer):
    """Influenced outlierness: the mean density of neighbours and reverse neighbours over the row's own."""

    def _learn(self, graph: Neighbours) -> Array:
        counts, radii = self._index.counts, self._index.radii
        self._densities = 1 / self._widened(radii)
        # A row that lists a point from beyond that point's own k-distance is a reverse neighbour only.
        source, place = np.nonzero(graph.distance > radii[graph.index])
        target = graph.index[source, place]
        # Equal rows take equal parts of the places that their point fills.
        weight = counts[source] / counts[target]
        reverse = np.bincount(target, weight, len(counts))
        return self._judge(graph, reverse, np.bincount(target, weight * self._densities[source], len(counts)))

    def _score(self, X: Array) -> Array:
        found = self._index.query(X)
        return self._judge(found, *self._index.reaching(X, found, self._densities))

    def _judge(self, found: Neighbours, reverse: Array | int = 0, reverse_density: Array | int = 0) -> Array:
        mean = (self._densities[found.index].sum(axis=1) + reverse_density) / (found.index.shape[1] + reverse)
        return np.asarray(mean * self._widened(found.distance[:, -1]))
