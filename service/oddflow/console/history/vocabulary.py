"""Numbers for texts, so that a flow's names take four bytes each until they are written."""

import secrets
from collections.abc import Sequence

import numpy as np
import polars as pl

from oddflow.common.hashing import mix
from oddflow.common.tables import Table
from oddflow.console.history import columns
from oddflow_detectors.compiled import lean_kernel

WORD = np.dtype("S80")
PIECES = WORD.itemsize // 8
LEAST_ROOM = 1 << 14


class Vocabulary:
    """0 is no text."""

    def __init__(self) -> None:
        self._seed = secrets.randbits(63)  # so that nobody can aim names at one place; it changes no output
        self._used = 1
        self._clear(LEAST_ROOM)

    @property
    def words(self) -> Table:
        return self._words[: self._used]

    def numbers(self, texts: Table) -> Table:
        if self._used + len(texts) > len(self._words):
            known = self.words[1:]
            self._clear(2 << (self._used + len(texts)).bit_length())
            self.numbers(known)
        numbers, pieces = np.empty(len(texts), np.uint32), texts.astype(WORD).view(np.uint64).reshape(-1, PIECES)
        words = self._words.view(np.uint64).reshape(-1, PIECES)
        self._used = _number(pieces, words, self._used, self._index, self._seed, numbers)
        return numbers

    def texts(self, numbers: Table) -> pl.Series:
        used, places = self._used_among([numbers])
        return columns.texts(self.words[used])[places[numbers]]

    def keep_only(self, holders: Sequence[Table]) -> None:
        """The words in these columns, which are renumbered in place."""
        used, places = self._used_among(holders)
        kept = self.words[used]
        self._clear(LEAST_ROOM)
        numbers = self.numbers(kept)
        for holder in holders:
            holder[:] = numbers[places[holder]]

    def _used_among(self, holders: Sequence[Table]) -> tuple[Table, Table]:
        is_used = np.zeros(self._used, bool)
        for holder in holders:
            is_used[holder] = True
        return np.flatnonzero(is_used), np.cumsum(is_used, dtype=np.uint32) - np.uint32(1)

    def _clear(self, room: int) -> None:
        self._words, self._index, self._used = np.zeros(room, WORD), np.zeros(2 * room, np.uint32), 1


@lean_kernel
def _number(texts: Table, words: Table, used: int, index: Table, seed: int, numbers: Table) -> int:
    for at in range(len(texts)):
        digest, length = np.uint64(seed), 0
        while length < PIECES and texts[at, length]:
            digest, length = mix(digest, texts[at, length]), length + 1
        entry, numbers[at] = np.int64(digest) & (len(index) - 1), 0
        while length and not numbers[at]:
            if not index[entry]:
                for piece in range(length):
                    words[used, piece] = texts[at, piece]
                index[entry], used = used, used + 1
            number, is_same = index[entry], True
            for piece in range(min(length + 1, PIECES)):
                is_same &= words[number, piece] == texts[at, piece]
            numbers[at], entry = number * is_same, (entry + 1) & (len(index) - 1)
    return used
