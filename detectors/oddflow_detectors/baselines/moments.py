"""Fading means and deviations of several measures, kept by river."""

import numpy as np
from river.stats import EWMean

from oddflow_detectors.estimator import Array


class Moments:
    """Measures are non-negative and mostly zero, so a measure gets its statistics when it first is not.

    At rest it keeps only their numbers, which take a tenth of the memory.
    """

    __slots__ = ("_fading", "_means", "_resting", "count")

    def __init__(self, fading: float) -> None:
        self._fading = fading
        self._means: dict[int, tuple[EWMean, EWMean]] = {}  # of the values, and of their squares
        self._resting: Array | None = None
        self.count = 0

    def update(self, values: dict[int, float]) -> None:
        """Measures that are left out are zero."""
        if self._resting is not None:
            for measure in np.flatnonzero(self._resting[0]).tolist():
                self._start(measure, *self._resting[:, measure].tolist())
            self._resting = None
        for measure in values.keys() - self._means.keys():
            self._start(measure, 0.0, 0.0)
        for measure, (mean, mean_square) in self._means.items():
            value = values.get(measure, 0.0)
            mean.update(value)
            mean_square.update(value * value)
        self.count += 1

    def _start(self, measure: int, mean: float, mean_square: float) -> None:
        # An EWMean takes its first value whole, which also restores one exactly.
        self._means[measure] = EWMean(self._fading), EWMean(self._fading)
        self._means[measure][0].update(mean)
        self._means[measure][1].update(mean_square)

    def mean_and_deviation(self, width: int) -> tuple[Array, Array]:
        # The means start from zero; dividing by the weight gathered so far takes that start out.
        mean, mean_square = self.state(width) / max(1 - (1 - self._fading) ** self.count, self._fading)
        return mean, np.sqrt(np.maximum(mean_square - mean**2, 0))

    def state(self, width: int) -> Array:
        if self._resting is not None:
            return self._resting
        state = np.zeros((2, width))
        for measure, (mean, mean_square) in self._means.items():
            state[:, measure] = mean.get(), mean_square.get()
        return state

    def restore(self, count: int, state: Array) -> None:
        self.count, self._resting, self._means = count, state.copy(), {}

    def rest(self, width: int) -> None:
        if self._means:
            self.restore(self.count, self.state(width))
