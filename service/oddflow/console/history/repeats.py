"""Traffic that is read again is stored once."""

import polars as pl

from oddflow.console.history import tables
from oddflow.console.history.folder import OPEN, File, new_label
from oddflow.console.history.shelf import Files, Shelf

KEYS = {"flows": tables.IDENTITY, "seconds": ["flow", "time"], "names": ["flow", "name"]}  # or else all columns


class Repeats:
    """Only rows from the times of earlier streams are looked for, so new traffic costs no reading."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._earlier = [file for file in shelf.folder.files() if file.day != OPEN]

    def without(self, table: str, rows: pl.DataFrame, shorter: list[pl.DataFrame] | None = None) -> pl.DataFrame:
        """Less those that are stored. With `shorter`, a flow that was stored cut short stays, and is noted there."""
        keys, stored = KEYS.get(table, rows.columns), self._overlapping(table, rows)
        for file in stored:
            known = tables.read(table, [file])
            if table == "flows" and shorter is not None:
                sizes = known.group_by(keys).agg(stored_packets=tables.PACKETS.max()).collect()
                rows = rows.join(sizes, keys, "left", maintain_order="left")
                shorter.append(rows.filter(pl.col("stored_packets") < tables.PACKETS).select(keys))
                rows = rows.filter(pl.col("stored_packets").fill_null(-1) < tables.PACKETS).drop("stored_packets")
            else:
                rows = rows.join(known.select(keys).collect(), keys, "anti", nulls_equal=True, maintain_order="left")
        return rows

    def rewritten(self, shorter: list[pl.DataFrame]) -> tuple[Files, list[File]]:
        """New files without these flows, and the files that they replace."""
        added: Files = {}
        replaced = []
        if shorter and len(gone := pl.concat(shorter)):
            for file in self._overlapping("flows", gone):
                kept = tables.read("flows", [file]).collect().join(gone, tables.IDENTITY, "anti", maintain_order="left")
                if len(kept) < file.rows:
                    replaced.append(file)
                    added |= self._shelf.file("flows", kept, new_label(file.is_flood), file.day) if len(kept) else {}
        return added, replaced

    def _overlapping(self, table: str, rows: pl.DataFrame) -> list[File]:
        if not (self._earlier and len(rows)):
            return []
        begins = rows.select(tables.time_of(table)[0]).to_series().to_numpy()
        since, until = int(begins.min()), int(begins.max())
        if not any(file.table == table and file.overlaps(since, until) for file in self._earlier):
            return []
        return [file for file in self._shelf.folder.files(table) if file.day != OPEN and file.overlaps(since, until)]
