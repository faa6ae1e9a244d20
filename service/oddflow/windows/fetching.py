"""Asks the memory for what a block of rows will need, before they are added. Nothing here changes a window.

A read that misses the cache waits some 150 ns, but dozens can be under way at once. So each pass asks for one link of
the chain from key to set to slot to panes, for the whole block, and the next pass finds it there.
"""

from typing import Any

from oddflow.common import flows, keyed
from oddflow.common.hashing import mix
from oddflow.common.pointers import address_of, prefetch, prefetch_line
from oddflow.common.tables import Record, Table
from oddflow.windows import keys, panes, rhythm, update
from oddflow.windows.scopes import CHANNEL, DOMAIN, FAN_OUT, HOST_SCOPES, MEDIUM, PAIR, ROW_SCOPES, SHORT, SOURCE
from oddflow.windows.signal_counts import DomainRecords
from oddflow.windows.state import DISTINCT_WIDTH, NONE, PREVIOUS, WAYS, State
from oddflow_detectors.compiled import inlined

NEW = -2  # in place of a slot: the key may be about to take one


@inlined
def for_rows(state: State, rows: Table, row_keys: Table, is_signalled: Table) -> None:
    """At most BLOCK rows."""
    for at in range(len(rows)):
        for which in ROW_SCOPES:
            if row_keys[at, which]:
                _fetch_set(state, which, row_keys[at, which])
    for at in range(len(rows)):
        for which in ROW_SCOPES:
            key, is_known = row_keys[at, which], which in HOST_SCOPES or state.fetched[at, SOURCE] != NONE
            state.fetched[at, which] = NONE
            if key and is_known:
                may_open = update.may_open(state, which, rows[at], is_signalled[at])
                if may_open and update.is_lone_probe(rows[at]) and keys.is_spent(state.scopes[which]):
                    may_open = False  # most likely
                    prefetch_line(address_of(state.doorkeeper, keys.door_of(state.doorkeeper, mix(key, which))))
                state.fetched[at, which] = _fetch_slot(state, which, key, may_open)
    for at in range(len(rows)):
        for which in ROW_SCOPES:
            if state.fetched[at, which] != NONE:
                _fetch_window(state, which, row_keys[at, which], state.fetched[at, which], rows[at])
                _fetch_items(state, which, row_keys[at, which], rows[at])


@inlined
def for_domains(state: State, rows: Table, row_keys: Table, domains: DomainRecords, start: int, end: int) -> None:
    for place in range(start, end):
        prefetch(address_of(rows, domains.rows[place]), rows.itemsize)
        _fetch_set(state, DOMAIN, domain_key(row_keys, domains, place))
    for place in range(start, end):
        state.fetched[place - start, DOMAIN] = _fetch_slot(state, DOMAIN, domain_key(row_keys, domains, place), True)
    for place in range(start, end):
        key, index = domain_key(row_keys, domains, place), state.fetched[place - start, DOMAIN]
        _fetch_window(state, DOMAIN, key, index, rows[domains.rows[place]])


@inlined
def domain_key(row_keys: Table, domains: DomainRecords, place: int) -> Any:
    return mix(row_keys[domains.rows[place], SOURCE], domains.hashes[place])


@inlined
def _fetch_set(state: State, which: int, key: Any) -> None:
    prefetch_line(address_of(state.ways, keys.first_way(state.scopes[which], key)))


@inlined
def _fetch_slot(state: State, which: int, key: Any, may_open: bool) -> int:
    """Or else, in a full set, all the slots that it might take."""
    index, start = keys.find(state.scopes[which], state.ways, key), keys.first_way(state.scopes[which], key)
    if index != NONE:
        prefetch(address_of(state.slots, index), state.slots.itemsize)
        prefetch_line(address_of(state.holds, index))
        return index
    if may_open and state.ways[start + WAYS - 1]["tag"]:
        for way in range(start, start + WAYS):
            prefetch_line(address_of(state.slots, state.ways[way]["slot"]))
            prefetch_line(address_of(state.holds, state.ways[way]["slot"]))
    return NEW if may_open else NONE


@inlined
def _fetch_window(state: State, which: int, key: Any, index: int, row: Record) -> None:
    scope, is_new = state.scopes[which], index == NEW
    if is_new:
        way = keys.least_missed(state, keys.first_way(scope, key), row["tick"])
        if way == NONE or not state.ways[way]["tag"]:
            return  # fresh slots lie in a row, which the processor foresees
        index = state.ways[way]["slot"]
        prefetch(address_of(state.slots, index), state.slots.itemsize)
        prefetch_line(address_of(state.hosts, index))
    passed = 2 if is_new else panes.between(state.slots[index]["time"], row["tick"] - 1, SHORT)
    prefetch(panes.address(state, scope, index, SHORT), 4 * scope["width"])
    if passed and not is_new:
        prefetch(panes.address(state, scope, index, MEDIUM), 4 * scope["width"])
    if passed == 1:
        prefetch(panes.address(state, scope, index, panes.pane_of(PREVIOUS, SHORT)), 4 * scope["width"])
    if scope["distinct_bits"] and (passed or row["events"]):
        prefetch(address_of(state.distinct, index), state.distinct.strides[0])
    if which in HOST_SCOPES:
        prefetch(address_of(state.votes, panes.vote_index(scope, index)), state.votes.strides[0])
    if is_new or which == DOMAIN or (row["events"] & flows.FIRST and update.keeps_samples(state.slots[index])):
        prefetch(address_of(state.samples, index), state.samples.strides[0])
    if which == DOMAIN or (is_new and which == CHANNEL):
        prefetch_line(address_of(state.names, index))
    if which == CHANNEL:
        rhythms = state.rhythms[index - scope["first_slot"]]
        if is_new or row["events"] & flows.FIRST:
            prefetch(address_of(rhythms, rhythm.NEW_FLOWS), rhythms.itemsize)
        if is_new or not row["events"] & flows.FIRST:
            prefetch_line(address_of(rhythms, rhythm.MESSAGES))


@inlined
def _fetch_items(state: State, which: int, key: Any, row: Record) -> None:
    """What the row's distinct counts and its trace look up."""
    scope = state.scopes[which]
    for column in range(DISTINCT_WIDTH if row["events"] else 0):
        if scope["distinct_bits"] >> column & 1 and row["events"] & update.COUNTED_ON[column]:
            keys.prefetch_sighting(keys.sightings_of(state, which), update.sighting(key, which, column, row))
    if scope["evicted"] and row["state"] & flows.LOCAL_CLIENT:
        if which == CHANNEL and row["up_packets"]:
            keyed.fetch_set(state.traces, key)
        elif which in (PAIR, FAN_OUT) and row["events"] & flows.FIRST:
            keyed.fetch_set(state.traces, mix(key, which))
