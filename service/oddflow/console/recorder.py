"""Carries alerts and traffic to the store on its own thread, so that a slow or broken store never stalls detection."""

import threading
import time
import uuid
from typing import Self, TypeVar

from oddflow.common.alerts import Alert
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.identity import Sighting
from oddflow.common.settings import StateSettings
from oddflow.console.store import localities, retention, runs, saving, sightings, traffic
from oddflow.console.store.database import Database
from oddflow.console.traffic_sums import Timeline, by_protocol, summed

# Bounds the memory while the store is away.
MOST_WAITING = {"unsaved_alerts": 50_000, "unsaved_traffic": 200_000, "unsaved_names": 200_000}
# Between writes, which lets changes to one alert fold together. Costly writes are spaced out, to this share of a core.
SHORTEST_SECONDS, LONGEST_SECONDS, WRITING_SHARE = 0.1, 0.5, 0.01
PRUNE_SECONDS = 300  # between deletions of old rows; retention is in days, so this can be rare
PRUNE_RETRY_SECONDS = 5  # after a deletion fails; sooner, so that the fault clears soon after its cause
Key = TypeVar("Key")
Value = TypeVar("Value")


def _unwritten(waiting: dict[Key, Value], written: dict[Key, Value]) -> dict[Key, Value]:
    return {key: value for key, value in waiting.items() if written.get(key) is not value}


class Recorder:
    def __init__(self, database: Database, settings: StateSettings, health: Health) -> None:
        self._database, self._settings, self._health = database, settings, health
        with database.reading() as connection:
            self._timeline = Timeline(runs.spans(connection))
        self._run = uuid.uuid4().hex
        self._span: runs.Span | None = None
        self._alerts: dict[str, Alert] = {}
        self._added: dict[traffic.Slot, traffic.Counts] = {}
        self._repeated: dict[traffic.Slot, traffic.Counts] = {}
        self._spells: sightings.Spells = {}
        self._local_networks: dict[str, str] = {}  # as last stored
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="oddflow-recorder", daemon=True)
        self._next_prune = 0.0

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        if self._alerts and kind is None:
            raise OddflowError(f"{len(self._alerts):,} alerts could not be stored: {self._health.failing['store']}")

    def take(self, batch: FlowBatch, changed: list[Alert]) -> None:
        for address in (party for alert in changed for party in (alert.src, alert.dst) if party):
            self._timeline.watch(address)
        added, repeated = self._timeline.add(batch)
        if len(batch.rows):
            self._health.traffic.update(by_protocol(batch.rows))
        with self._lock:
            self._hold("unsaved_alerts", self._alerts, {alert.id: alert for alert in changed})
            self._hold("unsaved_traffic", self._repeated, repeated)
            self._add(added)
            self._span = self._timeline.span

    def sight(self, news: list[Sighting]) -> None:
        with self._lock:
            self._hold("unsaved_names", self._spells, sightings.by_spell(news))

    def _add(self, slots: dict[traffic.Slot, traffic.Counts]) -> None:
        totals = {slot: summed(self._added.get(slot), counts) for slot, counts in slots.items()}
        self._hold("unsaved_traffic", self._added, totals)

    def _hold(self, name: str, waiting: dict[Key, Value], more: dict[Key, Value]) -> None:
        for key, value in more.items():
            if len(waiting) < MOST_WAITING[name] or key in waiting:
                waiting[key] = value
            else:
                self._health.shed[name] += 1

    def _work(self) -> None:
        pause = SHORTEST_SECONDS
        while not self._closing.wait(1.0 if "store" in self._health.failing else pause):
            started = time.thread_time()
            self._write()
            pause = min(max((time.thread_time() - started) / WRITING_SHARE, SHORTEST_SECONDS), LONGEST_SECONDS)
            if time.monotonic() >= self._next_prune:
                self._prune()
        self._write()
        while self._prune():
            pass

    def _write(self) -> None:
        with self._lock:
            alerts, repeated, span = self._alerts.copy(), self._repeated.copy(), self._span
            added, self._added = self._added, {}
            spells = self._spells.copy()
        local = (self._health.sensor and self._health.sensor().local_networks) or self._local_networks
        if not (alerts or repeated or added or spells or local != self._local_networks):
            return
        with self._health.containing("store"):
            with self._database.writing() as connection:
                raised = saving.save(connection, list(alerts.values()))
                sightings.save(connection, spells.values())
                traffic.save(connection, repeated)
                traffic.add(connection, added)
                if local != self._local_networks:
                    localities.note(connection, "sensor", local)
                if span:
                    runs.note(connection, self._run, span)
            added, self._local_networks = {}, local
            self._health.raised.update((alert.kind.lower(), alert.severity) for alert in raised)
            with self._lock:  # what changed meanwhile waits for the next write
                self._alerts, self._spells = _unwritten(self._alerts, alerts), _unwritten(self._spells, spells)
                self._repeated = _unwritten(self._repeated, repeated)
        with self._lock:
            self._add(added)

    def _prune(self) -> bool:
        if "store" in self._health.failing:
            return False
        more = False
        with self._health.containing("retention"), self._database.writing() as connection:
            more = retention.prune(connection, self._settings.retention_days, self._settings.max_alerts)
        failed = "retention" in self._health.failing
        self._next_prune = time.monotonic() + (PRUNE_RETRY_SECONDS if failed else 0 if more else PRUNE_SECONDS)
        return more and not failed
