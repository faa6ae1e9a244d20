"""A sliding sample of ordinary windows, and the scorers that judge new windows against it."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.common.tables import Table
from oddflow_detectors import registry
from oddflow_detectors.estimator import Scorer

CAPACITY = 1000  # windows; the scorers refit on these in a fraction of a second
ROWS_PER_CENSUS = 200  # so that the reference spans five censuses at least
MIN_ROWS = 30  # fewer leave a window too few neighbours
USUAL_SHARE = 0.98  # of the reference's own windows; the rest mark where strangeness begins


class Reference:
    def __init__(self, scorers: Sequence[str], width: int, options: Mapping[str, Mapping[str, Any]] = {}) -> None:
        if unknown := [name for name in scorers if name not in registry.LIVE_SCORERS]:
            choices = ", ".join(["baselines", *registry.LIVE_SCORERS])
            raise OddflowError(f"anomaly_stages: unknown stage {unknown[0]!r}; choose from {choices}")
        self.names, self._options = tuple(scorers), options
        self.rows, self.services = np.zeros((0, width), np.float32), np.zeros(0, np.int64)
        self._scorers: dict[str, Scorer] = {}
        self._scales: dict[str, tuple[float, float]] = {}

    @property
    def warmth(self) -> float:
        return min(len(self.rows) / MIN_ROWS, 1)

    def learn(self, rows: Table, services: Table) -> None:
        stride = len(rows) // ROWS_PER_CENSUS + 1
        self.rows = np.concatenate([self.rows, rows[::stride]])[-CAPACITY:]
        self.services = np.concatenate([self.services, services[::stride]])[-CAPACITY:]
        self._scales = {}

    def strangeness(self, name: str, rows: Table, services: Table) -> Table:
        """The log of how far each row lies out, where 0 is as far as the reference's own strangest rows."""
        scores, middle, high = self.scores(name, rows, services)
        strangeness: Table = np.log(np.maximum((scores - middle) / max(high - middle, 1e-3), 1e-3))
        return strangeness

    def scores(self, name: str, rows: Table, services: Table) -> tuple[Table, float, float]:
        """With the median and the high end of the reference's own."""
        by_service = name == "proximity"
        if name not in self._scales:  # refit on first use after a census, which most censuses never see
            if name not in self._scorers:
                self._scorers[name] = registry.scorer(name, **self._options.get(name, {}))
            fitted = self._scorers[name].fit(self.rows, self.services if by_service else None)
            self._scales[name] = tuple(np.quantile(fitted.scores_, [0.5, USUAL_SHARE]))
        return self._scorers[name].score_samples(rows, *[services] * by_service), *self._scales[name]


@cache
def rehearse(scorers: tuple[str, ...]) -> None:
    """Run the scorers on made-up rows. Their kernels would otherwise compile at the first anomaly, as traffic waits."""
    rows = np.random.default_rng(0).random((2 * MIN_ROWS, 4), np.float32)
    reference = Reference(scorers, rows.shape[1])
    reference.learn(rows, np.arange(len(rows)) % 2)
    for name in scorers:
        reference.scores(name, rows + 1, reference.services)
