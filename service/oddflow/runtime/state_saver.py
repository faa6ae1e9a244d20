"""What an engine keeps between runs, and what it learns from verdicts."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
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
from oddflow.inputs.places import SAVED_AS, Places

if TYPE_CHECKING:
    from oddflow.engine.engine import Engine

VERDICT_SECONDS = 1.0  # between looks for new `false` verdicts
RETRY_SECONDS = 5.0  # after a save that failed
Chunks = SimpleQueue[bytes | Exception | None]  # of a checkpoint, and then its failure or its end


def saved_places(state: Path) -> Places:
    """Wanted before the engine is loaded, which is what tells the user of a damaged checkpoint."""
    with suppress(OSError, OddflowError), StateFolder(state).baselines.open("rb") as file:
        return Places(snapshots.opened(file).get(SAVED_AS), os.fstat(file.fileno()).st_mtime)
    return Places()


class StateSaver:
    """The engine is only touched from the thread that calls `attach`, `take` and `close`. The disk is not."""

    def __init__(
        self,
        folder: StateFolder,
        database: Database,
        health: Health,
        checkpoint_seconds: float,
        places: Places | None = None,
    ) -> None:
        """`places` are those of the followed files, if this run follows any."""
        self._places, self._kept_places = places, dict[str, Table]()
        self._folder, self._database, self._health, self._period = folder, database, health, checkpoint_seconds
        self._engine: Engine | None = None
        self._errand: threading.Thread | None = None
        self._to_learn: list[Alert] = []
        self._rules: list[Rule] = []
        self._learned: set[str] = set()  # since the last checkpoint that was saved
        self._next_checkpoint = time.monotonic() + checkpoint_seconds
        self._next_verdicts = 0.0

    def attach(self, engine: "Engine", *, is_live: bool = False) -> None:
        if self._folder.baselines.exists():
            try:
                with self._folder.baselines.open("rb") as file:
                    engine.restore(saved := snapshots.opened(file))
                    self._kept_places = {SAVED_AS: saved[SAVED_AS]} if SAVED_AS in saved else {}
            except OddflowError as error:
                advice = "it was left untouched, and moving it away starts the learning afresh"
                raise OddflowError(f"{self._folder.baselines}: {error}; {advice}") from error
        with self._database.reading() as connection:
            engine.resume(records.to_alerts(records.still_open(connection)), is_live=is_live)
        self._engine = engine
        self._fetch_verdicts()
        self._learn()

    def take(self, batch: FlowBatch, changed: list[Alert]) -> None:
        now = time.monotonic()
        if self._places:
            self._places.note_time(batch.until)
        if self._engine is None or (self._errand and self._errand.is_alive()):
            return
        self._learn()
        if now >= self._next_checkpoint and self._engine.is_worth_saving:
            self._next_checkpoint = now + self._period
            self._checkpoint(self._engine)
        elif now >= self._next_verdicts:
            self._next_verdicts = now + VERDICT_SECONDS
            self._send(self._fetch_verdicts)

    def close(self) -> None:
        self._wait()
        if self._engine and self._engine.is_worth_saving:
            self._checkpoint(self._engine)
            self._wait()

    def _send(self, errand: Callable[[], None]) -> None:
        self._errand = threading.Thread(target=errand, daemon=True)
        self._errand.start()

    def _wait(self) -> None:
        if self._errand:
            self._errand.join()

    def _checkpoint(self, engine: "Engine") -> None:
        """The engine stands still until all is compressed, and never waits for the disk."""
        chunks: Chunks = SimpleQueue()
        self._send(lambda: self._save(_received(chunks)))
        try:
            places = {SAVED_AS: self._places.snapshot()} if self._places else self._kept_places
            for chunk in snapshots.packed(chain(engine.pieces(), places.items())):
                chunks.put(chunk)
        except Exception as error:
            chunks.put(error)
        else:
            chunks.put(None)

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

    def _save(self, content: Iterator[bytes]) -> None:
        with self._health.containing("checkpoint"):
            self._folder.save_baselines(content)
            if self._learned:  # only now: after a crash, verdicts that no checkpoint holds are learned again
                with self._database.writing() as connection:
                    triage.mark_learned(connection, self._learned)
                self._learned = set()
        if "checkpoint" in self._health.failing:
            self._next_checkpoint = min(self._next_checkpoint, time.monotonic() + RETRY_SECONDS)


def _received(chunks: Chunks) -> Iterator[bytes]:
    for chunk in iter(chunks.get, None):
        if isinstance(chunk, Exception):
            raise chunk
        yield chunk
