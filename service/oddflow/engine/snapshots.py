"""An engine's snapshot as bytes, written and read one array at a time. Nothing is pickled.

Each array is a .npy under Zstandard. After them comes an index of their names and sizes, and then that index's size.
"""

import io
import json
import struct
import sys
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import BinaryIO

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.common.saved import Pieces
from oddflow.common.tables import Table
from oddflow.engine import release_1

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

VERSION = 2  # a new name needs no new version; only a new meaning for an old one does
ZIP_MARK = b"PK"
DAMAGE = (ValueError, KeyError, IndexError, TypeError, EOFError, OSError, RuntimeError)
INDEX_SIZE = struct.Struct("<I")
OPTIONS: dict[int, int] = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}
BLOCK_BYTES = 4 << 20  # of an array, compressed at once, so that two threads can share a large one
THREADS, MOST_WAITING_BYTES = 2, 32 << 20


def packed(pieces: Pieces) -> Iterator[bytes]:
    """The next piece is asked for only once the last ones are nearly done, and none is used after the end."""
    sizes: dict[str, int] = {}
    for name, frame in _frames(pieces):
        sizes[name] = sizes.get(name, 0) + len(frame)
        yield frame
    index = zstd.compress(json.dumps({"version": VERSION, "sizes": sizes}).encode(), options=OPTIONS)
    yield index + INDEX_SIZE.pack(len(index))


def _frames(pieces: Pieces) -> Iterator[tuple[str, bytes]]:
    waiting: deque[tuple[str, int, Future[bytes]]] = deque()
    waiting_bytes = 0
    with ThreadPoolExecutor(THREADS, "oddflow-snapshot") as threads:
        for name, array in pieces:
            for block in _blocks(array):
                waiting.append((name, len(block), threads.submit(zstd.compress, block, options=OPTIONS)))
                waiting_bytes += len(block)
                while waiting_bytes > MOST_WAITING_BYTES:
                    oldest, size, frame = waiting.popleft()
                    waiting_bytes -= size
                    yield oldest, frame.result()
        yield from ((name, frame.result()) for name, _, frame in waiting)


def _blocks(array: Table) -> Iterator[memoryview]:
    """Of its .npy. numpy's own writer copies records field by field, which takes as long as compressing them."""
    header, array = io.BytesIO(), np.asarray(array, order="C")
    np.lib.format.write_array_header_2_0(header, np.lib.format.header_data_from_array_1_0(array))
    yield header.getbuffer()
    content = array.reshape(-1).view(np.uint8).data
    yield from (content[start : start + BLOCK_BYTES] for start in range(0, len(content), BLOCK_BYTES))


class _Stored(Mapping[str, Table]):
    """Reads an array each time that it is asked for."""

    def __init__(self, file: BinaryIO) -> None:
        end = file.seek(-INDEX_SIZE.size, io.SEEK_END)
        (size,) = INDEX_SIZE.unpack(file.read())
        file.seek(end - size)
        index = json.loads(zstd.decompress(file.read(size)))
        if index["version"] > VERSION:
            raise OddflowError(f"its format {index['version']} is newer than this release reads; upgrade oddflow")
        edges = pairwise(accumulate(index["sizes"].values(), initial=0))
        self._file, self._spans = file, dict(zip(index["sizes"], edges, strict=True))

    def __getitem__(self, name: str) -> Table:
        start, end = self._spans[name]
        with refusing_damage():
            self._file.seek(start)
            with zstd.ZstdFile(io.BytesIO(self._file.read(end - start))) as stream:
                array: Table = np.lib.format.read_array(stream, allow_pickle=False)
                stream.read()  # as far as the last checksum
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._spans

    def __iter__(self) -> Iterator[str]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)


def opened(file: BinaryIO) -> Mapping[str, Table]:
    """For as long as the file is open."""
    with refusing_damage():
        start = file.read(len(ZIP_MARK))
        return release_1.upgraded(start + file.read()) if start == ZIP_MARK else _Stored(file)


def pack(snapshot: Mapping[str, Table]) -> bytes:
    return b"".join(packed(snapshot.items()))


def unpack(content: bytes) -> Mapping[str, Table]:
    return opened(io.BytesIO(content))


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, zipfile.BadZipFile, zlib.error, struct.error, zstd.ZstdError) as error:
        raise OddflowError(f"it is no usable snapshot of a sensor ({error})") from error
