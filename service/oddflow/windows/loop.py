"""The windows' compiled loop: one tick after another, whatever the batch holds."""

from oddflow.common.flows import Table
from oddflow.common.hashing import mix
from oddflow.windows import panes, read, update
from oddflow.windows.keys import ADMISSIONS_PER_TICK
from oddflow.windows.scopes import DOMAIN, LONG, MEDIUM, PANES_MS, SHORT, SOURCE
from oddflow.windows.state import MAX_VECTORS_AT_ONCE, State
from oddflow_detectors.compiled import helper, lean_kernel

ROWS_AHEAD = 4


@lean_kernel
def run(
    state: State, rows: Table, shares: Table, keys: Table, counts: Table, queries: Table, names: Table, until: int
) -> bool:
    """Go on from the clock's place in the batch. True means: take the vectors and call again."""
    clock = state.clock[0]
    while clock["vectors"] < MAX_VECTORS_AT_ONCE:
        has_rows = clock["next_row"] < len(rows)
        pane = PANES_MS[SHORT] if clock["waiting"] else PANES_MS[MEDIUM]
        pane_end = (clock["time"] // pane + 1) * pane
        reached = rows[clock["next_row"]]["tick"] - 1 if has_rows else until
        if pane_end <= reached and (clock["waiting"] or clock["census_due"]):
            _end_pane(state, pane_end)
        elif has_rows:
            _add_tick(state, rows, shares, keys, counts, queries, names)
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


@helper
def _add_tick(
    state: State, rows: Table, shares: Table, keys: Table, counts: Table, queries: Table, names: Table
) -> None:
    clock = state.clock[0]
    start = end = clock["next_row"]
    tick = rows[start]["tick"]
    while end < len(rows) and rows[end]["tick"] == tick:
        end += 1
    for scope in state.scopes:
        scope["admitted"] = max(scope["admitted"] - ADMISSIONS_PER_TICK, 0)
    while clock["next_query"] < len(queries) and queries[clock["next_query"]]["row"] < end:
        query = queries[clock["next_query"]]
        coming = queries[min(clock["next_query"] + 2 * ROWS_AHEAD, len(queries) - 1)]
        update.prefetch_sighting(state.sightings[DOMAIN], mix(keys[coming["row"], SOURCE], coming["name_hash"]))
        client = keys[query["row"], SOURCE]
        if client:
            share = shares[min(query["row"], len(shares) - 1)]
            update.add_query(state, query, rows[query["row"]], share, client, counts[query["row"]])
        clock["next_query"] += 1
    for index in range(start, end):
        update.prefetch_sets(state, keys[min(index + 2 * ROWS_AHEAD, end - 1)])
        ahead = min(index + ROWS_AHEAD, end - 1)
        update.prefetch_windows(state, rows[ahead], keys[ahead])
        share = shares[min(index, len(shares) - 1)]  # outside a cluster, one serves all rows
        update.add_row(state, rows[index], share, keys[index], counts[index], names[rows[index]["name"] + 1])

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
