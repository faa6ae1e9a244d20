"""FlowBatch: what every input yields and the engine takes."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from oddflow.common.flows import APPLICATION, ROW, SHARE, TOTAL
from oddflow.common.tables import Table, chained


@dataclass(frozen=True)
class FlowBatch:
    """Whole ticks, in order. Rows with one `tick` are never split between batches.

    Each record of a table has the index of its row in the column `row`, and records are in the order of their rows'
    ticks. A table that is absent is empty.
    """

    until: int  # every tick that ends at or before this time has been delivered
    rows: Table = field(default_factory=lambda: np.zeros(0, ROW))
    tables: Mapping[str, Table] = field(default_factory=dict)  # those of `flows`, and one for each signal
    sensors: tuple[str, ...] = ()  # the names behind the shares' bits

    def table(self, name: str, dtype: np.dtype[Any]) -> Table:
        return self.tables[name] if name in self.tables else np.zeros(0, dtype)

    @property
    def totals(self) -> Table:
        return self.table("totals", TOTAL)

    @property
    def applications(self) -> Table:
        return self.table("applications", APPLICATION)

    @property
    def shares(self) -> Table:
        return self.table("shares", SHARE)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + sum(table.nbytes for table in self.tables.values())

    def sensors_of(self, bits: int) -> tuple[str, ...]:
        return tuple(name for bit, name in enumerate(self.sensors) if bits >> bit & 1)

    def with_tables(self, **tables: Table) -> Self:
        return replace(self, tables={**self.tables, **tables})

    def places_in(self, table: Table) -> Table:
        """For each row, the place of its last record in one of the tables, or -1."""
        places = np.full(len(self.rows), -1)
        places[table["row"]] = np.arange(len(table))
        return places

    def select(self, places: Table) -> Self:
        """The rows at these places, in this order, with each table sorted by row. No place may come twice."""
        moved = np.full(len(self.rows), -1)
        moved[places] = np.arange(len(places))

        def following(table: Table) -> Table:
            rows = moved[table["row"]]
            kept = np.flatnonzero(rows >= 0)
            kept = kept[np.argsort(rows[kept], kind="stable")]
            table = table.take(kept)
            table["row"] = rows[kept]
            return table

        tables = {name: following(table) for name, table in self.tables.items()}
        return replace(self, rows=self.rows.take(places), tables=tables)

    def cut(self, start: int, end: int) -> Self:
        """A stretch of the rows, which it shares with this batch. Only `select`'s result can be cut within a tick."""
        if end - start == len(self.rows):
            return self

        def following(table: Table) -> Table:
            table = chained([table[bisect_left(table["row"], start) : bisect_left(table["row"], end)]])
            table["row"] -= start
            return table

        tables = {name: following(table) for name, table in self.tables.items()} if end > start else {}
        return replace(self, rows=self.rows[start:end], tables=tables)

    def split_at(self, time: int) -> tuple[Self, Self]:
        """The ticks that end by a time, and the rest."""
        place = bisect_right(self.rows["tick"], time)
        return replace(self.cut(0, place), until=min(time, self.until)), self.cut(place, len(self.rows))

    @classmethod
    def joined(cls, parts: Sequence[Self], until: int) -> Self:
        """In tick order, and within a tick in the order of the parts."""
        parts = [part for part in parts if len(part.rows)]
        if len(parts) < 2:
            return replace(parts[0], until=until) if parts else cls(until)
        starts, tables = np.cumsum([0, *(len(part.rows) for part in parts)]), {}
        for name in dict.fromkeys(name for part in parts for name in part.tables):
            having = [place for place, part in enumerate(parts) if name in part.tables]
            pieces = [parts[place].tables[name] for place in having]
            tables[name] = chained(pieces)
            tables[name]["row"] += np.repeat(starts[having], [len(piece) for piece in pieces])
        whole = cls(until, chained([part.rows for part in parts]), tables)
        ticks = whole.rows["tick"]
        return whole.select(np.argsort(ticks, kind="stable")) if (ticks[1:] < ticks[:-1]).any() else whole
