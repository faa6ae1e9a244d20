"""One stream of batches on its way into a history. Each `commit` stores what has ended with what is still open."""

import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.console.history import tables
from oddflow.console.history.assembly import Assembly, Part
from oddflow.console.history.folder import OPEN, File, Overtaken, settled
from oddflow.console.history.lease import Lease, Position
from oddflow.console.history.repeats import Repeats
from oddflow.console.history.shelf import Files, Shelf

SILENT_MS = 1_800_000  # longer than a meter waits and a cluster's sensor may be late, so the flow's end was lost
END_OF_TIME = 1 << 62
RECALLED_FILES, RECALLED_CHANNELS = 16, 50_000  # the newest, from which a worker learns its channels' applications


class Stream:
    def __init__(self, shelf: Shelf, lease: Lease, carries_on: bool) -> None:
        with tables.naming_damage(lease.files):
            still_open = tables.read("flows", lease.files).collect()
        self._shelf, self._lease, self._repeats = shelf, lease, Repeats(shelf, still_open)
        self._assembly = Assembly(still_open)
        self._assembly.flows(self._assembly.take(FlowBatch(0)))  # compiles now, and not within a stop's deadline
        self._parts: list[Part] = []
        self._clock = 0
        if carries_on:
            self._assembly.recall(settled(self._channels))
        else:
            self.end()

    @property
    def held_bytes(self) -> int:
        return self._assembly.held_bytes + sum(int(part.frame.estimated_size()) for part in self._parts)

    def take(self, batch: FlowBatch) -> None:
        self._clock = batch.until
        if len(batch.rows):
            self._assembly.take(batch)

    def end(self) -> None:
        """The flows that are open will get no more rows."""
        self._assembly.give_up(END_OF_TIME)

    def start_afresh(self) -> None:
        """What comes next may be the same traffic again."""
        self._repeats, self._assembly = Repeats(self._shelf), Assembly()

    def commit(self, position: Position) -> int:
        """Gives the number of flows that there was no room for. After an error, the rows wait for the next."""
        self._assembly.give_up(self._clock - SILENT_MS)
        parts, still_open = self._assembly.harvest()
        self._parts += parts
        dropped = settled(lambda: self._store(still_open, position))
        self._parts = []
        return sum(file.rows for file in dropped if file.table == "flows")

    def shed(self) -> int:
        """Give up the rows that wait. Gives the number of flows."""
        parts, self._parts = self._parts, []
        return sum(len(part.frame) for part in parts if part.table == "flows")

    def _store(self, still_open: pl.DataFrame, position: Position) -> list[File]:
        shorter: list[pl.DataFrame] = []
        added: Files = {}
        for table, is_surplus, frame in self._parts:
            added |= self._shelf.files(table, self._repeats.without(table, frame, shorter), is_surplus)
        rewritten, replaced = self._repeats.rewritten(shorter)
        still_open = self._repeats.without("flows", still_open)
        own = self._shelf.file("flows", still_open, self._lease.label(position), OPEN)
        try:
            dropped = self._shelf.store(added | rewritten | own, [*replaced, *self._lease.files])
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
