"""A bounded table of records by 64-bit key, for compiled code. In a full set, the record worth least gives way.

A table can reserve more room than it starts with. That takes no memory until `tend` grows into it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oddflow.common.bits import first_match
from oddflow.common.pointers import address_of, prefetch, prefetch_line, view
from oddflow.common.raw import clear
from oddflow.common.sizing import BURSTING, eased, pressed
from oddflow.common.tables import Record, Table, conformed, reserved, with_bytes
from oddflow_detectors.compiled import helper, inlined, lean_kernel

NONE = -1
WAYS = 8  # the places that a key can have: one cache line
# A table's counts. It holds records worth more than HELD_FROM, and SHORT_AT is when it last could not grow for them.
USED, EVICTED, SIZE, PRESSURE, HELD_FROM, SHORT_AT = range(6)
TINY_RECORD = 24  # bytes
NOTHING_HELD = (1 << 63) - 1


class Keyed(NamedTuple):
    keys: Table  # 0 where empty
    worths: Table  # the user's to set; often the time of last use, plus a bonus
    records: Table
    counts: Table


def new_table(capacity: int, dtype: np.dtype[Any], largest: int | None = None) -> Keyed:
    """`capacity` is a power of two, and so is the `largest` that it may grow to. Text columns become bytes."""
    largest = largest or capacity
    if any(size < WAYS or size & (size - 1) for size in (capacity, largest)):
        raise ValueError(f"a table's capacity must be a power of two, and {WAYS} at least")
    counts = np.zeros(SHORT_AT + 1, np.int64)
    counts[SIZE], counts[HELD_FROM] = min(capacity, largest), NOTHING_HELD
    return Keyed(reserved(largest, np.int64), reserved(largest, np.int64), reserved(largest, with_bytes(dtype)), counts)


@inlined
def _first_way(table: Keyed, key: Any) -> int:
    return int(np.int64(key) >> 20 & (table.counts[SIZE] - WAYS))


@inlined
def find(table: Keyed, key: Any) -> int:
    """The key's place, or NONE. Keys are hashes."""
    start = _first_way(table, key)
    way: int = first_match(address_of(table.keys, start), WAYS, -1, np.int64(key) | 1)
    return start + way if way < WAYS else NONE


@inlined
def fetch_set(table: Keyed, key: Any) -> None:
    """Ask the memory for what `find` or `claim` will read, and for the set's records too if they are tiny."""
    start = _first_way(table, key)
    prefetch_line(address_of(table.keys, start))
    prefetch_line(address_of(table.worths, start))
    if table.records.itemsize <= TINY_RECORD:
        prefetch(address_of(table.records, start), WAYS * table.records.itemsize)


@inlined
def fetch_record(table: Keyed, key: Any) -> int:
    """As `find`, and asks the memory for the record that `claim` would give."""
    place = _place_for(table, key)
    prefetch(address_of(table.records, place), table.records.itemsize + 1)
    return place if table.keys[place] == np.int64(key) | 1 else NONE


@inlined
def _place_for(table: Keyed, key: Any) -> int:
    """The key's own, or else an empty one, or else the one that is worth least."""
    start = _first_way(table, key)
    keys = address_of(table.keys, start)
    way: int = min(first_match(keys, WAYS, -1, np.int64(key) | 1), first_match(keys, WAYS, -1, 0))
    if way < WAYS:
        return start + way
    least = table.worths[start]
    for place in range(start + 1, start + WAYS):
        least = min(least, table.worths[place])
    return int(start + first_match(address_of(table.worths, start), WAYS, -1, least))


@inlined
def clear_record(table: Keyed, place: int) -> None:
    clear(view(address_of(table.records, place), table.records.itemsize, np.uint8), 0, table.records.itemsize)


@inlined
def claim(table: Keyed, key: Any) -> int:
    """The key's place. If it had none, its record and its worth are zeros."""
    chosen = _place_for(table, key)
    if table.keys[chosen] == np.int64(key) | 1:
        return chosen
    is_taken = table.keys[chosen] != 0
    table.counts[EVICTED if is_taken else USED] += 1
    table.counts[PRESSURE] = pressed(
        table.counts[PRESSURE], is_taken and table.worths[chosen] > table.counts[HELD_FROM]
    )
    table.keys[chosen], table.worths[chosen] = np.int64(key) | 1, 0
    clear_record(table, chosen)
    return chosen


@inlined
def used(table: Keyed, key: Any, worth: int) -> Record:
    """The key's record, claimed, and given this worth."""
    place = claim(table, key)
    table.worths[place] = worth
    return table.records[place]


@helper
def tend(table: Keyed, time: int, held_from: int) -> None:
    """Say what is held from now on, and grow if too much of that was lost. Records move, so keep no place over it."""
    counts = table.counts
    counts[HELD_FROM] = held_from
    if counts[SIZE] == len(table.keys):
        counts[PRESSURE] = eased(counts[PRESSURE], counts[SIZE])
    if counts[PRESSURE] < BURSTING:
        return
    size, counts[PRESSURE] = counts[SIZE], 0
    if size == len(table.keys):
        counts[SHORT_AT] = time
        return
    counts[SIZE] = 2 * size
    for start in range(0, size, WAYS):  # each set splits in two
        staying, leaving = start, start + size
        for place in range(start, start + WAYS):
            key, table.keys[place] = table.keys[place], 0
            if key:
                target = staying if _first_way(table, key) == start else leaving
                table.keys[target], table.worths[target] = key, table.worths[place]
                table.records[target] = table.records[place]
                staying, leaving = staying + (target == staying), leaving + (target == leaving)


def saved(table: Keyed) -> dict[str, Table]:
    taken = np.flatnonzero(table.keys[: table.counts[SIZE]])
    kept = {"keys": table.keys[taken], "worths": table.worths[taken], "records": table.records.take(taken)}
    return kept | {"counts": table.counts.copy()}


def restore(table: Keyed, saved: Mapping[str, Table]) -> None:
    """Into an empty table of any capacity; a smaller one keeps what is worth most. Columns go by name."""
    keys, counts = saved["keys"].astype(np.int64), saved.get("counts", table.counts).copy()
    worths, records = saved["worths"].astype(np.int64).reshape(len(keys)), saved["records"]
    while table.counts[SIZE] < min(counts[SIZE], len(table.keys)):
        table.counts[SIZE] *= 2
    if counts[SIZE] > table.counts[SIZE]:
        order = np.argsort(worths, kind="stable")
        keys, worths, records, counts[SHORT_AT] = keys[order], worths[order], records.take(order), 0
    places = np.empty(len(keys), np.int64)
    _claim_all(table._replace(records=table.worths), keys, worths, places)
    table.records[places] = conformed(records, table.records.dtype)
    table.counts[[EVICTED, PRESSURE, HELD_FROM]] = counts[[EVICTED, PRESSURE, HELD_FROM]]
    table.counts[SHORT_AT] = counts[SHORT_AT] * (table.counts[SIZE] == len(table.keys))


def keep_only(table: Keyed, is_kept: Table) -> None:
    """By place. The rest are claimed anew, since a set has no gaps before its last key."""
    table.keys[~is_kept] = 0
    kept = saved(table)
    table.keys[:] = table.counts[USED] = 0
    restore(table, kept)


@lean_kernel
def _claim_all(table: Keyed, keys: Table, worths: Table, places: Table) -> None:
    for index in range(len(keys)):
        places[index] = claim(table, keys[index])
        table.worths[places[index]] = worths[index]
