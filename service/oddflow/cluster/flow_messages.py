"""A FlowBatch as messages that name their tables and columns, so that the two ends need not have the same signals."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import dropwhile
from typing import Any

import numpy as np

from oddflow.cluster import columns, planes, wire
from oddflow.cluster.wire import LARGEST_CONTENT, LATEST_TIME, FlowsHeader, Unreadable
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.flows import APPLICATION, ROW, SHARE, TAGGED, TOTAL
from oddflow.common.tables import Table, conformed
from oddflow.kinds.loading import signals_needed
from oddflow_detectors.compiled import lean_kernel

MOST_BYTES = 4 << 20  # of a batch that is worth compressing: a larger one seldom fits in a message
MOST_WEIGHT = 1e6  # rows that one may stand for, which is a billion a second to one destination
ROW_COUNTS = list(dropwhile(lambda name: name != "up_bytes", ROW.names or ()))


@cache
def known_tables() -> Mapping[str, np.dtype[Any]]:
    """Those that this process reads."""
    signals = {signal.name: signal.table for signal in signals_needed()}
    return {"rows": ROW, "shares": SHARE, "totals": TOTAL, "applications": APPLICATION, "tagged": TAGGED} | signals


def tables_of(batch: FlowBatch) -> dict[str, Table]:
    return {name: table for name, table in {"rows": batch.rows, **batch.tables}.items() if len(table)}


def batch_of(tables: Mapping[str, Table], until: int) -> FlowBatch:
    """With the tables and columns that this process knows, and no others."""
    if any(name != "rows" and "row" not in (table.dtype.names or ()) for name, table in tables.items()):
        raise ValueError("a table does not say which rows it belongs to")
    known = known_tables()
    fitted = {name: conformed(table, known[name]).view(known[name]) for name, table in tables.items() if name in known}
    return FlowBatch(until, fitted.pop("rows", np.zeros(0, ROW)), fitted)


def messages(header: FlowsHeader, batch: FlowBatch, sent_until: int) -> Iterator[tuple[bytes, int]]:
    """Each small enough for Kafka, with its number of rows. Only the last one moves the watermark to the end."""
    if batch.nbytes <= MOST_BYTES and len(message := pack(header, batch)) <= wire.LARGEST_MESSAGE:
        yield message, len(batch.rows)
        return
    first, rest = _halves(batch)
    yield from messages(header, replace(first, until=sent_until), sent_until)
    yield from messages(header, rest, sent_until)


def _halves(batch: FlowBatch) -> tuple[FlowBatch, FlowBatch]:
    if middle := len(batch.rows) // 2:
        return batch.cut(0, middle), batch.cut(middle, len(batch.rows))
    if all(len(table) < 2 for table in batch.tables.values()):
        raise OddflowError(f"one record each of {', '.join(batch.tables)} is too large for a message")
    # One flow with a flood of records: a copy of its row that counts nothing carries the first half of each table.
    carrier = batch.rows.copy()
    for name in ("events", *ROW_COUNTS):
        carrier[name] = 0
    first = {name: table[: len(table) // 2] for name, table in batch.tables.items()} | {"shares": batch.shares}
    rest = {name: table[len(table) // 2 :] for name, table in batch.tables.items()}
    return replace(batch, rows=carrier, tables=first), replace(batch, tables=rest)


def pack(header: FlowsHeader, batch: FlowBatch) -> bytes:
    described, packed = {}, []
    for name, table in tables_of(batch).items():
        described[name] = len(table), (description := columns.describe(table.dtype))
        packed.append(planes.pack(conformed(table, columns.dtype_of(description))))
    return wire.pack(header.model_copy(update={"until": batch.until, "tables": described}), *packed)


def unpack(message: bytes) -> tuple[FlowsHeader, FlowBatch]:
    header, content = wire.unpack(FlowsHeader, message)
    try:
        shapes = {name: (length, columns.dtype_of(text)) for name, (length, text) in header.tables.items()}
        batch = batch_of(read_tables(content, shapes), header.until)
    except (ValueError, TypeError) as error:
        raise Unreadable("malformed", "its tables are not as it describes them") from error
    if not _is_sound(batch):
        raise Unreadable("malformed", "its rows are impossible")
    return header, batch


def read_tables(content: memoryview, shapes: Mapping[str, tuple[int, np.dtype[Any]]]) -> dict[str, Table]:
    """Records that are all alike take no room in a message, so their size is checked first, also as it will be."""
    known = known_tables()
    widths = {name: max(dtype.itemsize, known.get(name, dtype).itemsize) for name, (_, dtype) in shapes.items()}
    if sum(max(length, 1) * widths[name] for name, (length, _) in shapes.items()) > LARGEST_CONTENT:
        raise Unreadable("malformed", "it is too large")
    return dict(zip(shapes, planes.unpack(content, shapes.values()), strict=True))


def _is_sound(batch: FlowBatch) -> bool:
    """The engine's compiled loops check no index, so nothing reaches them unchecked."""
    return _are_possible(batch.rows, batch.shares) and all(
        _are_rows_in_order(table["row"], len(batch.rows)) for table in batch.tables.values()
    )


@lean_kernel
def _are_possible(rows: Table, shares: Table) -> bool:
    if len(shares) != len(rows):
        return False
    tick = 1
    for index in range(len(rows)):
        row, share = rows[index], shares[index]
        if not (tick <= row["tick"] <= LATEST_TIME and share["row"] == index):
            return False
        tick = row["tick"]
        for time in (row["start"], row["first"], row["last"]):
            if not 0 <= time <= LATEST_TIME:
                return False
        for weight in (share["weight"], share["peers"], share["ports"]):
            if not 1 <= weight <= MOST_WEIGHT:
                return False
    return True


@lean_kernel
def _are_rows_in_order(places: Table, rows: int) -> bool:
    before = 0
    for place in places:
        if not before <= place < rows:
            return False
        before = place
    return True
