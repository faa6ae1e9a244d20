"""The bytes of one input, whether it is a file or a pipe, plain or compressed."""

import lzma
import os
import select
import stat
import sys
import time
from bz2 import BZ2Decompressor
from collections.abc import Callable, Generator
from io import FileIO
from pathlib import Path
from typing import Any, Self

from isal import igzip_lib

from oddflow.common.errors import OddflowError
from oddflow.inputs.background import Background
from oddflow.inputs.ledger import Ledger

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = Path("-")
WAIT_SECONDS = 0.2  # how long a stop can go unnoticed
SILENCE_SECONDS = 0.1  # a pipe that brings nothing for so long is not in the middle of a burst
PEEK_BYTES = 1 << 12  # read at a time for a look ahead; most headers fit
PACKED_BYTES = PIECE_BYTES = 1 << 20  # read, and unpacked, at a time: enough to make the cost of a call negligible
FIRST_PIECE_BYTES = 1 << 12  # a piece is lost with any damage in it, so a small file is unpacked in small ones
PIECES_AHEAD = 4  # unpacked ahead of the reader, which keeps both threads busy
XZ_MEMORY_BYTES = 1 << 28  # four times what `xz -9` needs; a hostile header may ask for gigabytes
DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
    b"\x50\x2a\x4d\x18": zstd.ZstdDecompressor,  # pzstd starts with a skippable frame
    b"\xfd7zXZ\x00": lambda: lzma.LZMADecompressor(memlimit=XZ_MEMORY_BYTES),
    b"BZh": BZ2Decompressor,
}
_ISAL_ERROR: Any = igzip_lib.IsalError  # its stub does not make it an exception
UNPACKING_ERRORS = (EOFError, OSError, lzma.LZMAError, zstd.ZstdError, _ISAL_ERROR)


def is_pipe(path: Path) -> bool:
    """Whether the input can be read only once, and may keep its reader waiting."""
    return path == STANDARD_INPUT or not stat.S_ISREG(path.stat().st_mode)


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


class Stream:
    """Damage and a stop both look like the end. Damage is reported to the ledger."""

    def __init__(self, path: Path, ledger: Ledger) -> None:
        self.name = name_of(path)
        self._ledger = ledger
        self.is_pipe = is_pipe(path)
        try:
            # Without O_NONBLOCK, opening a named pipe would wait for its writer, deaf to a stop.
            descriptor = os.dup(0) if path == STANDARD_INPUT else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise OddflowError(f"{self.name}: {error.strerror}") from error
        self._file = FileIO(descriptor)
        self._closing = False
        self._pieces: Background[bytes] | None = None
        self._ahead = memoryview(b"")
        first = self.peek(6)
        decompressor = next((new for start, new in DECOMPRESSORS.items() if first.startswith(start)), None)
        self.is_compressed = decompressor is not None
        if decompressor:
            self._pieces = Background(self._unpack(decompressor, first), PIECES_AHEAD, "oddflow-unpack")
            self._ahead = memoryview(b"")

    def hand_over(self, ledger: Ledger) -> None:
        """From now on it counts in this ledger, and stops with it."""
        before, self._ledger = self._ledger, ledger
        ledger.has_backlog, before.has_backlog = True, False

    def peek(self, size: int) -> bytes:
        """At least `size` of the next bytes, unless the input ends first. They are left unread."""
        ahead = bytes(self._ahead)
        while len(ahead) < size:
            piece = self._file_piece(PEEK_BYTES) if self._pieces is None else next(self._pieces, b"")
            if not piece:
                break
            ahead += piece
        self._ahead = memoryview(ahead)
        return ahead

    def read_into(self, space: memoryview) -> int:
        """Fill `space`, or from a pipe take what has come. 0 at the end."""
        filled = self._read_once(space)
        while not self.is_pipe and 0 < filled < len(space) and (more := self._read_once(space[filled:])):
            filled += more
        return filled

    def read(self, size: int, patience: float) -> tuple[bytes, bool]:
        """`size` bytes, or fewer at the end, and whether it was a pipe's `patience` in seconds that ran out instead."""
        pieces: list[memoryview] = []
        deadline = time.monotonic() + patience
        while size:
            waits = self.is_pipe and self._pieces is None and not self._ahead
            if waits and (time.monotonic() > deadline or not self._has_bytes(deadline - time.monotonic())):
                return b"".join(pieces), True
            space = memoryview(bytearray(min(size, PIECE_BYTES)))
            if not (filled := self._read_once(space)):
                break
            pieces.append(space[:filled])
            size -= filled
        return b"".join(pieces), False

    def skip(self, size: int) -> int:
        """Returns how many bytes there were to skip."""
        if not (self.is_compressed or self.is_pipe or self._ahead):
            start = self._file.tell()
            return self._file.seek(min(start + size, max(os.fstat(self.fileno()).st_size, start))) - start
        left, space = size, memoryview(bytearray(PIECE_BYTES))
        while left and (skipped := self._read_once(space[:left])):
            left -= skipped
        return size - left

    def is_idle(self) -> bool:
        """Whether its writer has nothing more for now. Compressed data never tells."""
        if self._ahead or self.is_compressed:
            return False
        if self.is_pipe:
            return not self._has_bytes(SILENCE_SECONDS)
        return os.fstat(self.fileno()).st_size <= self._file.tell()

    def still_starts_with(self, head: bytes) -> bool:
        """Not so if a plain file has been emptied since it was opened, even if it has grown back since."""
        return os.fstat(self.fileno()).st_size >= self._file.tell() and os.pread(self.fileno(), len(head), 0) == head

    def fileno(self) -> int:
        return self._file.fileno()

    def _read_once(self, space: memoryview) -> int:
        if not self._ahead:
            if self._pieces is None:
                return self._read_file(space)
            self._ahead = memoryview(next(self._pieces, b""))
        size = min(len(space), len(self._ahead))
        space[:size] = self._ahead[:size]
        self._ahead = self._ahead[size:]
        return size

    def _file_piece(self, size: int) -> bytes:
        space = memoryview(bytearray(size))
        return bytes(space[: self._read_file(space)])

    def _read_file(self, space: memoryview) -> int:
        while not self._ledger.stopping and not self._closing:
            if self.is_pipe and not self._has_bytes(WAIT_SECONDS):
                continue
            try:
                size = self._file.readinto(space)
            except OSError as error:
                self._ledger.report(self.name, f"reading failed: {error.strerror}")
                break
            if size is not None:
                self._ledger.bytes_done += size
                return size
        return 0

    def _has_bytes(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._file, select.POLLIN)
        self._ledger.has_backlog = False
        self._ledger.has_backlog = ready = bool(poll.poll(max(seconds, 0) * 1000))
        return ready

    def _unpack(self, new_decompressor: Callable[[], Any], packed: bytes) -> Generator[bytes, None, None]:
        """Every member of the file in turn. Pieces start small, since a call that meets damage yields nothing."""
        unpacked = 0
        try:
            while packed:
                member = new_decompressor()
                while not member.eof:
                    if member.needs_input and not (packed := packed or self._file_piece(PACKED_BYTES)):
                        raise EOFError
                    piece = member.decompress(packed, min(FIRST_PIECE_BYTES + unpacked // 64, PIECE_BYTES))
                    packed = b""
                    unpacked += len(piece)
                    if piece:
                        yield piece
                packed = (member.unused_data or self._file_piece(PACKED_BYTES)).lstrip(b"\0")
        except UNPACKING_ERRORS as error:
            if not (self._ledger.stopping or self._closing):
                fault = "cut short" if isinstance(error, EOFError) else "damaged"
                self._ledger.report(self.name, f"the compressed data is {fault} after {unpacked:,} unpacked bytes")

    def close(self) -> None:
        self._closing = True
        if self._pieces is not None:
            self._pieces.close()
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
