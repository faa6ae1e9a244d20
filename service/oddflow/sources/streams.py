"""The bytes of one input, whether it is a file or a pipe, plain or compressed."""

import lzma
import os
import select
import stat
import sys
from bz2 import BZ2Decompressor
from collections.abc import Callable, Generator
from io import FileIO
from pathlib import Path
from typing import Any, Self

from isal import igzip_lib

from oddflow.errors import OddflowError
from oddflow.sources.background import Background
from oddflow.sources.source import Ledger

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = Path("-")
WAIT_SECONDS = 0.2  # how long a stop can go unnoticed
PACKED_BYTES = 1 << 20
PIECE_BYTES = 1 << 20
FIRST_PIECE_BYTES = 1 << 12
DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
    b"\x50\x2a\x4d\x18": zstd.ZstdDecompressor,  # pzstd starts with a skippable frame
    b"\xfd7zXZ\x00": lambda: lzma.LZMADecompressor(memlimit=1 << 28),
    b"BZh": BZ2Decompressor,
}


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
        self._is_pipe = is_pipe(path)
        try:
            # Without O_NONBLOCK, opening a named pipe would wait for its writer, deaf to a stop.
            descriptor = os.dup(0) if path == STANDARD_INPUT else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise OddflowError(f"{self.name}: {error.strerror}") from error
        self._file = FileIO(descriptor)
        self._closing = False
        self._pieces: Background[bytes] | None = None
        self._ahead = memoryview(b"")
        magic = self.peek(6)
        decompressor = next((new for start, new in DECOMPRESSORS.items() if magic.startswith(start)), None)
        self.is_compressed = decompressor is not None
        if decompressor:
            self._pieces = Background(self._unpack(decompressor, bytes(self._ahead)), 4, "oddflow-unpack")
            self._ahead = memoryview(b"")

    def peek(self, size: int, until: bytes | None = None) -> bytes:
        """The next bytes, left unread: `size` of them, or fewer at the end or once they hold `until`."""
        ahead = bytes(self._ahead)
        while len(ahead) < size and not (until and until in ahead):
            piece = self._next_piece(size - len(ahead))
            if not piece:
                break
            ahead += piece
        self._ahead = memoryview(ahead)
        return ahead[:size]

    def read_into(self, space: memoryview) -> int:
        """Fill `space`, or from a pipe take what has come. 0 at the end."""
        filled = self._read_once(space)
        while not self._is_pipe and 0 < filled < len(space) and (more := self._read_once(space[filled:])):
            filled += more
        return filled

    def read(self, size: int) -> bytes:
        space = memoryview(bytearray(size))
        return bytes(space[: self.read_into(space)])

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

    def _next_piece(self, size: int) -> bytes:
        return self._file_piece(size) if self._pieces is None else next(self._pieces, b"")

    def _file_piece(self, size: int) -> bytes:
        space = memoryview(bytearray(size))
        return bytes(space[: self._read_file(space)])

    def _read_file(self, space: memoryview) -> int:
        while not self._ledger.stopping and not self._closing:
            if self._is_pipe and not self._has_bytes():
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

    def _has_bytes(self) -> bool:
        poll = select.poll()
        poll.register(self._file, select.POLLIN)
        return bool(poll.poll(WAIT_SECONDS * 1000))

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
        except (EOFError, OSError, lzma.LZMAError, zstd.ZstdError, igzip_lib.IsalError) as error:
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
