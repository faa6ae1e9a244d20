"""One partition of the flows topic: its messages go through an engine, and the findings come out as reports."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from oddflow.cluster import checkpoints, flow_messages, overlap, release_1, wire
from oddflow.cluster.watermarks import Watermarks
from oddflow.common.alerts import Finding
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import HISTORY_SIDE, SOURCE_SIDE
from oddflow.common.settings import DetectionSettings
from oddflow.engine.engine import Engine

TIME_PASSES = b"oddflow: time passes"  # a worker writes it into an idle partition, whose waiting only messages can end
FINDINGS_A_REPORT = 500  # which keeps a report below Kafka's limit


class Partition:
    def __init__(self, number: int, settings: DetectionSettings, patience_seconds: float) -> None:
        self.number = number
        self.counts = Counter[str]()
        self.verdicts_until = 0  # the store's revision up to which verdicts have been learned
        self.watermarks = Watermarks(patience_seconds, self.counts)
        self._findings: list[Finding] = []
        self.engine, self._claims = Engine(settings), overlap.new_claims()
        # Is given each flow's rows once, with the message's position and whether the stream has ended.
        self.keep: Callable[[FlowBatch, tuple[int, int], bool], None] | None = None
        self.engine.report = self._findings.append

    def take(self, message: bytes, broker_time: int, offset: int) -> list[wire.PartitionReport]:
        self.watermarks.pass_time(broker_time)
        if message != TIME_PASSES:
            self.watermarks.admit(*flow_messages.unpack(release_1.flows(message)))
        before = self.watermarks.progress.released_until
        batch, has_ended = self.watermarks.release()
        if batch is None:
            return []
        progress = self.watermarks.progress
        self._examine(replace(batch, sensors=tuple(progress.names_by_bit)))
        if self.keep:
            own = np.flatnonzero(batch.shares["side"] & (SOURCE_SIDE | HISTORY_SIDE))
            self.keep(batch.select(own), (progress.broker_time, offset), has_ended)
        if has_ended:
            self._end()
        reports = [
            wire.PartitionReport(
                partition=self.number,
                partitions=progress.partitions,
                sequence=(progress.broker_time, offset, start),
                newest_sensor_start=progress.newest_sensor_start,
                until=batch.until if (is_last := start + FINDINGS_A_REPORT >= len(self._findings)) else before,
                ended=has_ended and is_last,
                findings=self._findings[start : start + FINDINGS_A_REPORT],
            )
            for start in range(0, len(self._findings) or 1, FINDINGS_A_REPORT)
        ]
        self._findings.clear()
        return reports

    def _examine(self, batch: FlowBatch) -> None:
        counted = np.flatnonzero(batch.shares["side"] != HISTORY_SIDE)
        self.counts["rows"] += len(counted)
        if len(batch.sensors) > 1:
            self.counts["repeated_rows"] += overlap.drop_repeats(batch.rows, batch.shares, self._claims)
        examined = batch.select(counted) if len(counted) < len(batch.rows) else batch
        self.engine.step(examined)  # its own incidents only tell it whom not to learn from
        batch.rows["state"][counted] = examined.rows["state"]  # it has marked the local hosts

    def _end(self) -> None:
        """As between two replays into one state folder, only the baselines carry on."""
        self.engine.finish()
        self.engine.start_afresh()
        self._claims = overlap.new_claims()
        self.counts["replays"] += 1
        self.watermarks.start_afresh()

    def checkpoint(self) -> bytes:
        return checkpoints.pack(
            checkpoints.Checkpoint(
                engine=dict(self.engine.pieces()),
                progress=self.watermarks.progress,
                held=self.watermarks.held,
                claims=self._claims,
                counts=self.counts,
                verdicts_until=self.verdicts_until,
            )
        )

    def restore(self, checkpoint: bytes) -> None:
        saved = checkpoints.unpack(release_1.partition_checkpoint(checkpoint))
        self.engine.restore(saved.engine)
        self.watermarks.progress, self.watermarks.held = saved.progress, list(saved.held)
        self._claims, self.verdicts_until = saved.claims, saved.verdicts_until
        self.counts.update(saved.counts)
