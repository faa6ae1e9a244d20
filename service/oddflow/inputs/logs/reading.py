"""Several logs as one stream: read side by side where they overlap, and followed as they grow and rotate."""

import os
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing

import numpy as np
import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.inputs.files import Input
from oddflow.inputs.logs.ordering import Sorter
from oddflow.inputs.logs.parsing import NO_RECORDS, LogParser
from oddflow.inputs.source import Ledger
from oddflow.inputs.streams import WAIT_SECONDS, Stream

BLOCK_BYTES = 1 << 23
GLANCE_BYTES = 1 << 16
PATIENCE_SECONDS = 0.5


class Log:
    """One input. `time` is about how far it has been read, and `caught_up` that its writer has to go on first."""

    def __init__(self, source: Input, ledger: Ledger, follow: bool) -> None:
        self._source, self._ledger, self._follow = source, ledger, follow
        self._stream: Stream | None = None
        self._parser = LogParser(source.name, ledger)
        self.time = 0 if source.pipe else _first_end(source)
        self.caught_up = self.ended = False

    @property
    def is_open(self) -> bool:
        return self._stream is not None

    def read(self, size: int) -> pl.DataFrame:
        stream = self._stream = self._stream or self._source.open(self._ledger)
        if self.caught_up and not self._source.pipe and stream.was_rewritten():
            return self._start_over(b"")
        piece, self.caught_up = stream.read(size, PATIENCE_SECONDS)
        at_end = not self.caught_up and len(piece) < size
        if at_end and self._follow and not (self._source.pipe or stream.is_compressed or self._ledger.stopping):
            self.caught_up = True
            return self._parser.feed(piece) if piece else self._follow_rotation(stream)
        records = self._parser.feed(piece, at_end)
        if len(records):
            self.time = int(np.median(records["end"].to_numpy()))
        if at_end:
            self.ended = True
            self.close()
            if not self._parser.used and not self._ledger.stopping and self._parser.read:
                self._ledger.report(stream.name, "no flow records among its entries")
        return records

    def _follow_rotation(self, stream: Stream) -> pl.DataFrame:
        """Move on once the name leads to another file that has been written to."""
        try:
            named = self._source.path.stat()
        except OSError:
            return NO_RECORDS
        if not named.st_size or os.path.samestat(named, os.fstat(stream.fileno())):
            return NO_RECORDS
        return self._start_over(stream.read(BLOCK_BYTES, 0)[0])  # with what came since the last look

    def _start_over(self, last_bytes: bytes) -> pl.DataFrame:
        records = self._parser.feed(last_bytes, at_end=True)
        self.close()
        self._parser = LogParser(self._source.name, self._ledger)
        return records

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None


def _first_end(source: Input) -> int:
    """Refuses a log whose first records are all unreadable."""
    scratch = Ledger()
    parser = LogParser(source.name, scratch)
    with source.open(scratch) as stream:
        piece, _ = stream.read(GLANCE_BYTES, 0)
    records = parser.feed(piece)
    if scratch.ignored["malformed"] > 1 and not len(records):
        raise OddflowError(scratch.problems[source.name])
    return int(np.median(records["end"].to_numpy())) if len(records) else 0


def log_batches(
    inputs: Sequence[Input], ledger: Ledger, follow: bool, batch_rows: int
) -> Generator[FlowBatch, None, None]:
    return _batches([Log(source, ledger, follow) for source in inputs], ledger, follow, batch_rows)


def _batches(logs: list[Log], ledger: Ledger, follow: bool, batch_rows: int) -> Generator[FlowBatch, None, None]:
    sorter = Sorter(ledger, batch_rows)
    with ExitStack() as stack:
        for log in logs:
            stack.enter_context(closing(log))
        while (logs := [log for log in logs if not log.ended]) and not ledger.stopping:
            behind = [log for log in logs if not log.caught_up]
            if follow and not behind:
                time.sleep(WAIT_SECONDS)
            size = max(GLANCE_BYTES, BLOCK_BYTES // max(1, sum(log.is_open for log in logs)))
            for log in [min(behind, key=lambda log: log.time)] if behind else logs:
                if len(records := log.read(size)):
                    yield from sorter.add(records, time.time_ns() // 1_000_000)
            if all(log.caught_up for log in logs) and (follow or sorter.is_about_now()):
                yield from sorter.keep_up(time.time_ns() // 1_000_000)
        yield from sorter.flush()
    if ledger.ignored["malformed"] and not ledger.used:
        raise OddflowError(next(iter(ledger.problems.values())))
