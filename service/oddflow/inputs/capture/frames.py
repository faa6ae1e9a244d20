"""Frames: packets as they were captured, link headers and all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from oddflow.common.raw import copy, int64
from oddflow.common.tables import Table, chained
from oddflow_detectors.compiled import lean_kernel

Bytes: TypeAlias = NDArray[np.uint8]

SECOND = 1_000_000_000
MILLISECOND = 1_000_000
NO_STAMP = -1
FRAME = np.dtype(
    [
        ("offset", "i8"),  # in Frames.data
        ("stamp", "i8"),  # nanoseconds as recorded, or NO_STAMP
        ("time", "i8"),  # nanoseconds as believed; never goes backwards
        ("captured", "i4"),
        ("length", "u4"),  # on the wire
        ("link", "i4"),
        ("tap", "i4"),  # differs between files, and between the interfaces of one
    ],
    align=True,
)


@dataclass(frozen=True)
class Frames:
    """Valid until their reader is asked for more, unless they come from `joined` or `taken`."""

    data: Bytes
    table: Table

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, part: slice) -> "Frames":
        return Frames(self.data, self.table[part])


def joined(parts: Sequence[Frames]) -> Frames:
    """A copy of the parts, one after the other."""
    pieces, tables, size = [np.zeros(0, np.uint8)], [np.zeros(0, FRAME)], 0
    for part in filter(len, parts):
        offsets = part.table["offset"]
        start, end = offsets.min(), (offsets + part.table["captured"]).max()
        pieces.append(part.data[start:end])
        tables.append(part.table.copy())
        tables[-1]["offset"] += size - start
        size += end - start
    return Frames(np.concatenate(pieces), chained(tables))


def taken(frames: Frames, places: NDArray[np.intp]) -> Frames:
    """A copy of the frames at these places, without the bytes between them."""
    table = frames.table.take(places)
    _gather(data := np.empty(table["captured"].sum(), np.uint8), frames.data, table)
    return Frames(data, table)


@lean_kernel
def _gather(target: Bytes, source: Bytes, frames: Table) -> None:
    size = int64(0)
    for index in range(len(frames)):
        frame = frames[index]
        copy(target, size, source, frame.offset, int64(frame.captured))
        frame.offset = size
        size += frame.captured
