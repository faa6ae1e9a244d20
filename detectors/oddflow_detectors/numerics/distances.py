"""Squared Euclidean distances for kernels. Each adds up in a fixed order, so a batch changes no result."""

from oddflow_detectors.compiled import helper
from oddflow_detectors.estimator import Array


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
