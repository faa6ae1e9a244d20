"""A sensor's side of the cluster: each batch goes out to the partitions, and its health to the keeper."""

import threading
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message

from oddflow.cluster import wire
from oddflow.cluster.flow_messages import messages
from oddflow.cluster.kafka import Kafka
from oddflow.cluster.privacy import Disguise
from oddflow.cluster.routing import route
from oddflow.common.addresses import to_halves
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.flows import CONVERSED
from oddflow.common.own_traffic import OwnTraffic
from oddflow.common.tables import Table
from oddflow.console.store.database import now
from oddflow.console.traffic_sums import Timeline, by_protocol
from oddflow.inputs.source import SourceStats
from oddflow.site.naming import Naming

SLOTS_A_MESSAGE = 5000  # of the timeline, which keeps a message below Kafka's limit
SIGHTINGS_A_MESSAGE = 2000  # likewise
DELIVERY_SECONDS = 0.5  # that Kafka is given to confirm what it was sent, before a place is saved
LAST_FLUSH_SECONDS = 3.0  # that Kafka is given after a signal, so that stopping stays quick


class Publisher:
    """When the buffer is full, a replay waits, and a live sensor sheds what is new."""

    def __init__(
        self,
        kafka: Kafka,
        name: str,
        buffer_mb: int,
        stopping: threading.Event,
        *,
        live: bool,
        send_users: bool = False,
    ) -> None:
        self._send_users = send_users
        self._kafka, self._stopping = kafka, stopping
        self._header = wire.FlowsHeader(sensor=name, started=now(), live=live, partitions=kafka.prepare_topics())
        self._producer = kafka.producer(buffer_mb)
        self._until, self._disguised, self._naming = 0, Disguise(), Naming()
        self.counts = Counter[str](sent_bytes=0, buffered_bytes=0, shed_rows=0)
        self._send_to_all()  # so that the partitions wait for it

    def publish(self, batch: FlowBatch, stats: SourceStats) -> None:
        self._send_names(batch)  # first, so that they reach the keeper before the findings that they name
        for partition, part in enumerate(route(self._disguised(batch), self._header.partitions)):
            for message, rows in messages(self._header, part, self._until):
                self._send(self._kafka.flows, partition, message, rows)
        self._until = batch.until
        self._send_news(stats, batch)

    def is_delivered(self) -> bool:
        return not self._producer.flush(DELIVERY_SECONDS)

    def close(self, stats: SourceStats) -> None:
        """Returns once Kafka has everything, or soon after a signal."""
        self._header.ended = True
        self._send_to_all()
        self._send_news(stats, FlowBatch(self._until))
        while self._producer.flush(0.2) and not self._stopping.is_set():
            self._kafka.require_same_topics()
        if left := self._producer.flush(LAST_FLUSH_SECONDS):
            raise OddflowError(f"{left:,} messages had not reached Kafka, and are lost")

    def _send_to_all(self) -> None:
        message = wire.pack(self._header.model_copy(update={"until": self._until}))
        for partition in range(self._header.partitions):
            self._send(self._kafka.flows, partition, message, 0)

    def _send_names(self, batch: FlowBatch) -> None:
        self._naming.note(batch)
        sightings = [each for each in self._naming.sightings() if self._send_users or not each.user]
        for start in range(0, len(sightings), SIGHTINGS_A_MESSAGE):
            some = sightings[start : start + SIGHTINGS_A_MESSAGE]
            news = wire.SensorNews(sensor=self._header.sensor, figures={}, traffic=[], protocols=[], sightings=some)
            self._send(self._kafka.findings, 0, wire.pack(wire.ToKeeper(content=news)), 0)

    def _send_news(self, stats: SourceStats, batch: FlowBatch) -> None:
        figures = {
            **self.counts,
            "packets": stats.read,
            "packets_dropped": stats.dropped,
            "exporter_gaps": sum(each.gaps for each in stats.exporters),
            "flows": stats.flows,
            "evicted_flows": stats.evicted_flows,
            "problems": len(stats.problems),
            "lag_seconds": max(now() - self._until, 0) / 1000 if self._header.live and self._until else 0,
            "running": not self._header.ended,
        }
        slots: Any = [(*slot, *counts) for slot, counts in Timeline().sums(batch.rows).items()]
        protocols: Any = [(*key, count) for key, count in by_protocol(batch.rows).items()]
        for start in range(0, len(slots) or 1, SLOTS_A_MESSAGE):
            traffic, sums = slots[start : start + SLOTS_A_MESSAGE], [] if start else protocols
            news = wire.SensorNews(sensor=self._header.sensor, figures=figures, traffic=traffic, protocols=sums)
            self._send(self._kafka.findings, 0, wire.pack(wire.ToKeeper(content=news)), 0)

    def _send(self, topic: str, partition: int, message: bytes, rows: int) -> None:
        size = len(message)

        def delivered(error: KafkaError | None, _: Message) -> None:
            self.counts["buffered_bytes"] -= size
            self.counts.update({"shed_rows": rows} if error else {"sent_bytes": size})
            self._kafka.note_error(error) if error else self._kafka.note_success()

        while True:
            self._kafka.require_same_topics()
            self._producer.poll(0)
            try:
                self._producer.produce(topic, message, partition=partition, on_delivery=delivered)
            except BufferError:
                if self._header.live or self._stopping.wait(0.05):
                    self.counts["shed_rows"] += rows
                    return
            except KafkaException as error:
                raise OddflowError(f"Kafka refuses {topic}: {error.args[0].str()}") from None
            else:
                self.counts["buffered_bytes"] += size
                return


def without_own(batch: FlowBatch, own: OwnTraffic) -> FlowBatch:
    """Less this sensor's connections to Kafka. No worker knows its addresses, and each would report them."""
    places = np.flatnonzero(np.isin(batch.rows["dst_port"], [each.port for each in own.destinations]))
    rows, is_own = batch.rows.take(places), np.zeros(len(batch.rows), bool)

    def among(side: str, addresses: frozenset[str]) -> Table:
        found = np.zeros(len(rows), bool)
        for high, low in map(to_halves, addresses):
            found |= (rows[f"{side}_high"] == high) & (rows[f"{side}_low"] == low)
        return found

    from_here = among("src", own.sources)
    for each in own.destinations:
        is_own[places] |= from_here & (rows["dst_port"] == each.port) & among("dst", each.addresses)
    return batch.select(np.flatnonzero(~is_own)) if is_own.any() else batch


def lightened(batch: FlowBatch, statistics: bool) -> FlowBatch:
    """Leaves out what no worker reads. A blanked column compresses to nothing."""
    batch.rows["flow_id"] = 0
    batch = replace(batch, tables={name: table for name, table in batch.tables.items() if name != "labels"})
    if statistics:
        return batch
    totals = batch.totals.take(np.flatnonzero(batch.rows["state"][batch.totals["row"]] & CONVERSED))
    totals["statistics"] = totals["handshake_ms"] = np.nan
    for name in ("up_packets", "down_packets", "up_bytes", "down_bytes"):
        totals[name] = 0
    return batch.with_tables(totals=totals)
