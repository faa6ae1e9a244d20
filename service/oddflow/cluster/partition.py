"""One partition of the flows topic: its messages go through an engine, and the findings come out as reports."""

import io
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from oddflow.cluster import overlap, wire
from oddflow.cluster.batches import TABLES
from oddflow.cluster.watermarks import Held, Marks, Watermarks
from oddflow.common.alerts import Finding
from oddflow.common.flows import FlowBatch
from oddflow.common.settings import DetectionSettings
from oddflow.engine.engine import Engine
from oddflow.incidents.incident import Incident
from oddflow.incidents.relations import Key

NUDGE = b"oddflow: time passes"  # a worker writes it into an idle partition, whose waiting only messages can end
FINDINGS_A_REPORT = 500


class Saved(wire.Header):
    marks: Marks
    arrivals: list[tuple[str, int]]  # of the held batches
    incidents: list[tuple[Key, Incident]]
    counts: dict[str, int]
    verdicts_until: int


class Partition:
    def __init__(self, number: int, settings: DetectionSettings, patience_seconds: float) -> None:
        self.number = number
        self.counts = Counter[str]()
        self.verdicts_until = 0  # the store's revision up to which verdicts have been learned
        self.watermarks = Watermarks(patience_seconds, self.counts)
        self._findings: list[Finding] = []
        self.engine, self._claims = Engine(settings), overlap.new_claims()
        self.engine.report = self._findings.append

    def take(self, message: bytes, stamp: int, offset: int) -> list[wire.Report]:
        self.watermarks.pass_time(stamp)
        if message != NUDGE:
            self.watermarks.admit(*wire.unpack_flows(message))
        before = self.watermarks.marks.released
        batch, has_ended = self.watermarks.release()
        if batch is None:
            return []
        marks = self.watermarks.marks
        self._examine(replace(batch, sensors=tuple(marks.names)))
        if has_ended:
            self._end()
        reports = [
            wire.Report(
                partition=self.number,
                partitions=marks.partitions,
                sequence=(marks.stamp, offset, start),
                era=marks.era,
                until=batch.until if (is_last := start + FINDINGS_A_REPORT >= len(self._findings)) else before,
                ended=has_ended and is_last,
                findings=self._findings[start : start + FINDINGS_A_REPORT],
            )
            for start in range(0, len(self._findings) or 1, FINDINGS_A_REPORT)
        ]
        self._findings.clear()
        return reports

    def _examine(self, batch: FlowBatch) -> None:
        self.counts["rows"] += len(batch.rows)
        if len(batch.sensors) > 1:
            self.counts["repeated_rows"] += overlap.drop_repeats(batch.rows, batch.shares, self._claims)
        self.engine.step(batch)  # its own incidents only tell it whom not to learn from

    def _end(self) -> None:
        """As between two replays into one state folder, only the baselines carry on."""
        self.engine.finish()
        self.engine.start_afresh()
        self._claims = overlap.new_claims()
        self.counts["replays"] += 1
        self.watermarks.start_afresh()

    def checkpoint(self) -> bytes:
        held = self.watermarks.held
        saved = Saved(
            marks=self.watermarks.marks,
            arrivals=[(each.sensor, each.arrived) for each in held],
            incidents=self.engine.incidents.snapshot(),
            counts=self.counts,
            verdicts_until=self.verdicts_until,
        )
        arrays: dict[str, Any] = {
            "baselines": np.frombuffer(self.engine.checkpoint(), np.uint8),
            "claims": self._claims,
        }
        for place, each in enumerate(held):
            arrays |= {f"held_{name}_{place}": getattr(each.batch, name).view(np.uint8) for name in TABLES}
        np.savez(archive := io.BytesIO(), allow_pickle=False, **arrays, **self.engine.windows.snapshot())
        return wire.pack(saved, archive.getbuffer())

    def restore(self, checkpoint: bytes) -> None:
        saved, archive = wire.unpack(Saved, checkpoint, largest=1 << 32)
        with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
            self.engine.restore(arrays["baselines"].tobytes())
            self.engine.windows.restore(arrays)
            self._claims = arrays["claims"]
            for place, arrival in enumerate(saved.arrivals):
                tables = {name: arrays[f"held_{name}_{place}"].view(dtype) for name, dtype in wire.LAYOUT.items()}
                self.watermarks.held.append(Held(*arrival, FlowBatch(0, **tables)))
        self.engine.incidents.restore(saved.incidents)
        self.watermarks.marks, self.verdicts_until = saved.marks, saved.verdicts_until
        self.counts.update(saved.counts)
