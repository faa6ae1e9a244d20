"""Cross-validated naive Bayes accuracy for many subsets of columns.

Naive Bayes is a sum over columns, so each row's terms are worked out once, from the other folds' rows.
"""

import numpy as np

from oddflow_detectors.compiled import lean_kernel
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.bins import Bins
from oddflow_detectors.numerics.rows import at_most, in_parallel

BINS = 32  # for each numeric column, which naive Bayes then treats as categories
_BLOCK_ROWS = 256  # summed together, so that their terms stay in the cache
# Rows by columns by classes; a larger table is sampled.
_MOST_TERMS = 100_000_000


class CrossValidatedBayes:
    def __init__(
        self, X: Array, y: Array, categorical: tuple[int, ...], rng: np.random.Generator, folds: int = 10
    ) -> None:
        classes, width = int(y.max()) + 1, X.shape[1]
        rows = at_most(max(_BLOCK_ROWS, _MOST_TERMS // (width * classes)), rng.permutation(len(X)), rng)
        self.rows = rows = rows[np.argsort(y[rows], kind="stable")]
        self.folds = fold = np.arange(len(rows)) % folds
        labels, bins = y[rows], Bins(X[rows], BINS, categorical)
        blocks = -(-len(rows) // _BLOCK_ROWS)
        padding = (0, -len(rows) % _BLOCK_ROWS)
        self._labels = np.pad(labels.astype(np.int32), padding, constant_values=-1).reshape(blocks, -1)
        # The last column holds the prior.
        self._terms = np.empty((blocks, classes, width + 1, _BLOCK_ROWS), np.float32)

        def in_other_folds(values: Array | int, size: int) -> Array:
            cells = (labels * folds + fold) * size + values
            counts = np.bincount(cells, minlength=classes * folds * size).reshape(classes, folds, size)
            return np.asarray(counts.sum(axis=1, keepdims=True) - counts)

        def store(column: int, shares: Array, values: Array | int) -> None:
            terms = np.pad(np.log(shares).astype(np.float32)[:, fold, values], ((0, 0), padding))
            self._terms[:, :, column] = terms.reshape(classes, blocks, _BLOCK_ROWS).swapaxes(0, 1)

        sizes = in_other_folds(0, 1)
        store(width, np.maximum(sizes, 1e-30), 0)
        for column, (values, size) in enumerate(zip(bins(X[rows]).T, bins.sizes, strict=True)):
            store(column, (in_other_folds(values, size) + 1) / (sizes + size), values)
        self._known: dict[bytes, float] = {}

    def accuracies(self, subsets: Array) -> Array:
        """One for each row of a boolean array of subsets by columns."""
        fresh = {key: subset for subset in subsets if (key := subset.tobytes()) not in self._known}
        if fresh:
            masks = np.array(list(fresh.values()))
            right = np.empty((len(self._terms), len(masks)), np.int64)

            def work(part: slice) -> None:
                scratch = (
                    np.empty(_BLOCK_ROWS, np.float32),
                    np.empty(_BLOCK_ROWS, np.float32),
                    np.empty(_BLOCK_ROWS, np.int32),
                )
                _count_right(self._terms[part], self._labels[part], masks, scratch, right[part])

            in_parallel(work, len(right), cost=int(masks.sum()) * self._terms.shape[1] * _BLOCK_ROWS)
            self._known.update(zip(fresh, right.sum(axis=0) / len(self.rows), strict=True))
        return np.array([self._known[subset.tobytes()] for subset in subsets])


@lean_kernel
def _count_right(terms: Array, labels: Array, masks: Array, scratch: tuple[Array, Array, Array], right: Array) -> None:
    total, best, verdict = scratch
    width = masks.shape[1]
    for block in range(len(terms)):
        for subset in range(len(masks)):
            for label in range(terms.shape[1]):
                prior = terms[block, label, width]
                for row in range(len(total)):
                    total[row] = prior[row]
                for column in range(width):
                    if masks[subset, column]:
                        term = terms[block, label, column]
                        for row in range(len(total)):
                            total[row] += term[row]
                for row in range(len(total)):
                    better = (label == 0) | (total[row] > best[row])
                    verdict[row] = label if better else verdict[row]
                    best[row] = total[row] if better else best[row]
            count, truth = 0, labels[block]
            for row in range(len(total)):
                count += verdict[row] == truth[row]
            right[block, subset] = count
