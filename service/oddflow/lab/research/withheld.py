"""Validation that withholds whole attack types, as a test set with new attacks does."""

import numpy as np

from oddflow.lab.research.data_folder import Labelled
from oddflow_detectors.estimator import Array

# A type counts by its rows up to this many, so that neither floods nor two-row types decide alone.
_FULL_WEIGHT_ROWS = 200


def type_folds(rows: Labelled, folds: int) -> list[Array]:
    """For each fold, which rows are of its withheld types. Types are dealt out by size."""
    types, sizes = np.unique(rows.labels[rows.attack], return_counts=True)
    dealt = types[np.argsort(-sizes, kind="stable")]
    return [np.isin(rows.labels, dealt[fold::folds]) for fold in range(folds)]


def detection_by_type(flagged: Array, types: Array) -> float:
    _, kind, sizes = np.unique(types, return_inverse=True, return_counts=True)
    return float(np.average(np.bincount(kind, flagged) / sizes, weights=sizes.clip(max=_FULL_WEIGHT_ROWS)))
