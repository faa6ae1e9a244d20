"""Reads pcap and pcapng. Compiled code walks the packets, and leaves the rare headers to Python."""

import struct
from collections.abc import Generator

import numpy as np

from oddflow.common.pcap import FILE_HEADER_BYTES, RECORD_HEADER_BYTES
from oddflow.common.raw import be16, be32, le16, le32
from oddflow.common.tables import Table
from oddflow.inputs.capture.frames import FRAME, NO_STAMP, SECOND, Bytes, Frames
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.streams import Stream
from oddflow_detectors.compiled import helper, lean_kernel

BLOCK_BYTES = 1 << 20  # read at a time: enough to make the cost of a call negligible
# No capture tool comes near these three, so more is damage, and must not be given memory.
MAX_PACKET_BYTES = 1 << 20
MAX_RECORD_BYTES = 1 << 24  # a pcapng block of any kind
MAX_INTERFACES = 4096  # in a pcapng section
LAST_SECOND = (1 << 32) - 1  # the latest that pcap can write, in 2106

MICRO_MAGIC, NANO_MAGIC, PATCHED_MAGIC = 0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34
CLASSIC_FORMS = {  # units, header
    MICRO_MAGIC: (10**6, RECORD_HEADER_BYTES),
    NANO_MAGIC: (10**9, RECORD_HEADER_BYTES),
    PATCHED_MAGIC: (10**6, RECORD_HEADER_BYTES + 8),
}
SECTION, INTERFACE_BLOCK, OLD_PACKET, SIMPLE_PACKET, PACKET = 0x0A0D0D0A, 1, 2, 3, 6
BYTE_ORDER_MAGIC = 0x1A2B3C4D
RESOLUTION_OPTION, OFFSET_OPTION = 9, 14

INTERFACE = np.dtype([("link", "i8"), ("snap", "i8"), ("units", "u8"), ("offset", "i8"), ("tap", "i8")])
NEEDS_BYTES, TABLE_FULL, AT_HEADER, DAMAGED = range(4)


class Damage(Exception):
    pass


def is_capture(start: bytes) -> bool:
    magics = {int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")}
    return SECTION in magics or not magics.isdisjoint(CLASSIC_FORMS)


@helper
def _word(data: Bytes, at: int, big_endian: bool) -> int:
    word: int = be32(data, at) if big_endian else le32(data, at)
    return word


@lean_kernel
def _walk_classic(
    data: Bytes, at: int, big_endian: bool, header_size: int, interfaces: Table, frames: Table
) -> tuple[int, int, int]:
    """List whole records from `at` on. Returns how many, where they end, and why."""
    link, tap, scale = interfaces[0].link, interfaces[0].tap, SECOND // np.int64(interfaces[0].units)
    for count in range(len(frames)):
        if at + header_size > len(data):
            return count, at, NEEDS_BYTES
        seconds, fraction = _word(data, at, big_endian), _word(data, at + 4, big_endian)
        captured, length = _word(data, at + 8, big_endian), _word(data, at + 12, big_endian)
        if captured == 0 and (seconds | fraction | length == 0 or seconds in (MICRO_MAGIC, NANO_MAGIC, PATCHED_MAGIC)):
            return count, at, AT_HEADER  # of a file that `cat` joined on, or else zeros, as a crash leaves them
        if captured > MAX_PACKET_BYTES or fraction * scale > 2 * SECOND:
            return count, at, DAMAGED
        if at + header_size + captured > len(data):
            return count, at, NEEDS_BYTES
        frame = frames[count]
        frame.offset, frame.captured, frame.length, frame.link = at + header_size, captured, length, link
        frame.stamp, frame.tap = seconds * SECOND + fraction * scale, tap
        at += header_size + captured
    return len(frames), at, TABLE_FULL


@lean_kernel
def _walk_blocks(data: Bytes, at: int, big_endian: bool, interfaces: Table, frames: Table) -> tuple[int, int, int]:
    """As _walk_classic, for pcapng."""
    count = 0
    while count < len(frames):
        if at + 12 > len(data):
            return count, at, NEEDS_BYTES
        kind, size = _word(data, at, big_endian), _word(data, at + 4, big_endian)
        if kind == SECTION:
            return count, at, AT_HEADER
        if size < 12 or size > MAX_RECORD_BYTES or size & 3:
            return count, at, DAMAGED
        if at + size > len(data):
            return count, at, NEEDS_BYTES
        if _word(data, at + size - 4, big_endian) != size:
            return count, at, DAMAGED
        if kind == INTERFACE_BLOCK:
            return count, at, AT_HEADER
        frame = frames[count]
        if kind in (PACKET, OLD_PACKET):
            if size < 32:
                return count, at, DAMAGED
            number, captured = _word(data, at + 8, big_endian), _word(data, at + 20, big_endian)
            if kind == OLD_PACKET:
                number = be16(data, at + 8) if big_endian else le16(data, at + 8)
            if number >= len(interfaces) or captured > size - 32:
                return count, at, DAMAGED
            interface = interfaces[number]
            ticks = np.uint64(_word(data, at + 12, big_endian) << 32 | _word(data, at + 16, big_endian))
            seconds = np.int64(ticks // interface.units) + interface.offset
            fraction = np.int64(np.float64(ticks % interface.units) * (SECOND / np.float64(interface.units)))
            frame.stamp = seconds * SECOND + fraction if 0 <= seconds <= LAST_SECOND else NO_STAMP
            frame.offset, frame.captured, frame.link = at + 28, captured, interface.link
            frame.length, frame.tap = _word(data, at + 24, big_endian), interface.tap
            count += 1
        elif kind == SIMPLE_PACKET:
            if size < 16 or len(interfaces) == 0:
                return count, at, DAMAGED
            length = _word(data, at + 8, big_endian)
            frame.offset, frame.length, frame.link, frame.stamp = at + 12, length, interfaces[0].link, NO_STAMP
            frame.captured, frame.tap = min(length, size - 16, interfaces[0].snap), interfaces[0].tap
            count += 1
        at += size
    return count, at, TABLE_FULL


class _Layout:
    """What the headers so far say about the records that follow."""

    def __init__(self, file_number: int) -> None:
        self.first_tap = file_number * MAX_INTERFACES
        self.order = "<"
        self.classic_header_size = 0  # 0 in pcapng
        self.interfaces = np.zeros(MAX_INTERFACES, INTERFACE)
        self.interface_count = 0
        self.started = False

    def walk(self, data: Bytes, at: int, frames: Table) -> tuple[int, int, int]:
        if not self.started:
            return 0, at, AT_HEADER
        interfaces = self.interfaces[: self.interface_count]
        if self.classic_header_size:
            return _walk_classic(data, at, self.order == ">", self.classic_header_size, interfaces, frames)
        return _walk_blocks(data, at, self.order == ">", interfaces, frames)

    def read_header(self, data: memoryview) -> int:
        """The size of the header that `data` starts with, or 0 if it is not all there."""
        if len(data) < 16:
            return 0
        for order in "<>":
            magic, size, order_magic = struct.unpack_from(order + "III", data)
            if magic in CLASSIC_FORMS:
                return self._read_classic_header(data, order, magic)
            if magic == SECTION and order_magic == BYTE_ORDER_MAGIC and 28 <= size <= MAX_RECORD_BYTES:
                if len(data) < size:
                    return 0
                self.order, self.classic_header_size, self.interface_count, self.started = order, 0, 0, True
                return int(size)
        kind, size = struct.unpack_from(self.order + "II", data)
        if kind != INTERFACE_BLOCK or self.classic_header_size or not self.started or size < 20:
            raise Damage
        self._read_interface(data[: size - 4])
        return int(size)

    def _read_classic_header(self, data: memoryview, order: str, magic: int) -> int:
        if len(data) < FILE_HEADER_BYTES:
            return 0
        snap, link = struct.unpack_from(order + "II", data, 16)
        units, self.classic_header_size = CLASSIC_FORMS[magic]
        self.interfaces[0] = link & 0xFFFF, snap, units, 0, self.first_tap  # the upper bits tell of a checksum
        self.order, self.interface_count, self.started = order, 1, True
        return FILE_HEADER_BYTES

    def _read_interface(self, block: memoryview) -> None:
        link, _, snap = struct.unpack_from(self.order + "HHI", block, 8)
        units, offset, at = 10**6, 0, 16
        while at + 4 <= len(block):
            code, size = struct.unpack_from(self.order + "HH", block, at)
            value = block[at + 4 : at + 4 + size]
            if code == RESOLUTION_OPTION and len(value) == 1:
                units = 2 ** (value[0] & 0x7F) if value[0] & 0x80 else 10 ** value[0]
            elif code == OFFSET_OPTION and len(value) == 8:
                (offset,) = struct.unpack(self.order + "q", value)
            at += 4 + size + -size % 4
        if units >= 1 << 64 or self.interface_count == MAX_INTERFACES:
            raise Damage
        tap = self.first_tap + self.interface_count
        self.interfaces[self.interface_count] = link, snap or MAX_RECORD_BYTES, units, offset, tap
        self.interface_count += 1


def read_frames(
    stream: Stream, ledger: Ledger, block_bytes: int, file_number: int = 0, tells_silence: bool = False
) -> Generator[Frames, None, None]:
    """Every frame before the end or the first damage, whose place goes to the ledger.

    If it `tells_silence`, it gives empty blocks while the writer has nothing more, and a plain file never ends.
    """
    layout = _Layout(file_number)
    buffer, table = np.empty(block_bytes, np.uint8), np.empty(block_bytes // 64 + 1, FRAME)
    filled = at = consumed = packets = 0
    try:
        while True:
            if tells_silence and not ledger.stopping and stream.is_idle():
                yield Frames(buffer[:0], table[:0])
                continue
            if not (size := stream.read_into(buffer.data[filled:])):
                break
            filled += size
            data, at, why = buffer[:filled], 0, TABLE_FULL
            while why != NEEDS_BYTES:
                count, at, why = layout.walk(data, at, table)
                if count:
                    packets += count
                    yield Frames(data, table[:count])
                if why == DAMAGED:
                    raise Damage
                if why == AT_HEADER:
                    header_size = layout.read_header(data.data[at:])
                    at += header_size
                    why = AT_HEADER if header_size else NEEDS_BYTES
            rest = data[at:]
            if len(rest) == len(buffer):
                buffer = np.empty(2 * len(buffer), np.uint8)
            buffer[: len(rest)] = rest
            consumed, filled = consumed + at, len(rest)
    except Damage:
        ledger.report(stream.name, f"damaged at byte {consumed + at:,}, after packet {packets:,}; the rest is unread")
    else:
        if filled and not ledger.stopping:
            ledger.report(stream.name, f"cut short at byte {consumed + filled:,}, in packet {packets + 1:,}")
