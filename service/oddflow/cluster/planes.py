"""Tables as byte planes, which compress far better than records: every record's first byte, then its second...

Most bytes are the same in all records. So a table is its first record, a record of the bits that vary, and then only
the planes of the bytes that do.
"""

from collections.abc import Iterable

import numpy as np

from oddflow.common.tables import Table
from oddflow_detectors.compiled import lean_kernel

BLOCK = 128  # records, which stay in the cache while each plane passes over them


def pack(table: Table) -> bytes:
    if not len(table):
        return b""
    records = table.view(np.uint8).reshape(len(table), -1)
    words = records.view(np.uint64)
    varying = (np.bitwise_or.reduce(words) ^ np.bitwise_and.reduce(words)).view(np.uint8)
    return b"".join(each.tobytes() for each in (records[0], varying, records.take(np.flatnonzero(varying), axis=1).T))


def unpack(content: memoryview, shapes: Iterable[tuple[int, np.dtype]]) -> list[Table]:
    """Raises ValueError unless the content is exactly such tables."""
    tables, left = [], np.frombuffer(content, np.uint8)
    for length, dtype in shapes:
        table = np.empty(length, dtype)
        if length:
            first, varying = left[: 2 * dtype.itemsize].reshape(2, dtype.itemsize)
            places, left = np.flatnonzero(varying), left[2 * dtype.itemsize :]
            planes, left = left[: len(places) * length].reshape(len(places), length), left[len(places) * length :]
            _spread(first, places, planes, table.view(np.uint8).reshape(length, -1))
        tables.append(table)
    if len(left):
        raise ValueError("bytes are left over")
    return tables


@lean_kernel
def _spread(first: Table, places: Table, planes: Table, records: Table) -> None:
    for start in range(0, len(records), BLOCK):
        block = records[start : start + BLOCK]
        for index in range(len(block)):
            for place in range(len(first)):
                block[index, place] = first[place]
        for number in range(len(places)):
            column, plane = np.uint64(places[number]), planes[number, start:]
            for index in range(len(block)):
                block[index, column] = plane[index]
