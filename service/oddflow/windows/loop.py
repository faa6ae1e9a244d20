"""The windows' compiled loop: one tick after another, whatever the batch holds."""

from typing import NamedTuple

from oddflow.common import traces
from oddflow.common.pointers import address_of, prefetch_line
from oddflow.common.tables import Table
from oddflow.windows import fetching, panes, read, update
from oddflow.windows.keys import ADMISSIONS_PER_TICK, tend, tend_sightings
from oddflow.windows.scopes import CHANNEL, LONG, MEDIUM, PANES_MS, SHORT, SOURCE
from oddflow.windows.signal_counts import DomainRecords
from oddflow.windows.state import BLOCK, MAX_VECTORS_AT_ONCE, State
from oddflow_detectors.compiled import helper, inlined, lean_kernel

TOUCHED_AHEAD = 16  # slots that are fetched from memory meanwhile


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
    clock, rows = state.clock[0], work.rows
    start = end = clock["next_row"]
    tick = rows[start]["tick"]
    while end < len(rows) and rows[end]["tick"] == tick:
        end += 1
    for scope in state.scopes:
        scope["admitted"] = max(scope["admitted"] - ADMISSIONS_PER_TICK, 0)
        tend(scope, state.ways, state.holds, tick)
    traces.tend(state.traces, tick)
    for block in range(start, end, BLOCK):
        _add_rows(state, work, block, min(block + BLOCK, end))
    start = last = clock["next_domain"]
    while last < len(work.domains.rows) and work.domains.rows[last] < end:
        last += 1
    for block in range(start, last, BLOCK):
        _add_domains(state, work, block, min(block + BLOCK, last))
    clock["next_domain"] = last
    limit = clock["vectors"] + MAX_VECTORS_AT_ONCE
    for place in range(clock["touched"]):
        prefetch_line(address_of(state.slots, state.touched[min(place + TOUCHED_AHEAD, clock["touched"] - 1)]))
        index = state.touched[place]
        slot = state.slots[index]
        slot["touched"] = False
        if panes.notability(slot, LONG) < 1:
            continue
        if read.read_grown(state, index, tick, read.PROMPT_GROWTH, limit) and not slot["waiting"]:
            slot["waiting"] = True
            state.waiting[clock["waiting"]] = index
            clock["waiting"] += 1
    clock["touched"], clock["next_row"], clock["time"], clock["census_due"] = 0, end, tick - 1, True


@inlined
def _add_rows(state: State, work: Work, start: int, end: int) -> None:
    rows, keys = work.rows, work.keys
    fetching.for_rows(state, rows[start:end], keys[start:end], work.is_signalled[start:end])
    for index in range(start, end):
        share, name = work.shares[min(index, len(work.shares) - 1)], work.names[work.name_places[index]]
        update.add_row(state, rows[index], share, keys[index], work.counts[index], name, work.is_signalled[index])


@inlined
def _add_domains(state: State, work: Work, start: int, end: int) -> None:
    keys, domains = work.keys, work.domains
    fetching.for_domains(state, work.rows, keys, domains, start, end)
    for place in range(start, end):
        index = domains.rows[place]
        if keys[index, SOURCE]:
            key, share = fetching.domain_key(keys, domains, place), work.shares[min(index, len(work.shares) - 1)]
            update.add_to_domain(
                state, key, keys[index, CHANNEL], domains.names[place], domains.counts[place], work.rows[index], share
            )
