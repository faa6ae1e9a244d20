"""When each record counts. Exporters report a flow seconds or minutes after its end, and some do so in bursts.

Time runs with this machine's clock. A record keeps its own times, and counts soon after it comes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FIN, RST, TICK_MS
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.ordering import MOST_HELD
from oddflow.inputs.logs.pairing import paired
from oddflow.inputs.logs.records import RECORD, column, sent
from oddflow.inputs.logs.sightings import Sightings
from oddflow.inputs.logs.ticks import Ticks

LAG_MS = 3000  # behind the clock, which gives a one-way record's mate two seconds to come
CLOSED_WAIT_MS = 20_000  # routers report a side that closes at once, and the other after 15 s of silence
FURTHEST_AHEAD_MS, FURTHEST_BEHIND_MS = 5000, 86_400_000  # of its arrival; a record that ends beyond is misdated
BURST_MS = 3000  # a burst follows a silence of this length, and is over within it
LONGEST_SPREAD_MS = 600_000  # of a burst, however long the silence before it
LONGEST_HOLE_MS = 5000  # a longer time without records is left out when a burst is spread
MOST_IN_ALL = 3 * MOST_HELD  # records leave only as a second ends, and one second can bring millions
NO_RECORDS = RECORD.to_frame().with_columns(sampling=pl.lit(0, pl.UInt32), due=pl.lit(0, pl.Int64)).clear()


class Pace(NamedTuple):
    last_records: int
    burst_began: int
    silence: int  # before that burst


class Schedule:
    def __init__(self, ledger: Ledger, batch_rows: int) -> None:
        self._ledger, self._ticks, self._sightings = ledger, Ticks(ledger, batch_rows), Sightings()
        self._whole = self._single = NO_RECORDS
        self._paces: dict[int, Pace] = {}  # by sender

    def add(self, records: pl.DataFrame, now: int, at_own_times: bool = False) -> None:
        room = MOST_IN_ALL - len(self._whole) - len(self._single)
        self._ledger.leave_out("too_many_records", max(len(records) - room, 0))
        records = _dated(records.head(room), now)
        is_copy = self._sightings.are_copies(records)
        self._ledger.leave_out("duplicate", int(is_copy.sum()))
        records = records.filter(~is_copy)
        bursts = self._bursts(records["sender"].unique().to_list(), now)
        records = records.with_columns(due="end") if at_own_times else _with_due(records, now, bursts)
        records = records.select(NO_RECORDS.columns)
        halves = paired(pl.concat([self._single, records.filter("one_way")]))
        halves = halves.with_columns(due=pl.max_horizontal("due", "end"))
        self._single = halves.filter("one_way")
        self._whole = pl.concat([self._whole, *(each.filter(~column("one_way")) for each in (records, halves))])

    def _bursts(self, senders: list[int], now: int) -> dict[int, int]:
        """The senders that are in a burst, with the silence before it."""
        self._paces = {key: pace for key, pace in self._paces.items() if now - pace.last_records < LONGEST_SPREAD_MS}
        for sender in senders:
            last, began, silence = self._paces.get(sender, (now - LONGEST_SPREAD_MS, 0, 0))
            self._paces[sender] = Pace(now, now, now - last) if now - last >= BURST_MS else Pace(now, began, silence)
        return {key: self._paces[key].silence for key in senders if now - self._paces[key].burst_began < BURST_MS}

    def release(self, now: int) -> Iterator[FlowBatch]:
        awaits_mate = column("one_way") & sent("up", FIN | RST) & (column("sampling") == 0)
        ready = pl.max_horizontal("due", pl.when(awaits_mate).then(column("end") + CLOSED_WAIT_MS))
        until = limit = (now - LAG_MS) // TICK_MS * TICK_MS
        if (excess := len(self._whole) + len(self._single) - MOST_HELD) > 0:
            times = np.concatenate([each.select(ready).to_series().to_numpy() for each in (self._whole, self._single)])
            limit = max(until, int(np.partition(times, excess)[excess]) + 1)
            until = max(until, self._ticks.until + TICK_MS) if until + LAG_MS > self._ticks.until else until
        return self._release(ready < limit, until)

    def flush(self) -> Iterator[FlowBatch]:
        dues = [each["due"].to_numpy().max(initial=self._ticks.until) for each in (self._whole, self._single)]
        if len(self._whole) or len(self._single):
            yield from self._release(pl.lit(True), int(max(dues)) // TICK_MS * TICK_MS + TICK_MS)

    def _release(self, is_ready: pl.Expr, until: int) -> Iterator[FlowBatch]:
        if until > self._ticks.until:
            due = pl.concat([self._whole.filter(is_ready), self._single.filter(is_ready)])
            self._whole, self._single = self._whole.filter(~is_ready), self._single.filter(~is_ready)
            due = due.with_columns(column("due").clip(upper_bound=until - 1))
            yield from self._ticks.batches(due.sort("due", "end", "start", maintain_order=True), until, by="due")


def _dated(records: pl.DataFrame, now: int) -> pl.DataFrame:
    """By this machine's clock. Records that are still misdated keep their spacing, and the newest ends now."""
    records = records.with_columns(column("start", "end") + column("offset").last().over("session"))
    end = column("end")
    side = (end > now + FURTHEST_AHEAD_MS).cast(pl.Int8) - (end < now - FURTHEST_BEHIND_MS).cast(pl.Int8)
    if not records.select((side != 0).any()).item():
        return records
    records = records.with_columns(side=side)
    shift = pl.when(column("side") != 0).then(now - end.max().over("session", "side")).otherwise(0)
    shift = pl.max_horizontal(shift, now - FURTHEST_BEHIND_MS - end)
    return records.with_columns(start=(column("start") + shift).clip(0), end=end + shift)


def _with_due(records: pl.DataFrame, now: int, bursts: dict[int, int]) -> pl.DataFrame:
    """A minute of records in one tick would look like a flood, so a burst is spread over the time that it took."""
    records = records.with_columns(due=column("end").clip(now - TICK_MS))
    if not bursts:
        return records
    records = records.sort("end", maintain_order=True)
    steps = column("end").clip(upper_bound=now - TICK_MS).diff().fill_null(0).clip(upper_bound=LONGEST_HOLE_MS)
    silence = column("sender").replace_strict(bursts, default=1, return_dtype=pl.Int64)
    return records.with_columns(due=pl.max_horizontal("due", now - TICK_MS + steps.cum_sum().over("sender") % silence))
