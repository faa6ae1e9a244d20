"""The one neighbour search: exact, over distinct rows, in a k-d tree whose large leaves are scanned with SIMD."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddflow_detectors.compiled import helper, lean_kernel
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.distances import box_distance, column_blocks, squared_distance, squared_distances
from oddflow_detectors.numerics.rows import distinct_rows, in_parallel, resolution

_LEAF_POINTS = 256  # many, since scanning a leaf with SIMD is cheaper than descending further
# Points that follow one another lie close together, so they walk the tree as a group and share each leaf's load.
_GROUP = 8
_FLOAT32_LIMIT = 1e38  # values are clipped to this, so that none becomes infinite in a leaf
MAX_GRAPH_CELLS = 400_000_000  # distinct rows times k; a larger graph would take many gigabytes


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
        """Some rows of `graph`; quickest in ascending order."""
        return self._search(self.points[points], skip=1, group=_GROUP)

    def query(self, X: Array) -> Neighbours:
        return self._search(X, skip=0, group=1)

    def reaching(self, X: Array, found: Neighbours, values: Array) -> tuple[Array, Array]:
        """The reverse neighbours of new rows, less those in `found`: how many they are, and the sum of their values."""
        counts, sums = np.zeros((2, len(X)))
        radii = self.radii

        def scan(part: slice) -> None:
            copies = self.counts.copy()
            _reaching(X[part], found.index[part], self.points, radii, values, copies, counts[part], sums[part])

        in_parallel(scan, len(X), cost=self.points.size)
        return counts, sums

    def _search(self, X: Array, skip: int, group: int) -> Neighbours:
        found = Neighbours(np.empty((len(X), self.k), np.uint32), np.empty((len(X), self.k)))
        wanted = min(self.k + skip, len(self.points))

        def search(part: slice) -> None:
            best = (np.empty((group, wanted)), np.empty((group, wanted), np.int64))
            rough, scanned = np.empty((group, X.shape[1] + 1), np.float32), np.empty(_LEAF_POINTS, np.float32)
            scratch = (rough, scanned, np.empty(64, np.int64), np.empty((64, group)))
            index, distance = found.index[part], found.distance[part]
            _search(X[part], self._tree, self.points, self.counts, skip, best, scratch, index, distance)

        in_parallel(search, len(X), cost=self.k * (4000 + 50 * X.shape[1]))
        return found


def _build_tree(points: Array) -> tuple[Array, tuple[Array, ...]]:
    """Order the points so that each node holds a run of whole leaves. Node 0 is the root."""
    order = np.arange(len(points))
    runs, child, low, high = [(0, len(points))], [], [], []
    for start, end in runs:
        inside = points[order[start:end]]
        low.append(inside.min(axis=0))
        high.append(inside.max(axis=0))
        if end - start <= _LEAF_POINTS:
            child.append(-1 - start // _LEAF_POINTS)
            continue
        values = inside[:, inside[:: 1 + len(inside) // 256].var(axis=0).argmax()]
        half = _LEAF_POINTS * (-(-(end - start) // _LEAF_POINTS) // 2)
        order[start:end] = order[start:end][np.argpartition(values, half)]
        child.append(len(runs))
        runs += [(start, start + half), (start + half, end)]
    leaves = column_blocks(points[order].clip(-_FLOAT32_LIMIT, _FLOAT32_LIMIT).astype(np.float32), _LEAF_POINTS)
    return order, (np.array(child), np.array(low), np.array(high), leaves)


@helper
def _scan(
    row: Array, rough: Array, points: Array, start: int, leaf: Array, scanned: Array, best: tuple[Array, Array]
) -> None:
    """Merge a leaf into the sorted `best`. Single precision, twice as fast, rules out what is surely too far."""
    nearest, found = best
    size, last = min(_LEAF_POINTS, len(points) - start), len(nearest) - 1
    squared_distances(rough[:-1], leaf, size, scanned)
    limit = _rough_limit(nearest[last], rough[-1])
    for slot in range(size):
        if scanned[slot] > limit:
            continue
        point, place = start + slot, last
        distance = squared_distance(row, points[point])
        # Ties go to the lower index, so the order in which leaves are met decides nothing.
        if distance < nearest[last] or (distance == nearest[last] and point < found[last]):
            while place > 0 and nearest[place - 1] >= distance:
                if nearest[place - 1] == distance and found[place - 1] < point:
                    break
                nearest[place], found[place] = nearest[place - 1], found[place - 1]
                place -= 1
            nearest[place], found[place] = distance, point
            limit = _rough_limit(nearest[last], rough[-1])


@helper
def _rough_limit(squared: float, length: float) -> float:
    """The most that single precision can make of this squared distance from a row of this length."""
    reach = 1.001 * np.sqrt(squared) + 3e-7 * length + 1e-18
    return float(reach * reach if reach < 1e18 else np.inf)


@lean_kernel
def _search(
    X: Array,
    tree: tuple[Array, ...],
    points: Array,
    counts: Array,
    skip: int,
    best: tuple[Array, Array],
    scratch: tuple[Array, Array, Array, Array],
    index: Array,
    distance: Array,
) -> None:
    child, low, high, leaves = tree
    nearest, found = best
    rough, scanned, stack, bounds = scratch
    for start in range(0, len(X), len(nearest)):
        group = X[start : start + len(nearest)]
        for query in range(len(group)):
            _roughen(group[query], rough[query])
            for slot in range(nearest.shape[1]):
                nearest[query, slot], found[query, slot] = np.inf, 0
            bounds[0, query] = 0.0
        stack[0], pending = 0, 1
        while pending:
            pending -= 1
            first, wanted, lead = child[stack[pending]], False, 0.0
            for query in range(len(group)):
                row, to_left, to_right = group[query], np.inf, np.inf
                # The margin keeps rounding from hiding a tie.
                if bounds[pending, query] <= nearest[query, -1] * (1 + 1e-12):
                    if first < 0:
                        leaf, own = -1 - first, (nearest[query], found[query])
                        _scan(row, rough[query], points, leaf * _LEAF_POINTS, leaves[leaf], scanned, own)
                    else:
                        to_left = box_distance(row, low[first], high[first])
                        to_right = box_distance(row, low[first + 1], high[first + 1])
                        wanted, lead = True, lead + to_right - to_left
                bounds[pending, query], bounds[pending + 1, query] = to_left, to_right
            if wanted:
                # The nearer child goes on top.
                stack[pending], stack[pending + 1] = first + (lead >= 0), first + (lead < 0)
                for query in range(len(group) if lead >= 0 else 0):
                    bounds[pending, query], bounds[pending + 1, query] = (
                        bounds[pending + 1, query],
                        bounds[pending, query],
                    )
                pending += 2
        for query in range(len(group)):
            _fill(nearest[query], found[query], counts, skip, index[start + query], distance[start + query])


@helper
def _roughen(row: Array, rough: Array) -> None:
    """The row in single precision, and its length after it."""
    squares = 0.0
    for column in range(len(row)):
        rough[column] = row[column]
        squares += row[column] * row[column]
    rough[-1] = np.sqrt(squares)


@helper
def _fill(nearest: Array, found: Array, counts: Array, skip: int, index: Array, distance: Array) -> None:
    """Give each point as many places as it has rows, less the `skip` that are the query itself."""
    slot, copies = 0, counts[found[0]] - skip
    for place in range(len(index)):
        if copies == 0:
            slot += 1
            copies = counts[found[slot]]
        index[place], distance[place] = found[slot], np.sqrt(nearest[slot])
        copies -= 1


@lean_kernel
def _reaching(
    X: Array, index: Array, points: Array, radii: Array, values: Array, copies: Array, counts: Array, sums: Array
) -> None:
    for query in range(len(X)):
        for place in range(index.shape[1]):
            copies[index[query, place]] -= 1
        for point in range(len(points)):
            if squared_distance(X[query], points[point]) < radii[point] * radii[point]:
                counts[query] += copies[point]
                sums[query] += copies[point] * values[point]
        for place in range(index.shape[1]):
            copies[index[query, place]] += 1
