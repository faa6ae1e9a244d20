"""Holds the channels' readings until their five minutes are over, and they are ranked together."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oddflow.anomaly.ranking import latest_of
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import ROW, SHARE
from oddflow.common.saved import part_of
from oddflow.common.sorting import fairly_chosen
from oddflow.common.tables import Table, conformed
from oddflow.site.channel import CHANNEL
from oddflow.windows.scopes import MEDIUM, PANES_MS

ROUND_MS = PANES_MS[MEDIUM]
MAX_CHANNELS, MAX_OF_A_HOST = 8192, 256  # in a round; the busiest are kept
TABLES = {"channels": CHANNEL, "shares": SHARE}


def channels_of(readings: FlowBatch) -> Table:
    return readings.table("channels", CHANNEL)


def events_of(channels: Table) -> Table:
    """Its connections, or the messages within them."""
    events: Table = np.maximum(channels["contacts"], channels["beats"])
    return events


class Rounds:
    """Readings are batches with one row for each record of the table `channels`."""

    def __init__(self) -> None:
        self._waiting: list[FlowBatch] = []
        self._taken = FlowBatch(0)
        self._sensors: tuple[str, ...] = ()

    def note(self, batch: FlowBatch) -> None:
        self._sensors = batch.sensors or self._sensors
        if len(places := channels_of(batch)["row"]):
            tables = {name: batch.tables[name] for name in TABLES if name in batch.tables}
            self._waiting.append(replace(batch, tables=tables).select(places))

    @property
    def next_end(self) -> int | None:
        return -(-int(self._waiting[0].rows["tick"][0]) // ROUND_MS) * ROUND_MS if self._waiting else None

    def take(self, end: int) -> FlowBatch:
        """The latest reading of each channel in the round that ends then."""
        due = []
        while self._waiting and self._waiting[0].rows["tick"][0] <= end:
            part, rest = self._waiting.pop(0).split_at(end)
            due.append(part)
            if len(rest.rows):
                self._waiting.insert(0, rest)
        self._taken = _thinned(FlowBatch.joined(due, end))
        return replace(self._taken, sensors=self._sensors)

    def recent(self, tick: int) -> FlowBatch:
        """The latest reading of each channel in the five minutes up to then."""
        parts = [part.split_at(tick)[0].split_at(tick - ROUND_MS)[1] for part in (self._taken, *self._waiting)]
        return _thinned(FlowBatch.joined(parts, tick))

    def thin(self) -> None:
        """Only once every round that is over has been taken. It drops nothing that `take` would keep."""
        if len(self._waiting) > 256 or sum(len(part.rows) for part in self._waiting) > 4 * MAX_CHANNELS:
            self._waiting = [_thinned(FlowBatch.joined(self._waiting, 0))]

    def clear(self) -> None:
        self._waiting, self._taken = [], FlowBatch(0)

    def snapshot(self) -> dict[str, Table]:
        parts = {"waiting": _thinned(FlowBatch.joined(self._waiting, 0)), "taken": self._taken}
        return {
            f"{name}/{table}": array
            for name, part in parts.items()
            for table, array in {"rows": part.rows, **part.tables}.items()
        }

    def restore(self, saved: Mapping[str, Table]) -> None:
        self._taken = _restored(part_of(saved, "taken"))
        self.note(_restored(part_of(saved, "waiting")))


def _restored(saved: Mapping[str, Table]) -> FlowBatch:
    tables = {name: conformed(saved[name], dtype) for name, dtype in TABLES.items() if name in saved}
    return FlowBatch(0, conformed(saved["rows"], ROW), tables)


def _thinned(readings: FlowBatch) -> FlowBatch:
    channels = channels_of(readings)
    latest = latest_of(channels["key"])
    kept = fairly_chosen(channels["client"][latest], channels["contacts"][latest], MAX_OF_A_HOST, MAX_CHANNELS)
    return readings.select(np.sort(latest[kept]))
