"""numpy's texts, addresses and times as polars columns, without a Python object for each."""

from typing import Any

import numpy as np
import polars as pl

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper, inlined, lean_kernel

TIME = pl.Datetime("ms", "UTC")
LONGEST_ADDRESS = 39
DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
DOT, COLON, ZERO = b".:0"


def times(milliseconds: Table) -> pl.Series:
    return pl.Series(milliseconds).cast(TIME)


def texts(values: Table) -> pl.Series:
    """Of an array of bytes. An empty text is null."""
    joined, places = np.empty(len(values) * (values.itemsize + 1), np.uint8), np.empty(len(values), np.uint32)
    characters = np.ascontiguousarray(values).view(np.uint8).reshape(-1, values.itemsize)
    return _split(joined[: _join_texts(characters, joined, places)])[places]


def addresses(high: Table, low: Table) -> pl.Series:
    """As `common.addresses.to_text` writes them."""
    joined = np.empty(len(high) * (LONGEST_ADDRESS + 1), np.uint8)
    places = np.empty(len(high), np.uint32)
    return _split(joined[: _join_addresses(high.copy(), low.copy(), joined, places)])[places]


def _split(joined: Table) -> pl.Series:
    """A null, and then the texts that each follow a NUL."""
    return pl.Series([str(joined.data, errors="replace")]).str.split("\0")[0].scatter(0, None)  # type: ignore[no-any-return]


@lean_kernel
def _join_texts(characters: Table, joined: Table, places: Table) -> int:
    end = count = 0
    for index, text in enumerate(characters):
        places[index] = 0
        if text[0]:
            count += 1
            places[index], joined[end] = count, 0
            end += 1
            for character in text:
                if character == 0:
                    break
                joined[end] = character
                end += 1
    return end


@lean_kernel
def _join_addresses(high: Table, low: Table, joined: Table, places: Table) -> int:
    end = count = 0
    for index in range(len(high)):
        is_repeat = index > 0 and high[index] == high[index - 1] and low[index] == low[index - 1]
        places[index] = count = count + 1 - is_repeat
        if is_repeat:
            continue
        if high[index] == 0 and np.int64(low[index]) >> 32 == IPV4_PREFIX >> 32:
            for shift in (24, 16, 8, 0):
                octet = np.int64(low[index]) >> shift & 255
                end = _put(joined, end, 0 if shift == 24 else DOT)
                if octet >= 100:
                    end = _put(joined, end, ZERO + octet // 100)
                if octet >= 10:
                    end = _put(joined, end, ZERO + octet // 10 % 10)
                end = _put(joined, end, ZERO + octet % 10)
        else:
            end = _put_ipv6(joined, _put(joined, end, 0), np.int64(high[index]), np.int64(low[index]))
    return end


@inlined
def _put(joined: Table, end: int, character: Any) -> int:
    joined[end] = character
    return end + 1


@inlined
def _group(high: int, low: int, at: int) -> int:
    return (high if at < 4 else low) >> (48 - 16 * (at & 3)) & 0xFFFF


@helper
def _put_ipv6(joined: Table, end: int, high: Any, low: Any) -> int:
    """By RFC 5952: the first of the longest runs of two or more zero groups is left out."""
    gap_start, gap_length, run = 8, 1, 0
    for at in range(8):
        run = 0 if _group(high, low, at) else run + 1
        if run > gap_length:
            gap_start, gap_length = at + 1 - run, run
    for at in range(8):
        if at == gap_start:
            end = _put(joined, _put(joined, end, COLON), COLON)
        elif not gap_start < at < gap_start + gap_length:
            if at and at != gap_start + gap_length:
                end = _put(joined, end, COLON)
            for shift in (12, 8, 4, 0):
                if shift == 0 or _group(high, low, at) >> shift:
                    end = _put(joined, end, DIGITS[_group(high, low, at) >> shift & 15])
    return end
