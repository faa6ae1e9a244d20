"""The one path from flows to alerts, for live capture, replay and evaluation alike."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from oddflow.anomaly import checkpoint
from oddflow.anomaly.stage import Anomaly
from oddflow.common.alerts import Alert, Finding
from oddflow.common.flows import SOURCE_SIDE, FlowBatch
from oddflow.common.settings import DetectionSettings
from oddflow.detection.misuse import Misuse
from oddflow.incidents.incidents import Incidents
from oddflow.windows.scopes import MEDIUM, PANES_MS
from oddflow.windows.windows import Readings, Windows

log = logging.getLogger(__name__)
END_OF_TIME = 1 << 61


@dataclass(frozen=True)
class EngineStatus:
    clock: int  # packet time, in milliseconds
    tables: dict[str, int]
    shed: dict[str, int]
    stage_seconds: dict[str, float]
    warm_up: dict[str, float]  # by stage, from 0 to 1
    failures: dict[str, int]
    failing: list[str]


class Engine:
    """The alerts depend on the flows alone, and not on how they are cut into batches."""

    def __init__(self, settings: DetectionSettings | None = None, misuse: Misuse | None = None) -> None:
        settings = settings or DetectionSettings()
        self._local_networks = settings.local_networks
        self.windows = Windows(self._local_networks)
        self._misuse = misuse or Misuse()
        self._anomaly = Anomaly(settings)
        self._flow_model = None
        if settings.model:
            from oddflow.engine.flow_model import FlowModel

            self._flow_model = FlowModel.load(settings.model)
        self.incidents = Incidents()
        self.report: Callable[[Finding], None] = lambda _: None  # a cluster merges all its engines' findings
        self._sensors: tuple[str, ...] = ()
        self._clock = 0
        self._flow_findings: list[Finding] = []
        self._seconds = dict.fromkeys(("windows", "misuse", "anomaly", "incidents"), 0.0)
        self._failures = Counter[str]()
        self._failing: set[str] = set()

    def step(self, batch: FlowBatch) -> list[Alert]:
        """Take the next batch, and give the alerts that it changed."""
        self._sensors = batch.sensors
        if self._flow_model:
            with self._contained("flow_model"):
                self._flow_findings = self._flow_model.findings(_ended_once(batch))[::-1]
        self._examine_all(self.windows.step(batch))
        self._clock = max(self._clock, batch.until)
        return self._changes(self._clock)

    def finish(self) -> list[Alert]:
        """The stream has ended: judge the last partial windows, and close every incident."""
        self._examine_all(self.windows.finish())
        return self._changes(END_OF_TIME)

    def start_afresh(self) -> None:
        """After `finish`, for another stream of any date. The baselines carry on."""
        self.windows, self._clock = Windows(self._local_networks), 0

    def status(self) -> EngineStatus:
        anomaly = self._anomaly
        tables = {"baselines": len(anomaly.population.members), "reference": len(anomaly.reference.rows)}
        shed = {"baselines": anomaly.population.turned_away, "incidents": self.incidents.shed}
        if self._flow_model:
            shed["unjudged_flows"] = self._flow_model.shed
        return EngineStatus(
            clock=self._clock,
            tables=self.windows.sizes() | tables | {"incidents": len(self.incidents)},
            shed=self.windows.shed() | shed,
            stage_seconds=dict(self._seconds),
            warm_up=anomaly.warm_up(),
            failures=dict(self._failures),
            failing=sorted(self._failing),
        )

    def checkpoint(self) -> bytes:
        return checkpoint.save(self._anomaly)

    def restore(self, saved: bytes) -> None:
        checkpoint.load(self._anomaly, saved)

    def resume(self, open_alerts: Iterable[Alert]) -> None:
        self.incidents.resume(open_alerts)

    def accept(self, alert: Alert) -> None:
        """The analyst has marked an alert false."""
        self._anomaly.accept(alert)

    def _examine_all(self, all_readings: Iterator[Readings]) -> None:
        while True:
            with self._timed("windows"):
                readings = next(all_readings, None)
            if readings is None:
                return
            # Models change only at a census, so all that lies between two can be scored at once.
            rounds = readings.vectors["tick"] * readings.vectors["census"]
            for start, end in pairwise([0, *(np.flatnonzero(np.diff(rounds)) + 1).tolist(), len(rounds)]):
                part = Readings(readings.vectors[start:end], readings.samples[start:end])
                if rounds[start]:
                    self._learn(part)
                else:
                    self._examine(part)

    def _examine(self, readings: Readings) -> None:
        findings: dict[int, Finding] = {}
        with self._contained("misuse"):
            findings = self._misuse.examine(readings)
        with self._contained("anomaly"):
            passed = np.ones(len(readings.vectors), bool)
            passed[list(findings)] = False
            findings |= self._anomaly.examine(readings, passed)
        # Within a tick, named attacks go first, and the shortest horizon first of those.
        places = sorted(
            findings, key=lambda place: (findings[place].tick, "forest" not in findings[place].scores, place)
        )
        with self._timed("incidents"):
            for place in places:
                self._add_flow_findings(findings[place].tick)
                self._add(self._with_sensors(findings[place], int(readings.vectors["sensors"][place])))

    def _learn(self, census: Readings) -> None:
        tick = int(census.vectors[0]["tick"])
        with self._contained("anomaly"):
            self._anomaly.learn(census, *self.incidents.parties(since=tick - 2 * PANES_MS[MEDIUM]))

    def _add_flow_findings(self, until: int) -> None:
        while self._flow_findings and self._flow_findings[-1].tick <= until:
            self._add(self._flow_findings.pop())

    def _add(self, finding: Finding) -> None:
        self.incidents.add(finding)
        self.report(finding)

    def _with_sensors(self, finding: Finding, bits: int) -> Finding:
        names = tuple(name for bit, name in enumerate(self._sensors) if bits >> bit & 1)
        return replace(finding, sensors=names) if names else finding

    def _changes(self, until: int) -> list[Alert]:
        with self._timed("incidents"):
            self._add_flow_findings(until)
            self.incidents.close_until(until)
            return self.incidents.take_changes()

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[stage] = self._seconds.get(stage, 0) + time.perf_counter() - started

    @contextmanager
    def _contained(self, stage: str) -> Iterator[None]:
        """A failing detector is logged and counted, and the others go on."""
        try:
            with self._timed(stage):
                yield
        except Exception:
            if stage not in self._failing:
                log.exception("The %s stage failed.", stage)
            self._failures[stage] += 1
            self._failing.add(stage)
        else:
            self._failing.discard(stage)


def _ended_once(batch: FlowBatch) -> FlowBatch:
    """In a cluster a flow ends in two partitions, and that of its source judges it."""
    if not len(batch.shares):
        return batch
    return replace(batch, totals=batch.totals[batch.shares["side"][batch.totals["row"]] == SOURCE_SIDE])
