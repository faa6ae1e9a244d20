"""Capture files and pipes as one stream of frames."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.inputs.capture import CAPTURE
from oddflow.inputs.capture.clock import Track, merged, steadied
from oddflow.inputs.capture.frames import Frames
from oddflow.inputs.capture.layers import LINKS
from oddflow.inputs.capture.libpcap import unreadable_link
from oddflow.inputs.capture.metering import Metered
from oddflow.inputs.capture.pcap import BLOCK_BYTES, read_frames
from oddflow.inputs.capture.silence import running_on, without_old_silences
from oddflow.inputs.contract import Options
from oddflow.inputs.files import File
from oddflow.inputs.ledger import Ledger

GLANCE_BYTES = 1 << 16  # read of each file to learn when it starts, and the least that is read at a time


class Captures(Metered):
    """All go through one meter, so a flow continues from one file to the next."""

    def __init__(self, files: Sequence[File], ledger: Ledger, options: Options) -> None:
        super().__init__(ledger, options)
        is_one_pipe = len(files) == 1 and files[0].pipe is not None
        self._blocks = _read(files[0], 0, ledger, 0, tells_silence=True) if is_one_pipe else frames_of(files, ledger)
        self.may_stall = any(file.pipe for file in files)

    def frames(self) -> Generator[tuple[Frames, int], None, None]:
        with closing(self._blocks):
            yield from running_on(self._blocks, lambda: math.inf)


def captures_among(files: Sequence[File]) -> list[File]:
    """For work on packets, which leaves flow logs aside."""
    captures = [file for file in files if file.type is CAPTURE]
    for file in files:
        if file.pipe and file.type is not CAPTURE:
            file.pipe.close()
    if not captures:
        raise OddflowError(f"{files[0].name} is a flow log, which holds no packets")
    return captures


def frames_of(inputs: Sequence[File], ledger: Ledger) -> Generator[Frames, None, None]:
    """Refuses at once a link type that cannot be read, and files that hold only damage."""
    scratch = Ledger()
    starts = [0 if each.pipe else start_of(each, scratch) for each in inputs]
    if scratch.problems and all(start is None for start in starts):
        raise OddflowError(next(iter(scratch.problems.values())))
    readers = [partial(_read, each, number, ledger) for number, each in enumerate(inputs)]
    return merged([Track(start or 0, read) for start, read in zip(starts, readers, strict=True)])


def start_of(capture: File, scratch: Ledger) -> int | None:
    with (
        capture.open(scratch) as stream,
        closing(steadied(read_frames(stream, scratch, GLANCE_BYTES), stream.is_pipe)) as blocks,
    ):
        if (first := next(blocks, None)) is None:
            return None
        start, link = int(first.table["time"][0]), int(first.table["link"][0])
        if not _has_known_link(first) and not any(map(_has_known_link, blocks)):
            raise unreadable_link(stream.name, link)
        return start


def _has_known_link(frames: Frames) -> bool:
    return bool(np.isin(frames.table["link"], LINKS).any())


def _read(
    capture: File, number: int, ledger: Ledger, others_open: int, tells_silence: bool = False
) -> Generator[Frames, None, None]:
    block_bytes = max(GLANCE_BYTES, BLOCK_BYTES // (others_open + 1))
    with capture.open(ledger) as stream:
        readable, link = False, None
        warn = partial(ledger.report_clock, stream.name)
        blocks = without_old_silences(read_frames(stream, ledger, block_bytes, number, tells_silence))
        for frames in steadied(blocks, stream.is_pipe, warn):
            if len(frames):
                readable, link = readable or _has_known_link(frames), int(frames.table["link"][0])
            yield frames
        if link is not None and not readable:
            raise unreadable_link(stream.name, link)
