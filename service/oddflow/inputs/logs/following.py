"""Logs that are read as they grow, rotate and arrive."""

import time
from collections.abc import Generator, Iterator

import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.inputs.contract import HEARTBEAT_SECONDS, Input, Options, Unseen
from oddflow.inputs.files import MAX_HEAD_BYTES
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs import LogType
from oddflow.inputs.logs.ordering import Sorter
from oddflow.inputs.logs.reading import Log, take_the_rest, take_turn
from oddflow.inputs.logs.records import NO_RECORDS, joined
from oddflow.inputs.places import Piece, Places
from oddflow.inputs.streams import WAIT_SECONDS, Stream
from oddflow.inputs.wall_clock import WallClock
from oddflow.inputs.watching import Tail, Watcher


class FollowedLog(Log):
    """What it cannot read is an outage until records come again."""

    def __init__(self, tail: Tail, ledger: Ledger, sorter: Sorter) -> None:
        super().__init__(tail.file, ledger)
        self.tail, self._sorter = tail, sorter
        self._offset = 0

    def read(self, size: int) -> pl.DataFrame:
        tail = self.tail
        try:
            if tail.is_unwanted:
                tail.close()
            elif self._stream is None and (stream := tail.open(self._ledger)):
                self._stream = stream
                self._skip(stream, tail.place.reached)
            if tail.was_rewritten():
                records = self._noted(self._parser.last_line())
                tail.close()
            else:
                records = self._read(tail.stream, size) if tail.stream else NO_RECORDS
        except OddflowError as error:
            self._ledger.outages[tail.file.name], records = str(error), NO_RECORDS
            tail.close()
        if len(records):
            self._ledger.outages.pop(tail.file.name, None)
        if tail.ended:
            self.ended, self._stream = True, None
        return records

    def _skip(self, stream: Stream, offset: int) -> None:
        if offset:
            head, _ = stream.read(min(offset, MAX_HEAD_BYTES), 0)
            self._parser.resume(head)
            self._offset = len(head) + stream.skip(offset - len(head))

    def _read(self, stream: Stream, size: int) -> pl.DataFrame:
        tail, place = self.tail, self.tail.place
        is_repeat = self._offset < place.passed
        size = min(size, place.passed - self._offset) if is_repeat else size
        piece, _ = stream.read(size, 0)
        at_end = len(piece) < size and not self._ledger.stopping
        is_whole = at_end and stream.is_compressed and stream.name not in self._ledger.problems
        records = self._parser.feed(piece, is_whole) if piece or is_whole else NO_RECORDS
        self._offset += len(piece)
        is_finished = at_end and self._parser.unread_bytes > 0 and (stream.is_compressed or tail.is_finished())
        if is_finished and not stream.is_compressed:  # which has a line left over only if it was cut short
            records = joined([records, self._parser.last_line()])
        records = self._noted(records.filter(pl.col("end") >= place.passed_until) if is_repeat else records)
        tail.is_growing |= self.caught_up and bool(piece)
        self.caught_up = at_end
        if at_end and (is_finished or not self._parser.unread_bytes):
            tail.reach_end()
        return records

    def _noted(self, records: pl.DataFrame) -> pl.DataFrame:
        if (end := self._offset - self._parser.unread_bytes) > self.tail.place.reached:
            now = self._sorter.until
            due = max(now, int(records["end"].to_numpy().max())) if len(records) else 0
            self.tail.advance(Piece(end, now, due), has_traffic=self._parser.read > 0, sure_bytes=end)
        return records

    def close(self) -> None:
        self.tail.close()


class FollowedLogs(Input):
    live = True

    def __init__(self, watcher: Watcher, places: Places, ledger: Ledger, options: Options) -> None:
        super().__init__(ledger)
        self._watcher, self._sorter = watcher, Sorter(ledger, options.batch_rows)
        self._logs = self._arrivals()
        self._sorter.start_at(places.resumes_at)
        ledger.has_backlog = True

    @property
    def signals(self) -> frozenset[str]:
        return frozenset[str]().union(*(each.signals for each in self._watcher.types if isinstance(each, LogType)))

    @property
    def cannot_see(self) -> frozenset[Unseen]:
        types = self._watcher.types
        return frozenset[Unseen]().union(*(each.cannot_see for each in types if isinstance(each, LogType)))

    def _arrivals(self) -> list[FollowedLog]:
        logs = []
        for tail in self._watcher.arrivals():
            try:
                logs.append(FollowedLog(tail, self.ledger, self._sorter))
            except (OddflowError, OSError) as error:
                (self.ledger.outages if tail.is_growing else self.ledger.problems)[tail.file.name] = str(error)
                tail.close()
        return logs

    def batches(self) -> Generator[FlowBatch, None, None]:
        try:
            yield from self._batches()
        finally:
            self.close()

    def _batches(self) -> Iterator[FlowBatch]:
        ledger, sorter, clock = self.ledger, self._sorter, WallClock()
        is_growing, told_at = False, 0
        while not ledger.stopping:
            logs = self._logs = [log for log in self._logs if log.lane.runs or not log.ended] + self._arrivals()
            until, used = sorter.until, ledger.used
            if all(log.caught_up or log.ended for log in logs):
                time.sleep(WAIT_SECONDS)
            yield from sorter.add(take_turn(logs, ledger), clock.read_ms())
            if ledger.used > used:
                is_growing = any(log.tail.is_growing for log in logs)
            if all(log.caught_up or log.ended for log in logs):
                yield from sorter.keep_up(clock.read_ms(), runs_on=is_growing)
            if sorter.until > until:
                told_at = clock.read_ms()
            elif sorter.until and clock.read_ms() > told_at + HEARTBEAT_SECONDS * 1000:
                told_at = clock.read_ms()
                ledger.stale_seconds = max(told_at - sorter.until, 0) / 1000
                yield FlowBatch(sorter.until)
        yield from sorter.add(take_the_rest(self._logs), clock.read_ms())
        yield from sorter.pause(clock.read_ms())

    def close(self) -> None:
        for log in self._logs:
            log.close()
