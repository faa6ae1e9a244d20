"""Cooperative co-evolution for feature selection, with random feature grouping (Rashid and others)."""

from dataclasses import dataclass

import numpy as np

from oddflow_detectors.estimator import Array, Selector
from oddflow_detectors.numerics.bayes import CrossValidatedBayes
from oddflow_detectors.numerics.genetic import next_generation


@dataclass(eq=False, kw_only=True)
class Ccfsrfg(Selector):
    """Fitness is cross-validated naive Bayes accuracy, less `penalty` for each column kept."""

    subpopulations: int = 2
    population: int = 30
    mutation_rate: float = 0.05
    patience: int = 100  # generations without gain before it stops
    penalty: float = 0.015

    def _choose(self, X: Array, y: Array) -> Array:
        self._require_at_least(1, "subpopulations", "patience")
        self._require_at_least(2, "population")
        self._require_at_least(0, "penalty")
        self._require_shares("mutation_rate")
        rng = np.random.default_rng(self.random_state)
        bayes = CrossValidatedBayes(X, y, self.categorical, rng)
        # A subpopulation is a group of this array's columns, so regrouping is only a new way to slice it.
        genes = rng.random((self.population, X.shape[1])) < 0.5
        best, best_fitness = np.ones(X.shape[1], bool), -np.inf
        self.history_: list[float] = []
        while len(self.history_) <= self.patience or self.history_[-1] > self.history_[-1 - self.patience]:
            for group in np.array_split(rng.permutation(X.shape[1]), min(self.subpopulations, X.shape[1])):
                # Collaborators are random in the first generation, and the best so far after it.
                subsets = np.tile(best, (self.population, 1)) if self.history_ else rng.permutation(genes)
                subsets[:, group] = genes[:, group]
                kept = subsets.sum(axis=1)
                fitness = np.where(kept > 0, bayes.accuracies(subsets) - self.penalty * kept, -np.inf)
                if fitness.max() > best_fitness:
                    best, best_fitness = subsets[fitness.argmax()], fitness.max()
                genes[:, group] = next_generation(genes[:, group], fitness, np.logical_not, self.mutation_rate, rng)
            self.history_.append(float(best_fitness))
        self.accuracy_ = float(bayes.accuracies(best[None])[0])
        return np.flatnonzero(best)
