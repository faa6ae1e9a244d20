"""The one evaluator. Equal scores are ranked at random, in expectation, so that row order decides nothing."""

import numpy as np

from oddflow_detectors.estimator import Array


def chance_in_top(scores: Array, top: int) -> Array:
    """Each row's probability of being among the `top` highest scores."""
    cut = np.partition(scores, -top)[-top]
    above, tied = scores > cut, scores == cut
    return np.asarray(above + tied * (top - above.sum()) / tied.sum())


def roc_curve(scores: Array, attack: Array) -> tuple[Array, Array]:
    """False and true positive rates, from (0, 0) to (1, 1), with one point for each distinct score."""
    _, rank = np.unique(-scores, return_inverse=True)
    false, true = (np.append(0, np.bincount(rank, rows).cumsum() / rows.sum()) for rows in (~attack, attack))
    return false, true


def roc_auc(scores: Array, attack: Array) -> float:
    false, true = roc_curve(scores, attack)
    return float(np.trapezoid(true, false))


def detection_at(false_positive_rate: float, scores: Array, attack: Array) -> float:
    return float(np.interp(false_positive_rate, *roc_curve(scores, attack)))


def rates(flagged: Array, attack: Array) -> tuple[float, float]:
    """The detection rate and the false positive rate."""
    return float(flagged[attack].mean()), float(flagged[~attack].mean())
