"""The first stage: random forests name the attacks that they know."""

import math
from collections.abc import Collection
from pathlib import Path

from oddflow.alerts.model import Finding, Measure
from oddflow.detection.kinds import ACCOUNTS
from oddflow.detection.known import KNOWN_ATTACKS
from oddflow.windows.features import FEATURES, FeatureSet
from oddflow.windows.window import Window
from oddflow.windows.windows import Readings
from oddflow_detectors.forests.flat import FlatForest

SHIPPED_FORESTS = Path(__file__).parent / "forests"
MIN_VOTE = 0.6
MIN_QUIET_MS, MAX_QUIET_MS = 120_000, 12 * 3_600_000
QUIET_GAPS = 10  # an attack is over once it has been silent for this many of its own pauses


class Misuse:
    """Kinds can be withheld, to see what the anomaly stage makes of an attack that no forest knows."""

    def __init__(self, folder: Path = SHIPPED_FORESTS, withheld: Collection[str] = ()) -> None:
        self._forests = []
        for attack in KNOWN_ATTACKS:
            if attack.kind not in withheld:
                forest = FlatForest.load(folder / f"{attack.name}.npz")
                forest.require_features(attack.features)
                self._forests.append((attack, FeatureSet(attack.features), forest))

    def examine(self, readings: Readings) -> dict[int, Finding]:
        """Findings by their vector's place in the readings. The first forest to name a window has it."""
        vectors, findings = readings.vectors, dict[int, Finding]()
        for attack, features, forest in self._forests:
            chosen = attack.candidates(vectors)
            if not len(chosen):
                continue
            votes = forest.predict_proba(features.of(vectors, chosen))[:, 1]
            named = votes >= MIN_VOTE
            for place, vote in zip(chosen[named].tolist(), votes[named].tolist(), strict=True):
                if place not in findings:
                    findings[place] = _finding(
                        Window(vectors[place], readings.samples[place]), attack.kind, vote, forest
                    )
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
        scores={"forest": round(vote, 3)},
        weight=measures[0].observed,
        quiet_ms=min(max(round(QUIET_GAPS * 1000 * pause), MIN_QUIET_MS), MAX_QUIET_MS),
    )
