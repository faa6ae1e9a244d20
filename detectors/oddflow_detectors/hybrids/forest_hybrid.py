"""Misuse detection, then anomaly detection on what it passed (Zhang, Zulkernine and Haque)."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from oddflow_detectors.estimator import LARGEST, Array, Classifier, as_matrix
from oddflow_detectors.forests.misuse import MisuseForest
from oddflow_detectors.forests.proximity import ProximityOutliers
from oddflow_detectors.numerics.scaling import signed_log

_STRETCHES = 40  # of neighbouring normal rows, each held out or taught whole
_HELD_EVERY = 4  # one stretch in this many is held out to set the thresholds


class Verdicts(NamedTuple):
    shares: Array  # the misuse forest's votes, rows by classes
    misuse: Array
    anomaly: Array  # never set where `misuse` is


@dataclass(eq=False, kw_only=True)
class ForestHybrid(Classifier):
    """Both thresholds are set on runs of normal training rows that neither stage learns from."""

    normal: Any = "normal"
    service: int | None = None  # the column that holds each row's service
    categorical: tuple[int, ...] = ()  # columns of codes, which the anomaly stage splits by category
    false_positive_rate: float = 0.02
    misuse_share: float = 0.75  # of that rate, for rows that only a minority of trees take for attacks
    misuse: dict[str, Any] = field(default_factory=dict)  # parameters of MisuseForest, and below of
    anomaly: dict[str, Any] = field(default_factory=lambda: {"min_split": 256, "pure_depth": 8})  # ProximityOutliers
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._require_shares("false_positive_rate")
        rows, labels = as_matrix(X), np.asarray(y)
        normal = np.flatnonzero(labels == self.normal)
        if len(normal) < _STRETCHES:
            raise ValueError(f"at least {_STRETCHES} rows of the class {self.normal!r} are needed, got {len(normal)}")
        # Neighbouring rows are much alike, so rows held out one by one would flatter the thresholds.
        stretch = np.arange(len(normal)) * _STRETCHES // len(normal)
        held = np.isin(stretch, np.random.default_rng(self.random_state).permutation(_STRETCHES)[::_HELD_EVERY])
        taught = np.delete(np.arange(len(rows)), normal[held])
        self.misuse_ = MisuseForest(random_state=self.random_state, **self.misuse).fit(rows[taught], labels[taught])
        self.classes_ = self.misuse_.classes_
        self._normal = int(np.searchsorted(self.classes_, self.normal))
        self._codes = {column: np.unique(rows[:, column]) for column in self.categorical if column != self.service}
        self.anomaly_ = ProximityOutliers(random_state=self.random_state, **self.anomaly)
        self.anomaly_.fit(*self._for_anomaly(rows[normal[~held]]))
        self._held = rows[normal[held]]
        return self.calibrate()

    def calibrate(self) -> Self:
        """Set the thresholds again, after a change to `false_positive_rate` or `misuse_share`."""
        suspicion = 1 - self.misuse_.predict_proba(self._held)[:, self._normal]
        spent = self.false_positive_rate * self.misuse_share
        self.misuse_threshold_ = min(0.5, np.quantile(suspicion, 1 - spent, method="higher"))
        scores = self.anomaly_.score_samples(*self._for_anomaly(self._held))
        scores[suspicion > self.misuse_threshold_] = LARGEST
        self.anomaly_threshold_ = np.quantile(scores, 1 - self.false_positive_rate, method="higher")
        return self

    def judge(self, X: ArrayLike) -> Verdicts:
        rows = as_matrix(X)
        shares = self.misuse_.predict_proba(rows)
        misuse = 1 - shares[:, self._normal] > self.misuse_threshold_
        anomaly = np.zeros(len(rows), bool)
        anomaly[~misuse] = self.anomaly_.score_samples(*self._for_anomaly(rows[~misuse])) > self.anomaly_threshold_
        return Verdicts(shares, misuse, anomaly)

    def predict(self, X: ArrayLike) -> Array:
        """The normal class, the likeliest known attack, or "anomaly"."""
        shares, misuse, anomaly = self.judge(X)
        shares[:, self._normal] = -1
        named = self.classes_.astype(object)[np.where(misuse, shares.argmax(axis=1), self._normal)]
        return np.where(anomaly, "anomaly", named)

    def _for_anomaly(self, rows: Array) -> tuple[Array, Array | None]:
        apart = [*self.categorical] if self.service is None else [*self.categorical, self.service]
        categories = [rows[:, [column]] == codes for column, codes in self._codes.items()]
        services = None if self.service is None else rows[:, self.service]
        return np.hstack([signed_log(np.delete(rows, apart, axis=1)), *categories]), services
