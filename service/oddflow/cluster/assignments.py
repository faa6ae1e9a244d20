"""What a worker does for one assigned partition: detect on flows, or keep the incidents."""

import logging
import math
import time
from abc import ABC, abstractmethod

from sqlalchemy import Connection

from oddflow.cluster import wire
from oddflow.cluster.keeper import Keeper
from oddflow.cluster.outbox import Outbox
from oddflow.cluster.partition import TIME_PASSES, Partition
from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.common.text import printable
from oddflow.console.history.writer import Writer
from oddflow.console.store import cluster, localities, retention, suppressing
from oddflow.console.store.database import Database

IDLE_SECONDS = 1.2  # without a message, a partition is idle: a live sensor sends one every second
SAVING_SHARE = 0.1  # of the keeper's time, at most, so that a large checkpoint cannot make it fall behind
PRUNE_SECONDS = 300  # between deletions of old alerts, whose retention is in days
FLUSH_SECONDS = 1.0  # that a checkpoint waits for the history before it is put off
HISTORY_PATIENCE_SECONDS = 60  # after which a partition goes on without a history that hangs
log = logging.getLogger(__name__)


class Assignment(ABC):
    """A partition of a topic, its state, and how far that has been read and saved."""

    state: Partition | Keeper

    def __init__(self, topic: str, number: int, settings: Settings, outbox: Outbox) -> None:
        self.topic, self.number, self._settings, self._outbox = topic, number, settings, outbox
        self.name = f"{topic.rpartition('.')[2]}-{number}"
        self.offset = 0  # of the next message
        self._saved_offset: int | None = None
        self._next_save = 0.0
        self._said: set[str] = set()

    def load(self, database: Database) -> None:
        with database.reading() as connection:
            found = cluster.checkpoint(connection, self.topic, self.number)
        if found:
            self.offset = self._saved_offset = found.next_offset
            try:
                self.state.restore(found.content)
            except OddflowError as error:
                raise OddflowError(f"the checkpoint of {self.name} was left untouched: {error}") from error

    def take(self, message: bytes, broker_time: int, offset: int) -> None:
        """A message that cannot be used stays in Kafka, and the partition goes on."""
        if offset > self.offset > 0:
            self._count("expired", offset - self.offset, f"Kafka deleted messages before offset {offset} unread")
        try:
            self._take(message, broker_time, offset)
        except wire.Unreadable as error:
            self._count(error.reason, 1, f"set aside the message at offset {offset}: {error}")
        except ConnectionError:
            raise
        except Exception as error:
            self._count("failed", 1, f"set aside the message at offset {offset}: {error!r}")
        self.offset = offset + 1

    def is_due(self) -> bool:
        return self.offset != (self._saved_offset or 0) and time.monotonic() >= self._next_save

    def figures(self) -> dict[str, float]:
        return dict(self.state.counts)

    def _count(self, reason: str, messages: int, why: str) -> None:
        self.state.counts[f"set_aside:{reason}"] += messages
        self._warn_once(reason, why)

    def _warn_once(self, reason: str, text: str) -> None:
        if reason not in self._said:
            self._said.add(reason)
            log.warning("%s: %s. More like it are only counted.", self.name, printable(text))

    def _store(self, connection: Connection, content: bytes) -> None:
        cluster.replace_checkpoint(connection, self.topic, self.number, self._saved_offset, self.offset, content)

    @abstractmethod
    def _take(self, message: bytes, broker_time: int, offset: int) -> None: ...

    @abstractmethod
    def save(self, database: Database) -> bool:
        """The checkpoint and its offset, in one transaction. False if that has to wait."""

    @abstractmethod
    def maintain(self, database: Database) -> None:
        """Called every few seconds."""

    def when_idle(self) -> None:  # noqa: B027
        """Called while no message is waiting."""

    def is_full(self) -> bool:
        return False

    def close(self) -> None:  # noqa: B027
        """Called when the worker no longer has the partition."""


class FlowsAssignment(Assignment):
    state: Partition

    def __init__(self, topic: str, number: int, settings: Settings, outbox: Outbox) -> None:
        super().__init__(topic, number, settings, outbox)
        self.state = Partition(number, settings, settings.patience_seconds)
        self.state.counts.update(dict.fromkeys(("rows", "late_rows", "dropped_rows", "set_aside:malformed"), 0))
        self._next_save = time.monotonic() + settings.checkpoint_seconds
        self._idle_at = time.monotonic() + IDLE_SECONDS
        self._history: Writer | None = None
        self._history_health = Health()

    def load(self, database: Database) -> None:
        """The history is at least as far on as the checkpoint, and passes over the messages that it has."""
        super().load(database)
        if folder := self._settings.history_in(None):
            stream = f"{self.topic}-{self.number}"
            history = self._history = Writer(folder, self._settings, self._history_health, stream, carries_on=True)
            self.state.keep = lambda batch, position, is_last: history.take(
                batch, position, is_last=is_last, patience=HISTORY_PATIENCE_SECONDS
            )

    def close(self) -> None:
        if self._history:
            self._history.close()

    def _has_stored_history(self) -> bool:
        if self._history is None:
            return True
        is_overdue = time.monotonic() > self._next_save + HISTORY_PATIENCE_SECONDS
        is_stored = self._history.flush(0 if is_overdue else FLUSH_SECONDS)
        if self._history.is_overtaken:
            raise cluster.Superseded(f"another worker has the history of {self.name}")
        return is_stored or is_overdue

    def _take(self, message: bytes, broker_time: int, offset: int) -> None:
        self._idle_at = time.monotonic() + IDLE_SECONDS
        dropped = self.state.counts["dropped_rows"]
        for report in self.state.take(message, broker_time, offset):
            self._outbox.send(self._outbox.findings, 0, wire.pack(wire.ToKeeper(content=report)))
        if self.state.counts["dropped_rows"] > dropped:
            self._warn_once("dropped", "dropped rows from a sensor that is over 10 minutes behind the others")

    def when_idle(self) -> None:
        if self.state.watermarks.is_waiting() and time.monotonic() >= self._idle_at:
            self._idle_at = math.inf  # one at a time, so that an outage piles up none
            self._outbox.send(self.topic, self.number, TIME_PASSES)

    def save(self, database: Database) -> bool:
        if not (self._outbox.flush() and self._has_stored_history()):  # the checkpoint must get ahead of neither
            return False
        with database.reading() as connection:  # not `writing`, which would hold up the alerts meanwhile
            self._store(connection, self.state.checkpoint())
        self._saved_offset, self._next_save = self.offset, time.monotonic() + self._settings.checkpoint_seconds
        return True

    def maintain(self, database: Database) -> None:
        with database.reading() as connection:
            false, self.state.verdicts_until = cluster.false_alerts(connection, self.state.verdicts_until)
            self.state.engine.expect(cluster.all_own_traffic(connection).copy)
            localities.note(connection, self.name, self.state.engine.status().local_networks)
        for alert in false:
            self.state.engine.accept(alert)
        self.state.counts["verdicts"] += len(false)

    def figures(self) -> dict[str, float]:
        status = self.state.engine.status()
        return super().figures() | {
            "clock_seconds": self.state.watermarks.progress.released_until / 1000,
            "warm_up_ratio": min(status.warm_up.values(), default=1),
            "failing": len(status.failing) + len(self._history_health.failing),
            "tables_too_small": int(status.tables_too_small),
            **{f"shed:{table}": count for table, count in (status.shed | self._history_health.shed).items()},
        }


class FindingsAssignment(Assignment):
    state: Keeper

    def __init__(self, topic: str, number: int, settings: Settings, outbox: Outbox) -> None:
        super().__init__(topic, number, settings, outbox)
        self.state = Keeper()
        self._next_prune = 0.0

    def _take(self, message: bytes, broker_time: int, offset: int) -> None:
        self.state.take(message, broker_time)

    def is_full(self) -> bool:
        return self.state.is_full()

    def save(self, database: Database) -> bool:
        started = time.thread_time()
        with database.writing() as connection:
            self.state.write(connection)
            self._store(connection, self.state.checkpoint())
        self.state.written()
        self._saved_offset = self.offset
        self._next_save = time.monotonic() + (time.thread_time() - started) / SAVING_SHARE
        return True

    def load(self, database: Database) -> None:
        self._follow_rules(database)
        super().load(database)

    def _follow_rules(self, database: Database) -> None:
        with database.reading() as connection:
            self.state.incidents.follow(list(suppressing.rules(connection).values()))

    def maintain(self, database: Database) -> None:
        self._follow_rules(database)
        if time.monotonic() >= self._next_prune:
            with database.writing() as connection:
                cluster.forget_the_silent(connection)
                more = retention.prune(connection, self._settings.retention_days, self._settings.max_alerts)
            self._next_prune = time.monotonic() + (0 if more else PRUNE_SECONDS)

    def figures(self) -> dict[str, float]:
        return super().figures() | {"clock_seconds": self.state.until / 1000}
