"""Features by their permutation importance in the misuse forest."""

from dataclasses import dataclass

import numpy as np

from oddflow_detectors.estimator import Array, Selector
from oddflow_detectors.forests.misuse import MisuseForest


@dataclass(eq=False, kw_only=True)
class ForestImportance(Selector):
    """Keeps the best `count` columns or, without it, the fewest that hold `importance_kept` of all importance."""

    count: int | None = None
    importance_kept: float = 0.95
    trees: int = 50

    def _choose(self, X: Array, y: Array) -> Array:
        self._require_shares("importance_kept")
        self._require_at_least(1, "count")
        self.importances_ = MisuseForest(trees=self.trees, random_state=self.random_state).importances(X, y)
        ranked = np.argsort(-self.importances_, kind="stable")
        held = self.importances_[ranked].clip(0).cumsum()
        return ranked[: self.count or 1 + np.searchsorted(held, self.importance_kept * held[-1])]
