"""Source: FlowBatches made on a thread of their own, with an account of everything that was read."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

from oddflow.common.batch import FlowBatch
from oddflow.inputs.background import Background

QUEUED_ROWS, BATCH_OVERHEAD_ROWS = 32_000, 1000  # so at most 32 batches wait
MAX_PROBLEMS = 100


@dataclass(frozen=True)
class SourceStats:
    """Counts are packets, or records for a flow log. Once the source ends, read = used + ignored."""

    read: int = 0
    used: int = 0
    ignored: dict[str, int] = field(default_factory=dict)  # by reason
    dropped: int = 0  # lost by the kernel, and so never read
    flows: int = 0
    open_flows: int = 0
    evicted_flows: int = 0
    bytes_done: int = 0
    bytes_total: int | None = None
    busy_seconds: float = 0.0
    problems: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # files in a folder that are neither captures nor flow logs


@dataclass
class Ledger:
    """What the readers of one source note as they go, and how they learn that they should stop."""

    stopping: bool = False
    read: int = 0
    used: int = 0
    ignored: Counter[str] = field(default_factory=Counter)
    dropped: int = 0
    flows: int = 0
    open_flows: int = 0
    evicted_flows: int = 0
    bytes_done: int = 0
    bytes_total: int | None = None
    problems: dict[str, str] = field(default_factory=dict)  # by the input that has them
    skipped: list[str] = field(default_factory=list)

    def report(self, name: str, problem: str) -> None:
        """Note an input's first problem. Later ones tend to follow from it."""
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.setdefault(name, f"{name}: {problem}")

    def snapshot(self, busy_seconds: float) -> SourceStats:
        return SourceStats(
            read=self.read,
            used=self.used,
            ignored={reason: count for reason, count in self.ignored.copy().items() if count},
            dropped=self.dropped,
            flows=self.flows,
            open_flows=self.open_flows,
            evicted_flows=self.evicted_flows,
            bytes_done=self.bytes_done,
            bytes_total=self.bytes_total,
            busy_seconds=busy_seconds,
            problems=list(self.problems.copy().values()),
            skipped=list(self.skipped),
        )


class Source:
    """Iterate once, inside `with`. An error in reading is raised by the iteration."""

    def __init__(
        self, batches: Generator[FlowBatch, None, None], ledger: Ledger, release: Callable[[], None] = lambda: None
    ) -> None:
        self._ledger = ledger
        self._release = release
        self._busy_seconds = 0.0
        self._batches = Background(
            self._timed(batches), QUEUED_ROWS, "oddflow-intake", lambda batch: len(batch.rows) + BATCH_OVERHEAD_ROWS
        )

    def _timed(self, batches: Generator[FlowBatch, None, None]) -> Generator[FlowBatch, None, None]:
        try:
            for batch in batches:
                self._busy_seconds = time.thread_time()
                yield batch
        finally:
            batches.close()

    def __iter__(self) -> Iterator[FlowBatch]:
        return self._batches

    def stop(self) -> None:
        """End the iteration soon, after the flows still open. Takes no lock, so a signal handler may call it."""
        self._ledger.stopping = True

    def stats(self) -> SourceStats:
        return self._ledger.snapshot(self._busy_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self.stop()
        self._batches.close()
        self._release()
