"""An engine's snapshot as bytes: plain arrays by name, in a compressed .npz. Nothing is pickled."""

import io
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.common.tables import Table
from oddflow.engine import release_1

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

VERSION = 2  # a new name needs no new version; only a new meaning for an old one does
ZIP_MARK = b"PK"
DAMAGE = (ValueError, KeyError, IndexError, TypeError, EOFError, OSError, RuntimeError)


def pack(snapshot: Mapping[str, Table]) -> bytes:
    arrays: dict[str, Any] = {"version": np.array(VERSION), **snapshot}
    options: dict[int, int] = {
        zstd.CompressionParameter.compression_level: 1,
        zstd.CompressionParameter.checksum_flag: 1,
    }
    packed = io.BytesIO()
    with zstd.ZstdFile(packed, "w", options=options) as stream:  # so that no second copy of full tables is held
        np.savez(stream, allow_pickle=False, **arrays)
    return packed.getvalue()


def unpack(packed: bytes) -> dict[str, Table]:
    with refusing_damage():
        if packed.startswith(ZIP_MARK):
            return release_1.upgraded(packed)
        with np.load(io.BytesIO(zstd.decompress(packed)), allow_pickle=False) as archive:
            if (version := archive["version"]) > VERSION:
                raise OddflowError(f"its format {version} is newer than this release reads; upgrade oddflow")
            return {name: archive[name] for name in archive if name != "version"}


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, zipfile.BadZipFile, zlib.error, zstd.ZstdError) as error:
        raise OddflowError(f"it is no usable snapshot of a sensor ({error})") from error
