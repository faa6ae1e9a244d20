"""One stream of batches on its way into a history. Each `commit` stores what has ended with what is still open."""

from collections.abc import Iterable

import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.console.history import tables
from oddflow.console.history.assembly import Assembly
from oddflow.console.history.folder import OPEN, File, Overtaken, settled
from oddflow.console.history.lease import Lease, Position
from oddflow.console.history.repeats import Repeats
from oddflow.console.history.shelf import Files, Shelf

SILENT_MS = 1_800_000  # longer than a meter waits and a cluster's sensor may be late, so the flow's end was lost
PACK_BYTES = 32 << 20  # of flows and records, which are then held as Parquet, in a tenth of that
END_OF_TIME = 1 << 62
RECALLED_FILES, RECALLED_CHANNELS = 16, 50_000  # the newest, from which a worker learns its channels' applications


class Stream:
    def __init__(self, shelf: Shelf, lease: Lease, carries_on: bool) -> None:
        with tables.naming_damage(lease.files):
            still_open = tables.read("flows", lease.files).collect()
        self._shelf, self._lease, self._repeats = shelf, lease, Repeats(shelf, still_open)
        self._assembly = Assembly(still_open)
        self._assembly.flows(self._assembly.take(FlowBatch(0)))  # compiles now, and not within a stop's deadline
        self._packed: Files = {}
        self._shorter: list[pl.DataFrame] = []  # stored flows that were cut short, and are packed whole
        self._clock = 0
        if carries_on:
            self._assembly.recall(settled(self._channels))
        else:
            self.end()

    @property
    def held_bytes(self) -> int:
        return self._assembly.held_bytes + sum(len(content.parquet) for content in self._packed.values())

    def take(self, batch: FlowBatch) -> None:
        self._clock = batch.until
        if len(batch.rows):
            self._assembly.take(batch)
        if self._assembly.held_bytes > PACK_BYTES:
            settled(self._pack)

    def end(self) -> None:
        """The flows that are open will get no more rows."""
        self._assembly.give_up(END_OF_TIME)

    def start_afresh(self) -> None:
        """What comes next may be the same traffic again."""
        self._repeats, self._assembly = Repeats(self._shelf), Assembly()

    def commit(self, position: Position) -> int:
        """Gives the number of flows that there was no room for. After an error, the rows wait for the next."""
        settled(self._pack)
        dropped = settled(lambda: self._store(position))
        self._packed, self._shorter = {}, []
        return _flows_in(dropped)

    def shed(self) -> int:
        """Give up the rows that wait. Gives the number of flows."""
        packed, self._packed, self._shorter = self._packed, {}, []
        return _flows_in(packed) + self._assembly.sweep()

    def _pack(self) -> None:
        """All or nothing."""
        self._assembly.give_up(self._clock - SILENT_MS)
        packed, shorter = dict(self._packed), list(self._shorter)
        for table, is_surplus, frame in self._assembly.complete():
            packed |= self._shelf.files(table, self._repeats.without(table, frame, shorter), is_surplus)
        self._packed, self._shorter = packed, shorter
        self._assembly.sweep()

    def _store(self, position: Position) -> list[File]:
        rewritten, replaced = self._repeats.rewritten(self._shorter)
        own: Files = {}
        for frame in self._assembly.still_open():
            own |= self._shelf.file("flows", self._repeats.without("flows", frame), self._lease.label(position), OPEN)
        try:
            dropped = self._shelf.store(self._packed | rewritten | own, [*replaced, *self._lease.files])
        except Overtaken:
            if self._lease.is_held():  # another worker merged what was to be replaced
                raise FileNotFoundError from None
            raise
        self._lease.files, self._lease.position = list(own), position
        return dropped

    def _channels(self) -> pl.DataFrame:
        files = sorted(
            (file for file in self._shelf.folder.files("flows") if not file.is_flood), key=lambda file: file.last
        )
        channel = [*tables.HALVES, "dst_port", "protocol"]
        named = tables.read("flows", files[-RECALLED_FILES:]).filter(pl.col("application").is_not_null())
        named = named.select(*channel, "last_seen", "application", "server_name").unique(channel, keep="last")
        return named.top_k(RECALLED_CHANNELS, by="last_seen").collect(engine="streaming")


def _flows_in(files: Iterable[File]) -> int:
    return sum(file.rows for file in files if file.table == "flows")
