"""Several logs as one stream, read side by side where they overlap."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing

import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.inputs.contract import Input, Options, Unseen
from oddflow.inputs.files import File
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs import LogType
from oddflow.inputs.logs.interleaving import Lane, in_turn, time_of
from oddflow.inputs.logs.ordering import Sorter
from oddflow.inputs.logs.parsing import LogParser
from oddflow.inputs.logs.records import NO_RECORDS
from oddflow.inputs.streams import Stream
from oddflow.inputs.wall_clock import WallClock

BLOCK_BYTES = 1 << 23  # read at a time, shared among the open logs: polars is fast only on large pieces
GLANCE_BYTES = 1 << 16  # read of each log to learn when it starts, and the least that is read at a time
PATIENCE_SECONDS = 0.5  # how long a pipe's records wait for a block to fill


class Log:
    """One file. `caught_up` says that its writer has to go on first."""

    def __init__(self, file: File, ledger: Ledger) -> None:
        self._file, self._ledger = file, ledger
        self._stream: Stream | None = None
        self._parser = LogParser(file.name, ledger)
        self.lane = Lane(0 if file.pipe else _first_end(file))
        self.caught_up = self.ended = False

    @property
    def is_open(self) -> bool:
        return self._stream is not None

    def read(self, size: int) -> pl.DataFrame:
        stream = self._stream = self._stream or self._file.open(self._ledger)
        piece, self.caught_up = stream.read(size, PATIENCE_SECONDS)
        at_end = not self.caught_up and len(piece) < size
        records = self._parser.feed(piece, at_end)
        if at_end:
            self.ended = True
            self.close()
            if not self._parser.used and not self._ledger.stopping and self._parser.read:
                self._ledger.report(stream.name, self._parser.why_useless)
        return records

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None


def _first_end(file: File) -> int:
    """Refuses a log whose first records are all unreadable."""
    scratch = Ledger()
    parser = LogParser(file.name, scratch)
    with file.open(scratch) as stream:
        piece, _ = stream.read(GLANCE_BYTES, 0)
    records = parser.feed(piece)
    if scratch.ignored["malformed"] > 1 and not len(records):
        raise OddflowError(scratch.problems[file.name])
    return time_of(records["end"].to_numpy())


class Logs(Input):
    def __init__(self, files: Sequence[File], ledger: Ledger, options: Options) -> None:
        super().__init__(ledger)
        self._logs, self._options = [Log(file, ledger) for file in files], options
        self._types = {file.type for file in files if isinstance(file.type, LogType)}
        self.live = options.follow and any(file.pipe for file in files)
        self._are_spare = all(file.is_spare for file in files)
        ledger.has_backlog = True

    @property
    def signals(self) -> frozenset[str]:
        return frozenset[str]().union(*(each.signals for each in self._types))

    @property
    def cannot_see(self) -> frozenset[Unseen]:
        return frozenset[Unseen]().union(*(each.cannot_see for each in self._types))

    def batches(self) -> Generator[FlowBatch, None, None]:
        ledger = self.ledger
        yield from _batches(self._logs, ledger, self._options.follow, self._options.batch_rows)
        is_in_vain = ledger.ignored["other_event"] and not (self._are_spare or ledger.stopping)
        if not ledger.used and (ledger.ignored["malformed"] or is_in_vain):
            raise OddflowError(next(iter(ledger.problems.values())))


def _batches(logs: list[Log], ledger: Ledger, follow: bool, batch_rows: int) -> Generator[FlowBatch, None, None]:
    clock = WallClock()
    sorter = Sorter(ledger, batch_rows)
    with ExitStack() as stack:
        for log in logs:
            stack.enter_context(closing(log))
        while any(not log.ended for log in logs) and not ledger.stopping:
            logs = [log for log in logs if log.lane.runs or not log.ended]
            yield from sorter.add(take_turn(logs, ledger), clock.read_ms())
            unended = [log for log in logs if not log.ended]
            if unended and all(log.caught_up for log in unended) and (follow or sorter.is_about_now()):
                yield from sorter.keep_up(clock.read_ms())
        yield from sorter.add(take_the_rest(logs), clock.read_ms())
        yield from sorter.flush()


def take_turn(logs: Sequence[Log], ledger: Ledger) -> pl.DataFrame:
    """Reads the log that is furthest behind, or else all of them, and gives the records whose turn has come."""
    behind = [log for log in logs if not (log.caught_up or log.ended)]
    ledger.has_backlog = bool(behind)
    size = max(GLANCE_BYTES, BLOCK_BYTES // max(1, sum(log.is_open for log in logs)))
    for log in [min(behind, key=lambda log: log.lane.time)] if behind else logs:
        if not log.ended:
            log.lane.add(log.read(size), is_all=log.caught_up or log.ended or len(logs) == 1)
    awaited = [log.lane for log in logs if not (log.caught_up or log.ended)]
    return in_turn([log.lane for log in logs], min(awaited, key=lambda lane: lane.time, default=None))


def take_the_rest(logs: Sequence[Log]) -> pl.DataFrame:
    """After a stop."""
    for log in logs:
        log.lane.add(NO_RECORDS, is_all=True)
    return in_turn([log.lane for log in logs], None)
