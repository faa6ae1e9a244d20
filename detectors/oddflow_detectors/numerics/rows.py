"""Handling many rows: folding equal ones together, sampling them, and sharing them among cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from oddflow_detectors.estimator import Array

# Arithmetic operations in a piece of work: some milliseconds, which is worth a thread.
_PIECE_OPERATIONS = 30_000_000


def distinct_rows(X: Array) -> tuple[Array, Array, Array]:
    """The distinct rows, in an order that the order of X does not change; which one each row is; their counts."""
    rows = np.ascontiguousarray(X + 0)  # -0.0 becomes 0.0
    keys = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
    _, first, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return rows[first], inverse, counts


def resolution(points: Array, counts: Array) -> float:
    """The width given to a pile of equal rows, so that its density is finite: 1% of the spread of all rows."""
    centred = points - np.average(points, axis=0, weights=counts)
    spread = float(np.sqrt(np.average(np.einsum("ij,ij->i", centred, centred), weights=counts)))
    return 0.01 * (spread if len(points) > 1 and spread > 0 else 1.0)


def widened(widths: Array, resolution: float) -> Array:
    """Widths to divide by: those of piles, which are zero but for rounding, become the resolution."""
    return np.where(widths > 1e-12 * resolution, widths, resolution)


def at_most(limit: int, rows: Array, rng: np.random.Generator) -> Array:
    """A random sample of `rows` in their order, or all of them if they are few."""
    return rows if len(rows) <= limit else rows[np.sort(rng.choice(len(rows), limit, replace=False))]


def in_parallel(work: Callable[[slice], None], rows: int, cost: int) -> None:
    """Call `work` on slices that cover the rows, on all cores if `cost` operations a row make that worthwhile."""
    step = max(1, _PIECE_OPERATIONS // max(1, cost))
    if rows <= 2 * step:
        work(slice(0, rows))
        return
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(work, (slice(start, start + step) for start in range(0, rows, step))))
