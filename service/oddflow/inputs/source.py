"""Source: an input at work on a thread of its own, a bounded way ahead of whoever takes its batches."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Self

from oddflow.common.batch import FlowBatch
from oddflow.inputs.background import Background
from oddflow.inputs.contract import Input, Unseen
from oddflow.inputs.ledger import SourceStats
from oddflow.inputs.one_way import batches_with_replies

__all__ = ["Source", "SourceStats"]

QUEUED_ROWS = 32_000  # about one full batch: more would cost memory and gain no speed
BATCH_OVERHEAD_ROWS = 1000  # what even an empty batch weighs, so that at most 32 wait


class Source:
    """Iterate once, inside `with`. An error in reading is raised by the iteration."""

    def __init__(self, opened: Input) -> None:
        self._input = opened
        self._batches = Background(
            self._timed(), QUEUED_ROWS, "oddflow-intake", lambda batch: len(batch.rows) + BATCH_OVERHEAD_ROWS
        )

    def _timed(self) -> Generator[FlowBatch, None, None]:
        with closing(batches_with_replies(self._input)) as batches:
            for batch in batches:
                self._input.ledger.busy_seconds = time.thread_time()
                yield batch

    @property
    def live(self) -> bool:
        return self._input.live

    @property
    def signals(self) -> frozenset[str]:
        return self._input.signals

    @property
    def cannot_see(self) -> frozenset[Unseen]:
        return self._input.cannot_see

    @property
    def is_catching_up(self) -> bool:
        return self._input.ledger.is_catching_up

    def __iter__(self) -> Iterator[FlowBatch]:
        return self._batches

    def wait(self, seconds: float) -> bool:
        """Whether the next batch, or the end, has come within this time."""
        return self._batches.wait(seconds)

    def stop(self) -> None:
        self._input.stop()

    def stats(self) -> SourceStats:
        return self._input.ledger.snapshot()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._batches.close()
        self._input.close()
