"""A table's columns as one line of text, such as `row:i8 domain:S64 statistics:f4:2:13`."""

import math
import re
from functools import lru_cache
from typing import Any

import numpy as np

# A name, a type and maybe a shape. Only numbers and bytes, so that no message can hold a pointer.
COLUMN = re.compile(r"\w+:(b1|[iu][1248]|f[248]|S[1-9]\d{0,5})(:[1-9]\d{0,3}){0,2}", re.ASCII)
LARGEST_RECORD = 1 << 18  # bytes; several fit in a message, and no sum of sizes overflows in numpy
REMEMBERED = 1024  # descriptions; enough for several releases' tables, and a cap on made-up ones


@lru_cache(REMEMBERED)
def describe(dtype: np.dtype[Any]) -> str:
    columns = ((name, dtype[name].base.str[1:], *dtype[name].shape) for name in dtype.names or ())
    return " ".join(":".join(map(str, column)) for column in columns)


@lru_cache(REMEMBERED)
def dtype_of(description: str) -> np.dtype[Any]:
    """Little-endian and aligned, whoever described it. Raises ValueError for anything but such columns."""
    fields = []
    for column in description.split(" "):
        if not COLUMN.fullmatch(column):
            raise ValueError(f"the column {column} cannot be sent")
        name, base, *shape = column.split(":")
        fields.append((name, f"<{base}", tuple(map(int, shape))))
    if sum(np.dtype(base).itemsize * math.prod(shape) for _, base, shape in fields) > LARGEST_RECORD:
        raise ValueError("a record is too large to be sent")
    return np.dtype(fields, align=True)
