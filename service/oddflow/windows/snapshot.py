"""The windows in use as plain arrays, by the names of scopes and columns. A column that is new starts at zero."""

from collections.abc import Mapping, Sequence

import numpy as np

from oddflow.common.saved import Pieces, by_name, part_of, pieces_under, under
from oddflow.common.scopes import Scope
from oddflow.common.tables import Record, Table, conformed
from oddflow.windows.columns import DISTINCT
from oddflow.windows.layout import Layout
from oddflow.windows.scopes import HORIZONS, HOST_SCOPES
from oddflow.windows.state import HOLD, WAY, WAYS, State

DISTINCT_NAMES = [each.name for each in DISTINCT]
PANES = 2 * HORIZONS
BY_SLOT = ("slots", "holds", "hosts", "samples", "votes", "rhythms", "names", "distinct")
COUNTERS = (
    "used",
    "admitted",
    "evicted",
    "turned_away",
    "pressure",
    "short_at",
    "outside_pressure",
    "outside_short_at",
)


def _by_slot(state: Mapping[str, Table], scope: Scope) -> dict[str, Table]:
    """The part in use of each array that has an entry for each of the scope's windows."""
    record = state["scopes"][scope]
    starts = dict.fromkeys(("slots", "hosts", "samples"), record["first_slot"])
    starts |= {"holds": record["first_slot"]} if "holds" in state else {}
    starts |= {"votes": record["first_vote"]} if scope in HOST_SCOPES else {}
    starts |= {"rhythms": 0} if scope == Scope.channel else {}
    starts |= {"names": record["first_slot"]} if scope in (Scope.channel, Scope.domain) else {}
    return {name: state[name][start : start + record["used"]] for name, start in starts.items()}


def _panes(pool: Table, record: Record) -> Table:
    shape = PANES, record["capacity"], record["width"]
    return pool[record["pool_start"] :][: np.prod(shape)].reshape(shape)


def _filled(slots: Table) -> tuple[Table, ...]:
    """The panes that hold counts, and their windows."""
    return np.nonzero(slots["filled"] >> np.arange(PANES)[:, None] & 1)


def _taken(table: Table) -> Table:
    """The places in use of a hash table."""
    return np.flatnonzero(table.view(f"u{table.itemsize}"))


def _fill(table: Table, saved: Table) -> None:
    """The low bits of a key give its place, so a smaller table is the saved one folded, and a larger repeats it."""
    length, places = min(len(saved), len(table)), _taken(saved)
    table.reshape(-1, length)[:, places % length] = conformed(saved.take(places), table.dtype)


def take(
    state: Mapping[str, Table],
    counts: Mapping[Scope, Sequence[str]],
    distinct: Sequence[str],
    seen_items: Mapping[str, Table],
) -> Pieces:
    """`counts` and `distinct` name the columns that the state holds."""
    yield from {"clock": state["clock"], "distinct_names": np.array(distinct)}.items()
    yield from {"doorkeeper": state["doorkeeper"], **under("seen", seen_items)}.items()
    for scope in Scope:
        yield from pieces_under(scope.name, _take_scope(state, scope, counts[scope]))


def _take_scope(state: Mapping[str, Table], scope: Scope, counts: Sequence[str]) -> Pieces:
    record, by_slot = state["scopes"][scope], _by_slot(state, scope)
    first, used = record["first_slot"], record["used"]
    places = _taken(state["ways"][first : first + record["size"]])
    ways, waiting = state["ways"].take(first + places), state["waiting"][: state["clock"][0]["waiting"]]
    ways["slot"] -= first
    turns = np.flatnonzero((first <= waiting) & (waiting < first + used))
    yield from {
        **by_slot,
        "ways": ways,
        "ways_places": places.astype(np.int32),
        "ways_length": np.array(record["size"]),
        "sightings": state["sightings"][scope, : record["sighting_room"]],
        "counters": state["scopes"][[scope]],
        "count_names": np.array(counts, str),
        "distinct": state["distinct"][first : first + used * bool(record["distinct_bits"])],
        "waiting": waiting[turns] - first,
        "waiting_turns": turns,
    }.items()
    yield "counts", _panes(state["pool"], record)[_filled(by_slot["slots"])]


def restore(state: State, layout: Layout, seen_items: Mapping[str, Table], saved: Mapping[str, Table]) -> None:
    state.clock[:] = conformed(saved["clock"], state.clock.dtype)
    state.clock["touched"] = 0  # an index, and nothing is touched between ticks
    _fill(state.doorkeeper, saved["doorkeeper"])
    for signal, seen in seen_items.items():
        if f"seen/{signal}" in saved:
            _fill(seen, saved[f"seen/{signal}"])
    waiting = [np.zeros((2, 0), np.int64)]
    for scope in Scope:
        if parts := part_of(saved, scope.name):
            _check(scope, parts)
            parts = _fitted(parts, state.scopes[scope])
            _restore_scope(state, scope, layout.kept(scope), parts, saved["distinct_names"].tolist())
            waiting.append(np.stack([parts["waiting_turns"], parts["waiting"] + state.scopes[scope]["first_slot"]]))
    turns, slots = np.concatenate(waiting, axis=1)
    state.waiting[: len(slots)], state.clock["waiting"] = slots[np.argsort(turns)], len(slots)


def _grown(size: int, wanted: int, most: int) -> int:
    while size < min(wanted, most):
        size *= 2
    return size


def _fitted(parts: Mapping[str, Table], record: Record) -> dict[str, Table]:
    """Grow the scope to the saved size or as near as it may, and give the parts with as many windows as then fit."""
    record["size"] = _grown(record["size"], int(parts["ways_length"]), record["capacity"])
    record["sighting_room"] = _grown(record["sighting_room"], len(parts["sightings"]), record["most_sightings"])
    holds, slots = _holds(parts), parts["slots"]
    sets = holds["spread"].astype(np.int64) * (record["size"] // WAYS) >> 32
    by_worth = np.lexsort((-np.maximum(slots["time"], holds["until"]), sets))
    kept = np.sort(by_worth[_ranks(sets[by_worth]) < WAYS])
    by_set = np.argsort(sets[kept], kind="stable")
    ways, counters = np.zeros(len(kept), WAY), conformed(parts["counters"], record.dtype).copy()
    ways["tag"], ways["slot"] = holds["tag"][kept][by_set], by_set
    places = sets[kept][by_set] * WAYS + _ranks(sets[kept][by_set])
    counters["used"] = len(kept)
    counters["short_at"] *= record["size"] == record["capacity"]
    fitted = {**parts, "holds": holds, "ways": ways, "ways_places": places, "counters": counters}
    if len(kept) < len(slots):
        is_kept = np.isin(np.arange(len(slots)), kept)
        waits = is_kept[parts["waiting"]]
        fitted |= {name: fitted[name][kept] for name in BY_SLOT if len(fitted.get(name, ()))}
        fitted["counts"] = parts["counts"][is_kept[_filled(slots)[1]]]
        fitted["waiting"] = np.searchsorted(kept, parts["waiting"][waits])
        fitted["waiting_turns"] = parts["waiting_turns"][waits]
    return fitted


def _ranks(ordered: Table) -> Table:
    """Each item's place among its equals."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def _holds(parts: Mapping[str, Table]) -> Table:
    """A snapshot from before scopes could grow has none. It tells each key's set, which serves until one does."""
    if "holds" in parts:
        return conformed(parts["holds"], HOLD)
    holds, ways, places = np.zeros(len(parts["slots"]), HOLD), parts["ways"], parts["ways_places"].astype(np.int64)
    holds["tag"][ways["slot"]] = ways["tag"]
    holds["spread"][ways["slot"]] = ((places // WAYS * WAYS + WAYS // 2) << 32) // parts["ways_length"]
    return holds


def _restore_scope(
    state: State, scope: Scope, counts: list[str], parts: Mapping[str, Table], distinct: list[str]
) -> None:
    record = state.scopes[scope]
    for counter in COUNTERS:
        record[counter] = parts["counters"][0][counter]
    first = record["first_slot"]
    by_slot = _by_slot(state._asdict(), scope)
    for name, table in by_slot.items():
        table[:] = conformed(parts[name], table.dtype)
    by_slot["slots"]["touched"] = False
    state.ways[first + parts["ways_places"]] = parts["ways"]
    state.ways["slot"][first + parts["ways_places"]] += first
    _fill(state.sightings[scope, : record["sighting_room"]], parts["sightings"])
    _panes(state.pool, record)[_filled(by_slot["slots"])] = by_name(
        parts["counts"], parts["count_names"].tolist(), counts
    )
    state.distinct[first : first + len(parts["distinct"])] = by_name(parts["distinct"], distinct, DISTINCT_NAMES)


def _check(scope: Scope, parts: Mapping[str, Table]) -> None:
    """The compiled loops check no index, so none is taken on trust."""
    used, capacity = parts["counters"][0]["used"], parts["ways_length"]
    indexes = np.concatenate([parts["ways"]["slot"], parts["waiting"]])
    is_sound = (
        len(parts["ways"]) == len(parts["slots"]) == used <= capacity
        and np.count_nonzero(parts["ways"]["tag"]) == len(np.unique(parts["ways_places"] % capacity)) == used
        and ((indexes >= 0) & (indexes < used)).all()
        and np.count_nonzero(_holds(parts)["tag"]) == used
        and (parts["slots"]["scope"] == scope).all()
        and np.array_equal(np.flatnonzero(parts["slots"]["waiting"]), np.sort(parts["waiting"]))
    )
    if not is_sound:
        raise ValueError(f"its {scope.name} windows are damaged")
