"""How a log's text is laid out, told from its first lines, and how whole lines of it become cells."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, reduce
from typing import Any, Protocol

import polars as pl

from oddflow.common.text import plain_name
from oddflow.inputs import INPUTS
from oddflow.inputs.logs import LogType
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.lines import stretches
from oddflow.inputs.logs.records import Format

SEPARATORS = "\t,;|"
HEADER_WITHIN_LINES = 100  # room for a title and comments; looking further would slow the search of a folder
EXAMPLE_WITHIN_LINES = 2000  # Zeek's other logs may come first in one JSON stream
MAX_COLUMNS = 1000  # no flow log comes near, and each column costs memory in every row
BROKEN = "broken"  # a column that is true where a line could not be split soundly

ZEEK_FIELDS = b"#fields"


class Layout(Protocol):
    format: Format
    record_end: bytes

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        """One row for each record in `text`, with BROKEN and the format's columns as text."""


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


class Delimited:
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


class AlignedText:
    """Columns set out for reading. The pattern's first group marks a record, and its last one a whole record."""

    record_end = b"\n"

    def __init__(self, log_format: Format, line_pattern: str) -> None:
        self.format, self._line_pattern = log_format, line_pattern

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        lines = pl.Series(text.decode(errors="replace").split("\n"))
        cells = lines.str.extract_groups(self._line_pattern).struct.unnest()
        yield cells.filter(pl.first().is_not_null()).with_columns(pl.last().is_null().alias(BROKEN))


class Json:
    """An object on each line, or an array of flat objects such as nfdump prints."""

    def __init__(self, log_format: Format, is_array: bool, example: dict[str, Any]) -> None:
        self.format, self.record_end = log_format, b"}" if is_array else b"\n"
        self._keys = {name: log_format.json_keys(name) for name in sorted(log_format.all_columns)}
        self._keys |= {name: keys for name, keys in _flattened(example).items() if name in self._keys}
        self._has_told = log_format.may_tell is None

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        if self.record_end == b"}":
            objects = text.replace(b"\n", b"").split(b"}")
            text = b"".join(each.lstrip(b"[], \t\r") + b"}\n" for each in objects if each.strip(b"[], \t\r"))
        if not text or text.isspace():
            return
        if not self._has_told and self.format.may_tell:
            table = _json_table(text, {name: self._keys[name] for name in sorted(self.format.columns)})
            self._has_told = self.format.may_tell(Cells(table, "")).any()
        yield _json_table(text, self._keys) if self._has_told else table


def _schema(paths: Iterable[tuple[str, ...]]) -> dict[str, pl.DataType]:
    inner: dict[str, list[tuple[str, ...]]] = {}
    for first, *rest in paths:
        inner.setdefault(first, []).extend([tuple(rest)] if rest else [])
    return {key: pl.Struct(_schema(below)) if below else pl.String() for key, below in inner.items()}


def _json_table(text: bytes, keys: dict[str, tuple[str, ...]]) -> pl.DataFrame:
    schema = _schema(keys.values())
    try:
        table = pl.read_ndjson(text, schema=schema, ignore_errors=True)
    except pl.exceptions.PolarsError:
        sound = (json.dumps(_object(line)).encode() for line in text.split(b"\n") if line.strip())
        table = pl.read_ndjson(_SURROGATES.sub(b"?", b"\n".join(sound)), schema=schema, ignore_errors=True)
    cells = table.select(
        reduce(lambda outer, key: outer.struct.field(key), path[1:], pl.col(path[0])).alias(name)
        for name, path in keys.items()
    )
    return cells.with_columns(pl.all_horizontal(pl.all().is_null()).alias(BROKEN))


_SURROGATES = re.compile(rb"(?<!\\)\\ud[89a-f]..")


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
    return {plain_name("_".join(path)): path for path in paths if path != ("_path",)}  # the log's name, and no share's


def _json_layout(head: bytes) -> Layout | None:
    is_array = head.lstrip().startswith(b"[")
    first_objects = [head.lstrip(b"[ \t\r\n").partition(b"}")[0] + b"}"] if is_array else re.findall(rb"{.*", head)
    for example in map(_object, first_objects[:EXAMPLE_WITHIN_LINES]):
        names = set(_flattened(example))
        if log_format := next((each for each in _formats() if each.fits(names)), None):
            return Json(log_format, is_array, example)
    return None
