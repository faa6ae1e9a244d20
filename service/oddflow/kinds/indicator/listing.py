"""A list as a hash table, and the search for addresses and names in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from oddflow.common.flows import (
    CLIENT_SPOKE,
    CONVERSED,
    ICMP,
    ICMPV6,
    LOCAL_CLIENT,
    LOCAL_SERVER,
    OPENED,
    REVERSED,
    TCP,
    UDP,
)
from oddflow.common.tables import Record, Table
from oddflow.kinds.indicator.keys import BLOCKS, NAME, PAGE, RANGE, block_of, extended, name_key, range_key
from oddflow_detectors.compiled import helper, inlined, lean_kernel

DOT = ord(".")
ECHO_REQUEST, ECHO_REQUEST_V6 = 8, 128
# `extent` is the size of the range, or where in the name the listed part starts.
MATCH = np.dtype([("place", "i8"), ("key", "u8"), ("form", "i4"), ("extent", "i4")])


class Index(NamedTuple):
    keys: Table  # 0 where empty
    sizes: Table  # of its ranges, the smallest first
    widest: Table  # for each /16, one more than the largest size in it, so that most addresses need one look or none


@dataclass(frozen=True, eq=False)
class Listing:
    name: str
    index: Index
    has_names: bool
    remarks: Sequence[str]  # what was left out

    def __len__(self) -> int:
        return int(np.count_nonzero(self.index.keys))

    def entries(self) -> Table:
        keys: Table = self.index.keys[self.index.keys != 0]
        return keys

    def without(self, known: Table) -> Self:
        keys = self.entries()
        return replace(self, index=self.index._replace(keys=_table_of(keys[~np.isin(keys, known, assume_unique=True)])))

    def parties(self, rows: Table) -> Table:
        """The rows in which a host turns to a listed outside address, or a local one converses with such a client."""
        matches = np.empty(len(rows), MATCH)
        return matches[: _match_parties(self.index, rows, matches) if len(self.index.sizes) else 0]

    def names(self, names: Table) -> Table:
        if not (self.has_names and len(names)):
            return np.empty(0, MATCH)
        matches, letters = np.empty(len(names), MATCH), np.ascontiguousarray(names).view(np.uint8)
        return matches[: _match_names(self.index.keys, letters.reshape(len(names), -1), matches)]


def listing_of(name: str, entries: Table, remarks: Sequence[str]) -> Listing:
    forms = np.ascontiguousarray(entries["form"])
    is_name = (forms == NAME) | (forms == PAGE)
    widest, is_used = np.zeros(BLOCKS, np.uint8), np.zeros(128, bool)
    _note_sizes(entries, widest, is_used)
    keys = _table_of(entries["key"][is_name | (forms == RANGE)])
    return Listing(name, Index(keys, np.flatnonzero(is_used), widest), bool(is_name.any()), remarks)


def _table_of(keys: Table) -> Table:
    table = np.zeros(1 << (2 * len(keys)).bit_length(), np.uint64)
    _enter(keys, table)
    return table


@inlined
def _place_of(table: Table, key: Any) -> int:
    place = np.int64(key) >> 20 & (len(table) - 1)
    while table[place] and table[place] != key:
        place = (place + 1) & (len(table) - 1)
    return int(place)


@lean_kernel
def _enter(keys: Table, table: Table) -> None:
    for key in keys:
        table[_place_of(table, key)] = key


@lean_kernel
def _note_sizes(entries: Table, widest: Table, is_used: Table) -> None:
    for entry in entries:
        if entry["form"] == RANGE:
            size = int(np.int64(entry["size"]))
            blocks = 1 << max(size - 16, 0) if entry["high"] == 0 else 1
            first = block_of(entry["high"], entry["low"]) & -blocks
            is_used[size] = True
            for block in range(first, first + blocks):
                widest[block] = max(widest[block], size + 1)


@helper
def _is_clients_will(row: Record) -> bool:
    """A host's answer to a probe can look like a flow of its own."""
    if row["protocol"] == ICMP or row["protocol"] == ICMPV6:
        return bool(row["src_port"] == (ECHO_REQUEST if row["protocol"] == ICMP else ECHO_REQUEST_V6))
    if row["protocol"] == TCP:
        return bool(row["state"] & CLIENT_SPOKE or row["state"] & (OPENED | REVERSED) == OPENED)
    return not row["state"] & REVERSED


@lean_kernel
def _match_parties(index: Index, rows: Table, matches: Table) -> int:
    count = 0
    for place in range(len(rows)):
        row = rows[place]
        ends = row["state"] & (LOCAL_CLIENT | LOCAL_SERVER)
        if not ends & LOCAL_SERVER and _is_clients_will(row):
            high, low = row["dst_high"], row["dst_low"]
        elif ends == LOCAL_SERVER and row["state"] & CONVERSED and row["protocol"] in (TCP, UDP):
            high, low = row["src_high"], row["src_low"]
        else:
            continue
        widest = index.widest[block_of(high, low)]
        for size in index.sizes:
            if size >= widest:
                break
            key = range_key(high, low, size)
            if index.keys[_place_of(index.keys, key)]:
                count = _note(matches, count, place, key, RANGE, size)
                break
    return count


@lean_kernel
def _match_names(table: Table, names: Table, matches: Table) -> int:
    """The shortest listed part counts, so that all the names below it are one party."""
    count = 0
    for place in range(len(names)):
        name, end, digest, labels = names[place], 0, np.uint64(0), 0
        while end < len(name) and name[end]:
            end += 1
        for at in range(end - 1 - (end > 0 and name[end - 1] == DOT), -1, -1):
            digest = extended(digest, name[at])
            if at and name[at - 1] != DOT:
                continue
            labels += 1
            form = NAME if at or table[_place_of(table, name_key(digest, NAME))] else PAGE
            if labels > 1 and table[_place_of(table, name_key(digest, form))]:
                count = _note(matches, count, place, name_key(digest, NAME), form, at)
                break
    return count


@inlined
def _note(matches: Table, count: int, place: int, key: Any, form: int, extent: int) -> int:
    match = matches[count]
    match["place"], match["key"], match["form"], match["extent"] = place, key, form, extent
    return count + 1
