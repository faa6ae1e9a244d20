"""The detector of a kind that random forests name: one forest for each scope in which the attack shows."""

import math
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oddflow.common.alerts import Finding, Severity
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.kinds.contract import Kind
from oddflow.kinds.detecting import Detector, measure, window_finding
from oddflow.windows.readings import Readings
from oddflow.windows.window import Window
from oddflow_detectors.forests.flat import FlatForest

MIN_VOTE = 0.6  # of the trees; a little over half, since a false alert costs more than a later one
QUIET_PAUSES = 10  # an attack is over once it has been silent for this many of its own pauses
# A fast attack may catch its breath, and the longest window is sure to span only half a day.
MIN_QUIET_MS, MAX_QUIET_MS = 120_000, 12 * 3_600_000
BREAK_SECONDS = 5400  # a scanner that has been at it for half as long often works in rounds, an hour apart


class Forest(NamedTuple):
    """It sees only the features that make the attack what it is, so that it cannot learn the simulator's habits.

    Rates are left out where an attack can be as slow as it likes.
    """

    scope: Scope
    size: str  # a column
    least: float  # a smaller window is too little evidence, and is not judged
    features: tuple[str, ...]
    least_samples: tuple[str, float] | None = None  # a column and its least for sampled traffic, if that can show it

    def candidates(self, readings: Readings) -> Table:
        """The places of the windows that it judges."""
        is_in_scope = readings.vectors["scope"] == int(self.scope)
        has_evidence = readings.column("samples") == 0
        if self.least_samples:
            has_evidence |= readings.column(self.least_samples[0]) >= self.least_samples[1]
        return np.flatnonzero((readings.column(self.size) >= self.least) & is_in_scope & has_evidence)

    def path(self, kind: Kind) -> Path:
        return Path(str(files(kind.package)), f"{self.scope.name}.npz")


class Description(NamedTuple):
    severity: Severity
    sentence: str
    measures: tuple[str, ...]  # the first one sizes the attack
    pause_seconds: float | None = None  # between its steps, if that is not the window's length over its size


Describe = Callable[[Window], Description | None]  # None overrules the forest


class ForestDetector(Detector):
    def __init__(self, kind: Kind, forests: Sequence[Forest], describe: Describe) -> None:
        self._kind, self._describe = kind, describe
        self._forests = [(forest, FlatForest.load(forest.path(kind))) for forest in forests]
        for forest, trees in self._forests:
            trees.require_features(forest.features)

    def examine_windows(self, readings: Readings) -> dict[int, Finding]:
        findings = {}
        for forest, trees in self._forests:
            if len(chosen := forest.candidates(readings)):
                votes = trees.predict_proba(readings.features(forest.features, chosen))[:, 1]
                named = votes >= MIN_VOTE
                for place, vote in zip(chosen[named].tolist(), votes[named].tolist(), strict=True):
                    if told := self._describe(window := readings.window(place)):
                        findings[place] = self._finding(window, told, vote, trees.metadata["usual"])
        return findings

    def _finding(self, window: Window, told: Description, vote: float, usual: dict[str, float]) -> Finding:
        found = [
            measure(window, name, usual.get(name), "simulated traffic" if name in usual else None)
            for name in told.measures
            if not math.isnan(window[name])
        ]
        pause = window["seconds"] / max(found[0].observed, 1) if told.pause_seconds is None else told.pause_seconds
        may_break_off = self._kind.roves and window["seconds"] >= BREAK_SECONDS / 2
        quiet = max(QUIET_PAUSES * pause, BREAK_SECONDS * may_break_off)
        return window_finding(
            window,
            kind=self._kind.name,
            severity=told.severity,
            summary=told.sentence,
            measures=found,
            scores={"forest": round(vote, 3)},
            weight=found[0].observed,
            quiet_ms=min(max(round(1000 * quiet), MIN_QUIET_MS), MAX_QUIET_MS),
        )
