"""The one path from flows to alerts, for live capture, replay, evaluation and cluster workers alike."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, filterfalse, islice, pairwise

import numpy as np

from oddflow.anomaly import snapshot as anomaly_snapshot
from oddflow.anomaly.stage import Anomaly
from oddflow.common import keyed
from oddflow.common.alerts import Alert, Finding, milliseconds
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TAGGED
from oddflow.common.identity import Sighting
from oddflow.common.own_traffic import OwnTraffic
from oddflow.common.saved import PartOf, Pieces, part_of, pieces_under, under
from oddflow.common.settings import DetectionSettings
from oddflow.common.sizing import shortage
from oddflow.common.suppression import Rule
from oddflow.common.tables import Table
from oddflow.engine.containment import Containment
from oddflow.engine.names import Names
from oddflow.engine.sequel import LOG_OVERLAP_MS, Tail, not_before
from oddflow.incidents import saving
from oddflow.incidents.incidents import Incidents
from oddflow.incidents.ordering import in_order
from oddflow.kinds import KINDS, kind_named
from oddflow.kinds.contract import Kind
from oddflow.kinds.detecting import Detector, Oddity
from oddflow.kinds.indicator.listing import Listing
from oddflow.kinds.loading import detector_of, signals_needed
from oddflow.site.memory import Memory
from oddflow.site.site import Site
from oddflow.windows.readings import Readings
from oddflow.windows.scopes import MEDIUM, PANES_MS
from oddflow.windows.windows import Windows

END_OF_TIME = 1 << 61
ROWS_WORTH_A_THREAD = 2000  # a millisecond of the windows' work
VISITING = (
    "This traffic is older than what a live sensor left in the state folder. Its alerts are stored, "
    "and that sensor's memory and open alerts stay as they were."
)


@dataclass(frozen=True)
class EngineStatus:
    clock: int  # packet time, in milliseconds
    tables: dict[str, int]
    shed: dict[str, int]
    stage_seconds: dict[str, float]
    warm_up: dict[str, float]  # by stage, from 0 to 1
    failures: dict[str, int]
    failing: list[str]
    local_networks: dict[str, str]
    warnings: list[str]
    tables_too_small: bool


class Engine:
    """The alerts depend on the flows alone, and not on how they are cut into batches.

    A kind can be left out, to see what the anomaly stage makes of an attack that nothing names.
    """

    def __init__(self, settings: DetectionSettings | None = None, kinds: Sequence[Kind] = KINDS) -> None:
        settings = settings or DetectionSettings()
        self._signals = signals_needed(kinds)
        self._guard, self._memory_mb = Containment(), settings.memory_mb
        self._windows = self._new_windows()
        self._site = Site(
            settings.local_networks, learns="local_networks" not in settings.model_fields_set, memory_mb=self._memory_mb
        )
        self._detectors: dict[str, Detector] = {}
        for kind in kinds:
            with self._guard.contained(kind.name, "loading"):
                self._detectors[kind.name] = detector_of(kind)
        self._flow_model = None
        if settings.model:
            from oddflow.engine.flow_model import FlowModel

            self._flow_model = FlowModel.load(settings.model)
        self._trackers = [tracker for detector in self._all_detectors().values() for tracker in detector.trackers()]
        for tracker in self._trackers:
            tracker.fit(self._memory_mb)
        self._anomaly = Anomaly(settings)
        self._rounds = self._anomaly.odd_channels.rounds
        self._incidents = Incidents()
        self.report: Callable[[Finding], None] = lambda _: None  # a cluster merges all its engines' findings
        self.sighted: Callable[[list[Sighting]], None] = lambda _: None  # for the store
        self._names = self._new_names()
        self._own_traffic: Callable[[], Sequence[OwnTraffic]] = tuple
        self._findings: list[Finding] = []  # that the incidents have yet to meet
        self._clock = 0
        self._stored: Sequence[Alert] = ()  # those that were open at the start, until the first rows
        self._last_batch = FlowBatch(0)  # without its flows: only its sensors' names are needed
        self._tail, self._taken_up_at = Tail(), 0
        self._is_finished = self._is_restored = False
        self._tagged_since = END_OF_TIME
        self._is_live = self._was_live = self._is_visiting = False

    def step(self, batch: FlowBatch) -> list[Alert]:
        """Take the next batch, and give the alerts that it changed."""
        if (self._is_restored or self._is_finished) and len(batch.rows):
            self._take_up(batch.rows)
        elif self._is_finished:  # only rows tell whether this is the same stream's time
            return []
        for part in not_before(batch, self._taken_up_at):
            self._take(part)
        self._clock = max(self._clock, batch.until)
        return self._changes(self._clock)

    def _take_up(self, rows: Table) -> None:
        """The first rows after a restart or a stream's end. They follow on from what is remembered, or do not."""
        tick, stored, self._stored = int(rows["tick"][0]), self._stored, ()
        is_before_stored = any(tick < milliseconds(alert.last_seen) - LOG_OVERLAP_MS for alert in stored)
        if self._is_finished and self._tail.is_followed_by(rows) and not is_before_stored:
            self._taken_up_at = self._tail.last_tick
            self._incidents.carry_on(self._taken_up_at)
        elif (is_earlier := is_before_stored or tick <= self._windows.clock) or self._is_finished:
            # Earlier traffic says nothing of the stored alerts, unless it is live: then their dates were wrong.
            if not (is_before_stored and self._is_live):
                self._incidents.set_aside()
            self.start_afresh(at=int(rows["first"][0]))
            if not is_before_stored and (self._is_live or not is_earlier):
                self._incidents.resume(stored)
            self._is_visiting = is_earlier and self._was_live and not self._is_live
        self._is_restored = self._is_finished = False

    @property
    def is_worth_saving(self) -> bool:
        """Not over a live sensor's state, if this is a replay that has brought nothing later."""
        return not (self._is_visiting or (self._is_restored and self._was_live and not self._is_live))

    def _take(self, batch: FlowBatch) -> None:
        self._tail.note(batch.rows)
        if len(tagged := batch.table("tagged", TAGGED)):
            self._tagged_since = min(self._tagged_since, int(batch.rows["tick"][tagged["row"][0]]))
        with self._guard.timed("site"):
            self._site.mark_local(batch.rows)
        all_readings = self._timed(self._windows.step(batch))
        # The windows' loop frees the GIL and shares nothing with the site's memory or the detectors.
        with ThreadPoolExecutor(1, "oddflow-windows") as beside:
            first = beside.submit(list, islice(all_readings, 1)) if len(batch.rows) >= ROWS_WORTH_A_THREAD else None
            self._follow_flows(batch)
        self._examine_all(chain(first.result(), all_readings) if first else all_readings)
        self._rank_channels(max([batch.until, *batch.rows["tick"][-1:].tolist()]))
        self._rounds.thin()

    def _follow_flows(self, batch: FlowBatch) -> None:
        with self._guard.timed("site"):
            for name, memory in self._site.memories.items():
                with self._guard.contained(name, "remembering"):
                    batch = batch.with_tables(**memory.step(batch))
            with self._guard.contained("names", "remembering"):
                self._names.naming.note(batch)
        if self._flow_model:
            with self._guard.timed("flow_model"), self._guard.contained("flow_model", "examining flows"):
                self._findings += self._flow_model.examine(batch)
        with self._guard.timed("misuse"):
            self._examine_flows(batch)
        self._last_batch = batch.cut(0, 0)
        with self._guard.timed("anomaly"), self._guard.contained("anomaly", "noting channels"):
            if "anomaly" in self._detectors:
                self._rounds.note(batch)

    def _examine_flows(self, batch: FlowBatch) -> None:
        for tracker in self._trackers if len(batch.rows) else ():
            tracker.note_time(int(batch.rows["tick"][-1]))
        for name, detector in self._detectors.items():
            with self._guard.contained(name, "examining flows"):
                self._findings += detector.examine(batch)
        for tracker in self._trackers if len(batch.rows) else ():
            tracker.tend(int(batch.rows["tick"][-1]))

    def finish(self) -> list[Alert]:
        """The stream has ended: judge the last partial windows, and close every incident."""
        if self._stored and not self._is_live:  # it had no rows, and so says nothing of them
            self._incidents.set_aside()
        self._examine_all(self._timed(self._windows.finish()))
        self._rank_channels(self._windows.clock, is_last=True)
        self._add_findings(END_OF_TIME)
        self._incidents.suspend()
        self._is_finished = True
        return self._incidents.take_changes()

    def start_afresh(self, at: int = 0) -> None:
        """For another stream, of any date. What has been learned carries on."""
        self._incidents.start_afresh(at)
        self._site.go_back(at)
        self._end_stream()
        self._windows, self._tail, self._names = self._new_windows(), Tail(), self._new_names()
        self._clock, self._taken_up_at, self._is_finished, self._tagged_since = 0, 0, False, END_OF_TIME

    def status(self) -> EngineStatus:
        anomaly = self._anomaly
        tables = {"baselines": len(anomaly.population.members), "reference": len(anomaly.reference.rows)}
        tables["usual_channels"] = len(anomaly.odd_channels.channels.members)
        shed = {"baselines": anomaly.population.turned_away, "incidents": self._incidents.shed}
        if self._flow_model:
            shed["unjudged_flows"] = self._flow_model.shed
        now = self._windows.clock + 1
        losses = [*self._windows.losses(), *self._site.losses(now), *anomaly.losses()]
        losses += [tracker.loss for tracker in self._trackers if tracker.is_short(now)]
        for counts, which in ((tables, keyed.USED), (shed, keyed.EVICTED)):
            counts["kind_records"] = sum(int(table.counts[which]) for each in self._trackers for table in each.tables)
        warnings = [VISITING] * self._is_visiting + self._site.warnings() + self._windows.warnings()
        return EngineStatus(
            clock=self._clock,
            tables=self._windows.sizes() | self._site.sizes() | tables | {"incidents": len(self._incidents)},
            shed=self._windows.shed() | self._site.shed() | shed,
            stage_seconds=dict(self._guard.seconds),
            warm_up=anomaly.warm_up(),
            failures=dict(self._guard.failures),
            failing=self._guard.failing(),
            local_networks=self._site.local_networks(),
            warnings=warnings + shortage(losses, self._memory_mb),
            tables_too_small=bool(losses),
        )

    def pieces(self) -> Pieces:
        """All that it remembers, with a copy of only one part at a time."""
        yield from under("anomaly", anomaly_snapshot.take(self._anomaly)).items()
        yield "incidents", saving.to_array(self._incidents.snapshot())
        yield from pieces_under("windows", self._windows.pieces())
        yield from under("tail", self._tail.snapshot()).items()
        yield "is_finished", np.array(self._is_finished)
        yield "is_live", np.array(self._is_live)
        for name, part in self._stateful().items():
            with self._guard.contained(name.partition("/")[2], "keeping its state"):
                yield from under(name, part.snapshot()).items()

    def snapshot(self) -> dict[str, Table]:
        """A copy of all that it remembers."""
        return {name: array.copy() for name, array in self.pieces()}

    def restore(self, saved: Mapping[str, Table]) -> None:
        """Only for a new engine. A part that the snapshot lacks starts afresh, and a detector fails alone."""
        from oddflow.engine.snapshots import refusing_damage

        with refusing_damage():
            anomaly_snapshot.restore(self._anomaly, part_of(saved, "anomaly"))
            self._incidents.restore(saving.from_array(saved["incidents"]))
            if windows := PartOf(saved, "windows"):
                self._windows.restore(windows)
            self._tail.restore(part_of(saved, "tail"))
            self._is_finished, self._was_live = bool(saved.get("is_finished", False)), bool(saved.get("is_live", False))
        for name, part in self._stateful().items():
            if own := part_of(saved, name):
                with self._guard.contained(name.partition("/")[2], "keeping its state"):
                    part.restore(own)
        self._is_restored = True

    def resume(self, open_alerts: Sequence[Alert], *, is_live: bool = False) -> None:
        """After a sensor's restart: its flows have ended, and its store may be ahead of its snapshot."""
        self._windows.forget_open_flows()
        self._incidents.resume(open_alerts)
        self._stored, self._is_live = open_alerts, is_live
        self._is_restored = True

    def follow(self, rules: Sequence[Rule]) -> None:
        """The suppressions in force."""
        self._incidents.follow(rules)

    def expect(self, own_traffic: Callable[[], Sequence[OwnTraffic]]) -> None:
        """Where to ask for the connections that oddflow itself makes."""
        self._own_traffic = own_traffic

    def consult(self, lists: Callable[[], Sequence[Listing]]) -> None:
        """Where to ask for the user's indicator lists."""
        for detector in self._detectors.values():
            detector.consult(lists)

    def accept(self, alert: Alert) -> None:
        """The analyst has marked an alert false."""
        self._anomaly.accept(alert)

    def _new_windows(self) -> Windows:
        return Windows(self._signals, self._memory_mb)

    def _new_names(self) -> Names:
        return Names(lambda sightings: self.sighted(sightings))

    def _all_detectors(self) -> dict[str, Detector]:
        return self._detectors | ({"flow_model": self._flow_model} if self._flow_model else {})

    def _stateful(self) -> dict[str, Detector | Memory | Site | Names]:
        site: dict[str, Site | Names] = {"site/locality": self._site, "site/names": self._names}
        return {**site, **under("site", self._site.memories), **under("detectors", self._all_detectors())}

    def _end_stream(self) -> None:
        self._anomaly.reported.clear()
        self._rounds.clear()
        for name, detector in self._all_detectors().items():
            with self._guard.contained(name, "ending a stream"):
                detector.end_stream()

    def _timed(self, all_readings: Iterator[Readings]) -> Iterator[Readings]:
        while True:
            with self._guard.timed("windows"):
                readings = next(all_readings, None)
            if readings is None:
                return
            yield readings

    def _examine_all(self, all_readings: Iterator[Readings]) -> None:
        for readings in all_readings:
            # Models change only at a census, so all that lies between two can be scored at once.
            rounds = readings.vectors["tick"] * readings.vectors["census"]
            for start, end in pairwise([0, *(np.flatnonzero(np.diff(rounds)) + 1).tolist(), len(rounds)]):
                if rounds[start]:
                    self._learn(readings[start:end])
                else:
                    self._examine(readings[start:end])

    def _examine(self, readings: Readings) -> None:
        found: dict[int, Finding] = {}
        accounted: set[int] = set()
        with self._guard.timed("misuse"):
            for name, detector in self._detectors.items():
                with self._guard.contained(name, "examining windows"):
                    found = {**detector.examine_windows(readings), **found}
                    accounted.update(detector.accounts_for(readings))
        placed = [(place, finding) for place, finding in found.items() if place not in accounted]
        with self._guard.timed("anomaly"), self._guard.contained("anomaly", "scoring"):
            passed = np.ones(len(readings), bool)
            passed[[*found, *accounted]] = False
            oddities = self._anomaly.examine(readings, passed)
            placed += [(place, finding) for place, oddity in oddities if (finding := self._named(oddity))]
        for place, finding in sorted(placed, key=lambda each: each[0]):
            sensors = self._last_batch.sensors_of(int(readings.vectors["sensors"][place]))
            self._findings.append(replace(finding, sensors=sensors) if sensors else finding)

    def _named(self, oddity: Oddity) -> Finding | None:
        for name, detector in self._detectors.items():
            finding = None
            with self._guard.contained(name, "naming an anomaly"):
                finding = detector.name_oddity(oddity)
            if finding:
                return finding
        return None

    def _learn(self, census: Readings) -> None:
        tick = int(census.vectors[0]["tick"])
        self._rank_channels(tick)
        self._add_findings(tick)
        with self._guard.timed("anomaly"), self._guard.contained("anomaly", "learning"):
            self._anomaly.learn(census, *self._incidents.parties(since=tick - 2 * PANES_MS[MEDIUM]))

    def _rank_channels(self, until: int, is_last: bool = False) -> None:
        """Each round that has ended by then, and at a stream's end the partial one too."""
        while (end := self._rounds.next_end) is not None and (end <= until or is_last):
            tick = min(end, until)
            readings = replace(self._rounds.take(end), until=tick)
            self._add_findings(tick - 1)
            with self._guard.timed("anomaly"), self._guard.contained("anomaly", "ranking channels"):
                # A scanner that is suppressed scans all day, and could otherwise do anything else unranked.
                parties = self._incidents.parties(since=tick - 2 * PANES_MS[MEDIUM], hidden_too=False)
                self._findings += self._anomaly.odd_channels.examine(readings, *parties)

    def _add_findings(self, until: int) -> None:
        with self._guard.timed("incidents"):
            findings = in_order(self._findings)
            due = bisect_right(findings, until, key=lambda finding: finding.tick)
            self._findings = findings[due:]
            for finding in filterfalse(self._is_own, findings[:due]):
                finding = replace(finding, is_tagged=True) if finding.tick >= self._tagged_since else finding
                looked_up = self._names.looked_up(finding)
                self._incidents.add(self._names.directory.named(looked_up))
                self.report(looked_up)  # a partition sees too little of what hosts call themselves

    def _is_own(self, finding: Finding) -> bool:
        fits = kind_named(finding.kind).fits_own_traffic
        return fits and any(each.accounts_for(finding) for each in self._own_traffic())

    def _changes(self, until: int) -> list[Alert]:
        self._add_findings(END_OF_TIME)
        with self._guard.timed("site"), self._guard.contained("names", "sifting"):
            self._names.catch_up()
        with self._guard.timed("incidents"):
            self._incidents.close_until(until)
            return self._incidents.take_changes()
