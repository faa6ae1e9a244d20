"""A bounded table of records by 64-bit key, for compiled code. In a full set, the record worth least gives way."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oddflow.common.pointers import address_of, prefetch, view
from oddflow.common.raw import clear
from oddflow.common.tables import Record, Table, conformed, with_bytes
from oddflow_detectors.compiled import helper, inlined, lean_kernel

NONE = -1
WAYS = 8  # the places that a key can have: one cache line


class Keyed(NamedTuple):
    keys: Table  # 0 where empty
    worths: Table  # the user's to set; often the time of last use, plus a bonus
    records: Table
    counts: Table  # records in use, and records evicted


def new_table(capacity: int, dtype: np.dtype[Any]) -> Keyed:
    """`capacity` is a power of two. Text columns become bytes."""
    if capacity < WAYS or capacity & (capacity - 1):
        raise ValueError(f"a table's capacity must be a power of two, and {WAYS} at least")
    records = np.zeros(capacity, with_bytes(dtype))
    return Keyed(np.zeros(capacity, np.int64), np.zeros(capacity, np.int64), records, np.zeros(2, np.int64))


@inlined
def _first_way(table: Keyed, key: Any) -> int:
    return int(np.int64(key) >> 20 & (len(table.keys) - WAYS))


@inlined
def prefetch_set(table: Keyed, key: Any) -> None:
    prefetch(address_of(table.keys, _first_way(table, key)), 1)


@inlined
def find(table: Keyed, key: Any) -> int:
    """The key's place, or NONE. Keys are hashes."""
    start = _first_way(table, key)
    for place in range(start, start + WAYS):
        if table.keys[place] == np.int64(key) | 1:
            return place
    return NONE


@inlined
def clear_record(table: Keyed, place: int) -> None:
    clear(view(address_of(table.records, place), table.records.itemsize, np.uint8), 0, table.records.itemsize)


@helper
def claim(table: Keyed, key: Any) -> int:
    """The key's place. If it had none, its record and its worth are zeros."""
    start = chosen = _first_way(table, key)
    for place in range(start, start + WAYS):
        if table.keys[place] == np.int64(key) | 1:
            return place
        if table.keys[place] == 0:
            chosen = place
            break
        if table.worths[place] < table.worths[chosen]:
            chosen = place
    table.counts[int(table.keys[chosen] != 0)] += 1
    table.keys[chosen], table.worths[chosen] = np.int64(key) | 1, 0
    clear_record(table, chosen)
    return chosen


@helper
def used(table: Keyed, key: Any, worth: int) -> Record:
    """The key's record, claimed, and given this worth."""
    place = claim(table, key)
    table.worths[place] = worth
    return table.records[place]


def saved(table: Keyed) -> dict[str, Table]:
    taken = np.flatnonzero(table.keys)
    return {"keys": table.keys[taken], "worths": table.worths[taken], "records": table.records.take(taken)}


def restore(table: Keyed, saved: Mapping[str, Table]) -> None:
    """Into an empty table of any capacity. Columns go by name."""
    keys, places = saved["keys"].astype(np.int64), np.empty(len(saved["keys"]), np.int64)
    _claim_all(table._replace(records=table.worths), keys, saved["worths"].astype(np.int64).reshape(len(keys)), places)
    table.records[places] = conformed(saved["records"], table.records.dtype)


@lean_kernel
def _claim_all(table: Keyed, keys: Table, worths: Table, places: Table) -> None:
    for index in range(len(keys)):
        places[index] = claim(table, keys[index])
        table.worths[places[index]] = worths[index]
