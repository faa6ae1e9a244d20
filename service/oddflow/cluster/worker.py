"""A member of the consumer group. It runs whatever Kafka assigns to it, each from its checkpoint in the store."""

import logging
import threading
import time
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Message, TopicPartition

from oddflow.cluster.duties import Detecting, Duty, Keeping, Outbox
from oddflow.cluster.kafka import Kafka
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.console.store import cluster
from oddflow.console.store.database import Database, StoreError, now

ROUND_SECONDS = 0.5  # between rounds of saving, nudging and reading verdicts
STATUS_SECONDS = 2.0
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings, database: Database, health: Health, stopping: threading.Event) -> None:
        self._settings, self._database, self._health, self._stopping = settings, database, health, stopping
        self._kafka = Kafka(settings, health)
        self._kafka.prepare_topics()
        self._outbox = Outbox(self._kafka)
        self._duties: dict[tuple[str, int], Duty] = {}
        self._next_status = 0.0

    def run(self) -> None:
        while not self._stopping.is_set():
            consumer = self._kafka.consumer()
            topics = [self._kafka.flows, self._kafka.findings]
            consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost)
            try:
                self._consume(consumer)
                for duty in self._duties.values():
                    self._save(consumer, duty)
            except cluster.Superseded as error:
                log.warning("%s; this worker starts again from the store", error)
            finally:
                self._duties.clear()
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
        if duty := self._duties.get((message.topic() or "", message.partition() or 0)):
            duty.take(message.value() or b"", message.timestamp()[1], message.offset() or 0)
            # Without a store, what is unread is safest in Kafka.
            while duty.is_full() and not self._save(consumer, duty) and not self._stopping.wait(1):
                pass

    def _make_round(self, consumer: Consumer) -> None:
        self._outbox.poll()
        lags = {duty: self._lag(consumer, duty) for duty in self._duties.values()}
        for duty, lag in lags.items():
            if lag == 0:
                duty.rest()
            if duty.is_due() and not self._save(consumer, duty):
                return
        if time.monotonic() >= self._next_status:
            self._next_status = time.monotonic() + STATUS_SECONDS
            with self._health.containing("store"):
                for duty, lag in lags.items():
                    duty.tend(self._database)
                    with self._database.reading() as connection:
                        cluster.note(connection, "partition", duty.name, now(), duty.figures() | {"lag_messages": lag})

    def _lag(self, consumer: Consumer, duty: Duty) -> int:
        first, end = consumer.get_watermark_offsets(TopicPartition(duty.topic, duty.number), cached=True)
        return max(int(end) - max(duty.offset, int(first)), 0)

    def _save(self, consumer: Consumer, duty: Duty) -> bool:
        try:
            if not duty.save(self._database):
                return False
        except StoreError as error:
            self._health.report("store", str(error))
            return False
        with suppress(KafkaException):  # only for Kafka's own tools: the offset that counts is in the store
            consumer.commit(offsets=[TopicPartition(duty.topic, duty.number, duty.offset)], asynchronous=True)
        return True

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            kind = Keeping if each.topic == self._kafka.findings else Detecting
            duty = kind(each.topic, each.partition, self._settings, self._outbox)
            if self._load(duty):
                self._duties[each.topic, each.partition] = duty
                each.offset = duty.offset or OFFSET_BEGINNING
        consumer.incremental_assign(partitions)
        if partitions:
            self._say_duties()

    def _load(self, duty: Duty) -> bool:
        while not self._stopping.is_set():
            try:
                duty.load(self._database)
            except StoreError as error:
                self._health.report("store", str(error))
                self._stopping.wait(1)
            else:
                return True
        return False

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            if duty := self._duties.get((each.topic, each.partition)):
                with suppress(cluster.Superseded):
                    self._save(consumer, duty)
        self._lost(consumer, partitions)

    def _lost(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        if [each for each in partitions if self._duties.pop((each.topic, each.partition), None)]:
            self._say_duties()

    def _say_duties(self) -> None:
        log.info("Working on: %s", ", ".join(duty.name for _, duty in sorted(self._duties.items())) or "nothing")
