"""How a worker writes to Kafka."""

from confluent_kafka import KafkaError, KafkaException, Message

from oddflow.cluster.kafka import Kafka

OUTBOX_MB = 256  # of messages that Kafka has yet to confirm; past that, the worker waits
FLUSH_SECONDS = 1.0  # a save waits this long for them and then tries later, so that polling goes on


class Outbox:
    """A worker's own messages. One that Kafka refuses ends the worker, before any checkpoint can pass over it."""

    def __init__(self, kafka: Kafka) -> None:
        self.findings = kafka.findings
        self._producer = kafka.producer(OUTBOX_MB)

    def send(self, topic: str, partition: int, message: bytes) -> None:
        while True:
            try:
                return self._producer.produce(topic, message, partition=partition, on_delivery=_require_delivery)
            except BufferError:
                self._producer.poll(0.1)
            except KafkaException as error:
                raise ConnectionError(f"Kafka refuses {topic}: {error.args[0].str()}") from None

    def poll(self) -> None:
        self._producer.poll(0)

    def flush(self) -> bool:
        return not self._producer.flush(FLUSH_SECONDS)


def _require_delivery(error: KafkaError | None, message: Message) -> None:
    if error:
        raise ConnectionError(f"Kafka refuses {message.topic()}: {error.str()}")
