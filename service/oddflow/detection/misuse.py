"""The first stage: random forests name the attacks that they know."""

from collections.abc import Collection
from pathlib import Path

from oddflow.common.alerts import Finding
from oddflow.detection.findings import named_attack
from oddflow.detection.known import KNOWN_ATTACKS
from oddflow.windows.features import FeatureSet
from oddflow.windows.window import Window
from oddflow.windows.windows import Readings
from oddflow_detectors.forests.flat import FlatForest

SHIPPED_FORESTS = Path(__file__).parent / "forests"
MIN_VOTE = 0.6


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
                    window = Window(vectors[place], readings.samples[place])
                    findings[place] = named_attack(window, attack.kind, vote, forest.metadata["usual"])
        return findings
