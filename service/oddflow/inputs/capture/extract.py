"""Copies the packets behind an alert out of captures, into a pcapng file."""

import ctypes
import logging
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddflow.common.errors import OddflowError
from oddflow.common.raw import le32
from oddflow.common.tables import Table
from oddflow.inputs.capture import libpcap
from oddflow.inputs.capture.files import captures_among, frames_of
from oddflow.inputs.capture.frames import MILLISECOND, NO_STAMP, Bytes, Frames
from oddflow.inputs.capture.normalise import RECORD_HEADER_BYTES, Normaliser
from oddflow.inputs.capture.pcap import BYTE_ORDER_MAGIC, INTERFACE_BLOCK, PACKET, RESOLUTION_OPTION, SECTION
from oddflow.inputs.files import list_files, recognise
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.overwriting import refuse_to_overwrite
from oddflow.meter import native
from oddflow_detectors.compiled import lean_kernel

RAW_IP = 12  # libpcap's own number for it
_run_filter = native.bind("bpf_filter", types.uintc, types.intp, types.intp, types.uintc, types.uintc)


def extract_packets(
    inputs: Sequence[Path], output: Path, bpf: str | None = None, start_ms: int | None = None, end_ms: int | None = None
) -> int:
    """Write the original frames that match, in time order, and return how many. Both ends of the range count.

    The filter and the times apply to packets as the detectors saw them: the innermost IP packet, later fragments
    with their ports, and times as repaired.
    """
    refuse_to_overwrite(output, inputs)
    ledger = Ledger()
    files = recognise(list_files(inputs), ledger)
    captures = captures_among(files)
    with ExitStack() as stack:
        blocks: Iterable[Frames] = stack.enter_context(closing(frames_of(captures, ledger)))
        if bpf:
            handle = libpcap.open_dead(RAW_IP, 1 << 18)
            stack.callback(libpcap.close, handle)
            program = libpcap.compile_filter(handle, bpf)
            stack.callback(libpcap.freecode, ctypes.byref(program))
            blocks = _matching(blocks, program.instructions)
        try:
            with output.open("wb") as file:
                count = _write(_within(blocks, start_ms, end_ms), file)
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


def _matching(blocks: Iterable[Frames], instructions: int) -> Iterator[Frames]:
    normaliser = Normaliser(keep_copies=True)
    for frames in blocks:
        done = 0
        for image, places in normaliser.images(frames):
            _drop_mismatches(instructions, image, places)
            yield Frames(frames.data, frames.table[done + np.flatnonzero(places >= 0)])
            done += len(places)


def _within(blocks: Iterable[Frames], start_ms: int | None, end_ms: int | None) -> Iterator[Frames]:
    for frames in blocks:
        times: Table = frames.table["time"] // MILLISECOND
        end = len(times) if end_ms is None else int(np.searchsorted(times, end_ms, "right"))
        yield frames[int(np.searchsorted(times, start_ms or 0)) : end]
        if end < len(times):
            return


def _block(kind: int, body: bytes) -> bytes:
    size = struct.pack("<I", 12 + len(body) + -len(body) % 4)
    return struct.pack("<I", kind) + size + body + bytes(-len(body) % 4) + size


def _write(blocks: Iterable[Frames], file: BinaryIO) -> int:
    file.write(_block(SECTION, struct.pack("<IHHq", BYTE_ORDER_MAGIC, 1, 0, -1)))
    interfaces: dict[int, int] = {}  # by link type
    count = 0
    for frames in blocks:
        for offset, stamp, time, captured, length, link, _ in frames.table.tolist():
            if link not in interfaces:
                interfaces[link] = len(interfaces)
                file.write(_block(INTERFACE_BLOCK, struct.pack("<HHIHHB3xI", link, 0, 0, RESOLUTION_OPTION, 1, 9, 0)))
            high, low = divmod(time if stamp == NO_STAMP else stamp, 1 << 32)
            header = struct.pack("<5I", interfaces[link], high, low, captured, length)
            file.write(_block(PACKET, header + frames.data[offset : offset + captured].tobytes()))
        count += len(frames)
    return count
