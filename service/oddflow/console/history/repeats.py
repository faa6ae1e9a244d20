"""Traffic that is read again is stored once."""

import numpy as np
import polars as pl

from oddflow.common.tables import Table
from oddflow.console.history import tables
from oddflow.console.history.folder import OPEN, File, new_label
from oddflow.console.history.shelf import Files, Shelf

KEYS = {"flows": tables.IDENTITY, "seconds": ["flow", "time"], "names": ["flow", "name"]}  # or else all columns


class Repeats:
    """Only rows from the times of earlier streams are looked for, so new traffic costs no reading."""

    def __init__(self, shelf: Shelf, carried_on: pl.DataFrame | None = None) -> None:
        """Flows that are `carried_on` from a file of open ones were looked for before they went there."""
        self._shelf, self._carried_on = shelf, None if carried_on is None else carried_on.select(tables.IDENTITY)
        self._earlier = [file for file in shelf.folder.files() if file.day != OPEN]

    def without(self, table: str, rows: pl.DataFrame, shorter: list[pl.DataFrame] | None = None) -> pl.DataFrame:
        """Less those that are stored. With `shorter`, a flow that was stored cut short stays, and is noted there."""
        keys = KEYS.get(table, rows.columns)
        for file in self._holding(table, rows):
            # Only the matches, since a merged file has many times these rows.
            known = tables.read(table, [file]).join(rows.lazy().select(keys), keys, "semi", nulls_equal=True)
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
            for file in self._holding("flows", gone):
                kept = tables.read("flows", [file]).collect().join(gone, tables.IDENTITY, "anti", maintain_order="left")
                if len(kept) < file.rows:
                    replaced.append(file)
                    added |= self._shelf.file("flows", kept, new_label(file.is_flood), file.day) if len(kept) else {}
        return added, replaced

    def _holding(self, table: str, rows: pl.DataFrame) -> list[File]:
        """The files that may have some of these rows."""
        earlier = [file for file in self._earlier if file.table == table]
        if not (earlier and len(rows)):
            return []
        if table == "flows" and self._carried_on is not None and len(self._carried_on):
            rows = rows.join(self._carried_on, tables.IDENTITY, "anti")
        begins = np.sort(tables.times_of(table, rows, "first_seen"))
        starts, ends = _reach(earlier, begins)
        depths = np.bincount(starts, minlength=len(begins) + 1) - np.bincount(ends, minlength=len(begins) + 1)
        if not len(begins := begins[np.cumsum(depths)[:-1] > 0]):
            return []
        files = [file for file in self._shelf.folder.files(table) if file.day != OPEN]  # they may have been merged
        return [file for file, start, end in zip(files, *_reach(files, begins), strict=True) if start < end]


def _reach(files: list[File], times: Table) -> tuple[Table, Table]:
    """For each file, the stretch of these sorted times that lies within it."""
    return times.searchsorted([file.first for file in files]), times.searchsorted(
        [file.last for file in files], "right"
    )
