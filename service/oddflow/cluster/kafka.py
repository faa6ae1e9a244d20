"""Kafka's clients and topics."""

import logging
import time
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.own_traffic import Destination
from oddflow.common.settings import KafkaSettings

CONNECT_SECONDS = 10  # a command that cannot reach Kafka for this long ends, since its address is likely wrong
# Waiting goes by the broker's timestamps. A day's retention lets workers catch up after a night's outage.
TOPIC_SETTINGS = {"message.timestamp.type": "LogAppendTime", "retention.ms": str(24 * 3_600_000)}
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

    def producer(self, buffer_mb: int) -> Producer:
        """It keeps the order, repeats nothing, and retries for as long as it takes."""
        return self._client(
            Producer,
            {
                "enable.idempotence": True,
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
                "auto.offset.reset": "earliest",
                "partition.assignment.strategy": "cooperative-sticky",
            },
        )

    def prepare_topics(self) -> int:
        """Create those that are missing, and give the number of flow partitions."""
        admin, wanted = self._client(AdminClient, {}), {self.flows: self._settings.partitions, self.findings: 1}
        deadline = time.monotonic() + CONNECT_SECONDS
        try:
            while time.monotonic() < deadline:
                metadata = admin.list_topics(timeout=CONNECT_SECONDS)
                topics, brokers = metadata.topics, metadata.brokers.values()
                self.reaches = [Destination(str(each.host).lower(), each.port) for each in brokers]
                missing = [
                    NewTopic(name, count, config=TOPIC_SETTINGS) for name, count in wanted.items() if name not in topics
                ]
                if not missing and topics[self.flows].partitions:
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


def _read_properties(path: Path) -> dict[str, str]:
    properties = {}
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        key, equals, value = (part.strip() for part in line.partition("="))
        if key and not key.startswith("#"):
            if not equals or "\0" in line:
                raise OddflowError(f"{path}, line {number}: expected KEY=VALUE, in UTF-8")
            properties[key.lower()] = value
    return properties
