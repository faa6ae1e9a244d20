"""The second stage: judges what the forest passed against the host's own past, its peers and the whole network."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from oddflow.addresses import to_halves
from oddflow.alerts.model import Alert, Finding, Measure, Severity
from oddflow.detection import measures
from oddflow.detection.budget import AlertBudget
from oddflow.detection.kinds import duration, service
from oddflow.detection.measures import AMOUNTS, NAMES
from oddflow.detection.reference import Reference
from oddflow.detection.settings import DetectionSettings
from oddflow.flows import Table
from oddflow.windows.columns import Column
from oddflow.windows.features import FEATURES
from oddflow.windows.scopes import MEDIUM, Scope
from oddflow.windows.window import Window
from oddflow.windows.windows import Readings
from oddflow_detectors.baselines.population import Key, Population

BASELINES = "baselines"
CENSUSES_TO_WARM = 3
BASELINE_WEIGHT = 2  # beside 1 for each scorer
MAX_SWAY = 1.0  # how far above or below the threshold one scorer's opinion can lie
MIN_EXCESS = 1.0
STRANGE = 0.5  # a scorer is for an alert once a window lies this far beyond the reference, on a log scale
SAMPLES_FOR_EXFILTRATION = 3
QUIET_MS = 660_000  # longer than a window, so that one burst is one alert
HIGH_MARGIN = 2


class Judgement(NamedTuple):
    place: int  # of the vector
    score: float
    opinions: dict[str, float]
    excess: Table
    means: Table
    own_samples: int


class Anomaly:
    def __init__(self, settings: DetectionSettings) -> None:
        self._uses_baselines = BASELINES in settings.anomaly_stages
        self.reference = Reference([name for name in settings.anomaly_stages if name != BASELINES], len(NAMES))
        self.population = Population(AMOUNTS)
        self.budget = AlertBudget(settings.alert_budget)
        self.censuses = 0

    def warm_up(self) -> dict[str, float]:
        warmth = min(self.censuses / CENSUSES_TO_WARM, 1)
        scorers = dict.fromkeys(self.reference.names, min(warmth, self.reference.warmth))
        return {BASELINES: warmth} | scorers if self._uses_baselines else scorers

    def examine(self, readings: Readings, passed: Table) -> dict[int, Finding]:
        """Findings by their vector's place. The readings lie between two censuses, so nothing is learned meanwhile."""
        vectors, findings = readings.vectors, {}
        if self.censuses < CENSUSES_TO_WARM:
            return {}
        chosen = np.flatnonzero(passed & (vectors["horizon"] == MEDIUM) & (vectors["scope"] <= Scope.channel))
        for judgement in self._judge(readings, chosen, measures.levels(vectors, chosen)):
            window = Window(vectors[judgement.place], readings.samples[judgement.place])
            findings[judgement.place] = self._finding(window, judgement)
        return findings

    def learn(self, census: Readings, actors: Collection[str], victims: Collection[str]) -> None:
        """Learn from a census, but not from the parties to a named attack, nor from what would alert."""
        vectors, time = census.vectors, int(census.vectors[0]["tick"])
        chosen = np.flatnonzero(~_involves(vectors, actors, victims))
        levels, keys = measures.levels(vectors, chosen), _keys(census, chosen)
        ordinary = np.ones(len(chosen), bool)
        for judgement in self._judge(census, chosen, levels) if self.censuses >= CENSUSES_TO_WARM else ():
            row = int(np.searchsorted(chosen, judgement.place))
            ordinary[row] = False
            if member := self.population.member(keys[row], time / 1000):
                member.note_odd(levels[row, :AMOUNTS] * measures.CAN_BE_HABIT, time / 1000)
        learned = np.flatnonzero(ordinary)
        self.population.learn([keys[row] for row in learned.tolist()], levels[learned, :AMOUNTS], time / 1000)
        self.reference.learn(levels[learned], _services(census, chosen[learned]))
        self.censuses += 1

    def accept(self, alert: Alert) -> None:
        """Teach the baselines of an alert's hosts that its amounts are ordinary."""
        observed = {measure.name: measure.observed for measure in alert.evidence.measures}
        levels = measures.levels_of(observed)[:AMOUNTS]
        for scope, address in ((Scope.source, alert.src), (Scope.destination, alert.dst)):
            for is_local in (False, True) if address else ():
                if member := self.population.members.get((2 * scope + is_local, *to_halves(str(address)))):
                    member.accept(levels)

    def _judge(self, readings: Readings, chosen: Table, levels: Table) -> list[Judgement]:
        """The windows that reach the floor. Each step is dearer than the last, and sees fewer."""
        floor = self.budget.floor
        needed = max(floor - MAX_SWAY * len(self.reference.names) / BASELINE_WEIGHT, min(MIN_EXCESS, floor))
        large = np.flatnonzero(levels[:, :AMOUNTS].max(axis=1, initial=0) >= needed)
        if not len(large):
            return []
        times = (readings.vectors["tick"][chosen[large]] - 1) / 1000
        usual = [
            self.population.usual(*asked) for asked in zip(_keys(readings, chosen[large]), times.tolist(), strict=True)
        ]
        excess = levels[large, :AMOUNTS] - np.array([ceiling for _, ceiling, _ in usual]) * self._uses_baselines
        odd = np.flatnonzero(excess.max(axis=1) >= needed)
        if not len(odd):
            return []
        opinions = {BASELINES: excess[odd].max(axis=1)} if self._uses_baselines else {}
        for name in self.reference.names if self.reference.warmth == 1 else ():
            strangeness = self.reference.strangeness(name, levels[large[odd]], _services(readings, chosen[large[odd]]))
            opinions[name] = floor + np.clip(strangeness - STRANGE, -MAX_SWAY, MAX_SWAY)
        if not opinions:
            return []
        weights = {name: BASELINE_WEIGHT if name == BASELINES else 1 for name in opinions}
        scores = sum(weights[name] * opinion for name, opinion in opinions.items()) / sum(weights.values())
        return [
            Judgement(
                int(chosen[large[row]]),
                float(scores[place]),
                {name: round(float(opinion[place]), 2) for name, opinion in opinions.items()},
                excess[row],
                usual[row][0],
                usual[row][2],
            )
            for place, row in enumerate(odd.tolist())
            if scores[place] >= floor
        ]

    def _finding(self, window: Window, judgement: Judgement) -> Finding:
        order = np.argsort(-judgement.excess, kind="stable")[:3].tolist()
        found = [
            Measure(
                NAMES[m], FEATURES[NAMES[m]].meaning, round(window[NAMES[m]], 1), measures.amount(m, judgement.means[m])
            )
            for m in order
            if m == order[0] or judgement.excess[m] >= MIN_EXCESS
        ]
        lead, span = found[0], duration(window["seconds"])
        whose = "the service" if window.scope == Scope.channel else "it"
        against = f"against a usual {lead.usual:,.0f} for {whose if judgement.own_samples else 'its busier peers'}"
        is_upload = lead.name == "uploaded" and window.scope != Scope.destination
        kind = "anomaly"
        if is_upload and window.scope == Scope.source and judgement.own_samples >= SAMPLES_FOR_EXFILTRATION:
            kind, usual = "exfiltration", (lead.usual or 0) / 1e6
            where = f", most of it to {window.dst}," if window.dst else ""
            sent = f"{lead.observed / 1e6:,.0f} MB out{where} in {span}"
            summary = f"{window.src} sent {sent}, against its usual {usual:,.1f} MB."
        else:
            if window.scope == Scope.source and not is_upload:
                window.dst = None  # its busiest peer need have nothing to do with it
            subject = {
                Scope.source: f"Traffic from {window.src}",
                Scope.destination: f"Traffic to {window.dst}",
                Scope.channel: f"Traffic from {window.src} to {window.dst} on {service(window)}",
            }[window.scope]
            summary = f"{subject} reached {lead.observed:,.0f} {lead.label} in {span}, {against}."
        fired = {name: opinion for name, opinion in judgement.opinions.items() if opinion >= self.budget.floor}
        margin = self.budget.margin(window.src or window.dst or "", window.tick, judgement.score)
        severity: Severity = (
            "high" if margin >= HIGH_MARGIN else "medium" if margin >= 0 or kind != "anomaly" else "low"
        )
        return window.finding(kind, severity, summary, found, scores=fired, weight=judgement.score, quiet_ms=QUIET_MS)


def _services(readings: Readings, chosen: Table) -> Table:
    """A channel's protocol and port, with the unassigned ports as one. Hosts count as services by their role."""
    flows, scopes = readings.samples[:, 0], readings.vectors["scope"][chosen].astype(np.int64)
    is_known = readings.vectors["values"][chosen, Column.service_port] > 0
    ports = flows["protocol"][chosen].astype(np.int64) << 16 | flows["dst_port"][chosen] * is_known
    return np.where(scopes == Scope.channel, ports, scopes)


def _keys(readings: Readings, chosen: Table) -> list[Key]:
    """Baselines are kept for each host as a source and as a destination, and for each service."""
    vectors = readings.vectors
    scopes = vectors["scope"][chosen]
    is_local = vectors["values"][chosen, np.where(scopes == Scope.source, Column.local_src, Column.local_dst)] > 0
    is_host = scopes != Scope.channel
    low = np.where(is_host, vectors["host_low"][chosen], _services(readings, chosen).astype(np.uint64))
    return list(
        zip(
            (2 * scopes + is_local).tolist(),
            (vectors["host_high"][chosen] * is_host).tolist(),
            low.tolist(),
            strict=True,
        )
    )


def _involves(vectors: Table, actors: Collection[str], victims: Collection[str]) -> Table:
    def among(prefix: str, addresses: Collection[str]) -> Table:
        folded = np.array([high ^ low for high, low in map(to_halves, addresses)], np.uint64)
        return np.isin(vectors[f"{prefix}_high"] ^ vectors[f"{prefix}_low"], folded)

    if not actors and not victims:
        return np.zeros(len(vectors), bool)
    is_destination = vectors["scope"] == Scope.destination
    return np.where(is_destination, among("host", victims) | among("top", actors), among("host", actors))
