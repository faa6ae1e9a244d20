"""Works out which public networks are the site's own.

A sensor sees only traffic with an end in its site. So the site is the few blocks of addresses that converse with many
others, and that between them have an end of nearly every conversation. A popular server or a scanner meets only the
site's few blocks, and on a backbone no few blocks cover enough.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from oddflow.common import keyed
from oddflow.common.flows import CONVERSED, LOCAL_CLIENT, LOCAL_SERVER
from oddflow.common.hashing import mix
from oddflow.common.networks import IPV4_NETWORKS, collapsed, is_local, network_number, to_network
from oddflow.common.tables import Record, Table
from oddflow_detectors.compiled import inlined, lean_kernel

LEAST_PEERS = 8  # other blocks that one of the site's converses with; well above the number that a site can have
MOST_BLOCKS = 4  # of a site, in each IP version; a block is a /16 or an IPv6 /32
LEAST_COVER = 0.8  # of the pairs of blocks that converse; the rest may be the site's quieter blocks
LEAST_OWN_PEERS = 2  # of a network within a block; a neighbour at the same provider may know one by chance
ROUND_MS, SETTLED_ROUND_MS = 10_000, 3_600_000  # between judgements: while some link is unexplained, and otherwise
LINK_MS = 86_400_000  # for which a conversation is evidence
FORGOTTEN_MS = 30 * 86_400_000  # after its last conversation; providers hand a prefix on
CARRIER_NAT = IPV4_NETWORKS | 0x644000  # 100.64.0.0/10 is always one site's, and so counts as one block
ENDS = LOCAL_CLIENT | LOCAL_SERVER

LINK = np.dtype([("ends", "i8", 2)])
NETWORK = np.dtype([("number", "i8"), ("since", "i8")])
CLOCK = np.dtype([(name, "i8") for name in ("tick", "due", "conversations", "homeless")])


class State(NamedTuple):
    clock: Table
    links: keyed.Keyed  # pairs of public networks that have conversed; worth the time when they last did
    local_networks: keyed.Keyed  # likewise


def new_state() -> State:
    return State(np.zeros(1, CLOCK), keyed.new_table(1 << 14, LINK), keyed.new_table(1 << 14, NETWORK))


def mark(state: State, rows: Table, ranges: Table, learns: bool) -> None:
    """Each row's local ends, by the ranges and by what was known before its tick."""
    while (done := _mark_until_due(state, rows, ranges, learns)) < len(rows):
        _judge(state)
        rows = rows[done:]


def learned(state: State) -> list[str]:
    table = state.local_networks
    is_known = (table.keys != 0) & (table.worths + FORGOTTEN_MS > state.clock[0]["tick"])
    return _as_text(tuple(table.records["number"][is_known].tolist()))


@lru_cache(maxsize=16)  # the status asks after every batch
def _as_text(numbers: tuple[int, ...]) -> list[str]:
    return collapsed([to_network(number) for number in numbers])


def go_back(state: State, time: int) -> None:
    """Forget what was learned from this time on, so that the same traffic again is judged as it was."""
    keyed.keep_only(state.local_networks, state.local_networks.records["since"] < time)
    keyed.keep_only(state.links, state.links.worths < time)
    state.clock[:] = 0


def _judge(state: State) -> None:
    clock, links = state.clock[0], state.links
    ends = links.records["ends"][(links.keys != 0) & (links.worths + LINK_MS > clock["tick"])]
    is_ipv4 = ends[:, 0] >> 24 == IPV4_NETWORKS >> 24
    ipv4_blocks = np.where(ends >> 14 == CARRIER_NAT >> 14, CARRIER_NAT, ends) >> 8
    for networks, blocks in ((ends[is_ipv4], ipv4_blocks[is_ipv4]), (ends[~is_ipv4], ends[~is_ipv4] >> 32)):
        is_own = np.isin(blocks, _site_blocks(blocks))
        is_crossing = is_own & ~is_own[:, ::-1]
        if is_crossing.any():
            meetings = np.unique(np.stack([networks[is_crossing], blocks[:, ::-1][is_crossing]], axis=1), axis=0)
            numbers, peers = np.unique(meetings[:, 0], return_counts=True)
            _learn(state, numbers[peers >= LEAST_OWN_PEERS])
    clock["due"] = 0


def _site_blocks(blocks: Table) -> list[int]:
    """From the two ends of each link."""
    if len(blocks) < LEAST_PEERS:
        return []
    pairs = np.unique(np.sort(blocks[blocks[:, 0] != blocks[:, 1]], axis=1), axis=0)
    chosen: list[int] = []
    uncovered = pairs
    while len(uncovered) and len(chosen) < MOST_BLOCKS:
        candidates, peers = np.unique(uncovered, return_counts=True)
        if peers.max() < LEAST_PEERS:
            break
        chosen.append(candidates[peers.argmax()])
        uncovered = uncovered[(uncovered != chosen[-1]).all(axis=1)]
    return chosen if len(uncovered) <= (1 - LEAST_COVER) * len(pairs) else []


@lean_kernel
def _learn(state: State, numbers: Table) -> None:
    clock = state.clock[0]
    for number in numbers:
        if _place_of(state, number) == keyed.NONE:
            network = keyed.used(state.local_networks, mix(0, number), clock["tick"])
            network["number"], network["since"] = number, clock["tick"]
            clock["conversations"] = clock["homeless"] = 0


@inlined
def _place_of(state: State, number: Any) -> int:
    place = keyed.find(state.local_networks, mix(0, number)) if state.local_networks.counts[keyed.USED] else keyed.NONE
    if place != keyed.NONE and state.local_networks.worths[place] + FORGOTTEN_MS <= state.clock[0]["tick"]:
        return keyed.NONE
    return place


@lean_kernel
def _mark_until_due(state: State, rows: Table, ranges: Table, learns: bool) -> int:
    clock = state.clock[0]
    for index in range(len(rows)):
        row = rows[index]
        if clock["due"] and row["tick"] > clock["due"]:
            return index
        clock["tick"] = row["tick"]
        ends = LOCAL_CLIENT * is_local(row["src_high"], row["src_low"], ranges)
        ends |= LOCAL_SERVER * is_local(row["dst_high"], row["dst_low"], ranges)
        if learns:
            ends |= _learned_ends(state, row, bool(row["events"] & CONVERSED) and not ends)
        row["state"] = row["state"] & ~ENDS | ends
        if row["events"] & CONVERSED:
            clock["conversations"] += 1
            clock["homeless"] += not ends
    return len(rows)


@inlined
def _learned_ends(state: State, row: Record, is_evidence: bool) -> int:
    client, server = network_number(row["src_high"], row["src_low"]), network_number(row["dst_high"], row["dst_low"])
    clock, ends = state.clock[0], 0
    for number, end in ((client, LOCAL_CLIENT), (server, LOCAL_SERVER)):
        place = _place_of(state, number)
        if place != keyed.NONE:
            ends |= end
            if is_evidence:
                state.local_networks.worths[place] = row["tick"]
    if is_evidence:
        place = keyed.claim(state.links, mix(mix(0, client), server))
        if state.links.worths[place] + LINK_MS <= row["tick"] or not state.links.worths[place]:
            length = SETTLED_ROUND_MS if ends else ROUND_MS
            due = -(-row["tick"] // length) * length
            clock["due"] = min(clock["due"], due) if clock["due"] else due
        link = state.links.records[place]["ends"]
        link[0], link[1], state.links.worths[place] = client, server, row["tick"]
    return ends
