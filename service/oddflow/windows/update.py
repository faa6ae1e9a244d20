"""Adds one row or DNS question to every window that it belongs in."""

from typing import Any

import numpy as np

from oddflow import flows
from oddflow.flows import Record, Table
from oddflow.hashing import mix, mix_address
from oddflow.windows import keys, rhythm, summary
from oddflow.windows.columns import COUNT_WIDTH, DISTINCT_WIDTH
from oddflow.windows.columns import Column as C
from oddflow.windows.scopes import HORIZONS, LONG, PANES_MS, Scope
from oddflow.windows.state import CURRENT, NAME_SIZE, NONE, PEER, PORT, PREVIOUS, SAMPLES, State
from oddflow_detectors.compiled import helper

NO_TIME = 1 << 62
MIN_TUNNEL_PREFIX = 6  # shorter subdomains, such as www, carry no data
SOURCE, DESTINATION, CHANNEL, PAIR, FAN_OUT, DOMAIN = map(int, Scope)


@helper
def pane_start(scope: Record, index: int, age: int, horizon: int) -> int:
    """Where a pane's counts lie in the pool."""
    pane = ((index - scope["first_slot"]) * 2 + age) * HORIZONS + horizon
    return int(scope["pool_start"] + pane * scope["width"])


@helper
def add_row(state: State, row: Record, counts: Table, name: Table) -> None:
    reach = summary.reach_of(row)
    if reach == summary.IGNORED:
        return
    client, server = keys.source_key(row["src_high"], row["src_low"]), mix_address(0, row["dst_high"], row["dst_low"])
    service = np.int64(row["protocol"]) << 16 | np.int64(row["dst_port"])
    target = mix_address(0, row["src_high"], row["src_low"]) if summary.is_backwards(row) else server
    scope_keys = (client, target, mix(mix(client, service), server), mix(client, server), mix(client, service))
    is_attempt = row["events"] or row["denials"] or row["logins"]
    for which in range(DOMAIN):
        if (reach == summary.INBOUND_ONLY and which != DESTINATION) or (which >= PAIR and not is_attempt):
            continue
        index = _slot_for(state, which, scope_keys[which], row)
        if index == NONE:
            if which == SOURCE:
                reach = summary.INBOUND_ONLY
            continue
        if which == CHANNEL:
            counts[C.beats] = rhythm.note(state.rhythms[index - state.scopes[CHANNEL]["first_slot"]], row)
            _keep_name(name, state.names[index])
        _add(state.scopes[which], state.slots[index], index, state.pool, counts, row)
        if row["events"]:
            _add_events(state.scopes[which], state.slots[index], state.samples[index], state.sightings[which], row)
        if which == SOURCE:
            _vote(
                state.votes[index, PEER], row["dst_high"], row["dst_low"], counts[C.up_payload] + counts[C.up_packets]
            )
        elif which == DESTINATION:
            high, low = _peer_of(row, DESTINATION)
            weight = counts[C.bare_packets] + counts[C.flows]
            _vote(state.votes[index, PEER], high, low, weight)
            _vote(state.votes[index, PORT], np.uint64(0), _port_of(row), weight)


@helper
def add_query(state: State, query: Record, row: Record, row_counts: Table) -> None:
    """Count a question in its domain's window, and in its row's counts for the other scopes."""
    client, time, counts = keys.source_key(row["src_high"], row["src_low"]), row["tick"] - 1, state.scratch[0]
    before = keys.sight(state.sightings[DOMAIN], client, query["name_hash"], time)
    summary.summarise_query(query, before == NONE or time - before > PANES_MS[LONG], counts)
    for column in range(C.queries.value, COUNT_WIDTH):
        row_counts[column] += counts[column]
    if query["prefix_length"] >= MIN_TUNNEL_PREFIX and summary.reach_of(row) == summary.EVERYWHERE:
        index = _slot_for(state, DOMAIN, mix(client, query["domain_hash"]), row)
        if index != NONE:
            _keep_name(query["domain"][:], state.names[index])
            _add(state.scopes[DOMAIN], state.slots[index], index, state.pool, counts, row)
            _keep_sample(state.slots[index], state.samples[index], row)


@helper
def _slot_for(state: State, which: int, key: Any, row: Record) -> int:
    scope, clock, time = state.scopes[which], state.clock[0], row["tick"] - 1
    index = keys.find(scope, state.ways, key)
    if index == NONE:
        packets = row["up_packets"] + row["down_packets"]
        is_slight = packets <= 4 and not row["state"] & (flows.ESTABLISHED | flows.CONVERSED)
        if packets == 0 or (is_slight and not keys.admit(scope, state.doorkeeper, mix(key, which))):
            return NONE
        index = keys.claim(scope, state.ways, state.slots, key)
        if index == NONE:
            return NONE
        _clear(state, which, index, row)
    slot = state.slots[index]
    if not slot["touched"]:
        slot["touched"] = True
        state.touched[clock["touched"]] = index
        clock["touched"] += 1
        _slide(scope, slot, index, state.pool, state.votes, time)
    return index


@helper
def _clear(state: State, which: int, index: int, row: Record) -> None:
    slot = state.slots[index]
    state.clock[0]["seeds"] += 1
    slot["seed"], slot["scope"] = mix(0, state.clock[0]["seeds"]), which
    slot["time"] = -NO_TIME  # so that the next slide empties every pane
    slot["last"] = slot["open_flows"] = slot["sample_count"] = 0
    slot["valued"] = False
    if which == DESTINATION and not summary.is_backwards(row):
        slot["host_high"], slot["host_low"] = row["dst_high"], row["dst_low"]
    else:
        slot["host_high"], slot["host_low"] = row["src_high"], row["src_low"]
    _keep_sample(slot, state.samples[index], row)
    if which in (CHANNEL, DOMAIN):
        state.names[index, 0] = 0
    if which == CHANNEL:
        for timing in state.rhythms[index - state.scopes[CHANNEL]["first_slot"]]:
            timing["began"] = timing["ended"] = timing["count"] = 0


@helper
def _slide(scope: Record, slot: Record, index: int, pool: Table, votes: Table, time: int) -> None:
    first, distinct = slot["first"], slot["distinct"]
    for horizon in range(HORIZONS):
        passed = _panes_between(slot["time"], time, horizon)
        if passed == 0:
            break
        current, previous = pane_start(scope, index, CURRENT, horizon), pane_start(scope, index, PREVIOUS, horizon)
        current_counts, previous_counts = pool[current:], pool[previous:]
        for column in range(scope["width"]):
            previous_counts[column] = current_counts[column] if passed == 1 else 0
        for column in range(scope["width"]):
            current_counts[column] = 0
        for column in range(DISTINCT_WIDTH):
            distinct[PREVIOUS, horizon, column] = distinct[CURRENT, horizon, column] if passed == 1 else 0
            distinct[CURRENT, horizon, column] = 0
        first[PREVIOUS, horizon] = first[CURRENT, horizon] if passed == 1 else NO_TIME
        first[CURRENT, horizon] = NO_TIME
        slot["reported"][horizon] = notability(scope, slot, index, pool, horizon) if passed == 1 else 0
        if index < len(votes):
            for subject in (PEER, PORT):
                votes[index, subject, horizon]["lead"] *= 0.5 if passed == 1 else 0
    slot["time"] = time


@helper
def _panes_between(earlier: int, later: int, horizon: int) -> int:
    # Spelt out, because dividing by a constant is many times faster.
    if horizon == 0:
        return later // PANES_MS[0] - earlier // PANES_MS[0]
    if horizon == 1:
        return later // PANES_MS[1] - earlier // PANES_MS[1]
    return later // PANES_MS[2] - earlier // PANES_MS[2]


@helper
def value_of(scope: Record, slot: Record, index: int, pool: Table, horizon: int, column: int) -> float:
    """A count or distinct count over a whole window."""
    if column >= COUNT_WIDTH:
        distinct, place = slot["distinct"], column - COUNT_WIDTH
        return float(distinct[CURRENT, horizon, place] + distinct[PREVIOUS, horizon, place])
    place = pane_start(scope, index, CURRENT, horizon) + column - scope["first_count"]
    return float(pool[place] + pool[place + HORIZONS * scope["width"]])


@helper
def notability(scope: Record, slot: Record, index: int, pool: Table, horizon: int) -> float:
    total = 0.0
    for term in range(scope["notable_count"]):
        value = value_of(scope, slot, index, pool, horizon, scope["notable_columns"][term])
        if value > 0:  # not NaN
            total += value * scope["notable_weights"][term]
    return float(np.float32(total))


@helper
def _add(scope: Record, slot: Record, index: int, pool: Table, counts: Table, row: Record) -> None:
    added = counts[scope["first_count"] :]
    for horizon in range(HORIZONS):
        pane = pool[pane_start(scope, index, CURRENT, horizon) :]
        for column in range(scope["width"]):
            pane[column] += added[column]
    if row["up_packets"] + row["down_packets"]:
        for horizon in range(HORIZONS):
            slot["first"][CURRENT, horizon] = min(slot["first"][CURRENT, horizon], row["first"])
        slot["last"] = max(slot["last"], row["last"])


@helper
def _peer_of(row: Record, which: int) -> tuple[Any, Any]:
    if which == DESTINATION and not summary.is_backwards(row):
        return row["src_high"], row["src_low"]
    return row["dst_high"], row["dst_low"]


@helper
def _port_of(row: Record) -> Any:
    return np.uint64(row["src_port"] if summary.is_backwards(row) and row["dst_port"] else row["dst_port"])


@helper
def _add_events(scope: Record, slot: Record, samples: Table, sightings: Table, row: Record) -> None:
    events = row["events"]
    if events & flows.ESTABLISHED:
        slot["open_flows"] += 1
    if events & flows.FINAL and row["state"] & flows.ESTABLISHED:
        slot["open_flows"] = max(slot["open_flows"] - 1, 0)
    if events & flows.CONVERSED:
        slot["valued"] = True
    if events & flows.FIRST:
        _keep_sample(slot, samples, row)
    high, low = _peer_of(row, slot["scope"])
    peer, network = mix(high, low), mix(high, low >> np.uint64(8 if high == 0 else 63))
    port = _port_of(row)
    items = (peer, network, peer, port, port)  # in the order of the distinct columns
    needs = (flows.FIRST, flows.FIRST, flows.CONVERSED, flows.FIRST, flows.CONVERSED)
    for column in range(DISTINCT_WIDTH):
        if scope["distinct_bits"] >> column & 1 and events & needs[column]:
            before = keys.sight(sightings, slot["seed"] + np.uint64(column), items[column], slot["time"])
            _count_distinct(slot, column, before)


@helper
def _count_distinct(slot: Record, column: int, before: int) -> None:
    """Each item is counted in the pane in which it was last seen, so a window's two panes add up exactly."""
    distinct = slot["distinct"]
    for horizon in range(HORIZONS):
        passed = 2 if before == NONE else _panes_between(before, slot["time"], horizon)
        if passed:
            distinct[CURRENT, horizon, column] += 1
        if passed == 1:
            distinct[PREVIOUS, horizon, column] -= 1


@helper
def _keep_sample(slot: Record, samples: Table, row: Record) -> None:
    if slot["sample_count"]:
        newest = samples[(slot["sample_count"] - 1) % SAMPLES]
        same_ports = newest["src_port"] == row["src_port"] and newest["dst_port"] == row["dst_port"]
        if same_ports and newest["start"] == row["start"]:
            return
    sample = samples[slot["sample_count"] % SAMPLES]
    slot["sample_count"] = slot["sample_count"] + 1 if slot["sample_count"] < 2 * SAMPLES - 1 else SAMPLES
    sample["src_high"], sample["src_low"], sample["src_port"] = row["src_high"], row["src_low"], row["src_port"]
    sample["dst_high"], sample["dst_low"], sample["dst_port"] = row["dst_high"], row["dst_low"], row["dst_port"]
    sample["start"], sample["protocol"] = row["start"], row["protocol"]


@helper
def _keep_name(name: Table, kept: Table) -> None:
    if len(name) and name[0] and not kept[0]:
        for place in range(NAME_SIZE):
            kept[place] = name[place]


@helper
def _vote(votes: Table, high: Any, low: Any, weight: float) -> None:
    """Boyer and Moore's majority vote: a peer with most of the weight ends up in the lead."""
    for vote in votes:
        if vote["high"] == high and vote["low"] == low:
            vote["lead"] += weight
        elif weight > vote["lead"]:
            vote["high"], vote["low"], vote["lead"] = high, low, weight - vote["lead"]
        else:
            vote["lead"] -= weight
