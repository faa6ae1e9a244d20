"""Captures that are read as they grow, rotate and arrive. All go through one meter."""

import math
import time
from collections.abc import Generator, Iterator
from itertools import count

from oddflow.common.errors import OddflowError
from oddflow.inputs.capture.clock import Track, merged, steadied
from oddflow.inputs.capture.files import start_of
from oddflow.inputs.capture.frames import MILLISECOND, Frames, joined
from oddflow.inputs.capture.metering import Metered
from oddflow.inputs.capture.pcap import BLOCK_BYTES, MAX_INTERFACES, read_frames
from oddflow.inputs.capture.silence import running_on
from oddflow.inputs.contract import AFTER_WHOLE_FILE_MS, Options
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.places import Piece, Places
from oddflow.inputs.streams import WAIT_SECONDS
from oddflow.inputs.watching import Tail, Watcher

MOST_NUMBERS = (1 << 31) // MAX_INTERFACES  # of files, after which their taps' numbers are used again


class _Capture:
    def __init__(self, tail: Tail, number: int, ledger: Ledger) -> None:
        self.tail, self._number, self._ledger = tail, number, ledger
        self.start = start_of(tail.file, Ledger()) or 0
        self._blocks: Iterator[Frames] | None = None
        self._packets = 0

    def news(self, _: int) -> Iterator[Frames]:
        return steadied(self._up_to_its_end(), is_pipe=False)

    def _up_to_its_end(self) -> Iterator[Frames]:
        tail, was_read = self.tail, self._blocks is not None
        if not was_read and (stream := tail.open(self._ledger)):
            self._blocks = read_frames(stream, self._ledger, BLOCK_BYTES // 4, self._number, tells_silence=True)
        if self._blocks is None or tail.was_rewritten():
            return tail.close()
        for frames in self._blocks:
            if not len(frames):
                return tail.reach_end()
            tail.is_growing |= was_read
            if len(frames := self._unseen(frames)):
                yield frames
        if not self._ledger.stopping:
            tail.reach_end()
        tail.close()

    def _unseen(self, frames: Frames) -> Frames:
        place, first = self.tail.place, self._packets
        self._packets += len(frames)
        table = frames.table[max(place.reached - first, 0) :]
        if not len(table):
            return frames[:0]
        times, repeats = table["stamp"] // MILLISECOND, max(place.passed - (self._packets - len(table)), 0)
        self.tail.advance(Piece(self._packets, 0, int(times.max())), has_traffic=True)
        is_new = times >= place.passed_until
        is_new[repeats:] = True
        return Frames(frames.data, table[is_new] if repeats else table)


class FollowedCaptures(Metered):
    live = True

    def __init__(self, watcher: Watcher, places: Places, ledger: Ledger, options: Options) -> None:
        super().__init__(ledger, options)
        self._watcher, self._numbers, self._is_growing = watcher, count(), False
        self._captures = self._arrivals()
        self._start = places.resumes_at
        ledger.has_backlog = True

    def _arrivals(self) -> list[_Capture]:
        captures = []
        for tail in self._watcher.arrivals():
            try:
                captures.append(_Capture(tail, next(self._numbers) % MOST_NUMBERS, self.ledger))
            except (OddflowError, OSError) as error:
                self.ledger.problems.setdefault(tail.file.name, str(error))
                tail.close()
        return captures

    def _blocks(self) -> Iterator[Frames]:
        """In rounds. Each merges what all the files have gained, and ends with an empty block."""
        while not self.ledger.stopping:
            captures = self._captures = [each for each in self._captures if not each.tail.ended] + self._arrivals()
            for frames in merged([Track(each.start, each.news) for each in captures]):
                self.ledger.has_backlog = True
                yield frames
            if self.ledger.has_backlog:
                self._is_growing = any(each.tail.is_growing for each in captures)
            self.ledger.has_backlog = False
            yield joined([])
            time.sleep(WAIT_SECONDS)

    def frames(self) -> Generator[tuple[Frames, int], None, None]:
        def warn(repair: str) -> None:
            self.ledger.report_clock("the followed capture", repair)

        blocks = steadied(self._blocks(), is_pipe=True, warn=warn, start=self._start * MILLISECOND)
        try:
            for frames, until in running_on(
                blocks, lambda: math.inf if self._is_growing else AFTER_WHOLE_FILE_MS, self._start
            ):
                if not len(frames) and (known := until or self.until):  # all is read, so it is the files that are old
                    self.ledger.stale_seconds = max(time.time() - known / 1000, 0)
                yield frames, until
        finally:
            self.close()

    def close(self) -> None:
        for each in self._captures:
            each.tail.close()
