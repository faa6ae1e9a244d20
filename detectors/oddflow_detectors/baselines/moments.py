"""Fading means and deviations of several measures, worked out by river."""

import numpy as np

from oddflow_detectors.estimator import Array

MOST_WAITING = 12  # samples; river's objects are then made once an hour, and never for a host that only passes by


class Moments:
    """Measures are non-negative and mostly zero, and one that has never been anything else costs nothing.

    Samples wait until they are many or an answer is wanted. Between those times it keeps only river's numbers, which
    take a tenth of the memory of its objects.
    """

    __slots__ = ("_fading", "_means", "_waiting", "_width", "count")

    def __init__(self, width: int, fading: float) -> None:
        self._width, self._fading = width, fading
        self._means: Array | None = None  # of the values, and of their squares
        self._waiting: list[dict[int, float]] = []
        self.count = 0

    def update(self, values: dict[int, float]) -> None:
        """Measures that are left out are zero."""
        self._waiting.append(values)
        self.count += 1
        if len(self._waiting) >= MOST_WAITING:
            self.state()

    def mean_and_deviation(self) -> tuple[Array, Array]:
        # The means start from zero; dividing by the weight gathered so far takes that start out.
        mean, mean_square = self.state() / max(1 - (1 - self._fading) ** self.count, self._fading)
        return mean, np.sqrt(np.maximum(mean_square - mean**2, 0))

    def state(self) -> Array:
        if self._means is None:
            self._means = np.zeros((2, self._width))
        if self._waiting:
            self._take_in(self._means, self._waiting)
            self._waiting = []
        return self._means

    def restore(self, count: int, state: Array) -> None:
        self.count, self._means, self._waiting = count, state.copy(), []

    def _take_in(self, means: Array, samples: list[dict[int, float]]) -> None:
        from river.stats import EWMean  # slow to import, and not needed in a short replay

        before, before_squared = means.tolist()
        for measure in {place for place, mean in enumerate(before) if mean}.union(*samples):
            mean, mean_square = EWMean(self._fading), EWMean(self._fading)
            mean.update(before[measure])  # an EWMean takes its first value whole, and so carries on exactly
            mean_square.update(before_squared[measure])
            for sample in samples:
                value = sample.get(measure, 0.0)
                mean.update(value)
                mean_square.update(value * value)
            means[0, measure], means[1, measure] = mean.get(), mean_square.get()
