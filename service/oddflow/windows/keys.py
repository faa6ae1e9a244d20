"""Finds the slot of a window's key in bounded memory, and remembers what each window has seen lately."""

from typing import Any

import numpy as np

from oddflow.common.hashing import mix_address
from oddflow.common.pointers import address_of, prefetch
from oddflow.common.tables import Record, Table
from oddflow.windows.scopes import PANES_MS, SHORT
from oddflow.windows.state import NONE, WAYS
from oddflow_detectors.compiled import inlined

# Keys that have only been seen in one unanswered flow get slots from an allowance.
ADMISSIONS_PER_TICK, MAX_ADMISSIONS = 256, 8192
VALUED_BONUS_MS = 3_600_000  # a window that has conversed or been notable outlives a flood's by this much


@inlined
def source_key(high: Any, low: Any) -> Any:
    return mix_address(1, high, low)


@inlined
def client_key(high: Any, low: Any, server_high: Any, is_local: bool) -> Any:
    """An IPv6 outsider has its whole /64 to choose from, so that is its identity."""
    is_by_network = high != 0 and high != server_high and not is_local
    return source_key(high, np.uint64(0) if is_by_network else low)


@inlined
def tag_of(key: Any) -> Any:
    return np.uint32(key >> np.uint64(32) | np.uint64(1))  # 0 marks an empty place


@inlined
def first_way(scope: Record, key: Any) -> int:
    return int(scope["first_slot"] + ((np.int64(key) & 0xFFFFFFFF) * (scope["capacity"] // WAYS) >> 32) * WAYS)


@inlined
def find(scope: Record, ways: Table, key: Any) -> int:
    start, tag = first_way(scope, key), tag_of(key)
    for way in range(start, start + WAYS):
        if ways[way]["tag"] == tag:
            return int(np.int64(ways[way]["slot"]))
    return NONE


@inlined
def admit(scope: Record, doorkeeper: Table, key: Any) -> bool:
    """Past the allowance a key must come twice, which spoofed sources do not."""
    place = np.int64(key) & (len(doorkeeper) - 1)
    if scope["admitted"] < MAX_ADMISSIONS or doorkeeper[place] == tag_of(key):
        scope["admitted"] = min(scope["admitted"] + 1, MAX_ADMISSIONS)
        return True
    doorkeeper[place] = tag_of(key)
    scope["turned_away"] += 1
    return False


@inlined
def claim(scope: Record, ways: Table, slots: Table, key: Any) -> int:
    """A slot for a new key: a fresh one, or else the least missed of its set. NONE if all are in use this tick."""
    start, chosen, lowest = first_way(scope, key), NONE, 1 << 62
    for way in range(start, start + WAYS):
        if ways[way]["tag"] == 0:
            ways[way]["tag"], ways[way]["slot"] = tag_of(key), scope["first_slot"] + scope["used"]
            scope["used"] += 1
            return int(np.int64(ways[way]["slot"]))
    for way in range(start, start + WAYS):
        slot = slots[ways[way]["slot"]]
        worth = slot["time"] + slot["valued"] * VALUED_BONUS_MS
        if worth < lowest and not slot["waiting"] and not slot["touched"]:
            chosen, lowest = way, worth
    if chosen == NONE:
        scope["turned_away"] += 1
        return NONE
    scope["evicted"] += 1
    ways[chosen]["tag"] = tag_of(key)
    return int(np.int64(ways[chosen]["slot"]))


@inlined
def sighting_place(sightings: Table, key: Any) -> int:
    return int(np.int64(key) & (len(sightings) - 4))


@inlined
def prefetch_sighting(sightings: Table, key: Any) -> None:
    prefetch(address_of(sightings, sighting_place(sightings, key)), 1)


@inlined
def sight(sightings: Table, key: Any, time: int) -> int:
    """Note a key as seen now, and give the time at which it was seen before, to the short pane. NONE if never."""
    start, tag = sighting_place(sightings, key), tag_of(key)
    chosen, before = start, NONE
    for place in range(start, start + 4):
        if sightings[place]["tag"] == tag:
            chosen, before = place, (sightings[place]["pane"] - 1) * PANES_MS[SHORT]
            break
        if sightings[place]["pane"] < sightings[chosen]["pane"]:
            chosen = place
    sightings[chosen]["tag"], sightings[chosen]["pane"] = tag, time // PANES_MS[SHORT] + 1
    return int(before)
