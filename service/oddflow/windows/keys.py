"""Finds the slot of a window's key in bounded memory, and remembers what each window has seen lately."""

from typing import Any

import numpy as np

from oddflow.common.bits import first_match
from oddflow.common.hashing import mix_address
from oddflow.common.pointers import address_of, prefetch
from oddflow.common.sizing import BURSTING, eased, pressed
from oddflow.common.tables import Record, Table
from oddflow.windows.scopes import HOST_SCOPES, PANES_MS, SHORT
from oddflow.windows.state import NONE, WAYS, State
from oddflow_detectors.compiled import expanded, helper, inlined

# Keys that have only been seen in one unanswered flow get slots from an allowance.
ADMISSIONS_PER_TICK, MAX_ADMISSIONS = 256, 8192
VALUED_BONUS_MS = 3_600_000  # a window that has conversed or been notable outlives a flood's by this much
SIGHTINGS_KEPT_MS = 6 * 3_600_000  # they grow until they reach so far back; what is forgotten counts again
SAMPLED_SETS = 64
OUTSIDERS_KEPT_MS = 300_000  # a slow attacker comes back within this time, and a window that is lost sooner is missed
LASTING_RUSH_MS = 30_000  # after a shorter one, a slow attack only starts its count again
TAG_BITS = 0xFFFFFFFF  # of a way or a sighting, read as one word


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
    return int(scope["first_slot"] + ((np.int64(key) & 0xFFFFFFFF) * (scope["size"] // WAYS) >> 32) * WAYS)


@inlined
def find(scope: Record, ways: Table, key: Any) -> int:
    start = first_way(scope, key)
    way = first_match(address_of(ways, start), WAYS, TAG_BITS, np.int64(tag_of(key)))
    return int(np.int64(ways[start + way]["slot"])) if way < WAYS else NONE


@inlined
def is_spent(scope: Record) -> bool:
    return bool(scope["admitted"] >= MAX_ADMISSIONS)


@inlined
def door_of(doorkeeper: Table, key: Any) -> int:
    return int(np.int64(key) & (len(doorkeeper) - 1))


@inlined
def admit(scope: Record, doorkeeper: Table, key: Any) -> bool:
    """Past the allowance a key must come twice, which spoofed sources do not."""
    place = door_of(doorkeeper, key)
    if not is_spent(scope) or doorkeeper[place] == tag_of(key):
        scope["admitted"] = min(scope["admitted"] + 1, MAX_ADMISSIONS)
        return True
    doorkeeper[place] = tag_of(key)
    scope["turned_away"] += 1
    return False


@inlined
def least_missed(state: State, start: int, time: int) -> int:
    """The way of a set that a new key takes: an empty one if there is any. NONE if all are in use this tick."""
    ways, chosen, lowest = state.ways, NONE, 1 << 62
    empty: int = first_match(address_of(ways, start), WAYS, TAG_BITS, 0)
    if empty < WAYS:
        return start + empty
    for way in range(start, start + WAYS):
        slot, held_until = state.slots[ways[way]["slot"]], state.holds[ways[way]["slot"]]["until"]
        worth = max(slot["time"], held_until) + (int(slot["valued"]) + int(held_until > time)) * VALUED_BONUS_MS
        if worth < lowest and not slot["waiting"] and not slot["touched"]:
            chosen, lowest = way, worth
    return chosen


@inlined
def claim(state: State, which: int, key: Any, time: int) -> int:
    """A slot for a new key, or NONE."""
    scope, ways = state.scopes[which], state.ways
    chosen = least_missed(state, first_way(scope, key), time)
    if chosen == NONE:
        scope["turned_away"] += 1
        return NONE
    if ways[chosen]["tag"] == 0:
        ways[chosen]["slot"] = scope["first_slot"] + scope["used"]
        scope["used"] += 1
    hold, lost = state.holds[ways[chosen]["slot"]], state.slots[ways[chosen]["slot"]]
    is_full = scope["used"] > scope["size"] - scope["size"] // 16  # before that, only a few unlucky sets lose any
    is_missed = (
        is_full and ways[chosen]["tag"] != 0 and not lost["local_client"] and lost["time"] > time - OUTSIDERS_KEPT_MS
    )
    scope["outside_pressure"] = pressed(scope["outside_pressure"], is_missed)
    scope["evicted"] += ways[chosen]["tag"] != 0
    scope["pressure"] = pressed(scope["pressure"], hold["until"] > time)
    if which in HOST_SCOPES and hold["until"] > time and scope["size"] < scope["capacity"]:
        scope["pressure"] += BURSTING  # hosts are few and come seldom, so one that is lost is enough
    hold["tag"], hold["spread"], hold["until"] = tag_of(key), np.int64(key) & 0xFFFFFFFF, 0
    ways[chosen]["tag"] = tag_of(key)
    return int(np.int64(ways[chosen]["slot"]))


@helper
def tend(scope: Record, ways: Table, holds: Table, time: int) -> None:
    """Double a scope that loses too many of the windows that it holds. Each set splits in two, and no slot moves."""
    scope["outside_pressure"] = eased(scope["outside_pressure"], scope["size"])
    if scope["outside_pressure"] >= BURSTING:
        if time - scope["rush_last"] > OUTSIDERS_KEPT_MS:
            scope["rush_first"] = time
        scope["outside_pressure"], scope["rush_last"] = 0, time
        if time - scope["rush_first"] >= LASTING_RUSH_MS:
            scope["outside_short_at"] = time
    if scope["size"] == scope["capacity"]:
        scope["pressure"] = eased(scope["pressure"], scope["size"])
    if scope["pressure"] < BURSTING:
        return
    first, scope["pressure"] = scope["first_slot"], 0
    if scope["size"] == scope["capacity"]:
        scope["short_at"] = time
        return
    for way in range(first, first + scope["size"]):
        ways[way]["tag"] = ways[way]["slot"] = 0
    scope["size"] *= 2
    for index in range(first, first + scope["used"]):
        way = first_way(scope, holds[index]["spread"])
        while ways[way]["tag"]:
            way += 1
        ways[way]["tag"], ways[way]["slot"] = holds[index]["tag"], index


@helper
def tend_sightings(scope: Record, sightings: Table, time: int) -> None:
    """Double them if most sets forget too soon. Both halves start as copies, and the strays in each grow stale."""
    room, crowded = scope["sighting_room"], 0
    for start in range(0, 4 * SAMPLED_SETS, 4):
        oldest = sightings[start]["pane"]
        for place in range(start + 1, start + 4):
            oldest = min(oldest, sightings[place]["pane"])
        crowded += oldest > 0 and oldest * PANES_MS[SHORT] > time - SIGHTINGS_KEPT_MS
    if crowded > SAMPLED_SETS // 4 and room < scope["most_sightings"]:
        scope["sighting_room"] = 2 * room
        for place in range(room):
            sightings[room + place] = sightings[place]


@expanded
def sightings_of(state: State, which: int) -> Table:
    sightings: Table = state.sightings[which][: state.scopes[which]["sighting_room"]]
    return sightings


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
    chosen, before = start + first_match(address_of(sightings, start), 4, TAG_BITS, np.int64(tag)), NONE
    if chosen < start + 4:
        before = (sightings[chosen]["pane"] - 1) * PANES_MS[SHORT]
    else:
        oldest = np.int64(sightings[start]["pane"])
        for place in range(start + 1, start + 4):
            oldest = min(oldest, np.int64(sightings[place]["pane"]))
        chosen = start + first_match(address_of(sightings, start), 4, ~TAG_BITS, oldest << 32)
    sightings[chosen]["tag"], sightings[chosen]["pane"] = tag, time // PANES_MS[SHORT] + 1
    return int(before)
