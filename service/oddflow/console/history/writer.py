"""Carries batches to a history on its own thread, so that a slow or full disk never stalls detection."""

import os
import socket
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FIRST
from oddflow.common.health import Health
from oddflow.common.settings import HistorySettings, Settings
from oddflow.console.history.folder import Folder, Overtaken
from oddflow.console.history.lease import NOWHERE, Lease, Position

if TYPE_CHECKING:
    from oddflow.console.history.stream import Stream

PART, SHED = "history", "unsaved_flows"  # as the health and the metrics call them
READ_TABLES = ("applications", "dns", "dns_answers", "tls", "http")
MOST_WAITING_BYTES = 128 << 20  # of batches; past it a live sensor sheds what is new
READ_AHEAD_BYTES = 8 << 20  # past which a replay waits, since it would fill any queue
COMMIT_BYTES = 48 << 20  # of flows and records in memory, packed or not
# Between commits: soon enough to follow an incident, and seldom enough that they take a fiftieth of the time.
SHORTEST_SECONDS, LONGEST_SECONDS, COMMITTING_SHARE = 5.0, 30.0, 0.02
HURRIED_SECONDS = 2  # for the last commit after a signal, which leaves time to save the alerts and the state
TIDY_SECONDS = 30  # between looks for files to merge or delete


class Item(NamedTuple):
    batch: FlowBatch
    position: Position
    is_last: bool


def sensor_stream(settings: Settings) -> str:
    """Sensors that share a folder each have their own."""
    owner = f"{socket.gethostname()}:{settings.state and settings.state.absolute()}"
    return f"sensor-{zlib.crc32(os.fsencode(owner)):08x}" if settings.history_folder else "sensor"


class Writer:
    """`stream` tells the writers of one folder apart. Unless it `carries_on`, what the last one left open has ended."""

    def __init__(
        self, path: Path, settings: HistorySettings, health: Health, stream: str = "sensor", carries_on: bool = False
    ) -> None:
        self._path, self._settings, self._health, self._carries_on = path, settings, health, carries_on
        self._lease = Lease(Folder(path), stream)
        with health.containing(PART):
            self._lease.take()
        self._skips_until = self._position = self._lease.position
        self._waiting: deque[Item] = deque()
        self._waiting_bytes = self._asked = self._answered = 0
        self._is_closing = self._is_shedding = self._has_changed = self.is_overtaken = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="oddflow-history", daemon=True)
        self._stream: Stream | None = None
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def keeping(
        self,
        batches: Iterable[FlowBatch],
        is_live: bool,
        stopping: threading.Event | None = None,
        dated: Callable[[FlowBatch], FlowBatch] = lambda batch: batch,
    ) -> Iterator[FlowBatch]:
        """Each is taken once the engine has had it, and has marked its local hosts. All is stored when they end."""
        for batch in batches:
            yield batch
            self.take(dated(batch), patience=0 if is_live else None)
        self.take(FlowBatch(0), is_last=True, patience=0)
        while not self.flush(HURRIED_SECONDS) and not (stopping and stopping.is_set()):
            pass

    def take(
        self, batch: FlowBatch, position: Position = NOWHERE, *, is_last: bool = False, patience: float | None = None
    ) -> None:
        """A batch whose position is stored already is passed over. One that finds no room in time is shed."""
        if NOWHERE < position <= self._skips_until:
            return
        batch = replace(batch, tables={name: batch.tables[name] for name in READ_TABLES if name in batch.tables})
        with self._changed:
            seconds = 0 if self._is_shedding and patience is not None else patience
            most = READ_AHEAD_BYTES if patience is None else MOST_WAITING_BYTES
            self._is_shedding = not self._changed.wait_for(lambda: self._waiting_bytes <= most, seconds)
            if self._is_shedding:
                self._count_lost(_flows_in(batch))
                batch = FlowBatch(batch.until)
            if is_last or not self._is_shedding:
                self._waiting.append(Item(batch, position, is_last))
            self._waiting_bytes += batch.nbytes
            self._changed.notify_all()

    def flush(self, seconds: float | None = None) -> bool:
        """Whether a commit of all that was taken has been tried within this time."""
        with self._changed:
            asked = self._asked = self._asked + 1
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._answered >= asked, seconds)

    def close(self) -> None:
        """What was not flushed is left out."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
        self._thread.join(1)  # a commit that is cut short leaves nothing broken

    def _count_lost(self, flows: int) -> None:
        with self._changed:
            if flows:
                self._health.shed[SHED] += flows

    def _work(self) -> None:
        next_commit = time.monotonic() + SHORTEST_SECONDS
        self._open()
        next_tidy = self._tidy()  # at once, or else the files of many short replays would never be merged
        while not self._is_closing:
            with self._changed:
                pause = min(next_commit, next_tidy) - time.monotonic()
                self._changed.wait_for(lambda: self._waiting or self._asked > self._answered or self._is_closing, pause)
                item, asked = self._waiting.popleft() if self._waiting else None, self._asked
                self._waiting_bytes -= item.batch.nbytes if item else 0
                self._changed.notify_all()
            is_due = self._take(item) if item else asked > self._answered
            if is_due or time.monotonic() >= next_commit:
                started = time.monotonic()
                self._commit(is_last=bool(item and item.is_last))
                pause = (time.monotonic() - started) / COMMITTING_SHARE
                next_commit = time.monotonic() + min(max(pause, SHORTEST_SECONDS), LONGEST_SECONDS)
            elif time.monotonic() >= next_tidy:
                next_tidy = self._tidy()
            if not item:
                with self._changed:
                    self._answered = asked
                    self._changed.notify_all()

    def _open(self) -> None:
        with self._health.containing(PART):
            from oddflow.console.history.shelf import Shelf
            from oddflow.console.history.stream import Stream

            self._lease.take()
            self._shelf = Shelf(self._path, self._settings)
            self._stream = Stream(self._shelf, self._lease, self._carries_on)
            self._has_changed = any(file.rows for file in self._lease.files)

    def _take(self, item: Item) -> bool:
        """Whether a commit is due."""
        self._position = item.position
        if self._stream is None or self.is_overtaken:
            self._count_lost(_flows_in(item.batch))
            return False
        self._has_changed |= bool(len(item.batch.rows) or item.is_last)
        with self._health.containing("history_rows"):
            self._stream.take(item.batch)
            if item.is_last:
                self._stream.end()
        return item.is_last or self._stream.held_bytes > COMMIT_BYTES

    def _commit(self, is_last: bool) -> None:
        if self._stream is None:
            self._open()
        if self._stream is None or self.is_overtaken or not self._has_changed:
            return
        with self._health.containing(PART):
            try:
                self._count_lost(self._stream.commit(self._position))
                self._has_changed = False
            except Overtaken:
                self.is_overtaken = self._carries_on
                if not self._carries_on:  # someone emptied the folder
                    self._lease.files = []
            finally:
                if is_last or self._stream.held_bytes > COMMIT_BYTES // 2:
                    self._count_lost(self._stream.shed())
            if is_last:
                self._stream.start_afresh()

    def _tidy(self) -> float:
        """One step. Gives the time for the next."""
        has_more = False
        if self._stream and PART not in self._health.failing:
            with self._health.containing("history_upkeep"):
                has_more = self._shelf.tidy()
        return time.monotonic() + (0 if has_more else TIDY_SECONDS)


def _flows_in(batch: FlowBatch) -> int:
    return int(np.count_nonzero(batch.rows["events"] & FIRST))
