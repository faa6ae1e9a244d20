"""Squared Euclidean distances for kernels. Each adds up in a fixed order, so a batch changes no result."""

import numpy as np

from oddflow_detectors.compiled import helper
from oddflow_detectors.estimator import Array


def column_blocks(X: Array, size: int) -> Array:
    """Rows in blocks of `size`, each laid out column by column as `squared_distances` takes it."""
    padded = np.zeros((-(-len(X) // size) * size, X.shape[1]), X.dtype)
    padded[: len(X)] = X
    return np.ascontiguousarray(padded.reshape(-1, size, X.shape[1]).transpose(0, 2, 1))


@helper
def squared_distance(one: Array, other: Array) -> float:
    """Two sums, so that each addition need not wait for the last."""
    even = odd = 0.0
    for pair in range(len(one) // 2):
        p, q = one[2 * pair] - other[2 * pair], one[2 * pair + 1] - other[2 * pair + 1]
        even += p * p
        odd += q * q
    last = one[-1] - other[-1] if len(one) % 2 else 0.0
    return even + odd + last * last


@helper
def squared_distances(row: Array, columns: Array, count: int, out: Array) -> None:
    """From a row to the first `count` points. Points lie column by column, which lets the loop use SIMD."""
    for point in range(count):
        out[point] = 0.0
    fours = len(row) // 4
    for group in range(fours):
        at = 4 * group
        a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
        w, x, y, z = row[at], row[at + 1], row[at + 2], row[at + 3]
        for point in range(count):
            p, q, r, s = a[point] - w, b[point] - x, c[point] - y, d[point] - z
            out[point] += (p * p + q * q) + (r * r + s * s)
    for at in range(4 * fours, len(row)):
        a, w = columns[at], row[at]
        for point in range(count):
            p = a[point] - w
            out[point] += p * p


@helper
def box_distance(row: Array, low: Array, high: Array) -> float:
    total = 0.0
    for column in range(len(row)):
        below, above = low[column] - row[column], row[column] - high[column]
        gap = below if below > above else above
        gap = gap if gap > 0.0 else 0.0
        total += gap * gap
    return total
