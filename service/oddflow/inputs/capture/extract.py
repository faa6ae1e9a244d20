"""Copies the packets behind an alert out of captures, into a pcapng file."""

import ctypes
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddflow.common.errors import OddflowError
from oddflow.common.filters import without_tags
from oddflow.common.pcap import RECORD_HEADER_BYTES
from oddflow.common.raw import le32
from oddflow.common.tables import Table
from oddflow.inputs.capture import libpcap
from oddflow.inputs.capture.files import captures_among, frames_of
from oddflow.inputs.capture.frames import MILLISECOND, Bytes, Frames, joined, taken
from oddflow.inputs.capture.normalise import Normaliser
from oddflow.inputs.capture.pcapng import write_frames
from oddflow.inputs.files import list_files, recognise
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.overwriting import refuse_to_overwrite
from oddflow.meter import native
from oddflow_detectors.compiled import lean_kernel

RAW_IP = 12  # libpcap's own number for it
INSTRUCTION_BYTES = 8
LEAD_PAUSE_MS = 15_000  # a longer silence parts an attack from what came before; nmap waits 13 s for a name
LONGEST_LEAD_MS, LARGEST_LEAD = 120_000, 64 << 20  # where traffic never pauses: in time, and in bytes held
_run_filter = native.bind("bpf_filter", types.uintc, types.intp, types.intp, types.uintc, types.uintc)


def extract_packets(
    inputs: Sequence[Path],
    output: Path,
    bpf: str | None = None,
    start_ms: int | None = None,
    end_ms: int | None = None,
    *,
    lead: bool = False,
) -> int:
    """Write the original frames that match, in time order, and return how many. Both ends of the range count.

    The filter and the times apply to packets as the detectors saw them: the innermost IP packet, later fragments
    with their ports, and times as repaired. With `lead`, what leads up to the start is written too.
    """
    refuse_to_overwrite(output, inputs)
    ledger = Ledger()
    files = recognise(list_files(inputs), ledger)
    captures = captures_among(files)
    with closing(frames_of(captures, ledger)) as everything:
        blocks = matching(everything, bpf) if bpf else everything
        if lead and start_ms is not None:
            blocks = with_lead(within(blocks, None, end_ms), start_ms)
        else:
            blocks = within(blocks, start_ms, end_ms)
        try:
            with output.open("wb") as file:
                count = write_frames(blocks, file)
        except OSError as error:
            raise OddflowError(f"cannot write {output}: {error.strerror}") from error
    for problem in ledger.problems.values():
        logging.getLogger(__name__).warning(problem)
    return count


@lean_kernel
def _drop_mismatches(instructions: int, image: Bytes, places: NDArray[np.int64]) -> None:
    for index in range(len(places)):
        at = places[index]
        if at >= 0:
            packet = image.ctypes.data + np.uint64(at + RECORD_HEADER_BYTES)
            if not _run_filter(instructions, packet, le32(image, at + 12), le32(image, at + 8)):
                places[index] = -1


def matching(blocks: Iterable[Frames], bpf: str) -> Iterator[Frames]:
    """Refuses a bad filter at once."""
    with ExitStack() as stack:
        handle = libpcap.open_dead(RAW_IP, 1 << 18)
        stack.callback(libpcap.close, handle)
        program = libpcap.compile_filter(handle, without_tags(bpf))
        stack.callback(libpcap.freecode, ctypes.byref(program))
        instructions = ctypes.string_at(program.instructions, program.length * INSTRUCTION_BYTES)
    return _passing(blocks, np.frombuffer(instructions, np.uint64))


def _passing(blocks: Iterable[Frames], instructions: NDArray[np.uint64]) -> Iterator[Frames]:
    normaliser = Normaliser(keep_copies=True)
    for frames in blocks:
        done = 0
        for image, places in normaliser.images(frames):
            _drop_mismatches(instructions.ctypes.data, image, places)
            yield Frames(frames.data, frames.table[done + np.flatnonzero(places >= 0)])
            done += len(places)


def within(blocks: Iterable[Frames], start_ms: int | None, end_ms: int | None) -> Iterator[Frames]:
    for frames in blocks:
        times: Table = frames.table["time"] // MILLISECOND
        end = len(times) if end_ms is None else int(np.searchsorted(times, end_ms, "right"))
        yield frames[int(np.searchsorted(times, start_ms or 0)) : end]
        if end < len(times):
            return


def with_lead(blocks: Iterable[Frames], start_ms: int, largest: int = LARGEST_LEAD) -> Iterator[Frames]:
    """The frames from a time on, and before them those that lead up to it without a pause, up to `largest` bytes.

    An incident starts with the window or the count that noticed it, which can be after its first packets.
    """
    start, lead, size = start_ms * MILLISECOND, deque[Frames](), 0
    remaining, rest = iter(within(blocks, start_ms - LONGEST_LEAD_MS, None)), []
    for frames in remaining:
        if early := int(np.searchsorted(frames.table["time"], start)):
            lead.append(taken(frames, np.arange(early)))
            size += len(lead[-1].data)
        while lead and size - len(lead[0].data) >= largest:
            size -= len(lead.popleft().data)
        if early < len(frames):
            rest = [frames[early:]]
            break
    before = joined(lead)
    is_before_pause = np.diff(before.table["time"], append=start) > LEAD_PAUSE_MS * MILLISECOND
    left_out = np.flatnonzero(is_before_pause | (len(before.data) - before.table["offset"] > largest))
    yield before[int(left_out[-1]) + 1 if len(left_out) else 0 :]
    yield from chain(rest, remaining)
