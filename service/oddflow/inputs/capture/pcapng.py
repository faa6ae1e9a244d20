"""Writes frames as pcapng."""

import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from oddflow.common.raw import copy, int64, put_le32
from oddflow.common.tables import Table
from oddflow.inputs.capture.frames import NO_STAMP, Bytes, Frames
from oddflow.inputs.capture.pcap import BYTE_ORDER_MAGIC, INTERFACE_BLOCK, PACKET, RESOLUTION_OPTION, SECTION
from oddflow_detectors.compiled import lean_kernel

PACKET_HEADER_BYTES, PACKET_OVERHEAD = 28, 32


def block_sizes(frames: Frames) -> Table:
    """What each takes in the file."""
    return (frames.table["captured"].astype(np.int64) + 3 & ~3) + PACKET_OVERHEAD


def write_frames(blocks: Iterable[Frames], file: BinaryIO) -> int:
    """Returns how many."""
    file.write(_block(SECTION, struct.pack("<IHHq", BYTE_ORDER_MAGIC, 1, 0, -1)))
    links: list[int] = []  # each has an interface, numbered in this order
    count = 0
    for frames in blocks:
        interfaces = np.zeros(len(frames), np.int64)
        for link in np.unique(frames.table["link"]).tolist():
            if link not in links:
                links.append(link)
                file.write(_block(INTERFACE_BLOCK, struct.pack("<HHIHHB3xI", link, 0, 0, RESOLUTION_OPTION, 1, 9, 0)))
            interfaces[frames.table["link"] == link] = links.index(link)
        sizes = block_sizes(frames)
        _put_packets(out := np.zeros(sizes.sum(), np.uint8), frames.data, frames.table, interfaces, sizes)
        file.write(out.data)
        count += len(frames)
    return count


def _block(kind: int, body: bytes) -> bytes:
    size = struct.pack("<I", 12 + len(body) + -len(body) % 4)
    return struct.pack("<I", kind) + size + body + bytes(-len(body) % 4) + size


@lean_kernel
def _put_packets(out: Bytes, data: Bytes, frames: Table, interfaces: Table, sizes: Table) -> None:
    at = int64(0)
    for index in range(len(frames)):
        frame, size = frames[index], sizes[index]
        stamp, captured = frame.time if frame.stamp == NO_STAMP else frame.stamp, int64(frame.captured)
        words = int64(PACKET), size, interfaces[index], stamp >> 32, stamp & 0xFFFFFFFF, captured, int64(frame.length)
        for place in range(len(words)):
            put_le32(out, at + 4 * place, words[place])
        copy(out, at + PACKET_HEADER_BYTES, data, frame.offset, captured)
        put_le32(out, at + size - 4, size)
        at += size
