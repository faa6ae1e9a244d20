"""From one log's bytes to records, with every line accounted for."""

import codecs

import polars as pl

from oddflow.common.errors import OddflowError
from oddflow.inputs.files import MAX_HEAD_BYTES, why_not_traffic
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.layouts import BROKEN, Layout, find_layout
from oddflow.inputs.logs.lines import stretches
from oddflow.inputs.logs.local_time import RepeatedHour
from oddflow.inputs.logs.records import RECORD, to_records

MAX_LINE_BYTES = 1 << 20  # no record comes near; a file without line ends must not be held whole
NO_RECORDS = RECORD.to_frame()


class LogParser:
    """Takes a log's bytes in pieces of any size."""

    def __init__(self, name: str, ledger: Ledger) -> None:
        self._name, self._ledger = name, ledger
        self._layout: Layout | None = None
        self._unread = b""
        self._in_long_line = False
        self._repeated_hour = RepeatedHour()
        self.read = self.used = 0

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
        whole = len(text) if at_end and not self._ledger.stopping else text.rfind(record_end) + 1
        text, self._unread = text[:whole].rstrip(b"\x1a"), text[whole:]
        tables = (table for stretch in stretches(text, record_end) for table in layout.tables(stretch))
        parts = [self._convert(layout, table) for table in tables if len(table)]
        if len(self._unread) > MAX_LINE_BYTES:
            self._unread, self._in_long_line = b"", True
            self._count(1, 1, (0, f"it is longer than {MAX_LINE_BYTES >> 20} MiB"))
        return pl.concat(parts) if parts else NO_RECORDS

    def _convert(self, layout: Layout, table: pl.DataFrame) -> pl.DataFrame:
        log_format, read = layout.format, len(table)
        table = table.with_row_index("place")
        if log_format.others:
            table = table.filter(~log_format.others(Cells(table, self._name)))
            self._ledger.ignored[log_format.others_reason] += read - len(table)
        cells = Cells(table, self._name)
        cells.reject(table[BROKEN], lambda _: f"it is no whole {log_format.name} record")
        records = to_records(log_format.convert(cells)).filter(~cells.faulty)
        fault = cells.first_fault and (table["place"][cells.first_fault[0]], cells.first_fault[1])
        self._count(read, len(table) - len(records), fault)
        self.used += len(records)
        self._ledger.used += len(records)
        return self._repeated_hour.unfolded(records) if cells.has_local_times else records

    def _count(self, read: int, malformed: int, fault: tuple[int, str] | None) -> None:
        if fault:
            self._ledger.report(self._name, f"record {self.read + fault[0] + 1:,} is unreadable: {fault[1]}")
        self.read += read
        self._ledger.read += read
        self._ledger.ignored["malformed"] += malformed
