"""The random forest for misuse detection (Zhang, Zulkernine and Haque)."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from oddflow_detectors.estimator import LARGEST, Array, Classifier, as_matrix
from oddflow_detectors.forests.flat import FlatForest
from oddflow_detectors.numerics.rows import at_most

BALANCES = ("sample", "weights", "none")
_PERMUTED_ROWS = 4000  # out-of-bag rows on which a tree's importances are measured; each column rescores them


class _Tree(NamedTuple):
    estimator: Any
    out_of_bag: Array


@dataclass(eq=False, kw_only=True)
class MisuseForest(Classifier):
    """Balances the classes, drops unimportant features, and tunes `mtry` on out-of-bag error.

    `forest_` takes all the given columns and reads only those in `support_`. NaN is a missing value.
    """

    trees: int = 50
    mtry: int | Sequence[int] | None = None  # one value, several to try, or None for three around the square root
    balance: str = "sample"
    max_class_rows: int = 40_000  # "sample" thins larger classes to this
    min_class_share: float = 0.1  # and weighs smaller ones up to this share of the largest
    select: bool = True
    min_leaf: int = 1
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike, feature_names: Sequence[str] | None = None) -> Self:
        rows, labels, weights = self._training_set(X, y)
        names = tuple(map(str, range(rows.shape[1])) if feature_names is None else feature_names)
        if len(names) != rows.shape[1]:
            raise ValueError(f"expected {rows.shape[1]} feature names, got {len(names)}")
        self.support_ = np.ones(rows.shape[1], bool)
        if self.select:
            self.importances_ = self.importances(X, y)
            if (self.importances_ > 0).any():
                self.support_ = self.importances_ > 0
        kept = np.flatnonzero(self.support_)
        rows = np.ascontiguousarray(rows[:, kept])

        self.oob_errors_: dict[int, float] = {}
        for mtry in self._mtry_values(len(kept)):
            forest = self._grow(rows, labels, weights, mtry)
            error = _out_of_bag_error(forest, rows, labels, weights)
            if error < min(self.oob_errors_.values(), default=np.inf):
                best, self.mtry_ = forest, mtry
            self.oob_errors_[mtry] = error
        flat = FlatForest.from_trees([tree.estimator for tree in best], self.classes_.tolist(), map(str, kept))
        self.forest_ = replace(flat, feature_names=names, feature=kept[flat.feature].astype(np.uint32))
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        return self.forest_.predict_proba(X)

    def predict(self, X: ArrayLike) -> Array:
        return self.forest_.predict(X)

    def importances(self, X: ArrayLike, y: ArrayLike) -> Array:
        """Each column's permutation importance, from a forest on all columns."""
        rows, labels, weights = self._training_set(X, y)
        forest = self._grow(rows, labels, weights, round(rows.shape[1] ** 0.5))
        return _permutation_importance(forest, rows, labels, weights, np.random.default_rng(self.random_state))

    def _training_set(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array, Array]:
        """Rows, class numbers and weights. Copies in place of weights would leak into the out-of-bag rows."""
        self._require_at_least(1, "trees", "max_class_rows", "min_leaf")
        if self.balance not in BALANCES:
            raise ValueError(f"balance must be one of {', '.join(BALANCES)}, not {self.balance!r}")
        rows = as_matrix(np.clip(np.asarray(X), -LARGEST, LARGEST), np.float32)
        self.n_features_in_ = rows.shape[1]
        self.classes_, labels = np.unique(np.asarray(y), return_inverse=True)
        if labels.shape != (len(rows),):
            raise ValueError(f"expected one label for each of {len(rows)} rows, got shape {labels.shape}")
        if len(self.classes_) < 2:
            raise ValueError("training takes at least two classes")
        rng = np.random.default_rng(self.random_state)
        limit = self.max_class_rows if self.balance == "sample" else len(labels)
        by_class = [at_most(limit, np.flatnonzero(labels == label), rng) for label in range(len(self.classes_))]
        sizes = np.array([len(members) for members in by_class])
        share = {"sample": self.min_class_share, "weights": 1.0, "none": 0.0}[self.balance]
        sample = np.concatenate(by_class)
        return rows[sample], labels[sample], np.repeat(np.maximum(1, share * sizes.max() / sizes), sizes)

    def _mtry_values(self, features: int) -> list[int]:
        wanted = np.sqrt(features) * np.array([0.5, 1, 2]) if self.mtry is None else np.atleast_1d(self.mtry)
        return sorted({int(value) for value in np.clip(np.round(wanted), 1, features)})

    def _grow(self, rows: Array, labels: Array, weights: Array, mtry: int) -> list[_Tree]:
        """scikit-learn's own forest draws rows by weight, which leaves no rare attack out of any bag to judge by."""
        from sklearn.tree import DecisionTreeClassifier

        def grow(seed: int) -> _Tree:
            drawn = np.bincount(np.random.default_rng(seed).integers(len(rows), size=len(rows)), minlength=len(rows))
            tree = DecisionTreeClassifier(max_features=mtry, min_samples_leaf=self.min_leaf, random_state=seed)
            return _Tree(tree.fit(rows, labels, sample_weight=drawn * weights), np.flatnonzero(drawn == 0))

        seeds = np.random.default_rng(self.random_state).integers(1 << 31, size=self.trees).tolist()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(grow, seeds))


def _out_of_bag_error(forest: list[_Tree], rows: Array, labels: Array, weights: Array) -> float:
    votes = np.zeros((len(rows), labels.max() + 1))
    for tree, held in forest:
        votes[held] += tree.predict_proba(rows[held], check_input=False)
    judged = votes.any(axis=1)
    return float(np.average((votes.argmax(axis=1) != labels)[judged], weights=weights[judged])) if judged.any() else 1.0


def _permutation_importance(
    forest: list[_Tree], rows: Array, labels: Array, weights: Array, rng: np.random.Generator
) -> Array:
    """Breiman's measure: the accuracy that a tree loses on its out-of-bag rows when one column is shuffled."""
    losses = np.zeros(rows.shape[1])
    for tree, unseen in forest:
        held = at_most(_PERMUTED_ROWS, unseen, rng)
        sample, truth, weight = rows[held], labels[held], weights[held] / weights[held].sum()
        verdicts = tree.tree_.value[:, 0].argmax(axis=1)
        right = (verdicts[tree.tree_.apply(sample)] == truth).astype(float)
        for column in np.unique(tree.tree_.feature[tree.tree_.feature >= 0]):
            original = sample[:, column].copy()
            sample[:, column] = rng.permutation(original)
            losses[column] += (weight * (right - (verdicts[tree.tree_.apply(sample)] == truth))).sum()
            sample[:, column] = original
    return losses / len(forest)
