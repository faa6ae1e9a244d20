"""Cuts and joins FlowBatches. Each row keeps its share, its total, its questions and its name."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddflow.common.flows import FlowBatch, Table

TABLES = ("rows", "shares", "totals", "queries", "names")


def select(batch: FlowBatch, places: Table) -> FlowBatch:
    """The rows at these places, in this order. No place may come twice."""
    moved = np.full(len(batch.rows), -1)
    moved[places] = np.arange(len(places))

    def following(table: Table) -> Table:
        rows = moved[table["row"]]
        kept = np.flatnonzero(rows >= 0)
        kept = kept[np.argsort(rows[kept], kind="stable")]
        table = table.take(kept)
        table["row"] = rows[kept]
        return table

    rows = batch.rows.take(places)
    named = np.flatnonzero(rows["name"] >= 0)
    names = batch.names.take(rows["name"][named])
    rows["name"][named] = np.arange(len(named))
    shares = batch.shares.take(places) if len(batch.shares) else batch.shares
    return FlowBatch(batch.until, rows, following(batch.totals), following(batch.queries), names, shares=shares)


def cut(batch: FlowBatch, start: int, end: int) -> FlowBatch:
    """A stretch of the rows. The totals must be in the rows' order, as `select` leaves them."""
    if end - start in (0, len(batch.rows)):
        return batch if end > start else FlowBatch(batch.until)

    def following(table: Table) -> Table:
        table = _chained([table[bisect_left(table["row"], start) : bisect_left(table["row"], end)]])
        table["row"] -= start
        return table

    rows = _chained([batch.rows[start:end]])
    named = np.flatnonzero(rows["name"] >= 0)
    used = rows["name"][named]
    first, last = (used.min(), used.max()) if len(used) else (0, -1)
    rows["name"][named] -= first
    names, shares = batch.names[first : last + 1], batch.shares[start:end].copy()
    return FlowBatch(batch.until, rows, following(batch.totals), following(batch.queries), names, shares=shares)


def split(batch: FlowBatch, place: int) -> tuple[FlowBatch, FlowBatch]:
    return cut(batch, 0, place), cut(batch, place, len(batch.rows))


def join(parts: Sequence[FlowBatch], until: int) -> FlowBatch:
    """In tick order, and within a tick in the order of the parts."""
    parts = [part for part in parts if len(part.rows)]
    if len(parts) < 2:
        return replace(parts[0], until=until) if parts else FlowBatch(until)
    joined = FlowBatch(
        until, **{name: _chained([getattr(part, name) for part in parts]) for name in TABLES}, labels=None, sensors=()
    )
    at = dict.fromkeys(TABLES, 0)
    for part in parts:
        for name in ("totals", "queries"):
            getattr(joined, name)["row"][at[name] :][: len(getattr(part, name))] += at["rows"]
        named = joined.rows["name"][at["rows"] :][: len(part.rows)]
        named[named >= 0] += at["names"]
        at = {name: at[name] + len(getattr(part, name)) for name in TABLES}
    ticks = joined.rows["tick"]
    return select(joined, np.argsort(ticks, kind="stable")) if (ticks[1:] < ticks[:-1]).any() else joined


def _chained(tables: list[Table]) -> Table:
    """As plain bytes, since numpy copies structured records field by field."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(tables[0].dtype)


def size_of(batch: FlowBatch) -> int:
    return sum(getattr(batch, name).nbytes for name in TABLES)
