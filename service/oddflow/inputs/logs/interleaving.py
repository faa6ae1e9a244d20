"""Merges logs that cover the same time, in an order that does not depend on how much of each is read at once."""

from collections.abc import Sequence
from itertools import groupby

import polars as pl

from oddflow.common.tables import Table
from oddflow.inputs.logs.records import NO_RECORDS, joined

RUN = 1000  # records of one log that stay together
SAMPLED = 15  # a run's time is the earliest of its first few, since a quiet log's run lasts for hours


def time_of(ends: Table) -> int:
    return int(min(ends[:SAMPLED].tolist(), default=0))


class Lane:
    """One log's records that wait for their turn. No run that is still to come is earlier than `time`."""

    def __init__(self, time: int) -> None:
        self.time, self._records = time, NO_RECORDS
        self.runs: list[tuple[int, int]] = []  # the time and the length of each

    def add(self, records: pl.DataFrame, *, is_all: bool) -> None:
        """If it `is_all` that there is for now, the last run is short."""
        self._records = joined([self._records, records])
        ends = self._records["end"].to_numpy()
        for start in range(sum(length for _, length in self.runs), len(ends) - (0 if is_all else RUN - 1), RUN):
            self.time = max(self.time, time_of(ends[start:]))
            self.runs.append((self.time, min(RUN, len(ends) - start)))

    def take(self, runs: int) -> pl.DataFrame:
        count, self.runs = sum(length for _, length in self.runs[:runs]), self.runs[runs:]
        taken, rest = self._records[:count], self._records[count:]
        self._records = rest if len(rest) else NO_RECORDS
        return taken


def in_turn(lanes: Sequence[Lane], slowest: Lane | None) -> pl.DataFrame:
    """The runs that go before any that the slowest lane has yet to bring."""
    runs = sorted((time, place) for place, lane in enumerate(lanes) for time, _ in lane.runs)
    if slowest:
        limit = slowest.time, lanes.index(slowest)
        runs = [run for run in runs if run <= limit]
    return joined([lanes[place].take(len(list(own))) for place, own in groupby(runs, lambda run: run[1])])
