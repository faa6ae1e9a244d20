"""The main loop: batches from a source go through the engine, and on to whoever listens."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from threading import Event
from typing import TYPE_CHECKING, Literal

from oddflow.common.alerts import Alert
from oddflow.common.batch import FlowBatch
from oddflow.common.health import Health, SensorStatus
from oddflow.inputs.contract import Unseen
from oddflow.inputs.pacing import Released
from oddflow.inputs.source import Source

if TYPE_CHECKING:
    from oddflow.engine.engine import Engine, EngineStatus

Listener = Callable[[FlowBatch, list[Alert]], None]
WORST_LAG_SECONDS = 60  # a burst is caught up with sooner; a sensor further behind is too slow for its traffic


class Sensor:
    def __init__(self, source: Source, name: str, health: Health, *, paced_until: Event | None = None) -> None:
        self._source, self._name, self._health, self._live = source, name, health, source.live
        self._phase: Literal["starting", "running", "finished"] = "starting"
        self._engine_status: EngineStatus | None = None
        self._clock: int | None = None
        self._paced_until, self._released = paced_until, Released() if paced_until else None

    def run(
        self,
        batches: Iterable[FlowBatch],
        make_engine: Callable[[], "Engine"],
        listeners: Sequence[Listener],
        *,
        keeps_state: bool = False,
    ) -> None:
        remaining = iter(batches)
        first = list(islice(remaining, 1))  # sets the source reading while the engine loads
        engine = make_engine()
        for batch in chain(first, remaining):
            changed: list[Alert] = []
            if self._released:
                self._released.count(batch)
            with self._contained("engine"):
                changed = engine.step(batch)
            self._engine_status, self._clock, self._phase = engine.status(), batch.until, "running"
            if self._live:
                self._health.report("capture", "; ".join(self._source.stats().outages) or None)
            with self._contained("recording"):
                for listener in listeners:
                    listener(batch, changed)
        if self._paced_until and not self._paced_until.is_set():  # nothing was left that had only been read ahead
            self._released = None
        if not (self._live and keeps_state):  # or else its incidents stay open, and carry on after a restart
            closed = engine.finish()
            for listener in listeners:
                listener(FlowBatch(self._clock or 0), closed)
        self._engine_status, self._phase = engine.status(), "finished"

    def _contained(self, part: str) -> AbstractContextManager[None]:
        """A live sensor outlasts a fault. A replay that went on would pass for complete."""
        return self._health.containing(part) if self._live else nullcontext()

    def status(self) -> SensorStatus:
        """May be called from any thread."""
        source, engine = self._source.stats(), self._engine_status
        if released := self._released:
            source = released.within(source, of_log=Unseen.CONTENT in self._source.cannot_see)
        lag = max(0.0, time.time() - self._clock / 1000) if self._live and self._clock else 0.0
        failing = dict.fromkeys(engine.failing if engine else [], "this detector raises errors, which the log shows")
        if lag - source.stale_seconds > WORST_LAG_SECONDS:  # a log whose newest record is old is no sign of slowness
            failing["pace"] = f"detection is {lag:.0f} s behind the traffic"
        return SensorStatus(
            source=self._name,
            live=self._live,
            phase=self._phase,
            progress=self._progress(source.bytes_done, source.bytes_total),
            clock=self._clock,
            lag_seconds=lag,
            read=source.read,
            used=source.used,
            ignored=source.ignored,
            dropped=source.dropped,
            flows=source.flows,
            tables={"flows": source.open_flows} | (engine.tables if engine else {}),
            shed={"flows": source.evicted_flows, "unnamed_flows": source.unnamed_flows}
            | (engine.shed if engine else {}),
            tables_too_small=bool(engine and engine.tables_too_small),
            stage_seconds={"meter": source.busy_seconds} | (engine.stage_seconds if engine else {}),
            warm_up=engine.warm_up if engine else {},
            failures=engine.failures if engine else {},
            failing=failing,
            local_networks=engine.local_networks if engine else {},
            exporters=source.exporters,
            warnings=[
                *(each for each in source.problems if each not in source.outages),
                *source.limits,
                *source.skipping,
                *(engine.warnings if engine else ()),
            ],
        )

    def _progress(self, done: int, total: int | None) -> float | None:
        if self._phase == "finished":
            return 1.0
        # A paced replay is read well ahead of what has been detected on, so its share of the bytes would mislead.
        return done / total if total and not (done == total and self._phase == "running") else None
