"""Adds one row or record to every window that it belongs in."""

from typing import Any

import numpy as np

from oddflow.common import flows
from oddflow.common.conversation import is_carrier
from oddflow.common.hashing import mix, mix_address
from oddflow.common.pointers import address_of
from oddflow.common.ports import SERVICE, WEB
from oddflow.common.tables import Record, Table
from oddflow.signals.characters import find
from oddflow.signals.domains import DOT
from oddflow.windows import holding, keys, panes, rhythm, summary
from oddflow.windows.columns import DISTINCT, NETWORKS, PORTS, SPOKE, SPURNED
from oddflow.windows.scopes import (
    CHANNEL,
    DESTINATION,
    DOMAIN,
    FAN_OUT,
    HORIZONS,
    LONG,
    PANES_MS,
    ROW_SCOPES,
    SHORT,
    SOURCE,
)
from oddflow.windows.state import CURRENT, DISTINCT_WIDTH, NAME_SIZE, NONE, PEER, PORT, SAMPLES, State
from oddflow.windows.votes import vote
from oddflow_detectors.compiled import helper, inlined

ITEMS, COUNTED_ON, SALTS = (np.array([getattr(each, part) for each in DISTINCT]) for part in ("item", "event", "salt"))
ANY_COUNTED = int(np.bitwise_or.reduce(COUNTED_ON))
SAMPLED_FROM = 0.3  # notability; no window is judged below 1, so earlier flows need not be kept


@inlined
def add_row(
    state: State, row: Record, share: Record, scope_keys: Table, counts: Table, name: Table, is_signalled: bool
) -> None:
    is_known, at = True, state.setting.places[0]
    for which in ROW_SCOPES:
        if not scope_keys[which] or not (is_known or which == DESTINATION):
            continue
        index = _slot_for(state, which, scope_keys[which], row, is_signalled)
        if index == NONE:
            is_known &= which != SOURCE
            continue
        if which == CHANNEL:
            counts[at.beats] = rhythm.note(state.rhythms[index - state.scopes[CHANNEL]["first_slot"]], row)
            _keep_name(name, state.names[index])
        _add(state, which, index, counts, row, share)
        if row["events"]:
            _add_events(state, which, scope_keys[which], index, row, share)
        holding.note(state, which, index, scope_keys[which], row, counts[at.beats] > 0)
        votes = panes.vote_index(state.scopes[which], index)
        if which == SOURCE:
            vote(
                state.votes[votes, PEER], row["dst_high"], row["dst_low"], counts[at.up_payload] + counts[at.up_packets]
            )
        elif which == DESTINATION and counts[at.bare_packets] + counts[at.flows]:
            weight = counts[at.bare_packets] + counts[at.flows]
            high, low = _peer_of(row, DESTINATION)
            vote(state.votes[votes, PEER], high, low, weight)
            vote(state.votes[votes, PORT], np.uint64(0), _port_of(row), weight)


@inlined
def add_to_domain(
    state: State, key: Any, channel_key: Any, zone: Table, counts: Table, row: Record, share: Record
) -> None:
    index = _slot_for(state, DOMAIN, key, row, False)
    if index != NONE:
        _keep_common_end(zone, state.names[index])
        _add(state, DOMAIN, index, counts, row, share)
        holding.note(state, DOMAIN, index, key, row, False)
        _keep_sample(state.slots[index], state.samples[index], row)
        if panes.notability(state.slots[index], LONG) >= 1:  # a busy domain gives its name to the resolver's channel
            channel = keys.find(state.scopes[CHANNEL], state.ways, channel_key)
            for place in range(NAME_SIZE if channel != NONE else 0):
                state.names[channel, place] = state.names[index, place]


@helper
def _keep_common_end(zone: Table, kept: Table) -> None:
    """Cut the kept name down to the last whole labels that it shares with another."""
    if not kept[0]:
        _keep_name(zone, kept)
        return
    at, other = find(kept, 0, 0), find(zone, 0, 0)
    start = end = at
    while at and other and kept[at - 1] == zone[other - 1]:
        at, other = at - 1, other - 1
        if (at == 0 or kept[at - 1] == DOT) and (other == 0 or zone[other - 1] == DOT):
            start = at
    for place in range(NAME_SIZE if 0 < start < end else 0):
        kept[place] = kept[start + place] if start + place < end else 0


@inlined
def _slot_for(state: State, which: int, key: Any, row: Record, is_signalled: bool) -> int:
    scope, clock = state.scopes[which], state.clock[0]
    index = keys.find(scope, state.ways, key)
    if index == NONE:
        if not may_open(state, which, row, is_signalled):
            return NONE
        if is_lone_probe(row) and not keys.admit(scope, state.doorkeeper, mix(key, which)):
            return NONE
        index = keys.claim(state, which, key, row["tick"])
        if index == NONE:
            return NONE
        _clear(state, which, index, row)
    slot = state.slots[index]
    if not slot["touched"]:
        slot["touched"] = True
        state.touched[clock["touched"]] = index
        clock["touched"] += 1
        panes.slide(state, scope, index, row["tick"] - 1)
    return index


@inlined
def is_lone_probe(row: Record) -> bool:
    return not row["state"] & (flows.ESTABLISHED | flows.CONVERSED) and row["up_packets"] + row["down_packets"] <= 4


@inlined
def may_open(state: State, which: int, row: Record, is_signalled: bool) -> bool:
    packets = row["up_packets"] + row["down_packets"] + (is_carrier(row) and row["state"] & flows.CLIENT_SPOKE != 0)
    if not row["state"] & flows.CONVERSED or which in (SOURCE, CHANNEL, DOMAIN):
        return bool(packets)
    # Most traffic is plain conversation, which opens no window whose only use is to find trouble.
    if which == DESTINATION:
        return packets > 0 and bool(row["stalls"] > 0 or row["state"] & flows.LOCAL_SERVER)
    could_log_in = row["protocol"] == flows.TCP and not state.setting.port_roles[row["dst_port"]] & WEB
    return bool(packets and which == FAN_OUT and (could_log_in or is_signalled))


@inlined
def _clear(state: State, which: int, index: int, row: Record) -> None:
    slot, host = state.slots[index], state.hosts[index]
    slot["born"], slot["scope"] = row["tick"] - 1, which
    slot["time"] = -panes.NO_TIME  # so that the next slide empties every pane
    slot["last"] = slot["open_flows"] = slot["sample_count"] = slot["filled"] = 0
    slot["valued"] = False
    if which == DESTINATION and not summary.is_backwards(row):
        host[0], host[1] = row["dst_high"], row["dst_low"]
    else:
        host[0], host[1] = row["src_high"], row["src_low"]
    _keep_sample(slot, state.samples[index], row)
    if which in (CHANNEL, DOMAIN):
        state.names[index, 0] = 0
    if which == CHANNEL:
        for timing in state.rhythms[index - state.scopes[CHANNEL]["first_slot"]]:
            timing["began"] = timing["ended"] = timing["count"] = 0


@inlined
def _add(state: State, which: int, index: int, counts: Table, row: Record, share: Record) -> None:
    scope, slot, notability = state.scopes[which], state.slots[index], np.float32(0)
    slot["sensors"] |= share["sensors"]
    client, server = row["state"] & flows.LOCAL_CLIENT != 0, row["state"] & flows.LOCAL_SERVER != 0
    is_turned = which == DESTINATION and summary.is_backwards(row)
    slot["local_client"], slot["local_server"] = (server, client) if is_turned else (client, server)
    panes.add(state, scope, index, SHORT, address_of(counts, scope["first_count"]))
    for number in range(scope["notable_count"]):
        term = state.notable[which, number]
        count = counts[term["place"]]
        notability += (count if count > 0 else np.float32(0)) * term["weight"]  # NaN counts as nothing
    has_packets = row["up_packets"] + row["down_packets"] > 0 or is_carrier(row)
    notabilities, firsts = slot["notability"], slot["first"]
    for horizon in range(HORIZONS):
        notabilities[CURRENT, horizon] += notability
        if has_packets:
            firsts[CURRENT, horizon] = min(firsts[CURRENT, horizon], row["first"])
    if has_packets:
        slot["last"] = max(slot["last"], row["last"])


@inlined
def _peer_of(row: Record, which: int) -> tuple[Any, Any]:
    if which == DESTINATION and not summary.is_backwards(row):
        return row["src_high"], row["src_low"]
    return row["dst_high"], row["dst_low"]


@inlined
def _port_of(row: Record) -> Any:
    return np.uint64(row["src_port"] if summary.is_backwards(row) and row["dst_port"] else row["dst_port"])


@inlined
def _add_events(state: State, which: int, key: Any, index: int, row: Record, share: Record) -> None:
    scope, slot, events = state.scopes[which], state.slots[index], np.int64(row["events"])
    if events & flows.ESTABLISHED:
        slot["open_flows"] += 1
    if events & flows.FINAL and row["state"] & flows.ESTABLISHED:
        slot["open_flows"] = max(slot["open_flows"] - 1, 0)
    if events & flows.CONVERSED:
        slot["valued"] = True
    if events & flows.FIRST and keeps_samples(slot):
        _keep_sample(slot, state.samples[index], row)
    if not row["state"] & (flows.ESTABLISHED | flows.CONVERSED):
        events &= flows.FIRST | flows.ANSWERED  # a probe's payload is no talk
    elif events & flows.FINAL and row["state"] & SPOKE == flows.CLIENT_SPOKE and row["protocol"] == flows.TCP:
        events |= SPURNED if state.setting.port_roles[row["dst_port"]] & SERVICE else 0
    for column in range(DISTINCT_WIDTH if events & ANY_COUNTED else 0):
        if scope["distinct_bits"] >> column & 1 and events & COUNTED_ON[column]:
            before = keys.sight(keys.sightings_of(state, which), sighting(key, which, column, row), slot["time"])
            is_forgotten = before + PANES_MS[SHORT] <= slot["born"]  # seen by an evicted window of the same key
            amount = share["ports"] if ITEMS[column] == PORTS else share["peers"]
            panes.count_distinct(state, scope, index, column, NONE if is_forgotten else before, amount)


@inlined
def sighting(key: Any, which: int, column: int, row: Record) -> Any:
    """The hash of what a distinct column counts in this row, within one window."""
    if ITEMS[column] == PORTS:
        return mix(key + np.uint64(SALTS[column]), _port_of(row))
    high, low = _peer_of(row, which)
    if ITEMS[column] == NETWORKS:
        low = low >> np.uint64(8) if high == 0 else np.uint64(0)
    return mix_address(key + np.uint64(SALTS[column]), high, low)


@inlined
def keeps_samples(slot: Record) -> bool:
    return panes.notability(slot, LONG) >= SAMPLED_FROM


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
    sample["start"], sample["protocol"], sample["icmp_code"] = row["start"], row["protocol"], row["icmp_code"]


@inlined
def _keep_name(name: Table, kept: Table) -> None:
    if len(name) and name[0] and not kept[0]:
        for place in range(NAME_SIZE):
            kept[place] = name[place]
