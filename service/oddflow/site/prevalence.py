"""When a thing was first seen at the site, and about how many others it has been seen with."""

import math
from typing import Any

import numpy as np

from oddflow.common import keyed
from oddflow.common.bits import bits_in
from oddflow.common.durations import DAY_MS
from oddflow.common.hashing import mix
from oddflow_detectors.compiled import inlined

SIGHTED = np.dtype([("since", "i8"), ("members", "u8")])  # time watched when it first came, and a bit for each member
SHARED_BONUS_MS = 7 * DAY_MS  # what has several members outlives what has one by this much


@inlined
def bit_of(member: Any) -> Any:
    return np.uint64(1) << (np.uint64(member) >> np.uint64(58))


@inlined
def count_of(members: Any) -> float:
    """By linear counting: exact for one, nearly so for a few, and about 300 for any more than that."""
    return float(np.rint(64 * math.log(64 / max(64 - bits_in(members), 0.5))))


@inlined
def fetch(sightings: keyed.Keyed, what: Any, which: Any) -> None:
    keyed.fetch_set(sightings, mix(what, which))


@inlined
def note(sightings: keyed.Keyed, what: Any, which: Any, member: Any, watched: int) -> None:
    place = keyed.claim(sightings, mix(what, which))
    sighted = sightings.records[place]
    if not sighted["members"]:
        sighted["since"] = watched
    sighted["members"] |= bit_of(member)
    sightings.worths[place] = watched + SHARED_BONUS_MS * (sighted["members"] != bit_of(member))


@inlined
def recall(sightings: keyed.Keyed, what: Any, which: Any, watched: int) -> tuple[float, float]:
    """Its members, and the seconds for which it has been known."""
    place = keyed.find(sightings, mix(what, which))
    if place == keyed.NONE:
        return 0.0, 0.0
    return count_of(sightings.records[place]["members"]), (watched - sightings.records[place]["since"]) / 1000
