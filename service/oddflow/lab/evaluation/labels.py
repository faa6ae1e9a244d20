"""Gives each ended flow its class: from ground truth or else its log, and above both from an analyst's verdict."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from oddflow.common.alerts import Alert
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.flows import LABEL
from oddflow.common.tables import Table
from oddflow.common.text import printable
from oddflow.inputs.logs.records import BACKGROUND, BENIGN
from oddflow.inputs.unsw.flows import category
from oddflow.lab.evaluation.ended import Coverage, ended_flows
from oddflow.lab.evaluation.truth import Truth

UNLABELLED, BENIGN_LABEL = -1, 0  # attacks are numbered from 1
MAX_CLASSES, MAX_NAME_LENGTH = 100, 60  # more or longer ones are free text, and no categories
NO_LABELS = "the traffic has no labels; give --truth, or a labelled flow log"


class Labels:
    """`alerts` are a state folder's. With them, traffic that has no other label and raised no alert is benign."""

    def __init__(self, truth: Truth | None = None, alerts: Sequence[Alert] | None = None) -> None:
        self.names = [BENIGN]
        self._numbers = {BENIGN: BENIGN_LABEL, **dict.fromkeys(("", BACKGROUND, "unknown"), UNLABELLED)}
        self._truth = truth
        # Where alerts overlap, the later in this order has its way.
        by_rank = sorted(alerts or (), key=lambda alert: {"false": 1, "resolved": 2}.get(alert.verdict or "", 0))
        self._verdicts = None if alerts is None else Coverage(by_rank)

    def number(self, name: str) -> int:
        """Names that differ in letter case alone are one class."""
        name = printable(category(name))[:MAX_NAME_LENGTH]
        if name.casefold() not in self._numbers:
            if len(self.names) == MAX_CLASSES:
                raise OddflowError(f"the labels name more than {MAX_CLASSES} classes; group them into categories")
            self._numbers[name.casefold()] = len(self.names)
            self.names.append(name)
        return self._numbers[name.casefold()]

    def of(self, batch: FlowBatch, final_rows: Table) -> tuple[Table, Table]:
        """The batch's ENDED flows with their labels, and whether a verdict gave each."""
        flows = ended_flows(final_rows)
        labels, is_judged = flows["label"], np.zeros(len(flows), bool)
        labels[:] = UNLABELLED
        told = batch.table("labels", LABEL)
        logged = np.append(told["label"], b"")[batch.places_in(told)[batch.totals["row"]]]
        if self._truth:
            labels[:] = np.array([*map(self.number, self._truth.categories), BENIGN_LABEL])[self._truth.match(flows)]
        elif len(told):
            names = pl.Series(logged.tolist(), dtype=pl.Binary)
            distinct = names.unique(maintain_order=True)
            labels[:] = names.replace_strict(distinct, [self.number(name.decode(errors="ignore")) for name in distinct])
        if self._verdicts:
            is_quiet = (labels == UNLABELLED) & (logged == b"")
            for place, covered in self._verdicts.of(flows):
                alert, is_quiet[covered] = self._verdicts.alerts[place], False
                if alert.verdict in ("false", "resolved"):
                    labels[covered] = BENIGN_LABEL if alert.verdict == "false" else self.number(alert.kind)
                    is_judged[covered] = True
            labels[is_quiet] = BENIGN_LABEL
        return flows, is_judged

    def notes(self) -> list[str]:
        return self._truth.notes() if self._truth else []
