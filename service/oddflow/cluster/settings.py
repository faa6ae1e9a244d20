"""What a user can set about a cluster."""

from pathlib import Path

from pydantic import BaseModel, Field


class KafkaSettings(BaseModel):
    kafka: str = Field(default="127.0.0.1:9092", min_length=1, description="The brokers, as HOST:PORT,HOST:PORT.")
    kafka_config: Path | None = Field(
        default=None, description="A file of librdkafka's KEY=VALUE settings, such as those for TLS and SASL."
    )
    topic: str = Field(
        default="oddflow", pattern=r"^[A-Za-z0-9._-]{1,200}$", description="Names the topics and the consumer group."
    )
    partitions: int = Field(default=8, ge=1, le=1024, description="Partitions of the flows topic, if it is new.")


class PublisherSettings(BaseModel):
    buffer_mb: int = Field(
        default=256, ge=1, le=1_000_000, description="Compressed megabytes that a sensor holds while Kafka is away."
    )


class WorkerSettings(BaseModel):
    patience_seconds: float = Field(
        default=15, ge=2, le=3600, description="How long a partition waits for a silent or late sensor."
    )
