"""A member of the consumer group. It runs whatever Kafka assigns to it, each from its checkpoint in the store."""

import logging
import threading
import time
from contextlib import suppress

from confluent_kafka import (
    OFFSET_BEGINNING,
    TIMESTAMP_LOG_APPEND_TIME,
    Consumer,
    KafkaException,
    Message,
    TopicPartition,
)

from oddflow.cluster.assignments import Assignment, FindingsAssignment, FlowsAssignment
from oddflow.cluster.kafka import Kafka
from oddflow.cluster.outbox import Outbox
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.console.store import cluster
from oddflow.console.store.database import Database, StoreError, now
from oddflow.runtime.lists import Lists
from oddflow.runtime.own_addresses import OwnAddresses

ROUND_SECONDS = 0.5  # between checks for a due checkpoint; it bounds how long an alert waits to be stored
STATUS_SECONDS = 2.0  # between reading verdicts and writing figures, which cost each partition a few queries
log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, settings: Settings, database: Database, health: Health, stopping: threading.Event, lists: Lists
    ) -> None:
        self._settings, self._database, self._health, self._stopping = settings, database, health, stopping
        self._kafka = Kafka(settings, health)
        partitions = {self._kafka.flows: self._kafka.prepare_topics(), self._kafka.findings: 1}
        with database.writing() as connection:
            for topic, topic_id in self._kafka.topic_ids.items():
                if cluster.follow_topic(connection, topic, topic_id, partitions[topic]):
                    log.warning("Kafka had lost %s. What was unread is gone, and what was learned is kept.", topic)
        self._outbox = Outbox(self._kafka)
        self._own = OwnAddresses(lambda: [*self._kafka.reaches, *database.reaches, *lists.reaches()])
        self._lists = lists
        self._assignments: dict[tuple[str, int], Assignment] = {}
        self._next_status = 0.0

    def run(self) -> None:
        with self._own:
            self._run()

    def _run(self) -> None:
        while not self._stopping.is_set():
            consumer = self._kafka.consumer()
            topics = [self._kafka.flows, self._kafka.findings]
            consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost)
            try:
                self._consume(consumer)
                for assignment in self._assignments.values():
                    self._save(consumer, assignment)
            except cluster.Superseded as error:
                log.warning("%s; this worker starts again from the store", error)
            finally:
                while self._assignments:
                    self._assignments.popitem()[1].close()
                consumer.close()

    def _consume(self, consumer: Consumer) -> None:
        next_round = 0.0
        while not self._stopping.is_set():
            if (message := consumer.poll(0.1)) is not None:  # an empty one is false
                self._take(consumer, message)
            if time.monotonic() >= next_round:
                self._make_round(consumer)
                next_round = time.monotonic() + ROUND_SECONDS

    def _take(self, consumer: Consumer, message: Message) -> None:
        if error := message.error():
            self._kafka.note_error(error)
            return
        self._kafka.note_success()
        if message.timestamp()[0] != TIMESTAMP_LOG_APPEND_TIME:
            raise self._kafka.wrong_timestamps(message.topic() or "")
        if assignment := self._assignments.get((message.topic() or "", message.partition() or 0)):
            assignment.take(message.value() or b"", message.timestamp()[1], message.offset() or 0)
            # Without a store, what is unread is safest in Kafka.
            while assignment.is_full() and not self._save(consumer, assignment) and not self._stopping.wait(1):
                pass

    def _make_round(self, consumer: Consumer) -> None:
        self._kafka.require_same_topics()
        self._outbox.poll()
        lags = {assignment: self._lag(consumer, assignment) for assignment in self._assignments.values()}
        for assignment, lag in lags.items():
            if lag == 0:
                assignment.when_idle()
            if assignment.is_due() and not self._save(consumer, assignment):
                return
        if time.monotonic() >= self._next_status:
            self._next_status = time.monotonic() + STATUS_SECONDS
            with self._health.containing("store"):
                with self._database.reading() as connection:
                    cluster.note_own_traffic(connection, self._own.traffic)
                for assignment, lag in lags.items():
                    assignment.maintain(self._database)
                    with self._database.reading() as connection:
                        figures = assignment.figures() | {"lag_messages": lag}
                        cluster.note(connection, "partition", assignment.name, now(), figures)

    def _lag(self, consumer: Consumer, assignment: Assignment) -> int:
        first, end = consumer.get_watermark_offsets(TopicPartition(assignment.topic, assignment.number), cached=True)
        return max(int(end) - max(assignment.offset, int(first)), 0)

    def _save(self, consumer: Consumer, assignment: Assignment) -> bool:
        try:
            if not assignment.save(self._database):
                return False
        except StoreError as error:
            self._health.report("store", str(error))
            return False
        with suppress(KafkaException):  # only for Kafka's own tools: the offset that counts is in the store
            consumer.commit(
                offsets=[TopicPartition(assignment.topic, assignment.number, assignment.offset)], asynchronous=True
            )
        return True

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            kind = FindingsAssignment if each.topic == self._kafka.findings else FlowsAssignment
            assignment = kind(each.topic, each.partition, self._settings, self._outbox)
            if isinstance(assignment, FlowsAssignment):
                assignment.state.engine.consult(self._lists.current)
            if self._load(assignment):
                self._assignments[each.topic, each.partition] = assignment
                each.offset = assignment.offset or OFFSET_BEGINNING
        consumer.incremental_assign(partitions)
        if partitions:
            self._say_assignments()

    def _load(self, assignment: Assignment) -> bool:
        while not self._stopping.is_set():
            try:
                assignment.load(self._database)
            except StoreError as error:
                self._health.report("store", str(error))
                self._stopping.wait(1)
            else:
                return True
        return False

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            if assignment := self._assignments.get((each.topic, each.partition)):
                with suppress(cluster.Superseded):
                    self._save(consumer, assignment)
        self._lost(consumer, partitions)

    def _lost(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        lost = [found for each in partitions if (found := self._assignments.pop((each.topic, each.partition), None))]
        for assignment in lost:
            assignment.close()
        if lost:
            self._say_assignments()

    def _say_assignments(self) -> None:
        log.info(
            "Working on: %s",
            ", ".join(assignment.name for _, assignment in sorted(self._assignments.items())) or "nothing",
        )
