"""What an engine keeps between runs, and what it learns from verdicts."""

import threading
import time
from typing import TYPE_CHECKING

from oddflow.common.alerts import Alert
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.suppression import Rule
from oddflow.common.tables import Table
from oddflow.console.store import records, suppressing, triage
from oddflow.console.store.database import Database
from oddflow.console.store.folder import StateFolder
from oddflow.engine import snapshots

if TYPE_CHECKING:
    from oddflow.engine.engine import Engine

VERDICT_SECONDS = 1.0  # between looks for new `false` verdicts
RETRY_SECONDS = 5.0  # after a save that failed


class StateSaver:
    """The engine is only touched from the thread that calls `attach`, `take` and `close`. The disk is not."""

    def __init__(self, folder: StateFolder, database: Database, health: Health, checkpoint_seconds: float) -> None:
        self._folder, self._database, self._health, self._period = folder, database, health, checkpoint_seconds
        self._engine: Engine | None = None
        self._errand: threading.Thread | None = None
        self._to_learn: list[Alert] = []
        self._rules: list[Rule] = []
        self._learned: set[str] = set()  # since the last checkpoint that was saved
        self._next_checkpoint = time.monotonic() + checkpoint_seconds
        self._next_verdicts = 0.0

    def attach(self, engine: "Engine") -> None:
        if self._folder.baselines.exists():
            try:
                engine.restore(snapshots.unpack(self._folder.baselines.read_bytes()))
            except OddflowError as error:
                advice = "it was left untouched, and moving it away starts the learning afresh"
                raise OddflowError(f"{self._folder.baselines}: {error}; {advice}") from error
        with self._database.reading() as connection:
            engine.resume(records.to_alerts(records.still_open(connection)))
        self._engine = engine
        self._fetch_verdicts()
        self._learn()

    def take(self, batch: FlowBatch, changed: list[Alert]) -> None:
        now = time.monotonic()
        if self._engine is None or (self._errand and self._errand.is_alive()):
            return
        self._learn()
        if now >= self._next_checkpoint:
            self._next_checkpoint = now + self._period
            self._errand = threading.Thread(target=self._save, args=[self._engine.snapshot()], daemon=True)
        elif now >= self._next_verdicts:
            self._next_verdicts = now + VERDICT_SECONDS
            self._errand = threading.Thread(target=self._fetch_verdicts, daemon=True)
        else:
            return
        self._errand.start()

    def close(self) -> None:
        if self._errand:
            self._errand.join()
        if self._engine:
            self._save(self._engine.snapshot())

    def _learn(self) -> None:
        if self._engine:
            self._engine.follow(self._rules)
        while self._engine and self._to_learn:
            alert = self._to_learn.pop()
            self._engine.accept(alert)
            self._learned.add(alert.id)

    def _fetch_verdicts(self) -> None:
        with self._health.containing("verdicts"), self._database.reading() as connection:
            self._to_learn = [alert for alert in triage.to_learn(connection) if alert.id not in self._learned]
            self._rules = list(suppressing.rules(connection).values())

    def _save(self, snapshot: dict[str, Table]) -> None:
        with self._health.containing("checkpoint"):
            self._folder.save_baselines(snapshots.pack(snapshot))
            if self._learned:  # only now: after a crash, verdicts that no checkpoint holds are learned again
                with self._database.writing() as connection:
                    triage.mark_learned(connection, self._learned)
                self._learned = set()
        if "checkpoint" in self._health.failing:
            self._next_checkpoint = min(self._next_checkpoint, time.monotonic() + RETRY_SECONDS)
