"""From datagrams to batches, at the times that it is told."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS
from oddflow.common.health import ExporterStatus
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.ordering import MOST_HELD
from oddflow.inputs.netflow import Collecting
from oddflow.inputs.netflow.datagrams import Decoder
from oddflow.inputs.netflow.schedule import Schedule

FIRST_BURST_MS = 10_000  # the longest that the first records are gathered for, to learn where time begins
NOTED_CLOCK_ERROR_SECONDS = 60  # a smaller one is corrected without a warning
NOTED_LOSS = 0.001  # of what an exporter sent; UDP loses a little anywhere


class Collection:
    def __init__(self, collecting: Collecting, ledger: Ledger, batch_rows: int) -> None:
        self._ledger, self._decoder, self._schedule = ledger, Decoder(collecting, ledger), Schedule(ledger, batch_rows)
        self.take = self._decoder.take
        self._awaits_first = collecting.is_first_run
        self._first: list[pl.DataFrame] = []
        self._first_came = self._tick = 0

    def advance(self, now: int) -> Iterator[FlowBatch]:
        """A batch or more each second."""
        if now // TICK_MS == self._tick and self._decoder.records_in_hand < MOST_HELD:
            return
        self._tick, records = now // TICK_MS, self._decoder.records(now)
        self._decoder.exporters.tend(now)
        if self._awaits_first and not self._has_first_burst(records, now):
            yield FlowBatch(0)
        else:
            self._add(records, now)
            yield from self._schedule.release(now)
        self._report(now)

    def finish(self, now: int) -> Iterator[FlowBatch]:
        self._add(self._decoder.records(now), now)
        self._decoder.exporters.give_up_waiting(now + 1)
        self._report(now)
        yield from self._schedule.flush()

    def _has_first_burst(self, records: list[pl.DataFrame], now: int) -> bool:
        is_over = not records
        self._first_came = self._first_came if self._first else now
        self._first += records
        records.clear()
        is_enough = now - self._first_came >= FIRST_BURST_MS or sum(map(len, self._first)) >= MOST_HELD
        return bool(self._first) and (is_over or is_enough)

    def _add(self, records: list[pl.DataFrame], now: int) -> None:
        if records := self._first + records:
            self._schedule.add(pl.concat(records), now, at_own_times=self._awaits_first)
        self._first, self._awaits_first = [], False

    def _report(self, now: int) -> None:
        before = {each.address: each for each in self._ledger.exporters}
        exporters = [_never_less(each.status(now), before) for each in self._decoder.exporters]
        self._ledger.exporters = exporters
        waiting = [each.address for each in exporters if each.waiting_sets]
        wrong = [
            f"{each.address} is {timedelta(seconds=round(abs(error)))} {'ahead' if error > 0 else 'behind'}"
            for each in exporters
            if abs(error := each.clock_error_seconds) >= NOTED_CLOCK_ERROR_SECONDS
        ]
        lossy = [
            each.address
            for each in exporters
            if each.missed_records > NOTED_LOSS * each.records or each.missed_datagrams > NOTED_LOSS * each.datagrams
        ]
        for cause, found, words in (
            ("templates", waiting, "records from {} wait for their templates. Have them sent every minute."),
            ("clocks", wrong, "the clock of {}, so records are dated by this machine's."),
            ("gaps", lossy, "the sequence numbers of {} have gaps, so some records were lost on the way."),
        ):
            others = f" (and {len(found) - 1:,} more)" if found[1:] else ""
            self._ledger.note_limit(cause, words.format(found[0] + others) if found else None)


def _never_less(status: ExporterStatus, before: dict[str, ExporterStatus]) -> ExporterStatus:
    """A datagram that was only overtaken is taken off what was missed, but a counter may not fall."""
    last = before.get(status.address, status)
    return replace(
        status,
        missed_records=max(status.missed_records, last.missed_records),
        missed_datagrams=max(status.missed_datagrams, last.missed_datagrams),
    )
