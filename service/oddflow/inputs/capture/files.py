"""Capture files and pipes as one stream of frames."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.inputs.capture.clock import Track, merged, steadied
from oddflow.inputs.capture.frames import Frames
from oddflow.inputs.capture.layers import LINKS
from oddflow.inputs.capture.libpcap import unreadable_link
from oddflow.inputs.capture.pcap import BLOCK_BYTES, read_frames
from oddflow.inputs.files import Input
from oddflow.inputs.source import Ledger

GLANCE_BYTES = 1 << 16


def frames_of(inputs: Sequence[Input], ledger: Ledger) -> Generator[Frames, None, None]:
    """Refuses at once a link type that cannot be read, and files that hold only damage."""
    scratch = Ledger()
    starts = [0 if each.pipe else _start_of(each, scratch) for each in inputs]
    if scratch.problems and all(start is None for start in starts):
        raise OddflowError(next(iter(scratch.problems.values())))
    readers = [partial(_read, each, number, ledger) for number, each in enumerate(inputs)]
    return merged([Track(start or 0, read) for start, read in zip(starts, readers, strict=True)])


def _start_of(capture: Input, scratch: Ledger) -> int | None:
    with capture.open(scratch) as stream, closing(steadied(read_frames(stream, scratch, GLANCE_BYTES))) as blocks:
        if (first := next(blocks, None)) is None:
            return None
        start, link = int(first.table["time"][0]), int(first.table["link"][0])
        if not _has_known_link(first) and not any(map(_has_known_link, blocks)):
            raise unreadable_link(stream.name, link)
        return start


def _has_known_link(frames: Frames) -> bool:
    return bool(np.isin(frames.table["link"], LINKS).any())


def _read(capture: Input, number: int, ledger: Ledger, others_open: int) -> Iterator[Frames]:
    block_bytes = max(GLANCE_BYTES, BLOCK_BYTES // (others_open + 1))
    with capture.open(ledger) as stream:
        readable, link = False, None
        for frames in steadied(read_frames(stream, ledger, block_bytes, number)):
            readable, link = readable or _has_known_link(frames), int(frames.table["link"][0])
            yield frames
        if link is not None and not readable:
            raise unreadable_link(stream.name, link)
