"""The second stage: judges what the forests passed against the host's own past, its peers and the whole network."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from oddflow.anomaly import measures
from oddflow.anomaly.budget import AlertBudget
from oddflow.anomaly.channels import OddChannels
from oddflow.anomaly.culprits import name_culprit
from oddflow.anomaly.measures import AMOUNTS, NAMES
from oddflow.anomaly.reference import Reference, rehearse
from oddflow.anomaly.subjects import OUTSIDERS, involves, is_shared_outside_server, keys_of, keys_of_host, services_of
from oddflow.common.alerts import Alert, Severity
from oddflow.common.scopes import BASELINE_SCOPES, Scope
from oddflow.common.settings import DEFAULT_MEMORY_MB, DetectionSettings
from oddflow.common.tables import Table
from oddflow.kinds.anomaly import UPLOADS
from oddflow.kinds.detecting import Oddity, measure
from oddflow.windows.readings import Readings
from oddflow.windows.scopes import MEDIUM, PANES_MS
from oddflow.windows.window import Window
from oddflow_detectors.baselines.population import Population

BASELINES = "baselines"
LOCAL_BASELINES = 32_768  # at the default memory setting; about 10 kB each
CENSUSES_TO_WARM = 3  # fewer give no spread to compare with
BASELINE_WEIGHT = 2  # beside 1 for each scorer
MAX_SWAY = 1.0  # how far above or below the floor one scorer's opinion can lie
STRANGE = 0.5  # a scorer is for an alert once a window lies this far beyond the reference, on a log scale
MIN_EXCESS = 1.0  # e times the usual ceiling; a smaller excess is not worth a word, whatever the scorers say
HIGH_MARGIN = 2  # over the budget's threshold, from which an anomaly is `high`
# Until the baselines have seen a whole day, each host's everyday jobs look new. That much is taken off their scores.
YOUTH_DOUBT, CENSUSES_A_DAY = 0.7, 288
BUSY_SITE = 50  # baselines; a site with fewer has fewer such jobs, and is doubted less
TINY_SITE = 15  # local baselines, as a home has: its only such jobs are uploads. An office has twice as many at least.
GROWTH = 1.01  # a window that grew less holds the same burst as before


class Judgement(NamedTuple):
    place: int
    score: float
    fired: dict[str, float]  # the stages that were for an alert, with their scores
    excess: Table  # of each measure, over its usual ceiling
    means: Table
    own_samples: int


class Anomaly:
    def __init__(self, settings: DetectionSettings) -> None:
        self._uses_baselines = BASELINES in settings.anomaly_stages
        self.reference = Reference([name for name in settings.anomaly_stages if name != BASELINES], len(NAMES))
        rehearse(self.reference.names)
        self.population = Population(AMOUNTS, LOCAL_BASELINES * settings.memory_mb // DEFAULT_MEMORY_MB, OUTSIDERS)
        self.budget = AlertBudget(settings.alert_budget)
        self.odd_channels = OddChannels(self.reference.names, settings.alert_budget)
        self.censuses = 0
        self.judged_from = np.zeros(len(NAMES), int)  # the census, for a measure that saved baselines did not have
        self.reported: dict[tuple[object, ...], tuple[float, int]] = {}  # the amount and its tick, by subject

    def warm_up(self) -> dict[str, float]:
        warmth = min(self.censuses / CENSUSES_TO_WARM, 1)
        # A scorer is at work once it has either reference. A small site may never fill that of the windows.
        channels = self.odd_channels.channels.warmth
        scorers = dict.fromkeys(self.reference.names, max(min(warmth, self.reference.warmth), channels))
        scorers |= {"channels": channels} if scorers else {}
        return {BASELINES: warmth} | scorers if self._uses_baselines else scorers

    def losses(self) -> list[str]:
        """What it may miss for lack of room."""
        return ["uploads by new local hosts, which get no baseline"] if self.population.is_full else []

    def examine(self, readings: Readings, passed: Table) -> list[tuple[int, Oddity]]:
        """With their window's place. The readings lie between two censuses, so nothing is learned meanwhile."""
        vectors, found = readings.vectors, []
        chosen = np.flatnonzero(passed & (vectors["horizon"] == MEDIUM) & np.isin(vectors["scope"], BASELINE_SCOPES))
        judgements = self._judge(readings, chosen, measures.levels(readings, chosen))
        recent = lru_cache(1)(self.odd_channels.rounds.recent)  # a crowd's windows share their tick
        for judgement in (part for whole in judgements for part in self._with_upload_apart(whole)):
            window = readings.window(judgement.place)
            if not self._has_grown(window, judgement):
                continue
            lead = NAMES[judgement.excess.argmax()]
            name_culprit(window, lead, recent)
            score = judgement.score - self._doubt(lead)
            if judgement.excess.max() < self.budget.least_excess(self.population.residents):
                score = min(score, self.budget.floor - 0.01)
            margin = self.budget.margin(window.src or window.dst or "", window.tick, score)
            found.append((judgement.place, _oddity(window, judgement, margin, is_sure=score >= self.budget.floor)))
        return found

    def learn(self, census: Readings, actors: Collection[str], victims: Collection[str]) -> None:
        """Learn from a census, but not from the parties to a named attack, nor from what would alert."""
        seconds = (int(census.vectors[0]["tick"]) - 1) / 1000
        chosen = np.flatnonzero(~involves(census.vectors, actors, victims))
        levels, keys = measures.levels(census, chosen), keys_of(census, chosen)
        ordinary = np.ones(len(chosen), bool)
        for judgement in self._judge(census, chosen, levels):
            row = int(np.searchsorted(chosen, judgement.place))
            ordinary[row] = False
            self.population.note_odd(keys[row], levels[row, :AMOUNTS] * measures.CAN_BE_HABIT, seconds)
        learned = np.flatnonzero(ordinary)
        self.population.learn([keys[row] for row in learned.tolist()], levels[learned, :AMOUNTS], seconds)
        self.reference.learn(levels[learned], services_of(census, chosen[learned]))
        self.censuses += 1
        since = seconds * 1000 - 2 * PANES_MS[MEDIUM]
        self.reported = {subject: last for subject, last in self.reported.items() if last[1] >= since}

    def accept(self, alert: Alert) -> None:
        """Teach the baselines of an alert's hosts that its amounts are ordinary."""
        self.odd_channels.accept(alert)
        levels = measures.levels_of({each.name: each.observed for each in alert.evidence.measures})
        for scope, address in ((Scope.source, alert.src), (Scope.destination, alert.dst)):
            for key in keys_of_host(scope, address) if address else ():
                self.population.accept(key, levels[:AMOUNTS])

    def _with_upload_apart(self, judgement: Judgement) -> list[Judgement]:
        """A larger excess, such as a scan's, must not hide an upload in the same window."""
        excess, is_upload = judgement.excess, np.isin(NAMES[:AMOUNTS], UPLOADS)
        upload = float(excess[is_upload].max())
        if is_upload[excess.argmax()] or upload < self.budget.floor:
            return [judgement]
        apart = judgement._replace(excess=excess * is_upload, score=min(judgement.score, upload))
        return [judgement._replace(excess=excess * ~is_upload), apart]

    def _doubt(self, lead: str) -> float:
        """It fades during the second day."""
        youth = min(max(2 - self.censuses / CENSUSES_A_DAY, 0), 1)
        size = len(self.population.members) / BUSY_SITE
        if lead not in UPLOADS:
            size = min(size, max(self.population.residents / TINY_SITE - 1, 0))
        return YOUTH_DOUBT * youth * min(size, 1)

    def _has_grown(self, window: Window, judgement: Judgement) -> bool:
        """A window holds a burst for ten minutes. Its host's other traffic must not keep the incident going."""
        lead = NAMES[judgement.excess.argmax()]
        subject = window.scope, window.src, window.dst, lead
        amount, reported_at = self.reported.get(subject, (0.0, 0))
        has_grown = window[lead] > amount * GROWTH or window.tick - reported_at > 2 * PANES_MS[MEDIUM]
        self.reported[subject] = (window[lead], window.tick) if has_grown else (min(amount, window[lead]), reported_at)
        return has_grown

    def _judge(self, readings: Readings, chosen: Table, levels: Table) -> list[Judgement]:
        """The windows that reach the floor. Each step is dearer than the last, and sees fewer."""
        floor, levels = self.budget.floor, levels * (self.judged_from <= self.censuses)
        needed = max(floor - MAX_SWAY * len(self.reference.names) / BASELINE_WEIGHT, MIN_EXCESS)
        large = np.flatnonzero(levels[:, :AMOUNTS].max(axis=1, initial=0) >= needed)
        if self.censuses < CENSUSES_TO_WARM or not len(large):
            return []
        places, levels = chosen[large], levels[large]
        seconds = (readings.vectors["tick"][places] - 1) / 1000
        means, ceilings, samples = zip(*map(self.population.usual, keys_of(readings, places), seconds), strict=True)
        excess = levels[:, :AMOUNTS] - np.array(ceilings) * self._uses_baselines
        is_stranger = np.array(samples) < CENSUSES_TO_WARM  # its peers say nothing of how popular such a server is
        excess[is_stranger & is_shared_outside_server(readings, places), : len(measures.VOLUMES)] = 0
        odd = np.flatnonzero(excess.max(axis=1) >= needed)
        opinions = self._opinions(levels[odd], excess[odd], services_of(readings, places[odd])) if len(odd) else {}
        if not opinions:
            return []
        weights = [BASELINE_WEIGHT if name == BASELINES else 1 for name in opinions]
        scores = np.average(list(opinions.values()), axis=0, weights=weights)
        judgements = []
        for number in np.flatnonzero(scores >= floor):
            row = odd[number]
            fired = {name: round(float(each[number]), 2) for name, each in opinions.items() if each[number] >= floor}
            judgements.append(
                Judgement(int(places[row]), float(scores[number]), fired, excess[row], means[row], samples[row])
            )
        return judgements

    def _opinions(self, levels: Table, excess: Table, services: Table) -> dict[str, Table]:
        """Each warm stage's scores, on the baselines' scale."""
        opinions = {BASELINES: excess.max(axis=1)} if self._uses_baselines else {}
        for name in self.reference.names if self.reference.warmth == 1 else ():
            strangeness = self.reference.strangeness(name, levels, services)
            opinions[name] = self.budget.floor + np.clip(strangeness - STRANGE, -MAX_SWAY, MAX_SWAY)
        return opinions


def _oddity(window: Window, judgement: Judgement, margin: float, is_sure: bool) -> Oddity:
    """`margin` is the score's over the alert budget's threshold."""
    order = np.argsort(-judgement.excess, kind="stable")[:3].tolist()
    found = [
        measure(window, NAMES[place], measures.amount(place, judgement.means[place]))
        for place in order
        if place == order[0] or judgement.excess[place] >= MIN_EXCESS
    ]
    severity: Severity = "high" if margin >= HIGH_MARGIN else "medium" if margin >= 0 else "low"
    return Oddity(window, severity, found, judgement.score, judgement.fired, judgement.own_samples, is_sure)
