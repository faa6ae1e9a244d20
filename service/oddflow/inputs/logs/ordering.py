"""Puts records in order of their end, and cuts them into ticks."""

import statistics
from collections import deque
from collections.abc import Iterator

import numpy as np
import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.pairing import paired
from oddflow.inputs.logs.records import RECORD, to_batch
from oddflow.inputs.logs.states import with_states

LATENESS_MS = 600_000  # meters log a flow only after its timeout, which is minutes for an idle one
FEWEST_HELD = 200_000  # records; so few cost little to hold, and a small log is then sorted whole
MOST_HELD = 600_000  # the cap on memory, for logs too busy to hold for LATENESS_MS
STEP = 100_000  # deciding after fixed numbers of records makes the order the same however they were read
PAIRING_MS = 120_000  # how much later a one-way record's mate may end: exporters cut long flows every minute or two
LIVE_LATENESS_MS = 5000  # in a followed log, prompt alerts are worth more than perfect order
CLOCK_SKEW_MS = 60_000  # a record further ahead of its fellows and the wall clock is a stray, and does not set the time
LEAD_RECORDS = 15  # the latest records that tell a log's clock; enough to outvote a few strays

END = pl.col("end")


class Sorter:
    """A record waits until LATENESS_MS of the log have passed and FEWEST_HELD wait with it, or until MOST_HELD do.

    One that comes after its tick has gone counts in the current tick.
    """

    def __init__(self, ledger: Ledger, batch_rows: int) -> None:
        self._ledger, self._batch_rows = ledger, batch_rows
        self._held = self._arrived = RECORD.to_frame()
        self._until = self._present = self._shift = 0
        self._leads: deque[int] = deque(maxlen=LEAD_RECORDS)  # of the latest records over the wall clock
        self._live_lead: int | None = None

    def add(self, records: pl.DataFrame, wall_ms: int) -> Iterator[FlowBatch]:
        self._leads.extend(end - wall_ms for end in records["end"].tail(LEAD_RECORDS))
        self._arrived = pl.concat([self._arrived, records])
        while len(self._arrived) >= STEP:
            step, self._arrived = self._arrived[:STEP], self._arrived[STEP:]
            yield from self._take_step(step)

    def _take_step(self, step: pl.DataFrame) -> Iterator[FlowBatch]:
        early, middle = (int(time) for time in np.quantile(step["end"].to_numpy(), [0.01, 0.5]))
        if middle + self._shift < self._until:
            # The log has gone back for good. Counting all that follows in one tick would look like a flood.
            self._shift = max(self._present, self._until) - early
        self._present = middle + self._shift
        self._hold(step)
        spare, excess = len(self._held) - FEWEST_HELD, max(len(self._held) - MOST_HELD, 0)
        if spare > 0:
            ends = np.partition(self._held["end"].to_numpy(), [excess, spare])
            forced = max(ends[excess], self._until) + TICK_MS if excess else 0
            yield from self._release(max(forced, min(self._present - LATENESS_MS, ends[spare])))

    def is_about_now(self) -> bool:
        return bool(self._leads) and abs(statistics.median(self._leads)) < LATENESS_MS

    def keep_up(self, wall_ms: int) -> Iterator[FlowBatch]:
        """For a log that is being written: its time runs on with the wall clock, even while no record comes."""
        if self._leads:
            believable = max(statistics.median_low(self._leads), 0) + CLOCK_SKEW_MS
            lead = max(lead for lead in self._leads if lead <= believable) + self._shift
            self._live_lead = lead if self._live_lead is None else max(lead, self._live_lead)
            self._ledger.stale_seconds = max(-self._live_lead, 0) / 1000
            self._hold_arrived()
            yield from self._release(wall_ms + self._live_lead - LIVE_LATENESS_MS)

    def flush(self) -> Iterator[FlowBatch]:
        self._hold_arrived()
        if len(self._held):
            yield from self._release(max(int(self._held["end"].to_numpy().max()), self._until) + TICK_MS)

    def _hold_arrived(self) -> None:
        self._hold(self._arrived)
        self._arrived = self._arrived.clear()

    def _hold(self, records: pl.DataFrame) -> None:
        self._held = pl.concat([self._held, records.with_columns(pl.col("start", "end") + self._shift)])

    def _release(self, time: int) -> Iterator[FlowBatch]:
        until = int(time) // TICK_MS * TICK_MS
        if until <= self._until:
            return
        if self._held["one_way"].any():
            is_near = pl.col("one_way").fill_null(False) & END.lt(until + PAIRING_MS)
            self._held = pl.concat([self._held.filter(~is_near), paired(self._held.filter(is_near))])
        due, self._held = self._held.filter(END.lt(until)), self._held.filter(END.ge(until))
        if len(due):
            due = with_states(due.sort("end", "start", maintain_order=True))
        ticks = np.maximum(due["end"].to_numpy() // TICK_MS * TICK_MS, self._until) + TICK_MS
        due, start = due.with_columns(tick=ticks), 0
        while self._until < until:
            end = len(ticks)
            if end > start + self._batch_rows:
                end = int(np.searchsorted(ticks, ticks[start + self._batch_rows - 1], "right"))
            self._until = until if end == len(ticks) else int(ticks[end - 1])
            yield to_batch(due[start:end], self._until, self._ledger.flows) if end > start else FlowBatch(until)
            self._ledger.flows += end - start
            start = end
