"""Semi-supervised detection with topic features and self-labelling by fuzziness (Ranjithkumar and Pandian)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oddflow_detectors.estimator import LARGEST, Array, Classifier, as_matrix, column_medians
from oddflow_detectors.numerics.bins import Bins
from oddflow_detectors.numerics.rows import at_most
from oddflow_detectors.numerics.scaling import MinMax, signed_log
from oddflow_detectors.numerics.topics import Topics
from oddflow_detectors.selection.correntropy import Correntropy

UNLABELLED = -1
GROUPS = ("low", "middle", "high")  # thirds of the unlabelled rows, by fuzziness
_BINS = 8  # values a column may take as a word for LDA; few, so that words recur


@dataclass(eq=False, kw_only=True)
class FuzzyLda(Classifier):
    """Labels are 0 for normal, higher numbers for kinds of attack, and -1 for none."""

    categorical: tuple[int, ...] = ()
    topics: int = 10
    group: str | None = "high"  # the unlabelled rows that label themselves; None for no second training
    trees: int = 100
    min_relevance: float = 0.0  # see Correntropy
    decoys: float = 0.1  # share of normal rows copied as unknown attacks, with some values swapped for other rows'
    threshold: float = 0.5  # membership of the attack classes above which a row is an attack
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._require_at_least(0, "topics", "decoys")
        rows, labels = as_matrix(X), np.asarray(y)
        known = labels != UNLABELLED
        if labels.shape != (len(rows),) or not (labels == 0).any() or not (labels > 0).any():
            raise ValueError("expected one label for each row, with normal rows (0) and attacks (above 0) among them")
        self.classes_ = np.array([0, 1])
        self._medians = column_medians(rows)
        rows = self._finite(rows)
        self._codes = {column: np.unique(rows[:, column]) for column in self.categorical}
        self._scale = MinMax(signed_log(rows))
        self.selector_ = Correntropy(min_relevance=self.min_relevance).fit(self._encoded(rows[known]), labels[known])
        self._bins = Bins(rows, _BINS, self.categorical)
        self._topics = Topics(self._words(rows), self.topics, self.random_state) if self.topics else None

        rng = np.random.default_rng(self.random_state)
        normal = rows[labels == 0]
        decoys = _decoys(at_most(round(self.decoys * len(normal)), normal, rng), rows, rng)
        self._taught = self._features(np.vstack([rows[known], decoys]))
        self._labels = np.append(labels[known], np.full(len(decoys), labels.max() + 1))
        self._unlabelled = self._features(rows[~known])
        self._first = self._train(self._taught, self._labels)
        return self.self_label(self.group)

    def self_label(self, group: str | None) -> Self:
        """Train again with one third of the unlabelled rows, by fuzziness, under the first model's labels."""
        if group is not None and group not in GROUPS:
            raise ValueError(f"group must be one of {', '.join(GROUPS)}, not {group!r}")
        self.forest_ = self._first
        if group and len(self._unlabelled):
            memberships = self._first.predict_proba(self._unlabelled)
            chosen = np.array_split(np.argsort(fuzziness(memberships), kind="stable"), 3)[GROUPS.index(group)]
            guessed = self._first.classes_[memberships[chosen].argmax(axis=1)]
            self.forest_ = self._train(
                np.vstack([self._taught, self._unlabelled[chosen]]), np.append(self._labels, guessed)
            )
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Each row's membership of the attack classes."""
        rows = self._finite(as_matrix(X, columns=len(self._medians)))
        return np.asarray(1 - self.forest_.predict_proba(self._features(rows))[:, 0])

    def predict(self, X: ArrayLike) -> Array:
        """1 for an attack, 0 otherwise."""
        return (self.decision_function(X) > self.threshold).astype(int)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy in telling attacks of any kind from normal rows, among those with a label."""
        labels = np.asarray(y)
        weights = (labels != UNLABELLED) * np.asarray(1 if sample_weight is None else sample_weight)
        return super().score(X, labels > 0, weights)

    def _finite(self, rows: Array) -> Array:
        return np.asarray(np.where(np.isnan(rows), self._medians, rows).clip(-LARGEST, LARGEST))

    def _encoded(self, rows: Array) -> Array:
        numeric = np.delete(self._scale(signed_log(rows)), self.categorical, axis=1)
        return np.hstack([numeric, *(rows[:, [column]] == codes for column, codes in self._codes.items())])

    def _words(self, rows: Array) -> Any:
        from scipy.sparse import csr_array

        sizes = self._bins.sizes
        words = (self._bins(rows) + sizes.cumsum() - sizes).ravel()
        starts = np.arange(len(rows) + 1) * len(sizes)
        return csr_array((np.ones(len(words)), words, starts), shape=(len(rows), sizes.sum()))

    def _features(self, rows: Array) -> Array:
        kept = self.selector_.transform(self._encoded(rows))
        return np.hstack([kept, self._topics.mixtures(self._words(rows))] if self._topics else [kept], dtype=np.float32)

    def _train(self, rows: Array, labels: Array) -> Any:
        from sklearn.ensemble import ExtraTreesClassifier

        return ExtraTreesClassifier(self.trees, n_jobs=-1, random_state=self.random_state).fit(rows, labels)


def fuzziness(memberships: Array) -> Array:
    """De Luca and Termini's entropy of each row: 0 where every membership is 0 or 1, and 1 where all are a half."""
    both = np.stack([memberships, 1 - memberships]).clip(1e-12, 1)
    return np.asarray(-(both * np.log2(both)).sum(axis=0).mean(axis=1))


def _decoys(normal: Array, donors: Array, rng: np.random.Generator) -> Array:
    swapped = rng.random(normal.shape) < 0.3
    return np.where(swapped, donors[rng.integers(len(donors), size=normal.shape), np.arange(normal.shape[1])], normal)
