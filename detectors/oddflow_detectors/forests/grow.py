"""Small forests of extremely randomised trees, grown in milliseconds and without scikit-learn."""

import numpy as np

from oddflow_detectors.compiled import helper, lean_kernel
from oddflow_detectors.estimator import Array, as_matrix
from oddflow_detectors.forests.flat import FlatForest

_MAX_DEPTH = 40  # bounds the stack of nodes, which is allocated before a tree grows


def grow_forest(
    X: Array, y: Array, rng: np.random.Generator, *, trees: int, rows: int, min_split: int, pure_depth: int = 0
) -> tuple[FlatForest, Array]:
    """A forest that predicts classes numbered from 0, and each column's share of the Gini gain.

    Each tree sees at most `rows` rows. A node of one class is cut at random for `pure_depth` more levels.
    """
    columns = as_matrix(X.T, np.float32)
    labels = y.astype(np.uint32)
    size, classes = min(rows, len(X)), int(y.max()) + 1
    feature, left = np.zeros((2, 2 * size), np.uint32)
    threshold = np.empty(2 * size, np.float32)
    shares = np.empty((2 * size, classes), np.float32)
    gains = np.zeros(len(columns))
    scratch = (np.empty((_MAX_DEPTH + 2, 5), np.int64), np.empty((2, classes), np.int64), np.empty(size, np.float32))
    limits = (max(1, round(len(columns) ** 0.5)), min_split, pure_depth)
    grown, roots = [], [0]
    for _ in range(trees):
        sample = rng.choice(len(X), size, replace=False).astype(np.uint32)
        state = rng.integers(1 << 63, size=1, dtype=np.uint64)
        tree = (feature, threshold, left, shares)
        nodes = _grow(columns, labels, sample, limits, state, np.arange(len(columns)), scratch, tree, gains)
        grown.append(
            (feature[:nodes].copy(), threshold[:nodes].copy(), left[:nodes] + roots[-1], shares[:nodes].copy())
        )
        roots.append(roots[-1] + nodes)
    feature, threshold, left, shares = (np.concatenate(parts) for parts in zip(*grown, strict=True))
    names = tuple(map(str, range(len(columns))))
    starts, never_missing = np.array(roots[:-1], np.uint32), np.zeros(len(left), np.uint8)
    forest = FlatForest(tuple(range(classes)), names, starts, feature, threshold, never_missing, left, shares)
    return forest, gains / (gains.sum() or 1)


def structure_importance(X: Array, rng: np.random.Generator) -> Array:
    """Rank columns without labels: by their use in telling real rows from rows whose columns were shuffled apart."""
    both = np.concatenate([X, rng.permuted(X, axis=0)])
    return grow_forest(both, np.arange(len(both)) // len(X), rng, trees=16, rows=512, min_split=8)[1]


@helper
def _uniform(state: Array) -> float:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float((state[0] >> np.uint64(11)) / 9007199254740992.0)


@helper
def _random_cut(column: Array, rows: Array, values: Array, state: Array) -> np.float32:
    """A threshold that leaves rows on both sides, or infinity if they are all equal. Gathers them in `values`."""
    low = high = column[rows[0]]
    for slot in range(len(rows)):
        value = values[slot] = column[rows[slot]]
        low = value if value < low else low
        high = value if value > high else high
    if low == high:
        return np.float32(np.inf)
    cut = np.float32(low + (high - low) * _uniform(state))
    return cut if cut < high else np.float32(low)


@helper
def _gini_gain(values: Array, cut: np.float32, labels: Array, rows: Array, counts: Array) -> float:
    total, below = counts[0], counts[1]
    for label in range(len(below)):
        below[label] = 0
    for slot in range(len(rows)):
        below[labels[rows[slot]]] += values[slot] <= cut
    size = squares = squares_below = squares_above = 0
    for label in range(len(below)):
        size += below[label]
        squares += total[label] * total[label]
        squares_below += below[label] * below[label]
        squares_above += (total[label] - below[label]) * (total[label] - below[label])
    return squares_below / size + squares_above / (len(rows) - size) - squares / len(rows)


@lean_kernel
def _grow(
    columns: Array,
    labels: Array,
    sample: Array,
    limits: tuple[int, int, int],
    state: Array,
    candidates: Array,
    scratch: tuple[Array, Array, Array],
    tree: tuple[Array, Array, Array, Array],
    gains: Array,
) -> int:
    """Grow one tree, depth first, and return its number of nodes."""
    mtry, min_split, pure_depth = limits
    stack, counts, values = scratch
    feature, threshold, left, shares = tree
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], stack[0, 4] = 0, 0, len(sample), 0, pure_depth
    nodes = pending = 1
    while pending:
        pending -= 1
        task = stack[pending]
        node, start, end, depth, spare = task[0], task[1], task[2], task[3], task[4]
        rows = sample[start:end]
        for label in range(counts.shape[1]):
            counts[0, label] = 0
        for slot in range(len(rows)):
            counts[0, labels[rows[slot]]] += 1
        for label in range(counts.shape[1]):
            shares[node, label] = counts[0, label] / len(rows)
        feature[node], threshold[node], left[node] = 0, np.inf, node
        pure = counts[0, labels[rows[0]]] == len(rows)
        if len(rows) < min_split or depth == _MAX_DEPTH or (pure and spare == 0):
            continue

        best, tries = -1.0, 1 if pure else mtry
        for drawn in range(len(candidates)):
            pick = drawn + int(_uniform(state) * (len(candidates) - drawn))
            column = candidates[pick]
            candidates[pick], candidates[drawn] = candidates[drawn], column
            cut = _random_cut(columns[column], rows, values, state)
            if cut == np.inf:
                continue
            gain = 0.0 if pure else _gini_gain(values, cut, labels, rows, counts)
            if gain > best:
                best, feature[node], threshold[node] = gain, column, cut
            tries -= 1
            if tries == 0:
                break
        if best == -1.0:
            continue

        gains[feature[node]] += best
        middle = 0
        for slot in range(len(rows)):
            row = rows[slot]
            rows[slot], rows[middle] = rows[middle], row
            middle += columns[feature[node], row] <= threshold[node]
        left[node] = nodes
        for side in range(2):
            task = stack[pending]
            task[0], task[3], task[4] = nodes, depth + 1, spare - pure
            task[1] = start + middle if side else start
            task[2] = end if side else start + middle
            nodes += 1
            pending += 1
    return nodes
