"""Cuts text so that its table stays small. A line costs memory in every column, however short it is."""

import re
from collections.abc import Iterator

import numpy as np

MOST_CELLS = 1 << 22  # in one table, at 16 bytes each; more than a block of real records has
USUAL_COLUMNS = 32
SHORTEST_RECORD_BYTES = 16  # text whose lines are shorter on average is worth searching for blank ones
BLANK_LINES = re.compile(rb"\n\s*\n")


def _count(text: bytes, end: bytes) -> int:
    """numpy is ten times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(end))) if len(end) == 1 else text.count(end)


def stretches(text: bytes, record_end: bytes, columns: int = USUAL_COLUMNS) -> Iterator[bytes]:
    """Whole records, few enough at a time."""
    records, most = _count(text, record_end), max(MOST_CELLS // columns, 1)
    if records * SHORTEST_RECORD_BYTES > len(text):
        text = BLANK_LINES.sub(b"\n", text)
    start = 0
    if records > most and len(record_end) > 1:
        parts = text.split(record_end)
        yield from (record_end.join(parts[at : at + most]) for at in range(0, len(parts), most))
        return
    if records > most:
        for end in np.flatnonzero(np.frombuffer(text, np.uint8) == ord(record_end))[most - 1 :: most].tolist():
            yield text[start : end + 1]
            start = end + 1
    yield text[start:]
