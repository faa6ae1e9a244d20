"""Measures that need the distances among a row's neighbours, not only those to them."""

import numpy as np

from oddflow_detectors.compiled import helper, lean_kernel
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.distances import squared_distances
from oddflow_detectors.numerics.neighbours import Neighbours
from oddflow_detectors.numerics.rows import in_parallel


def inner_distances(points: Array, found: Neighbours) -> Array:
    """The mean distance between two of each row's neighbours."""
    (rows, k), width = found.index.shape, points.shape[1]
    means = np.empty(rows)

    def work(part: slice) -> None:
        scratch = (np.empty((width, k)), np.empty((2, k)), np.empty(width))
        _inner_distances(points, found.index[part], *scratch, means[part])

    in_parallel(work, rows, cost=k * k * width)
    return means


def chaining_distances(points: Array, found: Neighbours) -> Array:
    """The weighted mean edge of the spanning tree grown from each row through its neighbours. Early edges lead."""
    (rows, k), width = found.index.shape, points.shape[1]
    means = np.empty(rows)

    def work(part: slice) -> None:
        scratch = (np.empty((width, k)), np.empty((2, k)), np.empty(width))
        _chaining_distances(points, found.index[part], found.distance[part], *scratch, means[part])

    in_parallel(work, rows, cost=k * k * width)
    return means


@helper
def _gather(points: Array, index: Array, columns: Array) -> int:
    """Lay the neighbours out column by column, less those in which all agree, and return how many are left."""
    width = 0
    for column in range(points.shape[1]):
        first, varies = points[index[0], column], False
        for place in range(len(index)):
            value = columns[width, place] = points[index[place], column]
            varies |= value != first
        width += varies
    return width


@lean_kernel
def _inner_distances(points: Array, index: Array, columns: Array, scratch: Array, spare: Array, means: Array) -> None:
    k = index.shape[1]
    scanned, sums = scratch[0], scratch[1]
    for row in range(len(index)):
        joined = spare[: _gather(points, index[row], columns)]
        for place in range(k):
            sums[place] = 0.0
            for column in range(len(joined)):
                joined[column] = columns[column, place]
            squared_distances(joined, columns, place, scanned)
            for earlier in range(place):
                sums[earlier] += np.sqrt(scanned[earlier])
        total = 0.0
        for place in range(k):
            total += sums[place]
        means[row] = 2 * total / (k * (k - 1)) if k > 1 else 0.0


@lean_kernel
def _chaining_distances(
    points: Array, index: Array, distance: Array, columns: Array, scratch: Array, spare: Array, means: Array
) -> None:
    k = index.shape[1]
    scanned, gaps = scratch[0], scratch[1]
    for row in range(len(index)):
        joined = spare[: _gather(points, index[row], columns)]
        for place in range(k):
            gaps[place] = distance[row, place] * distance[row, place]
        total = 0.0
        for outside in range(k, 0, -1):
            nearest, gap = 0, gaps[0]
            for place in range(outside):
                if gaps[place] < gap:
                    nearest, gap = place, gaps[place]
            total += outside * np.sqrt(gap)
            # The last neighbour still outside the tree takes the place of the one that joins it.
            last = outside - 1
            gaps[nearest] = gaps[last]
            for column in range(len(joined)):
                joined[column] = columns[column, nearest]
                columns[column, nearest] = columns[column, last]
            squared_distances(joined, columns, last, scanned)
            for place in range(last):
                gaps[place] = scanned[place] if scanned[place] < gaps[place] else gaps[place]
        means[row] = 2 * total / (k * (k + 1))
