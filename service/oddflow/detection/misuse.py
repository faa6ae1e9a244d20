"""The first stage: a random forest for each scope names the attacks that it knows."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np

from oddflow.alerts.model import Finding, Measure
from oddflow.detection.kinds import ACCOUNTS
from oddflow.flows import Table
from oddflow.windows.features import FEATURES, JUDGED_BY, FeatureSet
from oddflow.windows.scopes import Scope
from oddflow.windows.window import Window
from oddflow.windows.windows import Readings
from oddflow_detectors.forests.flat import FlatForest

SHIPPED_FORESTS = Path(__file__).parent / "forests"
BENIGN = "benign"
MIN_VOTE = 0.7
MIN_QUIET_MS, MAX_QUIET_MS = 120_000, 12 * 3_600_000
QUIET_GAPS = 10  # an attack is over once it has been silent for this many of its own pauses


class Misuse:
    """Windows named as a `withheld` kind pass on as if the forests had never learned it."""

    def __init__(self, folder: Path = SHIPPED_FORESTS, withheld: Collection[str] = ()) -> None:
        self._features = {scope: FeatureSet(names) for scope, names in JUDGED_BY.items()}
        self._forests = {scope: FlatForest.load(folder / f"{scope.name}.npz") for scope in JUDGED_BY}
        self._reported = {}
        for scope, forest in self._forests.items():
            forest.require_features(JUDGED_BY[scope])
            self._reported[scope] = np.array([kind != BENIGN and kind not in withheld for kind in forest.classes])

    def examine(self, readings: Readings) -> dict[int, Finding]:
        """Findings by their vector's place in the readings."""
        vectors, findings = readings.vectors, {}
        scopes = np.where(vectors["census"], len(Scope), vectors["scope"])
        for scope, forest in self._forests.items():
            chosen = np.flatnonzero(scopes == scope)
            if not len(chosen):
                continue
            votes: Table = forest.predict_proba(self._features[scope].of(vectors, chosen))
            for row, label in zip(*np.nonzero((votes >= MIN_VOTE) & self._reported[scope]), strict=True):
                window = Window(vectors[chosen[row]], readings.samples[chosen[row]])
                findings[int(chosen[row])] = _finding(window, forest.classes[label], votes[row, label], forest)
        return findings


def _finding(window: Window, kind: str, vote: float, forest: FlatForest) -> Finding:
    account, usual = ACCOUNTS[kind](window), forest.metadata["usual"]
    measures = [
        Measure(name, FEATURES[name].meaning, round(window[name], 3), usual[name])
        for name in account.measures
        if not math.isnan(window[name])
    ]
    pause = window["period"] if kind == "beacon" else window["seconds"] / max(measures[0].observed, 1)
    return window.finding(
        kind,
        account.severity,
        account.sentence,
        measures,
        scores={"forest": round(float(vote), 3)},
        weight=measures[0].observed,
        quiet_ms=min(max(round(QUIET_GAPS * 1000 * pause), MIN_QUIET_MS), MAX_QUIET_MS),
    )
