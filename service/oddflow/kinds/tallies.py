"""Tallies of distinct things over three horizons, so that one rule finds an attack whether it is fast or slow."""

from typing import Any

import numpy as np

from oddflow.common.hashing import mix
from oddflow.common.keyed import Keyed, claim, clear_record
from oddflow.common.tables import Record, Table
from oddflow.kinds.tracking import beside
from oddflow_detectors.compiled import inlined

HORIZONS_MS = np.array([600_000, 7_200_000, 86_400_000])  # a tally starts again this long after it began
EVIDENCE = np.array([1, 1.5, 4])  # what each horizon needs, since innocent failures also add up with time
QUIET_MS = np.array([300_000, 1_800_000, 3_600_000])  # the silence after which an attack of that pace has ended
HORIZONS = len(HORIZONS_MS)
REPORT_MS, REPORT_GROWTH = 10_000, 1.1  # a verdict is repeated this often, or when its count has grown this much
MOST_HELD, HELD_MS = 60, 60_000  # in a full table, each of so many counted things is worth as much as being newer

# A tally starts with these. A copy of it is a verdict, for which `record` is the one that brought it about.
HEAD = ("horizon", "first", "reported", "reported_at", "record")


@inlined
def tally_key(key: Any, horizon: int) -> Any:
    return beside(mix(key, horizon + 1), key)


@inlined
def current(table: Keyed, key: Any, horizon: int, now: int) -> int:
    """The place of the key's tally, which begins now if there was none or its time is up."""
    place = claim(table, tally_key(key, horizon))
    if not is_running(table.records[place], now):
        clear_record(table, place)
        table.records[place]["horizon"], table.records[place]["first"] = horizon, now
    return place


@inlined
def is_running(tally: Record, now: int) -> bool:
    return bool(tally["first"] and now - tally["first"] < HORIZONS_MS[tally["horizon"]])


@inlined
def hold(table: Keyed, place: int, count: int, now: int) -> None:
    table.worths[place] = now + min(count, MOST_HELD) * HELD_MS


@inlined
def is_new(stamps: Table, tally: Record) -> bool:
    """Whether the tally has yet to count an item, which it now has. `stamps` are the item's, one a horizon."""
    before, stamps[tally["horizon"]] = stamps[tally["horizon"]], tally["first"]
    return bool(before != tally["first"])


@inlined
def report(tally: Record, count: int, now: int, record: int, verdicts: Table, written: int) -> int:
    """Add the tally to the verdicts if it has news. Gives how many there are then."""
    if count < tally["reported"] * REPORT_GROWTH and now < tally["reported_at"] + REPORT_MS:
        return written
    tally["reported"], tally["reported_at"], tally["record"] = count, now, record
    verdicts[written] = tally
    return written + 1


def weight_of(verdict: Record) -> float:
    """A longer horizon holds other traffic too, so it must add something to describe the incident."""
    return float(verdict["reported"] / REPORT_GROWTH ** (2 * verdict["horizon"]))
