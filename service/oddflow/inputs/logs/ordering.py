"""Puts records in order of their end."""

import math
import statistics
from collections import deque
from collections.abc import Iterator
from datetime import timedelta

import numpy as np
import polars as pl

from oddflow.common.alerts import rfc3339
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS
from oddflow.common.tables import Table
from oddflow.inputs.contract import AFTER_WHOLE_FILE_MS
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.pairing import paired
from oddflow.inputs.logs.records import IN_CLOUD, NO_RECORDS, joined
from oddflow.inputs.logs.sampling import Rates
from oddflow.inputs.logs.sightings import Sightings
from oddflow.inputs.logs.ticks import Ticks

LATENESS_MS = 600_000  # meters log a flow only after its timeout, which is minutes for an idle one
FEWEST_HELD = 200_000  # records; so few cost little to hold, and a small log is then sorted whole
MOST_HELD = 600_000  # the cap on memory, for logs too busy to hold for LATENESS_MS
STEP = 100_000  # deciding after fixed numbers of records makes the order the same however they were read
PAIRING_MS = 120_000  # how much later a one-way record's mate may end: exporters cut long flows every minute or two
LIVE_LATENESS_MS = 5000  # in a followed log, prompt alerts are worth more than perfect order
COPYING_MS = 60_000  # the longest that whole files wait for others of the same time, while more keep coming
CLOUD_LATENESS_MS = 360_000  # but a cloud delivers each interface's last five minutes by themselves
CLOUD_INTERVAL_MS = 60_000  # each interface sums over minutes of its own, so two records of a flow differ by this
CLOCK_SKEW_MS = 60_000  # a record further ahead of its fellows and the wall clock is a stray, and does not set the time
LEAD_RECORDS = 15  # the latest records that tell a log's clock; enough to outvote a few strays
AHEAD_RECORDS = 1000  # a log's clock is believed to be ahead of the wall's only if so many of the latest all are
RUNS_A_STEP = 100  # a step back is looked for in each; the records between it and the next run's start are late
SHORTEST_RUN = 15  # records; a few late ones are no step back

END = pl.col("end")


class Sorter:
    """A record waits until LATENESS_MS of the log have passed and FEWEST_HELD wait with it, or until MOST_HELD do.

    One that comes after its tick has gone counts in the current tick.
    """

    def __init__(self, ledger: Ledger, batch_rows: int) -> None:
        self._ledger, self._ticks = ledger, Ticks(ledger, batch_rows)
        self._held = self._arrived = NO_RECORDS
        self._present = self._shift = 0
        self._leads: deque[int] = deque(maxlen=AHEAD_RECORDS)  # of the latest records over the wall clock
        self._middles: deque[int] = deque(maxlen=SHORTEST_RUN)  # of the latest runs
        self._live_lead: int | None = None
        self._rates = Rates()
        self._newest = 0
        self._first_came = self._last_came = 0  # by the wall clock, of the records since it last kept up
        self._sightings: Sightings | None = None  # from the first of a cloud's records on

    @property
    def until(self) -> int:
        return self._ticks.until

    def start_at(self, time: int) -> None:
        """Earlier records are late."""
        self._ticks.until = time

    def add(self, records: pl.DataFrame, wall_ms: int) -> Iterator[FlowBatch]:
        if "vantage" in records.columns and records["vantage"].count():
            records = self._without_copies(records)
        if not len(records):
            return
        self._leads.extend(end - wall_ms for end in records["end"].tail(AHEAD_RECORDS))
        self._first_came, self._last_came = self._first_came or wall_ms, wall_ms
        self._arrived = joined([self._arrived, records])
        while len(self._arrived) >= STEP:
            step, self._arrived = self._arrived[:STEP], self._arrived[STEP:]
            yield from self._take_step(step)

    def _without_copies(self, records: pl.DataFrame) -> pl.DataFrame:
        self._sightings = self._sightings or Sightings()
        reports = records.with_row_index().filter(IN_CLOUD)
        reports = reports.with_columns(pl.col("start") - CLOUD_INTERVAL_MS, observer="vantage", sampling=0)
        is_copy = np.zeros(len(records), np.bool_)
        is_copy[reports["index"].to_numpy()] = self._sightings.are_copies(reports)
        self._ledger.leave_out("duplicate", int(is_copy.sum()))
        return records.filter(~is_copy)

    def _take_step(self, step: pl.DataFrame) -> Iterator[FlowBatch]:
        self._hold(step)
        spare, excess = len(self._held) - FEWEST_HELD, max(len(self._held) - MOST_HELD, 0)
        if spare > 0:
            ends = np.partition(self._held["end"].to_numpy(), [excess, spare])
            forced = max(ends[excess], self._ticks.until) + TICK_MS if excess else 0
            yield from self._release(max(forced, min(self._present - LATENESS_MS, ends[spare])))

    def is_about_now(self) -> bool:
        return bool(self._leads) and abs(self._usual_lead()) < LATENESS_MS

    def _usual_lead(self) -> int:
        return statistics.median_low(list(self._leads)[-LEAD_RECORDS:])

    def _believable_lead(self) -> int:
        return CLOCK_SKEW_MS + (self._usual_lead() if min(self._leads, default=0) > CLOCK_SKEW_MS else 0)

    def keep_up(self, wall_ms: int, runs_on: bool = True) -> Iterator[FlowBatch]:
        """For a log that is being written: its time `runs_on` with the wall clock, even while no record comes."""
        if not runs_on and wall_ms < min(self._last_came + LIVE_LATENESS_MS, self._first_came + COPYING_MS):
            return
        self._first_came = 0
        if self._leads:
            believable = self._believable_lead()
            lead = max(lead for lead in self._leads if lead <= believable) + self._shift
            self._hold_arrived()
            self._live_lead = lead if self._live_lead is None else max(lead, self._live_lead)
            now = wall_ms + self._live_lead
            self._newest = max(self._newest, self._held.select(END.filter(END.le(now + TICK_MS)).max()).item() or 0)
            until = now - (CLOUD_LATENESS_MS if self._sightings else LIVE_LATENESS_MS)
            until = until if runs_on else min(until, self._newest + AFTER_WHOLE_FILE_MS)
            self._ledger.stale_seconds = max(wall_ms - until - LIVE_LATENESS_MS, 0) / 1000
            yield from self._release(until)

    def pause(self, wall_ms: int) -> Iterator[FlowBatch]:
        """A restart goes on from the time that this reaches, so strays from the future are left for it to read."""
        self._hold_arrived()
        self._held = self._held.filter(END.le(wall_ms + self._believable_lead() + self._shift))
        yield from self.flush()

    def flush(self) -> Iterator[FlowBatch]:
        self._hold_arrived()
        if len(self._held):
            yield from self._release(max(int(self._held["end"].to_numpy().max()), self._ticks.until) + TICK_MS)

    def _hold_arrived(self) -> None:
        if len(self._arrived):
            self._hold(self._arrived)
        self._arrived = self._arrived.clear()

    def _hold(self, records: pl.DataFrame) -> None:
        ends, size = records["end"].to_numpy(), max(STEP // RUNS_A_STEP, SHORTEST_RUN)
        # A run alone must be later than a meter's timeout explains. In a live log it just counts when it comes.
        slack = LATENESS_MS if self._live_lead is None else math.inf
        if len(ends) == STEP and np.median(ends) + self._shift < self._ticks.until:
            slack = 0  # where most are late, even a little is for good
        shifts = np.concatenate([self._shifts(ends[at : at + size], slack) for at in range(0, len(ends), size)])
        self._present = int(np.median(ends + shifts))
        self._held = joined([self._held, records.with_columns(pl.col("start", "end") + pl.Series(shifts))])
        self._rates.learn(_apart(records)[0])

    def _shifts(self, ends: Table, slack: float) -> Table:
        """A log that goes back for good is made to follow on. Counted in one tick, it would look like a flood."""
        middle, before = int(np.median(ends)), self._shift
        present = max(statistics.median_low(self._middles or [0]), self._ticks.until)
        if len(ends) >= SHORTEST_RUN and middle + before < self._ticks.until - slack:
            self._shift = present - int(np.quantile(ends, 0.1))
            by = timedelta(seconds=self._shift // 1000)
            self._ledger.report_clock(
                "the log",
                f"its time goes back at about {rfc3339(present)}, so later records are dated {by} later; "
                "give logs that cover the same time as separate files",
            )
        elif middle + before > present + LATENESS_MS and abs(middle - present) < middle + before - present:
            self._shift = 0  # its times have come back
        self._middles.append(middle + self._shift)
        return np.where(abs(ends + self._shift - present) < abs(ends + before - present), self._shift, before)

    def _release(self, time: int) -> Iterator[FlowBatch]:
        until = int(time) // TICK_MS * TICK_MS
        if until <= self._ticks.until:
            return
        if self._held["one_way"].any():
            is_near = pl.col("one_way").fill_null(False) & END.lt(until + PAIRING_MS)
            self._held = pl.concat([self._held.filter(~is_near), paired(self._held.filter(is_near))])
        due, self._held = self._held.filter(END.lt(until)), self._held.filter(END.ge(until))
        due, messages = _apart(due.sort("end", "start", maintain_order=True))
        yield from self._ticks.batches(self._rates.with_sampling(due) if len(due) else due, until, messages=messages)


def _apart(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The flows, and the messages."""
    if "message" not in records.columns:
        return records, None
    is_flow = records["message"].is_null()
    return records.filter(is_flow).drop("message", "fields", "is_answered"), records.filter(~is_flow)
