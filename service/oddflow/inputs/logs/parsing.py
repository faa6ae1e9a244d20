"""From one log's bytes to records, with every line accounted for."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from oddflow.common.errors import OddflowError
from oddflow.inputs.files import MAX_HEAD_BYTES, why_not_traffic
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.json_cells import BROKEN
from oddflow.inputs.logs.layouts import Layout, find_layout
from oddflow.inputs.logs.lines import stretches
from oddflow.inputs.logs.local_time import RepeatedHour
from oddflow.inputs.logs.records import NO_RECORDS, Format, joined, to_records
from oddflow.inputs.logs.telling import to_messages

MAX_LINE_BYTES = 1 << 20  # no record comes near; a file without line ends must not be held whole


class Part(NamedTuple):
    """What some of a table's rows gave."""

    records: pl.DataFrame
    places: pl.Series
    sound_places: pl.Series  # of the records
    fault: tuple[int, str] | None  # the first, with its place


def _sound_part(records: pl.DataFrame, places: pl.Series, cells: Cells) -> Part:
    fault = cells.first_fault and (places[cells.first_fault[0]], cells.first_fault[1])
    return Part(records.filter(~cells.faulty), places, places.filter(~cells.faulty), fault)


def _distinct(places: list[pl.Series]) -> int:
    return pl.concat(places).n_unique() if places else 0


class LogParser:
    """Takes a log's bytes in pieces of any size."""

    def __init__(self, name: str, ledger: Ledger) -> None:
        self._name, self._ledger = name, ledger
        self._layout: Layout | None = None
        self._unread = b""
        self._in_long_line = False
        self._repeated_hour = RepeatedHour()
        self.read = self.used = 0

    @property
    def why_useless(self) -> str:
        advice = self._layout and self._layout.format.if_useless
        return "none of its entries is a flow, or anything else of use" + (f"; {advice}" if advice else "")

    @property
    def unread_bytes(self) -> int:
        return len(self._unread)

    def resume(self, head: bytes) -> None:
        """Learn the layout from a log's start, which was counted in an earlier run. The next piece begins a record."""
        ledger, self._ledger = self._ledger, Ledger()
        try:
            self.feed(head)
        finally:
            self._ledger, self._unread, self._in_long_line = ledger, b"", False

    def last_line(self) -> pl.DataFrame:
        """The record that lacks only its line's end. Anything less stays unread, since its writer may yet go on."""
        ledger, trial, unread, read, used = self._ledger, Ledger(), self._unread, self.read, self.used
        self._ledger, records = trial, NO_RECORDS
        with suppress(OddflowError):
            records = self.feed(b"", at_end=True)
        self._ledger = ledger
        if not trial.used or (self._layout and self._layout.lacks_cells(unread)):
            self._unread, self.read, self.used = unread, read, used
            return NO_RECORDS
        ledger.read, ledger.used = ledger.read + trial.read, ledger.used + trial.used
        ledger.ignored += trial.ignored
        return records

    def feed(self, piece: bytes, at_end: bool = False) -> pl.DataFrame:
        text = self._unread + piece
        if self._layout is None:
            self._layout = find_layout(text[:MAX_HEAD_BYTES] + b"\n" * (at_end and b"\r" not in text))
            if self._layout is None:
                if len(text) >= MAX_HEAD_BYTES or (at_end and text.strip() and not self._ledger.stopping):
                    self._unread = b""
                    raise OddflowError(why_not_traffic(self._name, text))
                self._unread = text
                return NO_RECORDS
            text = text.removeprefix(codecs.BOM_UTF8)
        layout, record_end = self._layout, self._layout.record_end
        if self._in_long_line:
            _, found, text = text.partition(record_end)
            self._in_long_line = not found
        last_end = text.rfind(record_end)
        whole = len(text) if at_end and not self._ledger.stopping else (last_end + len(record_end)) * (last_end >= 0)
        text, self._unread = text[:whole].rstrip(b"\x1a"), text[whole:]
        tables = (table for stretch in stretches(text, record_end) for table in layout.tables(stretch))
        parts = [self._convert(layout, table) for table in tables if len(table)]
        if len(self._unread) > MAX_LINE_BYTES:
            self._unread, self._in_long_line = b"", True
            self._count(1, 1, (0, f"it is longer than {MAX_LINE_BYTES >> 20} MiB"))
        return joined(parts)

    def _convert(self, layout: Layout, table: pl.DataFrame) -> pl.DataFrame:
        log_format, read = layout.format, len(table)
        table, parts = table.with_row_index("place"), []
        if log_format.others and (is_other := log_format.others(Cells(table, self._name)) & ~table[BROKEN]).any():
            parts = list(self._messages(log_format, table.filter(is_other)))
            table = table.filter(~is_other)
        if len(table):
            parts.append(self._flows(log_format, table))
        # One entry can give several messages.
        taken = len(table) if len(table) == read else _distinct([part.places for part in parts])
        used = len(parts[0].records) if len(table) == read else _distinct([part.sound_places for part in parts])
        self._count(read, taken - used, min(filter(None, (part.fault for part in parts)), default=None))
        self._ledger.ignored[log_format.others_reason] += read - taken
        self.used += used
        self._ledger.used += used
        if len(parts) == bool(len(table)):
            return joined([part.records for part in parts])
        in_order = pl.concat([part.sound_places for part in parts]).to_numpy().argsort(kind="stable")
        return pl.concat([NO_RECORDS, *(part.records for part in parts)], how="diagonal")[in_order]

    def _flows(self, log_format: Format, table: pl.DataFrame) -> Part:
        cells = Cells(table, self._name)
        cells.reject(table[BROKEN], lambda _: f"it is no whole {log_format.name} record")
        part = _sound_part(to_records(log_format.convert(cells)), table["place"], cells)
        return part._replace(records=self._repeated_hour.unfolded(part.records)) if cells.has_local_times else part

    def _messages(self, log_format: Format, table: pl.DataFrame) -> Iterator[Part]:
        everything = Cells(table, self._name)
        for telling in log_format.tellings:
            if any(table[name].count() for name in telling.columns if name in table.columns):
                own = table.filter(telling.chooses(everything))
                if len(own):
                    cells = Cells(own, self._name)
                    yield _sound_part(to_messages(telling.message, telling.convert(cells)), own["place"], cells)

    def _count(self, read: int, malformed: int, fault: tuple[int, str] | None) -> None:
        if fault:
            self._ledger.report(self._name, f"record {self.read + fault[0] + 1:,} is unreadable: {fault[1]}")
        self.read += read
        self._ledger.read += read
        self._ledger.ignored["malformed"] += malformed
