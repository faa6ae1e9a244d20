"""The windows' compiled loop: one tick after another, whatever the batch holds."""

from typing import NamedTuple

from oddflow.common import traces
from oddflow.common.hashing import mix
from oddflow.common.tables import Table
from oddflow.windows import panes, read, update
from oddflow.windows.keys import ADMISSIONS_PER_TICK, tend, tend_sightings
from oddflow.windows.scopes import CHANNEL, LONG, MEDIUM, PANES_MS, SHORT, SOURCE
from oddflow.windows.signal_counts import DomainRecords
from oddflow.windows.state import MAX_VECTORS_AT_ONCE, State
from oddflow_detectors.compiled import helper, lean_kernel

ROWS_AHEAD = 4  # whose windows are fetched from memory meanwhile


class Work(NamedTuple):
    """A batch, ready to be counted."""

    rows: Table
    shares: Table  # outside a cluster, one serves all rows
    keys: Table
    counts: Table
    is_signalled: Table
    name_places: Table
    names: Table
    domains: DomainRecords


@lean_kernel
def run(state: State, work: Work, until: int) -> bool:
    """Go on from the clock's place in the batch. True means: take the vectors and call again."""
    clock, rows = state.clock[0], work.rows
    while clock["vectors"] < MAX_VECTORS_AT_ONCE:
        has_rows = clock["next_row"] < len(rows)
        pane = PANES_MS[SHORT] if clock["waiting"] else PANES_MS[MEDIUM]
        pane_end = (clock["time"] // pane + 1) * pane
        reached = rows[clock["next_row"]]["tick"] - 1 if has_rows else until
        if pane_end <= reached and (clock["waiting"] or clock["census_due"]):
            _end_pane(state, pane_end)
        elif has_rows:
            _add_tick(state, work)
        else:
            return False
    return True


@helper
def _end_pane(state: State, tick: int) -> None:
    clock = state.clock[0]
    limit, still_waiting = clock["vectors"] + MAX_VECTORS_AT_ONCE, 0
    for index in state.waiting[: clock["waiting"]]:
        state.slots[index]["waiting"] = read.read_grown(state, index, tick, 1.0, limit)
        if state.slots[index]["waiting"]:
            state.waiting[still_waiting] = index
            still_waiting += 1
    clock["waiting"], clock["time"] = still_waiting, tick
    if tick % PANES_MS[MEDIUM] == 0:
        read.take_census(state, tick)
        clock["census_due"] = False
        for which in range(len(state.scopes)):
            tend_sightings(state.scopes[which], state.sightings[which], tick)


@helper
def _add_tick(state: State, work: Work) -> None:
    clock, rows, shares, keys, domains = state.clock[0], work.rows, work.shares, work.keys, work.domains
    start = end = clock["next_row"]
    tick = rows[start]["tick"]
    while end < len(rows) and rows[end]["tick"] == tick:
        end += 1
    for scope in state.scopes:
        scope["admitted"] = max(scope["admitted"] - ADMISSIONS_PER_TICK, 0)
        tend(scope, state.ways, state.holds, tick)
    traces.tend(state.traces, tick)
    for index in range(start, end):
        update.prefetch_sets(state, keys[min(index + 2 * ROWS_AHEAD, end - 1)])
        ahead = min(index + ROWS_AHEAD, end - 1)
        update.prefetch_windows(state, rows[ahead], keys[ahead])
        share, name = shares[min(index, len(shares) - 1)], work.names[work.name_places[index]]
        update.add_row(state, rows[index], share, keys[index], work.counts[index], name, work.is_signalled[index])
    while clock["next_domain"] < len(domains.rows) and domains.rows[clock["next_domain"]] < end:
        place, index = clock["next_domain"], domains.rows[clock["next_domain"]]
        if keys[index, SOURCE]:
            key, share = mix(keys[index, SOURCE], domains.hashes[place]), shares[min(index, len(shares) - 1)]
            update.add_to_domain(
                state, key, keys[index, CHANNEL], domains.names[place], domains.counts[place], rows[index], share
            )
        clock["next_domain"] += 1
    limit = clock["vectors"] + MAX_VECTORS_AT_ONCE
    for index in state.touched[: clock["touched"]]:
        slot = state.slots[index]
        slot["touched"] = False
        if panes.notability(slot, LONG) < 1:
            continue
        if read.read_grown(state, index, tick, read.PROMPT_GROWTH, limit) and not slot["waiting"]:
            slot["waiting"] = True
            state.waiting[clock["waiting"]] = index
            clock["waiting"] += 1
    clock["touched"], clock["next_row"], clock["time"], clock["census_due"] = 0, end, tick - 1, True
