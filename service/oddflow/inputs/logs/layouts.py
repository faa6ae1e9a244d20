"""How a log's text is laid out, told from its first lines, and how whole lines of it become cells."""

import codecs
import csv
import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, Protocol

import polars as pl

from oddflow.common.text import plain_name
from oddflow.inputs import INPUTS
from oddflow.inputs.logs import LogType
from oddflow.inputs.logs.json_cells import BROKEN, ROW_END, Objects
from oddflow.inputs.logs.lines import stretches
from oddflow.inputs.logs.records import Format

SEPARATORS = "\t,;|"
HEADER_WITHIN_LINES = 100  # room for a title and comments; looking further would slow the search of a folder
EXAMPLE_WITHIN_LINES = 2000  # Zeek's other logs may come first in one JSON stream
LONGEST_KEY = 100  # of a column in JSON, with those of the objects around it
MAX_COLUMNS = 1000  # no flow log comes near, and each column costs memory in every row

ZEEK_FIELDS = b"#fields"
INDENTED, PACKED_ARRAY = re.compile(rb"\s*(?:\[\s*[\r\n]([ \t]*))?\{[ \t]*[\r\n]"), re.compile(rb'\s*\[\{("\w+":)( ?)')
FLAT_ARRAY = re.compile(rb"\s*\[\s*\{[^{}]*\}")


class Layout(Protocol):
    format: Format
    record_end: bytes

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        """One row for each record in `text`, with BROKEN and the format's columns as text."""

    def lacks_cells(self, line: bytes) -> bool:
        """Whether a line that `tables` takes for a record may be only the start of one."""
        return False


@cache
def _formats() -> list[Format]:
    return [each.load_format() for each in INPUTS if isinstance(each, LogType) and each.load_format]


@lru_cache(maxsize=1)  # each type of log asks in turn
def format_of(head: bytes) -> Format | None:
    layout = find_layout(head)
    return layout.format if layout else None


def find_layout(head: bytes) -> Layout | None:
    head = head.removeprefix(codecs.BOM_UTF8)
    if own := next(filter(None, (each.find_layout(head) for each in _formats())), None):
        return own
    if head.lstrip().startswith((b"{", b"[")):
        return _json_layout(head)
    record_end = b"\n" if b"\n" in head else b"\r"
    for line in head.split(record_end, HEADER_WITHIN_LINES)[:-1]:
        for each in _formats():
            if each.aligned_text and re.match(each.aligned_text[0], line):
                return AlignedText(each, each.aligned_text[1])
        for separator in SEPARATORS:
            names = _header_names(line, separator)
            if log_format := next((each for each in _formats() if each.fits(set(names))), None):
                return Delimited(log_format, separator, record_end, line)
            for each in _formats():
                if header := each.implied_header(names):
                    return Delimited(each, separator, record_end, separator.join(header).encode(), implied=True)
    return _json_layout(head)


def first_names(head: bytes) -> set[str]:
    """Those of the first line, taken as a header with any separator."""
    return {name for separator in SEPARATORS for name in _header_names(head.partition(b"\n")[0], separator)}


def _header_names(line: bytes, separator: str) -> list[str]:
    text = line.decode(errors="replace").lstrip("\ufeff").strip("\r").removeprefix(f"#fields{separator}")
    if line.startswith(ZEEK_FIELDS):
        text = text.replace("   ", separator)  # IoT-23 joins its labels on with spaces
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [plain_name(cell) for cell in cells] if len(cells) <= MAX_COLUMNS else []


class Delimited(Layout):
    """Zeek's own text, and CSV. Lines before the header are a title; the header may come again, changed in Zeek's."""

    def __init__(
        self, log_format: Format, separator: str, record_end: bytes, header: bytes, implied: bool = False
    ) -> None:
        self.format, self.record_end = log_format, record_end
        self._separator, self._header = separator, header
        self._names = _header_names(header, separator)
        self._past_title = implied

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        text = text if self.record_end == b"\n" else text.replace(b"\r", b"\n")
        if not self._past_title:
            _, header, after = text.partition(self._header + b"\n")
            self._past_title, text = bool(header), after
        text = self.format.without_summary(text)
        parts = (b"\n" + text).split(b"\n" + ZEEK_FIELDS) if self._header.startswith(ZEEK_FIELDS) else [text]
        for place, part in enumerate(parts):
            if place:
                fields, _, part = part.partition(b"\n")
                self._header = ZEEK_FIELDS + fields
                self._names = _header_names(self._header, self._separator)
            for stretch in stretches(part, b"\n", len(self._names) + 1):
                if stretch and not stretch.isspace():
                    yield self._table(stretch)

    def lacks_cells(self, line: bytes) -> bool:
        if self._header.startswith(ZEEK_FIELDS):  # which quotes nothing
            return line.count(self._separator.encode()) + line.count(b"   ") + 1 < len(self._names)
        return len(_header_names(line, self._separator)) < len(self._names)

    def _table(self, text: bytes) -> pl.DataFrame:
        is_zeek_text = self._header.startswith(ZEEK_FIELDS)
        if is_zeek_text and b"   " in self._header:
            text = text.replace(b"   ", self._separator.encode())
        places = {name: self._names.index(name) for name in self.format.all_columns.intersection(self._names)}
        width = len(self._names) + 1  # one to spare shows a line that is too long
        try:
            cells = self._split(text, width, None if is_zeek_text else '"')
        except pl.exceptions.PolarsError:  # a quote that is never closed must not take the other lines with it
            cells = self._split(_without_open_quotes(text, self._separator), width, '"')
        # Comments, notes, empty rows and repeated headers have digits in neither their time nor their source.
        marks = [place for name, place in places.items() if name in sum(self.format.choices[:2], ())]
        is_record = pl.any_horizontal(pl.lit(not marks), *(pl.nth(place).str.contains("[0-9]") for place in marks))
        is_record &= ~pl.nth(0).str.contains("^#([^A-Z#]|$)").fill_null(False) & pl.any_horizontal(
            pl.all().is_not_null()
        )
        if not self.format.fits(set(self._names)):  # another of Zeek's logs, joined on
            return cells.filter(is_record).with_columns(pl.lit(False).alias(BROKEN))
        is_broken = pl.nth(-1).str.strip_chars().fill_null("") != ""
        if is_zeek_text:  # which never leaves a cell empty
            is_broken |= pl.nth(max(places.values(), default=0)).is_null()
        return cells.filter(is_record).select(is_broken.alias(BROKEN), **{n: pl.nth(p) for n, p in places.items()})

    def _split(self, text: bytes, width: int, quote: str | None) -> pl.DataFrame:
        if quote and f'{self._separator} "'.encode() in text:
            text = text.replace(f'{self._separator} "'.encode(), f'{self._separator}"'.encode())
        return pl.read_csv(
            self._separator.encode() * (width - 1) + b"\n" + text,  # polars takes the width from the first line
            has_header=False,
            separator=self._separator,
            quote_char=quote,
            schema={f"column_{place + 1}": pl.String for place in range(width)},
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
        )


def _without_open_quotes(text: bytes, separator: str) -> bytes:
    cell = f'(?:"(?:[^"]|"")*+"|[^"{separator}]*+)'
    sound = re.compile(f"{cell}(?:[{separator}]{cell})*+\r?".encode())
    return b"\n".join(line if sound.fullmatch(line) else line.replace(b'"', b"") for line in text.split(b"\n"))


class AlignedText(Layout):
    """Columns set out for reading. The pattern's first group marks a record, and its last one a whole record."""

    record_end = b"\n"

    def __init__(self, log_format: Format, line_pattern: str) -> None:
        self.format, self._line_pattern = log_format, line_pattern

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        lines = pl.Series(text.decode(errors="replace").split("\n"))
        cells = lines.str.extract_groups(self._line_pattern).struct.unnest()
        yield cells.filter(pl.first().is_not_null()).with_columns(pl.last().is_null().alias(BROKEN))


def json_record_end(head: bytes) -> bytes:
    """Objects come one a line, indented, or in an array on one line. There, the next one's first key ends each."""
    line_end = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
    if FLAT_ARRAY.match(head):
        return b"}"
    if indented := INDENTED.match(head):
        return line_end + (indented[1] or b"") + b"}"
    packed = PACKED_ARRAY.match(head)
    return b"}," + packed[2] + b"{" + packed[1] if packed else line_end


def _apart(text: bytes, record_end: bytes) -> tuple[bytes, int]:
    """Whole objects, and the byte that is between them."""
    if b"}" not in record_end:
        return text, ord(record_end)
    opening = b"".join(record_end.partition(b"{")[1:])
    if opening and not PACKED_ARRAY.match(text):
        text = opening + text
    text = text.replace(bytes([ROW_END]), b" ")
    return text.replace(record_end, b"}%c%b" % (ROW_END, opening)).removesuffix(opening), ROW_END


class Json(Layout):
    """An object that has none of the columns is broken, unless they are sought `at_any_depth` of any entry."""

    def __init__(
        self, log_format: Format, record_end: bytes, example: dict[str, Any], at_any_depth: bool = False
    ) -> None:
        self.format, self.record_end, self._at_any_depth = log_format, record_end, at_any_depth
        self._paths = {name: log_format.json_keys(name) for name in sorted(log_format.all_columns)}
        self._paths |= {name: keys for name, keys in _flattened(example).items() if name in self._paths}
        self._objects: Objects | None = None

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        if not text or text.isspace():
            return
        self._objects = self._objects or Objects(self._paths, self._at_any_depth)
        table = self._objects.table(*_apart(text, self.record_end))
        is_foreign = pl.all_horizontal(not self._at_any_depth, *(pl.col(name).is_null() for name in table.columns[1:]))
        yield table.with_columns(pl.col(BROKEN) | is_foreign)


def _object(text: bytes) -> dict[str, Any]:
    """What the line holds, with numbers as text; empty if it is no JSON object."""
    try:
        found = json.loads(text.decode("utf-8-sig", "replace"), parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _flattened(example: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    paths = [
        (key, *inner)
        for key, value in example.items()
        for inner in ([(name,) for name in value] if isinstance(value, dict) else [()])
    ]
    paths = [path for path in paths if path != ("_path",)]  # the log's name, and no share's
    return {plain_name(name): path for path in paths if len(name := "_".join(path)) <= LONGEST_KEY}


def _json_layout(head: bytes) -> Layout | None:
    record_end = json_record_end(head)
    text, between = _apart(head, record_end)
    first_objects = [
        each[each.find(b"{") : each.rfind(b"}") + 1] for each in text.split(bytes([between]), EXAMPLE_WITHIN_LINES)
    ]
    for example in map(_object, filter(None, first_objects)):
        names = set(_flattened(example))
        if log_format := next((each for each in _formats() if each.fits(names)), None):
            return Json(log_format, record_end, example)
    return None
