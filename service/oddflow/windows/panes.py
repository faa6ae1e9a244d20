"""How a window slides. Rows are added to the short pane alone, which is folded into the longer ones as it ends."""

from oddflow.common.pointers import add_floats, address_of
from oddflow.common.tables import Record
from oddflow.windows.scopes import HORIZONS, HOST_SCOPES, LONG, MEDIUM, PANES_MS, SHORT
from oddflow.windows.state import CURRENT, DISTINCT_WIDTH, NONE, PEER, PORT, PREVIOUS, State
from oddflow.windows.votes import fade
from oddflow_detectors.compiled import inlined

NO_TIME = 1 << 62


@inlined
def pane_of(age: int, horizon: int) -> int:
    return age * HORIZONS + horizon


@inlined
def vote_index(scope: Record, index: int) -> int:
    return int(index - scope["first_slot"] + scope["first_vote"])


@inlined
def address(state: State, scope: Record, index: int, pane: int) -> int:
    """Each pane of all a scope's windows lies together, so that panes never used take no memory."""
    place = pane * scope["capacity"] + index - scope["first_slot"]
    return address_of(state.pool, scope["pool_start"] + place * scope["width"])


@inlined
def add(state: State, scope: Record, index: int, pane: int, counts: int) -> None:
    slot, target = state.slots[index], address(state, scope, index, pane)
    add_floats(target, target if slot["filled"] >> pane & 1 else address_of(state.zeros, 0), counts, scope["blocks"])
    slot["filled"] |= 1 << pane


@inlined
def total(state: State, scope: Record, index: int, horizon: int, out: int) -> None:
    """Add a whole window's counts to those at an address."""
    for pane in range(2 * HORIZONS):
        is_within = pane <= pane_of(CURRENT, horizon) or pane == pane_of(PREVIOUS, horizon)
        if is_within and state.slots[index]["filled"] >> pane & 1:
            add_floats(out, out, address(state, scope, index, pane), scope["blocks"])


@inlined
def slide(state: State, scope: Record, index: int, time: int) -> None:
    slot = state.slots[index]
    first, notability = slot["first"], slot["notability"]
    for horizon in range(HORIZONS):
        passed = between(slot["time"], time, horizon)
        if passed == 0:
            break
        if horizon == (MEDIUM if slot["scope"] in HOST_SCOPES else LONG):
            slot["sensors"] = 0
        current, previous = pane_of(CURRENT, horizon), pane_of(PREVIOUS, horizon)
        slot["filled"] &= ~(1 << previous)
        if slot["filled"] >> current & 1:
            for target in (current + 1, previous):
                if passed == 1 if target == previous else horizon < LONG:
                    add(state, scope, index, target, address(state, scope, index, current))
            slot["filled"] &= ~(1 << current)
        first[PREVIOUS, horizon] = first[CURRENT, horizon] if passed == 1 else NO_TIME
        slot["reported"][horizon] = notability[PREVIOUS, horizon] = notability[CURRENT, horizon] * (passed == 1)
        first[CURRENT, horizon], notability[CURRENT, horizon] = NO_TIME, 0
        if scope["distinct_bits"]:
            distinct = state.distinct[index]
            for column in range(DISTINCT_WIDTH):
                distinct[PREVIOUS, horizon, column] = distinct[CURRENT, horizon, column] if passed == 1 else 0
                distinct[CURRENT, horizon, column] = 0
        if slot["scope"] in HOST_SCOPES:
            for subject in (PEER, PORT):
                fade(state.votes[vote_index(scope, index), subject, horizon], 0.5 if passed == 1 else 0)
    slot["time"] = time


@inlined
def between(earlier: int, later: int, horizon: int) -> int:
    """How many panes have begun. Spelt out, because dividing by a constant is many times faster."""
    if horizon == SHORT:
        return later // PANES_MS[0] - earlier // PANES_MS[0]
    if horizon == LONG:
        return later // PANES_MS[2] - earlier // PANES_MS[2]
    return later // PANES_MS[1] - earlier // PANES_MS[1]


@inlined
def count_distinct(state: State, scope: Record, index: int, column: int, before: int, amount: float) -> None:
    """Each item is counted in the pane in which it was last seen, so a window's two panes add up exactly."""
    slot, distinct, weight = state.slots[index], state.distinct[index], scope["distinct_weights"][column]
    notability = slot["notability"]
    for horizon in range(HORIZONS):
        passed = 2 if before == NONE else between(before, slot["time"], horizon)
        if passed:
            distinct[CURRENT, horizon, column] += amount
            notability[CURRENT, horizon] += weight * amount
        if passed == 1:
            distinct[PREVIOUS, horizon, column] -= amount
            notability[PREVIOUS, horizon] -= weight * amount


@inlined
def distinct_count(state: State, index: int, horizon: int, column: int) -> float:
    return float(state.distinct[index, CURRENT, horizon, column] + state.distinct[index, PREVIOUS, horizon, column])


@inlined
def notability(slot: Record, horizon: int) -> float:
    return float(slot["notability"][CURRENT, horizon] + slot["notability"][PREVIOUS, horizon])
