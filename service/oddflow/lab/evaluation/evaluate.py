"""Runs labelled traffic through the engine, and sets the alerts against the labels.

An alert is known in full only once it has closed, so the flows wait in a temporary file for a second pass.
"""

import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np

from oddflow.common.alerts import Alert, milliseconds, rfc3339
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.settings import DetectionSettings
from oddflow.common.tables import Table
from oddflow.engine.engine import Engine
from oddflow.engine.flow_model import FlowModel
from oddflow.lab.evaluation.alert_tally import AlertTally
from oddflow.lab.evaluation.ended import ENDED
from oddflow.lab.evaluation.flow_tally import FlowTally
from oddflow.lab.evaluation.labels import BENIGN_LABEL, NO_LABELS, UNLABELLED, Labels

REPORT_VERSION = 1
CHUNK_FLOWS = 1 << 16  # read back from the temporary file at a time, which bounds the memory
LONGEST_SILENCE_MS = 3_600_000  # a longer one is a break between recordings, and no time in which to raise alerts


class _Clock:
    """The time that the traffic spans."""

    def __init__(self) -> None:
        self.first = self.last = self.watched_ms = 0

    def add(self, times: Table) -> None:
        if len(times):
            self.first = self.first or int(times.min())
            reached = np.maximum.accumulate(np.append(self.last or self.first, times))
            steps = np.diff(reached)
            self.last, self.watched_ms = (
                int(reached[-1]),
                self.watched_ms + int(steps[steps <= LONGEST_SILENCE_MS].sum()),
            )


def evaluate(
    batches: Iterable[FlowBatch], labels: Labels, settings: DetectionSettings, since: int | None = None
) -> dict[str, Any]:
    """The report, as JSON. The engine sees all the traffic; only what lasts until `since` or later is counted."""
    engine, clock, since = Engine(settings), _Clock(), since or 0
    model = FlowModel.load(settings.model) if settings.model else None
    flow_tally = FlowTally(model, labels) if model else None
    alerts: dict[str, Alert] = {}
    with tempfile.TemporaryFile() as waiting:
        for batch in batches:
            alerts.update((alert.id, alert) for alert in engine.step(batch))
            clock.add(batch.rows["last"][batch.rows["last"] >= since])
            rows = batch.rows.take(batch.totals["row"])
            flows, _ = labels.of(batch, rows)
            if model:
                flows["vote"], shares, _ = model.judge(rows, batch.totals)
                flows["guess"] = shares.argmax(axis=1)
            flows = flows[flows["last"] >= since]
            if flow_tally:
                flow_tally.note_attackers(flows)
            waiting.write(flows.tobytes())
        alerts.update((alert.id, alert) for alert in engine.finish())
        if not waiting.tell():
            raise OddflowError(f"no flow lasts until {rfc3339(since)}" if since else "the input holds no flows")

        counted = [alert for alert in alerts.values() if milliseconds(alert.last_seen) >= since]
        alert_tally = AlertTally(sorted(counted, key=lambda alert: (alert.first_seen, alert.id)), labels)
        sizes = np.zeros(3, np.int64)
        waiting.seek(0)
        while len(flows := np.frombuffer(waiting.read(CHUNK_FLOWS * ENDED.itemsize), ENDED)):
            sizes += np.bincount(flows["label"].clip(UNLABELLED, BENIGN_LABEL + 1) - UNLABELLED, minlength=3)
            alert_tally.add(flows)
            if flow_tally:
                flow_tally.add(flows)

    unlabelled, benign, attack = sizes.tolist()
    if not benign + attack:
        raise OddflowError(NO_LABELS)
    hours = clock.watched_ms / 3_600_000
    failures = [f"The {stage} stage failed {count:,} times." for stage, count in engine.status().failures.items()]
    return {
        "version": REPORT_VERSION,
        "traffic": {
            "first": rfc3339(clock.first),
            "last": rfc3339(clock.last),
            "hours": hours,
            "attack_flows": attack,
            "benign_flows": benign,
            "unlabelled_flows": unlabelled,
        },
        **alert_tally.figures(hours),
        "flow_model": flow_tally.figures() if flow_tally else None,
        "notes": labels.notes() + failures + (flow_tally.notes() if flow_tally else []),
    }
