"""Reads windows out as vectors: when they have grown enough to judge, and in a regular census to learn from."""

import math

import numpy as np

from oddflow.common.flows import ICMP, ICMPV6
from oddflow.common.hashing import mix
from oddflow.common.pointers import address_of
from oddflow.common.ports import HOUSEKEEPING, LOGIN, SERVICE, SHELL, WEB
from oddflow.common.tables import Record, Table
from oddflow.windows import keys, panes, rhythm
from oddflow.windows.columns import DISTINCT
from oddflow.windows.scopes import (
    CHANNEL,
    DESTINATION,
    FAN_OUT,
    HORIZONS,
    HOST_SCOPES,
    LONG,
    MEDIUM,
    PANES_MS,
    SHORT,
    SOURCE,
)
from oddflow.windows.state import (
    CURRENT,
    DISTINCT_WIDTH,
    NAME_SIZE,
    NONE,
    PEER,
    PORT,
    PREVIOUS,
    SAMPLES,
    Setting,
    State,
)
from oddflow.windows.votes import leader_has
from oddflow_detectors.compiled import helper, inlined

PROMPT_GROWTH = 1.5  # a window that grew less waits for the end of the short pane
DISTINCT_ENOUGH = 1.25  # horizons that hold about the same are read once
ROUNDING = 1.000001  # less growth is only float32's error
MOST, NEARLY_ALL = 0.7, 0.95  # shares of a window's traffic, from which one port or peer is named for it
LOCAL_HOSTS, OTHER_HOSTS, CHANNELS = range(3)
# What a census reads: a scope, a group within it, and about the most windows of that, which bounds the time spent
# learning. A larger group takes turns.
CENSUS_PARTS = (
    (SOURCE, LOCAL_HOSTS, 8192),
    (SOURCE, OTHER_HOSTS, 256),
    (DESTINATION, LOCAL_HOSTS, 4096),
    (DESTINATION, OTHER_HOSTS, 256),
    (CHANNEL, CHANNELS, 1024),
)
PEERS, PORTS = ([each.name for each in DISTINCT].index(name) for name in ("peers", "ports"))


@inlined
def read_grown(state: State, index: int, tick: int, growth: float, limit: int) -> bool:
    """Read the slot's windows that grew by a factor. Says whether any growth is left unread."""
    slot, clock = state.slots[index], state.clock[0]
    slot["valued"] = True
    amounts = (panes.notability(slot, SHORT), panes.notability(slot, MEDIUM), panes.notability(slot, LONG))
    reported, medium, longest = slot["reported"], amounts[MEDIUM], amounts[LONG]
    # Sources are for the anomaly stage alone, and what swamps a destination does not take hours.
    wanted = (
        slot["scope"] != SOURCE and _first(slot, SHORT) > _first(slot, MEDIUM),
        True,
        slot["scope"] not in HOST_SCOPES and (longest > medium * DISTINCT_ENOUGH or medium < 1),
    )
    unread = False
    for horizon in range(HORIZONS):
        if amounts[horizon] < 1 or amounts[horizon] <= reported[horizon] * ROUNDING or not wanted[horizon]:
            continue
        if amounts[horizon] < reported[horizon] * growth:
            unread = True
        elif clock["vectors"] >= limit:
            clock["deferred"] += 1
            unread = True
        else:
            reported[horizon] = amounts[horizon]
            _read(state, index, horizon, tick, False)
    return unread


@helper
def _first(slot: Record, horizon: int) -> int:
    return int(min(slot["first"][CURRENT, horizon], slot["first"][PREVIOUS, horizon], slot["last"]))


@helper
def take_census(state: State, tick: int) -> None:
    """Read the hosts and channels that were active in the pane that ends now, or those of them whose turn it is.

    Each has one turn in each round of censuses. The turns are drawn anew each round, or they would miss hourly jobs.
    """
    census = tick // PANES_MS[MEDIUM]
    for which, group, most in CENSUS_PARTS:
        scope, members = state.scopes[which], 0
        for reading in range(2):  # count them, then read them
            turns, room = members // most + 1, most + most // 8
            for index in range(scope["first_slot"], scope["first_slot"] + scope["used"]):
                if _census_group(state.slots[index], tick) == group:
                    members += 1
                    turn = np.int64(mix(state.holds[index]["tag"], census // turns << 32) >> np.uint64(1))
                    if reading and room and (turn + census) % turns == 0:
                        room -= 1
                        _read(state, index, MEDIUM, tick, True)


@helper
def _census_group(slot: Record, tick: int) -> int:
    if slot["time"] < tick - PANES_MS[MEDIUM] or not slot["valued"]:
        return NONE
    if slot["scope"] == CHANNEL:
        return CHANNELS
    return LOCAL_HOSTS if (slot["local_client"] if slot["scope"] == SOURCE else slot["local_server"]) else OTHER_HOSTS


@helper
def _read(state: State, index: int, horizon: int, tick: int, census: bool) -> None:
    clock, slot = state.clock[0], state.slots[index]
    scope, vector = state.scopes[slot["scope"]], state.vectors[clock["vectors"]]
    values, at = state.values[clock["vectors"]], state.setting.places[0]
    vector["tick"], vector["scope"], vector["horizon"], vector["census"] = tick, slot["scope"], horizon, census
    vector["first"], vector["sensors"] = _first(slot, horizon), slot["sensors"]
    vector["host_high"], vector["host_low"] = state.hosts[index, 0], state.hosts[index, 1]
    vector["last"], vector["sample_count"] = slot["last"], min(slot["sample_count"], SAMPLES)
    for place in range(vector["sample_count"]):  # the newest first
        state.vector_samples[clock["vectors"], place] = state.samples[
            index, (slot["sample_count"] - 1 - place) % SAMPLES
        ]
    sample = state.vector_samples[clock["vectors"], 0]
    clock["vectors"] += 1
    for place in range(NAME_SIZE):
        vector["name"][place] = state.names[index, place]

    for column in range(len(values)):
        values[column] = 0
    panes.total(state, scope, index, horizon, address_of(values, scope["first_count"]))
    for place in range(scope["first_count"], scope["first_count"] + scope["width"]):
        if not state.is_kept[slot["scope"], place]:
            values[place] = 0
    for column in range(DISTINCT_WIDTH if scope["distinct_bits"] else 0):
        values[state.is_kept.shape[1] + column] = panes.distinct_count(state, index, horizon, column)
    values[at.seconds] = max((vector["last"] - vector["first"]) / 1000, 1)
    values[at.open_flows] = slot["open_flows"]
    _derive(values, at)
    _describe_endpoints(sample, state.setting, values)
    values[at.local_src], values[at.local_dst] = slot["local_client"], slot["local_server"]

    vector["top_high"] = vector["top_low"] = vector["top_port"] = 0
    if slot["scope"] == CHANNEL:
        _describe_source(state, index, LONG, values)
        rhythms = state.rhythms[index - scope["first_slot"]]
        rhythm.describe(rhythms, vector["first"], values[at.source_peers], state.scratch, values, at)
    elif slot["scope"] == FAN_OUT:
        _describe_source(state, index, max(horizon, MEDIUM), values)
    elif slot["scope"] in HOST_SCOPES:
        votes = state.votes[panes.vote_index(scope, index)]
        peer, port = votes[PEER, horizon], votes[PORT, horizon]
        if leader_has(port, MOST):
            vector["top_port"] = port["low"]
        if leader_has(peer, MOST if slot["scope"] == SOURCE else NEARLY_ALL):
            vector["top_high"], vector["top_low"] = peer["high"], peer["low"]


@inlined
def _describe_source(state: State, index: int, horizon: int, values: Table) -> None:
    at, flow = state.setting.places[0], state.samples[index, 0]
    key = keys.client_key(flow["src_high"], flow["src_low"], flow["dst_high"], state.slots[index]["local_client"])
    source = keys.find(state.scopes[SOURCE], state.ways, key)
    if source != NONE:
        values[at.source_peers] = panes.distinct_count(state, source, horizon, PEERS)
        values[at.source_ports] = panes.distinct_count(state, source, horizon, PORTS)


@helper
def _derive(values: Table, at: Record) -> None:
    values[at.bare_estimate] = values[at.bare_packets] + values[at.bare_unsampled]
    values[at.failed] = max(values[at.flows] - values[at.answered], 0)
    if values[at.networks]:
        values[at.failed_neighbours] = min(values[at.peers] - values[at.networks], values[at.failed])
    values[at.spare_ports] = max(values[at.ports] - values[at.peers], 0)
    values[at.silent_peers] = max(values[at.peers] - values[at.talking_peers], 0)
    values[at.silent_ports] = max(values[at.ports] - values[at.talking_ports], 0)
    if values[at.ended]:
        mean = values[at.ended_log_size] / values[at.ended]
        values[at.size_spread] = math.sqrt(max(values[at.ended_log_size_squared] / values[at.ended] - mean**2, 0))


@helper
def _describe_endpoints(sample: Record, setting: Setting, values: Table) -> None:
    at, roles = setting.places[0], setting.port_roles[sample["dst_port"]]
    values[at.web_port], values[at.login_port] = roles & WEB != 0, roles & LOGIN != 0
    values[at.housekeeping_port], values[at.service_port] = roles & HOUSEKEEPING != 0, roles & SERVICE != 0
    values[at.shell_port], values[at.server_port] = roles & SHELL != 0, sample["dst_port"]
    values[at.is_icmp] = sample["protocol"] in (ICMP, ICMPV6)
