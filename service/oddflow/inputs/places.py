"""How far each followed file has been read. This is saved with the engine, so that a restart goes on from there.

A file is known by its first bytes, unpacked, which stay the same when it is renamed, copied or compressed.
An offset counts a log's unpacked bytes, or a capture's packets.
"""

import hashlib
import threading
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oddflow.common.tables import Table

SAVED_AS = "places"
HEAD_BYTES = 1 << 12  # more than any header, so they hold some traffic
MOST_FILES = 200_000  # a year of five-minute files, and more; those met longest ago are forgotten
MOST_PIECES = 10_000  # of one file, that the engine has yet to get to; only a record from the future holds them up
Mark = tuple[int, int]  # how many first bytes, and their hash
SAVED = np.dtype([(name, "i8") for name in ("head_size", "hash", "done", "passed", "passed_until", "whole_size")])


class Piece(NamedTuple):
    """What was read at once."""

    end: int  # its last offset
    read_at: int  # the stream's time by then
    due: int  # the engine has had it all once its time is past this


@dataclass(eq=False)
class Place:
    mark: Mark | None = None
    reached: int = 0  # by its reader
    done: int = 0  # the engine has had all before this
    passed: int = 0  # from `done` to here, the engine has had what is earlier than `passed_until`
    passed_until: int = 0
    whole_size: int = 0  # on disk, when it was last read to its end
    pieces: deque[Piece] = field(default_factory=deque)

    def settle(self, time: int) -> None:
        while self.pieces and (self.pieces[0].due < time or len(self.pieces) > MOST_PIECES):
            self.done = max(self.done, self.pieces.popleft().end)

    def saved(self, time: int) -> tuple[int, ...]:
        self.settle(time)
        passed = max((piece.end for piece in self.pieces if piece.read_at < time), default=0)
        stretch = (passed, time) if passed >= self.passed else (self.passed, self.passed_until)
        return (*(self.mark or (0, 0)), self.done, *stretch, 0 if self.pieces else self.whole_size)


def _mark(head: bytes) -> Mark:
    return len(head), int.from_bytes(hashlib.sha256(head).digest()[:8], signed=True)


class Places:
    """The readers' threads write to it, and the engine's thread takes its snapshots."""

    def __init__(self, saved: Table | None = None, saved_at: float = 0.0) -> None:
        self._lock, self._by_mark, self._sizes = threading.Lock(), dict[Mark, Place](), {HEAD_BYTES}
        self._time = self._saved_time = 0
        self._is_taken_up = False
        self.saved_at = saved_at  # by the wall clock
        if saved is not None:  # its first row holds only the time
            self._saved_time = int(saved["passed_until"][0])
            for size, hashed, done, *rest in saved[1:].tolist():
                self._by_mark[size, hashed] = Place((size, hashed), done, done, *rest)
                self._sizes.add(size)

    @property
    def resumes_at(self) -> int:
        """The time that the last run reached, if any of its files has been found again. Otherwise 0."""
        return self._saved_time if self._is_taken_up else 0

    def find(self, head: bytes) -> Place | None:
        with self._lock:
            for size in sorted((size for size in self._sizes if size <= len(head)), reverse=True):
                if place := self._by_mark.pop(mark := _mark(head[:size]), None):
                    self._by_mark[mark] = place
                    self._is_taken_up |= not self._time
                    return place
        return None

    def name(self, place: Place, head: bytes) -> None:
        """A short file's mark grows with it. It must reach past the header, which other files have too."""
        with self._lock:
            if place.mark and place.mark[0] >= len(head):
                return
            self._by_mark.pop(place.mark or (0, 0), None)
            place.mark = _mark(head)
            self._by_mark[place.mark] = place
            self._sizes.add(len(head))
            if len(self._by_mark) > MOST_FILES:
                del self._by_mark[next(iter(self._by_mark))]

    def advance(self, place: Place, piece: Piece) -> None:
        with self._lock:
            place.reached = max(place.reached, piece.end)
            place.pieces.append(piece)
            place.settle(self._time)

    def note_time(self, time: int) -> None:
        """The engine has had every tick up to this."""
        self._time = time

    def snapshot(self) -> Table:
        with self._lock:
            time = self._time or self._saved_time
            rows = [place.saved(time) for place in self._by_mark.values()]
        return np.array([(0, 0, 0, 0, time, 0), *rows], SAVED)
