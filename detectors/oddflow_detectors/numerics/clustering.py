"""The one clustering: centres placed by k-means or by the genetic algorithm, over weighted distinct rows."""

from typing import NamedTuple

import numpy as np

from oddflow_detectors.compiled import lean_kernel
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.distances import column_blocks, squared_distances
from oddflow_detectors.numerics.genetic import next_generation
from oddflow_detectors.numerics.rows import at_most, distinct_rows, resolution

_BLOCK_ROWS = 256  # measured against a centre together, with SIMD
_PLACING_ROWS = 20_000  # k-means places its centres on a sample of this size, which bounds its time


class Partition(NamedTuple):
    """Each row's nearest centre and the distance to it; each cluster's weight, mean and mean radius."""

    labels: Array
    distances: Array
    sizes: Array
    means: Array
    radii: Array


class Points:
    """Weighted rows, laid out so that they can be set against many sets of centres."""

    def __init__(self, X: Array, weights: Array | None = None) -> None:
        self.rows = np.ascontiguousarray(X)
        self.weights = np.ones(len(X)) if weights is None else weights.astype(float)
        self._blocks = column_blocks(X, _BLOCK_ROWS)

    def partition(self, centres: Array) -> Partition:
        """An empty cluster keeps its centre as its mean."""
        labels, distances = np.empty(len(self.rows), np.int64), np.empty(len(self.rows))
        result = Partition(labels, distances, np.zeros(len(centres)), np.zeros(centres.shape), np.zeros(len(centres)))
        _partition(self.rows, self._blocks, self.weights, np.ascontiguousarray(centres), np.empty(_BLOCK_ROWS), *result)
        return result

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return np.asarray(self.rows[rng.integers(len(self.rows), size=shape)])


class Clusters:
    """The rows of a reference in k-means clusters. The centres of a large table are placed on a sample."""

    def __init__(self, X: Array, clusters: int, rng: np.random.Generator) -> None:
        rows, _, counts = distinct_rows(at_most(_PLACING_ROWS, X, rng))
        self.rows = X
        self.resolution = resolution(rows, counts)
        self.centres = k_means(Points(rows, counts), clusters, rng)
        self.partition = Points(X).partition(self.centres)


def k_means(points: Points, clusters: int, rng: np.random.Generator) -> Array:
    """Centres by Lloyd's algorithm from a greedy k-means++ start. Fewer come back if there are too few rows."""
    centres = points.draw((1,), rng)
    nearest = points.partition(centres).distances ** 2
    while len(centres) < clusters and (pull := nearest * points.weights).any():
        candidates = points.rows[rng.choice(len(pull), 3, p=pull / pull.sum())]
        after = [np.minimum(nearest, points.partition(candidate[None]).distances ** 2) for candidate in candidates]
        best = int(np.argmin([(squares * points.weights).sum() for squares in after]))
        centres, nearest = np.vstack([centres, candidates[best]]), after[best]
    for _ in range(100):
        step = points.partition(centres)
        moved, centres = np.abs(step.means - centres).max(), step.means
        if moved <= 1e-3 * np.average(step.radii, weights=step.sizes):
            break
    return centres[points.partition(centres).sizes > 0]


def davies_bouldin(centres: Array, radii: Array, sizes: Array) -> Array:
    """The index of each of several clusterings, lower being better. Infinite with under two clusters in use."""
    apart = np.sqrt(np.square(centres[:, :, None] - centres[:, None]).sum(axis=-1))
    used = sizes > 0
    pairs = used[:, :, None] & used[:, None] & (apart > 0)
    overlap = np.divide(radii[:, :, None] + radii[:, None], apart, out=np.zeros_like(apart), where=pairs)
    return np.where(used.sum(axis=1) > 1, overlap.max(axis=2).sum(axis=1) / used.sum(axis=1), np.inf)


def evolve_centres(points: Points, population: Array, generations: int, rng: np.random.Generator) -> Array:
    """Evolve sets of centres towards a low Davies-Bouldin index, and return the population, best first.

    Each child takes one k-means step before it is judged. A mutation moves a centre to a random row.
    """

    def judge(individuals: Array) -> Array:
        partitions = [points.partition(centres) for centres in individuals]
        radii, sizes = np.array([each.radii for each in partitions]), np.array([each.sizes for each in partitions])
        return -davies_bouldin(individuals, radii, sizes)

    fitness = judge(population)
    for _ in range(generations):
        population = next_generation(population, fitness, lambda genes: points.draw((len(genes),), rng), 0.1, rng)
        population[1:] = [points.partition(centres).means for centres in population[1:]]
        fitness = judge(population)
    return population[np.argsort(-fitness, kind="stable")]


@lean_kernel
def _partition(
    rows: Array,
    blocks: Array,
    weights: Array,
    centres: Array,
    scanned: Array,
    labels: Array,
    distances: Array,
    sizes: Array,
    means: Array,
    radii: Array,
) -> None:
    for block in range(len(blocks)):
        start = block * _BLOCK_ROWS
        label, nearest = labels[start : start + _BLOCK_ROWS], distances[start : start + _BLOCK_ROWS]
        for centre in range(len(centres)):
            squared_distances(centres[centre], blocks[block], len(label), scanned)
            for slot in range(len(label)):
                closer = (centre == 0) | (scanned[slot] < nearest[slot])
                label[slot] = centre if closer else label[slot]
                nearest[slot] = scanned[slot] if closer else nearest[slot]
    for row in range(len(rows)):
        centre, weight = labels[row], weights[row]
        distances[row] = np.sqrt(distances[row])
        sizes[centre] += weight
        radii[centre] += weight * distances[row]
        total, values = means[centre], rows[row]
        for column in range(len(values)):
            total[column] += weight * values[column]
    for centre in range(len(centres)):
        size = sizes[centre]
        radii[centre] = radii[centre] / size if size else 0.0
        for column in range(rows.shape[1]):
            means[centre, column] = means[centre, column] / size if size else centres[centre, column]
