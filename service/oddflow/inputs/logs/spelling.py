"""Reads whole columns of year-first dates and of IPv4 addresses, which are most of what a log spells out."""

import numpy as np
import polars as pl

from oddflow.common.tables import Table
from oddflow_detectors.compiled import inlined, lean_kernel

ZERO, DOT, COMMA, COLON, SPACE, PLUS, MINUS, SLASH, LETTER_T, LETTER_Z = b"0.,: +-/TZ"
UTC, GMT = tuple(b"UTC"), tuple(b"GMT")
DAYS_IN_MONTH = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
DAYS_BEFORE_MONTH = np.cumsum(DAYS_IN_MONTH) - DAYS_IN_MONTH
NONE = -1


def _bytes_of(text: pl.Series) -> tuple[Table, Table]:
    """The cells, each with a NUL after it, and where those are."""
    text = text.fill_null("")
    data = text.str.join("\0").cast(pl.Binary).item() + b"\0"
    return np.frombuffer(data, np.uint8), np.cumsum(text.str.len_bytes().to_numpy().astype(np.int64) + 1) - 1


def ipv4_numbers(text: pl.Series) -> Table:
    """NONE where a cell is anything else."""
    _read_addresses(*_bytes_of(text), numbers := np.empty(len(text), np.int64))
    return numbers


def year_first_times(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Milliseconds since the epoch, or null, and whether each names its zone. One that does not is taken for UTC."""
    _read_times(*_bytes_of(text), times := np.empty(len(text)), has_zone := np.zeros(len(text), np.bool_))
    return pl.Series(times, nan_to_null=True), pl.Series(has_zone)


@inlined
def _number(data: Table, at: int, most_digits: int) -> tuple[int, int]:
    """Or NONE, and the place after it."""
    start, number = at, 0
    while at - start < most_digits and ZERO <= data[at] <= ZERO + 9:
        number, at = number * 10 + data[at] - ZERO, at + 1
    return number if at > start else NONE, at


@inlined
def _number_after(data: Table, at: int, mark: int, most_digits: int) -> tuple[int, int]:
    return _number(data, at + 1, most_digits) if data[at] == mark else (NONE, at)


@lean_kernel
def _read_addresses(data: Table, ends: Table, numbers: Table) -> None:
    for row, end in enumerate(ends):
        at, address, parts = ends[row - 1] if row else -1, 0, 0
        while parts == 0 or data[at] == DOT:
            start = at + 1
            part, at = _number(data, start, 3)
            if not 0 <= part <= 0xFF or (data[start] == ZERO and at > start + 1):  # some take that for octal
                parts = 0
                break
            address, parts = address << 8 | part, parts + 1
        numbers[row] = address if parts == 4 and at == end else NONE


@lean_kernel
def _read_times(data: Table, ends: Table, times: Table, has_zone: Table) -> None:
    for row, end in enumerate(ends):
        times[row] = np.nan
        day, at = _day(data, ends[row - 1] + 1 if row else 0)
        if day < 0 or (data[at] != SPACE and data[at] != LETTER_T):
            continue
        while data[at + 1] == SPACE:
            at += 1
        microsecond, at = _clock(data, at + 1)
        minutes_east, after = _zone(data, at, end)
        if microsecond != NONE and after == end:
            times[row] = ((day - _leap_days(1969) - 365 * 1970) * 86_400 - minutes_east * 60) * 1e3 + microsecond / 1e3
            has_zone[row] = after > at


@inlined
def _leap_days(year: int) -> int:
    return year // 4 - year // 100 + year // 400


@inlined
def _day(data: Table, start: int) -> tuple[int, int]:
    """Counted from the year 0, or NONE."""
    year, at = _number(data, start, 4)
    mark = data[at]
    if at != start + 4 or (mark != MINUS and mark != SLASH and mark != DOT):
        return NONE, at
    month, at = _number(data, at + 1, 2)
    day, at = _number_after(data, at, mark, 2)
    leap_day = _leap_days(year) - _leap_days(year - 1)
    if not (1 <= month <= 12 and 1 <= day <= DAYS_IN_MONTH[month] + leap_day * (month == 2)):
        return NONE, at
    return 365 * year + _leap_days(year - 1) + DAYS_BEFORE_MONTH[month] + leap_day * (month > 2) + day - 1, at


@inlined
def _clock(data: Table, at: int) -> tuple[int, int]:
    """Microseconds since midnight, or NONE."""
    hour, at = _number(data, at, 2)
    minute, at = _number_after(data, at, COLON, 2)
    second, at = _number_after(data, at, COLON, 2)
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60):
        return NONE, at
    microsecond, worth = ((hour * 60 + minute) * 60 + second) * 1_000_000, 100_000
    if data[at] == DOT or data[at] == COMMA:
        at += 1
        while ZERO <= data[at] <= ZERO + 9:
            microsecond, worth, at = microsecond + (data[at] - ZERO) * worth, worth // 10, at + 1
    return microsecond, at


@inlined
def _zone(data: Table, start: int, end: int) -> tuple[int, int]:
    """Minutes east of Greenwich, and the place after it; `start` if there is none."""
    at = start + (data[start] == SPACE)
    if data[at] == LETTER_Z:
        return 0, at + 1
    if at + 3 == end and (data[at], data[at + 1], data[at + 2]) in (UTC, GMT):
        return 0, end
    if data[at] != PLUS and data[at] != MINUS:
        return 0, start
    sign = 1 if data[at] == PLUS else -1
    hours, at = _number(data, at + 1, 2)
    minutes, at = _number(data, at + (data[at] == COLON), 2)
    return (sign * (hours * 60 + max(minutes, 0)), at) if 0 <= hours < 24 and minutes < 60 else (0, start)
