"""A log's cells as times, counts and addresses, however its writer or a spreadsheet spelled them."""

import functools
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.errors import OddflowError
from oddflow.common.tables import Table
from oddflow.inputs.logs.local_time import from_local
from oddflow.inputs.logs.spelling import NONE, ipv4_numbers, year_first_times

MISSING = ["", "-", "(empty)", "<none>", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "\\N"]
MAX_COUNT = 1 << 48  # no flow comes near, and sums of many such counts still fit 64 bits
LAST_MS = 1000 << 32  # in 2106, where the time of captures ends too
PROTOCOLS = (
    {"icmp": 1, "igmp": 2, "ipip": 4, "ipnip": 4, "tcp": 6, "udp": 17, "3pc": 34, "ipv6": 41, "rsvp": 46, "gre": 47}
    | {"esp": 50, "ah": 51, "icmp6": 58, "icmpv6": 58, "ipv6-icmp": 58, "eigrp": 88, "ospf": 89, "ax.25": 93}
    | {"pim": 103, "vrrp": 112, "l2tp": 115, "sctp": 132}
    | {"rtp": 17, "rtcp": 17, "udt": 17}  # Argus's names for some UDP
)
OTHER_PROTOCOL = 255
_GROUPED = r"^[1-9]\d{0,2}([.,' \u2019\u00a0\u202f]\d{3})+([.,]0{1,2})?$"
_ZONE = r":[\d.,]+ ?([-+]\d|Z|UTC|GMT)"
_SPACES = r"[' \u2019\u00a0\u202f]"
_DATES = ("%d.%m.%Y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
_CLOCKS = (" %H:%M:%S%.f", "T%H:%M:%S%.f", "T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", " %I:%M:%S%.f %p")
_TIME_FORMATS = [date + clock for date in _DATES for clock in _CLOCKS]
_TIME_FORMATS += [f"%Y{mark}%m{mark}%d{_CLOCKS[-1]}" for mark in "-/."]  # `year_first_times` reads those of 24 hours
_IPV4_START = bytes(10) + b"\xff\xff"
_NO_ADDRESS = b"\xff" * 16


class Cells:
    """Each getter takes a column's possible names, and gives nulls where it is absent or empty.

    A cell that is filled but unreadable marks its row as `faulty`.
    """

    def __init__(self, table: pl.DataFrame, source: str) -> None:
        self._table, self._source = table, source
        self.faulty = pl.repeat(False, len(table), eager=True)
        self.first_fault: tuple[int, str] | None = None
        self.has_local_times = False
        self._texts: dict[tuple[str, ...], pl.Series] = {}

    def lenient(self) -> "Cells":
        """The same cells, for those whose being unreadable is no fault of their row."""
        return Cells(self._table, self._source)

    def _raw(self, names: tuple[str, ...]) -> pl.Series:
        present = [self._table[name] for name in names if name in self._table.columns]
        present = [each for each in present if each.null_count() < len(each)]
        if not present:
            return pl.Series(names[0], dtype=pl.String).clear(len(self._table))
        return functools.reduce(pl.Series.fill_null, present)

    def text(self, *names: str) -> pl.Series:
        if names not in self._texts:
            self._texts[names] = _trimmed(self._raw(names))
        return self._texts[names]

    def verbatim(self, name: str) -> pl.Series:
        """For a column in which a word such as NULL is a value."""
        return self._raw((name,))

    def reject(self, rows: pl.Series, why: Callable[[int], str]) -> None:
        if rows.any():
            self.faulty |= rows.fill_null(False)
            row = rows.arg_true()[0]
            if self.first_fault is None or row < self.first_fault[0]:
                self.first_fault = row, why(row)

    def required(self, values: pl.Series) -> pl.Series:
        self.reject(values.is_null(), lambda _: f"{values.name} is missing")
        return values

    def _checked(self, text: pl.Series, values: pl.Series, most: float, meaning: str) -> pl.Series:
        extremes: Any = values.min(), values.nan_max()
        if values.null_count() > text.null_count() or not all(each is None or 0 <= each <= most for each in extremes):
            sound = values.is_between(0, most).fill_null(False)
            self.reject(text.is_not_null() & ~sound, lambda row: f"{text.name} {text[row][:60]!r} is not {meaning}")
            values = values.set(~sound, None)
        return values.alias(text.name)

    def count(self, *names: str, most: int = MAX_COUNT) -> pl.Series:
        return self.count_of(self._raw(names), most)

    def count_of(self, text: pl.Series, most: int) -> pl.Series:
        values = text.cast(pl.Int64, strict=False)
        if text.null_count() == len(text):
            return values
        if values.null_count() > text.null_count():
            odd = (values.is_null() & text.is_not_null()).arg_true()
            spelled = _trimmed(text.gather(odd))
            text = text.clone().scatter(odd.filter(spelled.is_null()), None)
            if spelled.null_count() < len(spelled):
                values = values.scatter(odd, _spelled_counts(spelled))
        return self._checked(text, values, most, f"a whole number up to {most:,}")

    def milliseconds(self, *names: str) -> pl.Series:
        """A column of seconds."""
        text = self.text(*names)
        values = (_seconds(text) * 1000).round(3).clip(lower_bound=0)
        return self._checked(text, values, LAST_MS, "a number of seconds")

    def time(self, *names: str, local: bool = False) -> pl.Series:
        """Milliseconds since the epoch. A date that names no zone is UTC, or else `local` to this machine."""
        text = self.text(*names)
        if text.null_count() == len(text):
            return text.cast(pl.Float64)
        if text.drop_nulls().head(1).str.contains(":").any():
            values = self._year_first(text, local)
            if values.null_count() > text.null_count():
                values = values.fill_null(_since_epoch(text, text.cast(pl.Float64, strict=False)))
        else:
            values = _since_epoch(text, _seconds(text))
            if values.null_count() > text.null_count():
                values = values.fill_null(self._year_first(text, local))
        if values.null_count() > text.null_count():
            values = values.fill_null(self._dates(text.set(values.is_not_null(), None), local))
            self.has_local_times |= local and not text.drop_nulls().head(1).str.contains(_ZONE).any()
        return self._checked(text, values, LAST_MS, "a time; write epoch seconds or 2024-12-31 23:59:59")

    def _year_first(self, text: pl.Series, local: bool) -> pl.Series:
        values, has_zone = year_first_times(text)
        values = _within_range(values)
        if local and (is_local := ~has_zone & values.is_not_null()).any():
            self.has_local_times = True
            return from_local(values).zip_with(is_local, values)
        return values

    def _dates(self, text: pl.Series, local: bool) -> pl.Series:
        samples = text.drop_nulls().gather_every(text.count() // 64 + 1)
        if samples.str.contains(" UTC$| GMT$| [-+]|:\\d\\d,").any():
            respelled = {" UTC": "Z", " GMT": "Z", " +": "+", " -": "-"}
            text, samples = (
                each.str.replace_many(respelled).str.replace(r"(:\d\d),", "${1}.") for each in (text, samples)
            )
        values = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
        for form in _TIME_FORMATS:
            if _parse_dates(samples, form, local=False).null_count() < len(samples):
                values = values.fill_null(_parse_dates(text, form, local))
            if values.null_count() == text.null_count():
                return values
        for clock in _CLOCKS:
            day_first, month_first = (_parse_dates(text, date + clock, local) for date in ("%d/%m/%Y", "%m/%d/%Y"))
            if (unclear := day_first != month_first).any():
                example = text.filter(unclear)[0]
                raise OddflowError(f"{self._source}: {example!r} could be day or month first; write 2024-12-31")
            values = values.fill_null(day_first).fill_null(month_first)
        return values

    def protocol(self, *names: str) -> pl.Series:
        text = self.required(self.text(*names))
        return self._checked(text, by_distinct(text, _protocol_number, pl.UInt8), 255, "a protocol").fill_null(0)

    def endpoints(self, src: pl.Series, dst: pl.Series) -> dict[str, pl.Series]:
        columns: dict[str, pl.Series] = {}
        for side, text in (("src", src), ("dst", dst)):
            numbers = ipv4_numbers(self.required(text))
            high, low = np.zeros(len(text), np.uint64), numbers.view(np.uint64) | np.uint64(IPV4_PREFIX)
            if len(others := np.flatnonzero(numbers == NONE)):
                high[others], low[others] = _halves(text.gather(others))
            columns |= {f"{side}_high": pl.Series(high), f"{side}_low": pl.Series(low)}
            self._checked(text, pl.Series(high == (1 << 64) - 1).cast(pl.Int8), 0, "an IP address")
        return columns


def by_distinct(text: pl.Series, meaning: Callable[[str], object], dtype: type[pl.DataType]) -> pl.Series:
    """Apply a Python function to a column that has few distinct values. Nulls stay null."""
    if text.null_count() == len(text):
        return text.cast(dtype)
    distinct = text.drop_nulls().unique()
    meanings = pl.Series([meaning(value) for value in distinct.to_list()], dtype=dtype)
    return text.replace_strict(distinct, meanings, default=None, return_dtype=dtype)


def _protocol_number(name: str) -> int | None:
    name = name.lower()
    with suppress(ValueError):
        number = float(name.replace(",", "."))
        return int(number) if number.is_integer() and 0 <= number <= 0xFF else None
    return PROTOCOLS.get(name, OTHER_PROTOCOL if re.fullmatch(r"[a-z][a-z0-9_/+-]*", name) else None)


def _trimmed(text: pl.Series) -> pl.Series:
    if text.null_count() == len(text):
        return text
    text = text.str.strip_chars()
    return text.set(text.is_in(MISSING), None)


def packed(address: str | None) -> bytes | None:
    try:
        if address and ":" in address:
            return socket.inet_pton(socket.AF_INET6, address)
        return _IPV4_START + socket.inet_pton(socket.AF_INET, address or "")
    except (OSError, ValueError):
        return None


def _halves(addresses: pl.Series) -> Table:
    """The high ones and the low ones."""
    distinct = (addresses := addresses.fill_null("")).unique()
    halves = np.frombuffer(b"".join(packed(each) or _NO_ADDRESS for each in distinct.to_list()), ">u8").reshape(-1, 2)
    return halves.take(addresses.cast(pl.Enum(distinct)).to_physical().to_numpy(), axis=0).T


def _since_epoch(text: pl.Series, number: pl.Series) -> pl.Series:
    """In milliseconds, from seconds or any thousandth of them. A time that a spreadsheet has rounded is lost."""
    epoch = pl.col(text.name)
    scale = pl.when(epoch < 1e11).then(1e3).when(epoch < 1e14).then(1).when(epoch < 1e17).then(1e-3).otherwise(1e-6)
    values = number.to_frame().select((epoch * scale).round(3)).to_series()
    return values.set(text.str.contains(r"^\d[.,]\d{0,8}[eE]\+?(09|9|1\d)$").fill_null(False), None)


def _within_range(times: pl.Series) -> pl.Series:
    return times.set(~times.is_between(-86_400_000, LAST_MS).fill_null(False), None)


def _spelled_counts(text: pl.Series) -> pl.Series:
    cell = pl.col(text.name)
    grouped = cell.str.replace(r"[.,]0{1,2}$", "").str.replace_all(r"\D", "").cast(pl.Int64, strict=False)
    scaled = cell.str.replace(",", ".").str.replace_many({" M": "e6", " G": "e9", " T": "e12"})  # as nfdump does
    number = scaled.cast(pl.Float64, strict=False).round(3)
    return text.to_frame().select(
        pl.coalesce(
            pl.when(cell.str.contains(_GROUPED)).then(grouped),
            cell.str.extract("^0[xX](.+)").str.to_integer(base=16, strict=False),
            pl.when(number == number.floor()).then(number.cast(pl.Int64, strict=False)),
        )
    )[:, 0]


def _seconds(text: pl.Series) -> pl.Series:
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values
    # One column has one decimal mark.
    if text.str.contains(r"^[^.]*\.\d*$").any() or text.str.contains(",.*,").any():
        plain = text.str.replace_all(f",|{_SPACES}", "")
    else:
        plain = text.str.replace_all(rf"\.|{_SPACES}", "").str.replace(",", ".")
    clock = text.str.extract_groups(r"^(?:(\d+)d\s*)?(\d+):(\d\d):(\d\d(?:\.\d+)?)$").struct.unnest().cast(pl.Float64)
    spans = ((clock[:, 0].fill_null(0) * 24 + clock[:, 1]) * 60 + clock[:, 2]) * 60 + clock[:, 3]
    return plain.cast(pl.Float64, strict=False).fill_null(spans)


def _parse_dates(text: pl.Series, form: str, local: bool) -> pl.Series:
    values = _within_range(text.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.epoch("us") / 1000)
    return from_local(values) if local and "%#z" not in form else values
