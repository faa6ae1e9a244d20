"""Tables are numpy's structured arrays: table["name"] is a column."""

import math
import mmap
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Table: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one row of a Table, as compiled code sees it


def reserved(shape: int | tuple[int, ...], dtype: DTypeLike) -> Table:
    """Zeros for a lasting table, which take memory only where they are written, and give it back when freed.

    np.zeros does so only at first. Once a large array has been freed, malloc takes the next from its heap for good.
    It also asks for huge pages, which cost 120 MB in tables that are partly used, and gain no speed.
    """
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, mmap.mmap(-1, size or 1, mmap.MAP_PRIVATE))


def chained(tables: Sequence[Table]) -> Table:
    """A copy of tables with one dtype, end to end. As plain bytes, since numpy copies records field by field."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(tables[0].dtype)


def conformed(table: Table, dtype: np.dtype[Any]) -> Table:
    """The table in another dtype, column by name. A column that it lacks, or has in another shape, is zero."""
    if table.dtype == dtype:
        return table
    fitted = np.zeros(table.shape, dtype)
    for name in set(dtype.names or ()) & set(table.dtype.names or ()):
        if table.dtype[name].shape == dtype[name].shape:
            fitted[name] = conformed(table[name], dtype[name].base) if dtype[name].base.names else table[name]
    return fitted


@cache
def with_bytes(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The same records for compiled code, which reads and writes text byte by byte."""
    fields: dict[str, Any] = dict(dtype.fields or {})
    formats = [("u1", kind.itemsize) if kind.kind == "S" else kind for kind, *_ in fields.values()]
    offsets = [field[1] for field in fields.values()]
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize})
