"""Kafka's clients and topics."""

import logging
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.own_traffic import Destination
from oddflow.common.settings import KafkaSettings

CONNECT_SECONDS = 10  # a command that cannot reach Kafka for this long ends, since its address is likely wrong
# Waiting goes by the broker's timestamps. A day's retention lets workers catch up after a night's outage.
TIMESTAMP_TYPE, BY_THE_BROKER = "message.timestamp.type", "LogAppendTime"
TOPIC_SETTINGS = {TIMESTAMP_TYPE: BY_THE_BROKER, "retention.ms": str(24 * 3_600_000)}
LOOK_SECONDS = 2.0  # between looks at whether the topics are still the ones that were prepared
LOOKS_TO_BE_SURE = 2  # in a row, since one broker may lag behind the others
Client = TypeVar("Client", Producer, Consumer, AdminClient)
# The library's faults reach `error_cb` as well, which says each once.
library_log = logging.getLogger("librdkafka")
library_log.addHandler(logging.NullHandler())


class Kafka:
    def __init__(self, settings: KafkaSettings, health: Health) -> None:
        self._settings, self._health = settings, health
        self.flows, self.findings = f"{settings.topic}.flows", f"{settings.topic}.findings"
        self._given = _read_properties(settings.kafka_config) if settings.kafka_config else {}
        self._last_error = ""
        self.reaches: list[Destination] = []  # the brokers, once the topics are prepared
        self.topic_ids: dict[str, str] = {}  # likewise; a topic that is made again has another
        self._admin: AdminClient | None = None
        self._look: dict[str, Future[Any]] = {}
        self._next_look, self._bad_looks = 0.0, 0

    def producer(self, buffer_mb: int) -> Producer:
        """It keeps the order, repeats nothing, and retries for as long as it takes."""
        return self._client(
            Producer,
            {
                "enable.idempotence": True,
                "allow.auto.create.topics": False,  # they would get the broker's defaults
                "message.timeout.ms": 0,
                "queue.buffering.max.kbytes": buffer_mb * 1024,
                "queue.buffering.max.messages": 1_000_000,
            },
        )

    def consumer(self) -> Consumer:
        return self._client(
            Consumer,
            {
                "group.id": self._settings.topic,
                "enable.auto.commit": False,
                "allow.auto.create.topics": False,
                "auto.offset.reset": "earliest",
                "partition.assignment.strategy": "cooperative-sticky",
            },
        )

    def prepare_topics(self) -> int:
        """Create those that are missing, refuse those that are wrong, and give the number of flow partitions."""
        admin = self._admin = self._client(AdminClient, {"allow.auto.create.topics": False})
        wanted = {self.flows: self._settings.partitions, self.findings: 1}
        deadline = time.monotonic() + CONNECT_SECONDS
        try:
            while time.monotonic() < deadline:
                metadata = admin.list_topics(timeout=CONNECT_SECONDS)
                topics, brokers = metadata.topics, metadata.brokers.values()
                self.reaches = [Destination(str(each.host).lower(), each.port) for each in brokers]
                missing = [
                    NewTopic(name, count, config=TOPIC_SETTINGS) for name, count in wanted.items() if name not in topics
                ]
                if not missing and all(topics[name].partitions for name in wanted) and self._learn_ids(admin):
                    self._check_topics(admin, len(topics[self.findings].partitions))
                    return len(topics[self.flows].partitions)
                for created in admin.create_topics(missing).values() if missing else ():
                    if (error := created.exception()) and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                        raise OddflowError(
                            f"Kafka did not create {self.flows} and {self.findings}: {error.args[0].str()}"
                        )
                time.sleep(0.1)
        except KafkaException as error:
            admin.poll(0)
            raise OddflowError(f"Kafka at {self._settings.kafka}: {self._last_error or error.args[0].str()}") from None
        raise OddflowError(f"Kafka at {self._settings.kafka} does not list {self.flows}")

    def require_same_topics(self) -> None:
        """Call it often: it never waits. librdkafka's clients cannot follow a topic that is made again."""
        if self._admin is None or time.monotonic() < self._next_look:
            return
        if all(answer.done() for answer in self._look.values()):
            lost = [name for name, answer in self._look.items() if self._is_lost(name, answer)]
            self._bad_looks = self._bad_looks + 1 if lost else 0
            if self._bad_looks >= LOOKS_TO_BE_SURE:
                raise OddflowError(f"Kafka has lost {' and '.join(lost)}; start this command again, and it carries on")
            self._admin.poll(0)
            self._look, self._next_look = self._describe(self._admin), time.monotonic() + LOOK_SECONDS

    def wrong_timestamps(self, topic: str) -> OddflowError:
        return OddflowError(
            f"the topic {topic} needs {TIMESTAMP_TYPE}={BY_THE_BROKER}; delete it, and oddflow makes it as it should be"
        )

    def _describe(self, admin: AdminClient) -> dict[str, Future[Any]]:
        return admin.describe_topics(TopicCollection([self.flows, self.findings]), request_timeout=CONNECT_SECONDS)

    def _learn_ids(self, admin: AdminClient) -> bool:
        answers = self._describe(admin)
        if any(map(_is_unknown, answers.values())):  # so new that not every broker has heard of it
            return False
        self.topic_ids = {name: str(answer.result().topic_id) for name, answer in answers.items()}
        return True

    def _is_lost(self, name: str, answer: Future[Any]) -> bool:
        """An outage is no loss."""
        return _is_unknown(answer) if answer.exception() else str(answer.result().topic_id) != self.topic_ids[name]

    def _check_topics(self, admin: AdminClient, findings_partitions: int) -> None:
        if findings_partitions != 1:
            raise OddflowError(
                f"the topic {self.findings} has {findings_partitions} partitions and needs 1; "
                "delete it, and oddflow makes it as it should be"
            )
        topics = [ConfigResource(ResourceType.TOPIC, name) for name in (self.flows, self.findings)]
        for topic, answer in admin.describe_configs(topics, request_timeout=CONNECT_SECONDS).items():
            # An ACL may hide the settings. Workers also check each message's timestamp.
            entry = None if answer.exception() else answer.result().get(TIMESTAMP_TYPE)
            if entry and entry.value != BY_THE_BROKER:
                raise self.wrong_timestamps(topic.name)

    def _remember_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    def note_error(self, error: KafkaError) -> None:
        if "kafka" not in self._health.failing:
            self._health.report("kafka", error.str())

    def note_success(self) -> None:
        self._health.report("kafka", None)

    def _client(self, kind: type[Client], fixed: dict[str, Any]) -> Client:
        config: dict[str, Any] = {"reconnect.backoff.max.ms": 1000, "socket.keepalive.enable": True}
        if kind is Consumer:
            config |= {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1000, "fetch.queue.backoff.ms": 50}
        # Until the topics are there, a fault ends the command, which then says it once.
        on_error = self._remember_error if kind is AdminClient else self.note_error
        config |= self._given | fixed | {"bootstrap.servers": self._settings.kafka}
        config |= {"error_cb": on_error, "logger": library_log}
        try:
            return kind(config)
        except KafkaException as error:
            raise OddflowError(f"{self._settings.kafka_config or 'Kafka'}: {error.args[0].str()}") from None


def _is_unknown(answer: Future[Any]) -> bool:
    error = answer.exception()
    return isinstance(error, KafkaException) and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART


def _read_properties(path: Path) -> dict[str, str]:
    properties = {}
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        key, equals, value = (part.strip() for part in line.partition("="))
        if key and not key.startswith("#"):
            if not equals or "\0" in line:
                raise OddflowError(f"{path}, line {number}: expected KEY=VALUE, in UTF-8")
            properties[key.lower()] = value
    return properties
