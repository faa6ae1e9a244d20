"""The one reader of delimited text: gzipped or not, with any usual separator, a title, empty rows or no header."""

import codecs
import csv
import gzip
import io
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from oddflow.common.errors import OddflowError
from oddflow.common.text import plain_name
from oddflow.lab.tables.layouts import published_names
from oddflow.lab.tables.numbers import is_number, with_numbers

MAX_BYTES = 4 << 30  # unpacked; the whole table is held in memory
MAX_COLUMNS = 10_000  # each column has a cost of its own, however few the rows
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20  # the start of the file, from which its separator and line ends are told
_HEAD_ROWS = 200  # rows that are searched for the header, past any title
_EMPTY_ROWS = re.compile(rb"\n[\s,;]{2,}\n|\r{3,}")
_MOST_MISSING_CELLS = 1 << 24  # each takes 16 bytes of memory, and none of the file
_TOTALS = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class _Row(NamedTuple):
    line: int  # lines before it
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def read_table(source: str | Path | bytes, name: str | None = None) -> pl.DataFrame:
    """As `read_cells`, with columns of numbers as Int64 or Float64."""
    return with_numbers(read_cells(source, name), name or name_of(source))


def read_cells(source: str | Path | bytes, name: str | None = None) -> pl.DataFrame:
    """A file, "-" or bytes as columns of trimmed text, null where empty. Errors call it `name`.

    Columns keep the header's spelling. Without a header they get the published names (UNSW-NB15's raw records,
    KDD 99, NSL-KDD) or column_1, column_2 and so on.
    """
    name = name or name_of(source)
    data = _content(source, name)
    separator, rows = _head(data, name)
    width = max(len(row.cells) for row in rows)
    if width > MAX_COLUMNS:
        raise OddflowError(f"{name} has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    if data.count(b"\n") * width > 2 * len(data) + _MOST_MISSING_CELLS:
        raise OddflowError(f"{name} has {width:,} columns, and most of its lines have far fewer cells")
    header = rows[0].cells if _is_header(rows) else None
    try:
        # One column to spare shows any row that is too long.
        cells = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=rows[0].line,
            schema={f"column_{place + 1}": pl.String for place in range(width + 1)},
            missing_columns="insert",
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
        )
    except pl.exceptions.PolarsError as error:
        raise OddflowError(f"{name} has a quote that is never closed, or is not delimited text") from error
    text = pl.all().str.strip_chars()
    if f'{separator} "'.encode() in data[:_HEAD_BYTES]:  # polars keeps quotes that follow a space
        text = text.str.replace(r'^"(.*)"$', "${1}")
    cells = cells.select(text.replace("", None)).filter(pl.any_horizontal(pl.all() != "-"))
    cells = _without_footer(cells)
    if header:
        cells = _under_header(cells, header, name)
    else:
        used = [column.name for column in cells if column.null_count() < len(column)]
        cells = cells[:, cells.columns.index(used[0]) : cells.columns.index(used[-1]) + 1]
        names = next(filter(None, (published_names([cell or "" for cell in row]) for row in cells[:5].rows())), None)
        cells.columns = names or [f"column_{place + 1}" for place in range(cells.width)]
    return cells


def with_plain_names(table: pl.DataFrame) -> pl.DataFrame:
    return table.rename(dict(zip(table.columns, _unique([plain_name(name) for name in table.columns]), strict=True)))


def find_column(table: pl.DataFrame, *names: str) -> str | None:
    """The table's own spelling of the first of these names that it has."""
    spellings = {plain_name(column): column for column in reversed(table.columns)}
    found = (name if name in table.columns else spellings.get(plain_name(name)) for name in names)
    return next(filter(None, found), None)


def name_of(source: str | Path | bytes) -> str:
    return "the input" if isinstance(source, bytes) or str(source) == "-" else str(source)


def _content(source: str | Path | bytes, name: str) -> bytes:
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else _opened(source) as file:
            data = _joined(_pieces(file), name)
        is_packed = data.startswith(b"\x1f\x8b")
        pieces = _pieces(gzip.GzipFile(fileobj=io.BytesIO(data)) if is_packed else io.BytesIO(data))
        # A run of empty rows becomes one, which keeps the paragraphs of a quoted cell.
        data = _joined((_EMPTY_ROWS.sub(lambda run: run[0][:1] * 2, piece) for piece in pieces), name)
    except (OSError, EOFError, zlib.error) as error:
        raise OddflowError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error
    if b"\0" in data[:_HEAD_BYTES]:
        raise OddflowError(f"{name} is not UTF-8 text; save it as CSV UTF-8")
    data = data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    return data if b"\n" in data[:_HEAD_BYTES].rstrip() else data.replace(b"\r", b"\n")


def _opened(source: str | Path) -> BinaryIO:
    return sys.stdin.buffer if str(source) == "-" else Path(source).open("rb")


def _pieces(file: io.BufferedIOBase | BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 24), b"")


def _joined(pieces: Iterable[bytes], name: str) -> bytes:
    content = io.BytesIO()
    for piece in pieces:
        if content.write(piece) and content.tell() > MAX_BYTES:
            raise OddflowError(f"{name} holds more than {MAX_BYTES >> 30} GiB; split it")
    return content.getvalue()


def _head(data: bytes, name: str) -> tuple[str, list[_Row]]:
    """The separator, and the first rows from where the table proper starts."""
    lines = data[:_HEAD_BYTES].decode(errors="replace").split("\n")
    splits = {separator: _split(lines, separator) for separator in _SEPARATORS}

    def merit(separator: str) -> tuple[bool, int, bool]:
        widths = Counter(len(row.cells) for row in splits[separator])
        width, rows = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
        # Decimal commas also split rows evenly, so a comma loses ties.
        return width > 1, rows, separator != ","

    separator = max(_SEPARATORS, key=merit)
    rows = splits[separator]
    if not rows:
        raise OddflowError(f"{name} holds no table")
    # A title or a note fills few cells; a header fills about as many as the rows under it.
    usual = sorted(row.filled for row in rows)[len(rows) // 2]
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    starts = (
        place
        for place, row in enumerate(rows)
        if (2 * (row.filled + (not row.cells[0])) > usual and len(row.cells) >= width - 1)
        or _numbers(row.cells[:1]) == [True]
    )
    return separator, rows[next(starts, 0) :]


def _split(lines: list[str], separator: str) -> list[_Row]:
    reader = csv.reader((line.replace("\r", "") for line in lines), delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    try:
        for cells in islice(reader, 50 * _HEAD_ROWS):
            row = _Row(start, [cell.strip() for cell in cells])
            start = reader.line_num
            if row.filled:
                rows.append(row)
            if len(rows) == _HEAD_ROWS:
                break
    except csv.Error:  # a cell too long: this is the wrong separator, or the rows so far must do
        pass
    return rows


def _numbers(cells: list[str]) -> list[bool | None]:
    return is_number(pl.Series([cell or None for cell in cells], dtype=pl.String)).to_list()


def _is_header(rows: list[_Row]) -> bool:
    first = _numbers(rows[0].cells)
    if True not in first or (len(first) > 2 and rows[0].cells == [str(place) for place in range(len(first))]):
        return True
    # Some names are numbers. It is still a header if it has words where the next row has numbers.
    below = _numbers(rows[1].cells) if len(rows) > 1 else []
    return not published_names(rows[0].cells) and (False, True) in zip(first, below, strict=False)


def _without_footer(cells: pl.DataFrame) -> pl.DataFrame:
    """Less a last row of totals, and last rows that hold one remark where the table has many cells."""
    tail = [[cell for cell in row if cell] for row in cells.tail(20).rows()]
    wide = any(len(row) > 3 for row in tail)
    while len(cells) > 1 and len(tail) > 1:
        first, *others = tail.pop()
        totals = _TOTALS.fullmatch(first) and others and not any(_TOTALS.fullmatch(row[0]) for row in tail[-1:])
        if not totals and not (wide and not others and _numbers([first]) == [False]):
            break
        cells = cells[:-1]
    return cells


def _under_header(cells: pl.DataFrame, header: list[str], name: str) -> pl.DataFrame:
    # Files joined end to end repeat their header, byte-order mark and all.
    same = [pl.nth(place).str.strip_chars('\ufeff"').eq_missing(cell) for place, cell in enumerate(header[:8]) if cell]
    cells = cells.slice(1).filter(~pl.all_horizontal(same or [False]))
    for column in cells[:, len(header) :]:
        if column.null_count() < len(column):
            row = column.is_not_null().arg_true()[0] + 1
            raise OddflowError(f"{name}: row {row} has more cells than the header has names; quote cells that need it")
    kept = [place for place, cell in enumerate(header) if cell or cells[:, place].null_count() < len(cells)]
    cells = cells[:, kept]
    cells.columns = _unique([header[place] for place in kept])
    return cells


def _unique(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in names:
        # polars would take these names for patterns.
        spelling = base = f"{name}_" if re.fullmatch(r"\*|\^.*\$", name, re.DOTALL) else name or "unnamed"
        while spelling in taken:
            repeats[base] += 1
            spelling = f"{base}_{repeats[base] + 1}"
        taken[spelling] = None
    return list(taken)
