"""The one neighbour search: exact, over distinct rows, in a k-d tree whose large leaves are scanned with SIMD."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddflow_detectors.compiled import helper, lean_kernel
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.distances import box_distance, squared_distances
from oddflow_detectors.numerics.rows import distinct_rows, in_parallel, resolution

_LEAF = 128
MAX_GRAPH_CELLS = 400_000_000


class Neighbours(NamedTuple):
    """Rows by k, nearest first. A point that stands for several equal rows fills as many places."""

    index: Array  # type: ignore[assignment]
    distance: Array


class NeighbourIndex:
    """The distinct rows of a reference (`points`), how often each occurs, and the point of each row (`inverse`)."""

    def __init__(self, X: Array, k: int) -> None:
        points, inverse, counts = distinct_rows(X)
        self.k = min(k, len(X) - 1)
        if len(points) * self.k > MAX_GRAPH_CELLS:
            raise ValueError(f"k = {k} is too large for {len(points):,} distinct rows; lower it")
        order, self._tree = _build_tree(points)
        self.points, self.counts, self.inverse = points[order], counts[order], np.argsort(order)[inverse]
        self.resolution = resolution(self.points, self.counts)

    @cached_property
    def graph(self) -> Neighbours:
        """Each point's k neighbours among the other rows, its own copies first."""
        return self.around(np.arange(len(self.points)))

    @cached_property
    def radii(self) -> Array:
        """Each point's k-distance."""
        return self.graph.distance[:, -1].copy()

    def around(self, points: Array) -> Neighbours:
        return self._search(self.points[points], skip=1)

    def query(self, X: Array) -> Neighbours:
        return self._search(X, skip=0)

    def reaching(self, X: Array, found: Neighbours, values: Array) -> tuple[Array, Array]:
        """The reverse neighbours of new rows, less those in `found`: how many they are, and the sum of their values."""
        counts, sums = np.zeros((2, len(X)))
        radii = self.radii

        def scan(part: slice) -> None:
            scratch = (np.empty(_LEAF), self.counts.copy())
            leaves = self._tree[-1]
            _reaching(X[part], found.index[part], leaves, radii, values, scratch, counts[part], sums[part])

        in_parallel(scan, len(X), cost=self.points.size)
        return counts, sums

    def _search(self, X: Array, skip: int) -> Neighbours:
        found = Neighbours(np.empty((len(X), self.k), np.uint32), np.empty((len(X), self.k)))
        wanted = min(self.k + skip, len(self.points))

        def search(part: slice) -> None:
            heap = (np.empty(wanted), np.empty(wanted, np.int64))
            scratch = (np.empty(_LEAF), np.empty(64, np.int64), np.empty(64))
            _search(X[part], self._tree, self.counts, skip, heap, scratch, found.index[part], found.distance[part])

        in_parallel(search, len(X), cost=min(len(self.points), 50 * self.k) * X.shape[1])
        return found


def _build_tree(points: Array) -> tuple[Array, tuple[Array, ...]]:
    """Order the points so that each node holds a run of whole leaves. Node 0 is the root."""
    order = np.arange(len(points))
    runs, child, low, high = [(0, len(points))], [], [], []
    for start, end in runs:
        inside = points[order[start:end]]
        low.append(inside.min(axis=0))
        high.append(inside.max(axis=0))
        if end - start <= _LEAF:
            child.append(-1 - start // _LEAF)
            continue
        values = inside[:, inside[:: 1 + len(inside) // 256].var(axis=0).argmax()]
        half = _LEAF * (-(-(end - start) // _LEAF) // 2)
        order[start:end] = order[start:end][np.argpartition(values, half)]
        child.append(len(runs))
        runs += [(start, start + half), (start + half, end)]
    padded = np.zeros((-(-len(points) // _LEAF) * _LEAF, points.shape[1]))
    padded[: len(points)] = points[order]
    leaves = np.ascontiguousarray(padded.reshape(-1, _LEAF, points.shape[1]).transpose(0, 2, 1))
    return order, (np.array(child), np.array(low), np.array(high), leaves)


@helper
def _replace_farthest(distances: Array, points: Array, size: int, distance: float, point: int) -> None:
    """Sift a new top down a max-heap."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += distances[child + 1] > distances[child]
        if distances[child] <= distance:
            break
        distances[at], points[at] = distances[child], points[child]
        at = child
    distances[at], points[at] = distance, point


@lean_kernel
def _search(
    X: Array,
    tree: tuple[Array, ...],
    counts: Array,
    skip: int,
    heap: tuple[Array, Array],
    scratch: tuple[Array, Array, Array],
    index: Array,
    distance: Array,
) -> None:
    child, low, high, leaves = tree
    nearest, points = heap
    scanned, stack, bounds = scratch
    for query in range(len(X)):
        row = X[query]
        for slot in range(len(nearest)):
            nearest[slot], points[slot] = np.inf, 0
        stack[0], bounds[0], pending = 0, 0.0, 1
        while pending:
            pending -= 1
            if bounds[pending] >= nearest[0]:
                continue
            first = child[stack[pending]]
            if first >= 0:
                to_left = box_distance(row, low[first], high[first])
                to_right = box_distance(row, low[first + 1], high[first + 1])
                left_first = to_left <= to_right
                stack[pending + left_first], bounds[pending + left_first] = first, to_left
                stack[pending + 1 - left_first], bounds[pending + 1 - left_first] = first + 1, to_right
                pending += 2
                continue
            start = (-1 - first) * _LEAF
            size = _LEAF if start + _LEAF < len(counts) else len(counts) - start
            squared_distances(row, leaves[-1 - first], size, scanned)
            for slot in range(size):
                if scanned[slot] < nearest[0]:
                    _replace_farthest(nearest, points, len(nearest), scanned[slot], start + slot)

        for size in range(len(nearest) - 1, 0, -1):
            farthest, point = nearest[0], points[0]
            _replace_farthest(nearest, points, size, nearest[size], points[size])
            nearest[size], points[size] = farthest, point
        slot, copies = 0, counts[points[0]] - skip
        for place in range(index.shape[1]):
            if copies == 0:
                slot += 1
                copies = counts[points[slot]]
            index[query, place], distance[query, place] = points[slot], np.sqrt(nearest[slot])
            copies -= 1


@lean_kernel
def _reaching(
    X: Array,
    index: Array,
    leaves: Array,
    radii: Array,
    values: Array,
    scratch: tuple[Array, Array],
    counts: Array,
    sums: Array,
) -> None:
    scanned, copies = scratch
    for query in range(len(X)):
        for place in range(index.shape[1]):
            copies[index[query, place]] -= 1
        for leaf in range(len(leaves)):
            squared_distances(X[query], leaves[leaf], _LEAF, scanned)
            for point in range(leaf * _LEAF, min(len(radii), (leaf + 1) * _LEAF)):
                if scanned[point - leaf * _LEAF] < radii[point] * radii[point]:
                    counts[query] += copies[point]
                    sums[query] += copies[point] * values[point]
        for place in range(index.shape[1]):
            copies[index[query, place]] += 1
