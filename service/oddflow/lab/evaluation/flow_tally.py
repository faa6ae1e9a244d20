"""A per-flow model's own rates, before its verdicts are merged into alerts."""

from typing import Any

import numpy as np

from oddflow.common.tables import Table
from oddflow.engine.flow_model import FlowModel
from oddflow.lab.evaluation.alert_tally import share
from oddflow.lab.evaluation.labels import BENIGN_LABEL, MAX_CLASSES, UNLABELLED, Labels

VOTE_STEPS = 1000  # votes are counted in this many bins, so that the ROC curve needs no list of flows
SLIGHT_OVERLAP = 0.01  # of the flows; files that follow each other share a second or two


class FlowTally:
    """Give every flow to `note_attackers` first, and then to `add`."""

    def __init__(self, model: FlowModel, labels: Labels) -> None:
        self._model, self._names = model, labels.names
        self._attackers = [np.zeros(0, np.uint64)]
        self._by_class = np.zeros((3, MAX_CLASSES), np.int64)  # flows judged, flagged, and flagged by the right name
        self._by_attackers = np.zeros(2, np.int64)  # their benign flows judged, and flagged
        self._by_vote = np.zeros((2, VOTE_STEPS + 1), np.int64)  # benign, and attack flows
        self._unjudged = self._trained_on = 0

    def note_attackers(self, flows: Table) -> None:
        self._attackers.append(np.unique(flows["src"][flows["label"] > BENIGN_LABEL]))

    def add(self, flows: Table) -> None:
        if len(self._attackers) > 1:
            self._attackers = [np.unique(np.concatenate(self._attackers))]
        flows = flows[flows["label"] != UNLABELLED]
        self._unjudged += int(np.isnan(flows["vote"]).sum())
        flows = flows[~np.isnan(flows["vote"])]
        calibration, labels = self._model.calibration, flows["label"]
        self._trained_on += int(
            ((calibration.trained_from <= flows["last"]) & (flows["last"] < calibration.trained_until)).sum()
        )
        is_flagged = flows["vote"] > calibration.threshold
        guesses, names = (np.char.lower(each) for each in (self._model.forest.classes, self._names))
        is_named = is_flagged & (guesses[:, None] == names)[flows["guess"], labels]
        self._by_class += [
            np.bincount(each, minlength=MAX_CLASSES) for each in (labels, labels[is_flagged], labels[is_named])
        ]
        theirs = is_flagged[(labels == BENIGN_LABEL) & np.isin(flows["src"], self._attackers[0])]
        self._by_attackers += len(theirs), theirs.sum()
        np.add.at(self._by_vote, (labels.clip(max=1), (flows["vote"] * VOTE_STEPS).round().astype(int)), 1)

    def figures(self) -> dict[str, Any]:
        judged, flagged, named = self._by_class
        benign = np.array([judged[BENIGN_LABEL], flagged[BENIGN_LABEL]])
        groups = {"all": benign, "from_attackers": self._by_attackers, "from_others": benign - self._by_attackers}
        categories = [
            {
                "category": self._names[label],
                "flows": int(judged[label]),
                "recall": share(flagged[label], judged[label]),
                "recall_named": share(named[label], judged[label]),
            }
            for label in np.argsort(-judged, kind="stable")
            if label != BENIGN_LABEL and judged[label]
        ]
        return {
            "threshold": self._model.calibration.threshold,
            "attack_flows": int(judged[1:].sum()),
            "recall": share(flagged[1:].sum(), judged[1:].sum()),
            "precision": share(flagged[1:].sum(), flagged.sum()),
            "attacking_addresses": len(self._attackers[0]),
            "benign": {
                name: {"flows": int(flows), "false_positives": int(false), "false_positive_rate": share(false, flows)}
                for name, (flows, false) in groups.items()
            },
            "categories": categories,
            "roc": self._roc(),
        }

    def _roc(self) -> list[list[float]]:
        """The false positive rate and the recall, as the threshold falls."""
        counts = self._by_vote[:, self._by_vote.any(axis=0)][:, ::-1].cumsum(axis=1)
        if not counts.size or not counts[:, -1].all():
            return []
        return [[0.0, 0.0], *(counts / counts[:, -1:]).T.round(5).tolist()]

    def notes(self) -> list[str]:
        overlaps = self._trained_on > SLIGHT_OVERLAP * self._by_class[0].sum()
        notes = {
            "lack features that the model needs, and are not in its rates": self._unjudged,
            "end within the time that the model was trained on; if it saw them, its rates flatter it": (
                self._trained_on * overlaps
            ),
        }
        return [f"{count:,} labelled flows {text}." for text, count in notes.items() if count]
