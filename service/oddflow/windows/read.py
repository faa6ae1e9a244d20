"""Reads windows out as vectors: when they have grown enough to judge, and in a regular census to learn from."""

import math

import numpy as np

from oddflow.common.flows import ICMP, ICMPV6, Record, Table
from oddflow.common.pointers import address_of
from oddflow.common.ports import HOUSEKEEPING, LOGIN, SERVICE, SHELL, WEB
from oddflow.windows import keys, panes, rhythm
from oddflow.windows.columns import COUNT_WIDTH, DISTINCT_WIDTH, WIDTH
from oddflow.windows.columns import Column as C
from oddflow.windows.scopes import CHANNEL, DESTINATION, FAN_OUT, HORIZONS, LONG, MEDIUM, PANES_MS, SHORT, SOURCE
from oddflow.windows.state import CURRENT, MAX_VECTORS_AT_ONCE, NAME_SIZE, NONE, PEER, PORT, PREVIOUS, SAMPLES, State
from oddflow.windows.summary import is_local
from oddflow_detectors.compiled import helper, inlined

PROMPT_GROWTH = 1.5  # a window that grew less waits for the end of the short pane
DISTINCT_ENOUGH = 1.25  # horizons that hold about the same are read once
ROUNDING = 1.000001
MOST, NEARLY_ALL = 0.4, 0.9  # leads in a vote, which take at least 70% and 95% of it
CENSUS_LIMITS = (2048, 256, 1024)  # local hosts, other hosts, channels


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
        slot["scope"] > DESTINATION and (longest > medium * DISTINCT_ENOUGH or medium < 1),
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
    """Read the hosts and channels that were active in the pane that ends now, or an even share of them."""
    for which in range(CHANNEL + 1):
        scope = state.scopes[which]
        for group in range(len(CENSUS_LIMITS)):
            if (which == CHANNEL) != (group == 2):
                continue
            members = 0
            for reading in range(2):  # count them, then read them
                stride, room = members // CENSUS_LIMITS[group] + 1, min(CENSUS_LIMITS[group], MAX_VECTORS_AT_ONCE)
                for index in range(scope["first_slot"], scope["first_slot"] + scope["used"]):
                    if _census_group(state.slots[index], state.hosts[index], state.local_ranges, tick) == group:
                        members += 1
                        if reading and room and index % stride == 0:
                            room -= 1
                            _read(state, index, MEDIUM, tick, True)


@helper
def _census_group(slot: Record, host: Table, local_ranges: Table, tick: int) -> int:
    if slot["time"] < tick - PANES_MS[MEDIUM] or not slot["valued"]:
        return NONE
    if slot["scope"] == CHANNEL:
        return 2
    return 0 if is_local(host[0], host[1], local_ranges) else 1


@helper
def _read(state: State, index: int, horizon: int, tick: int, census: bool) -> None:
    clock, slot = state.clock[0], state.slots[index]
    scope, vector = state.scopes[slot["scope"]], state.vectors[clock["vectors"]]
    values = vector["values"][:]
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

    for column in range(WIDTH):
        values[column] = 0
    panes.total(state, scope, index, horizon, address_of(values, scope["first_count"]))
    for column in range(DISTINCT_WIDTH if scope["distinct_bits"] else 0):
        values[COUNT_WIDTH + column] = panes.distinct_count(state, index, horizon, column)
    values[C.seconds] = max((vector["last"] - vector["first"]) / 1000, 1)
    values[C.open_flows] = slot["open_flows"]
    _derive(values)
    _describe_endpoints(sample, state.port_roles[sample["dst_port"]], state.local_ranges, values)

    vector["top_high"] = vector["top_low"] = vector["top_port"] = 0
    if slot["scope"] == CHANNEL:
        rhythm.describe(state.rhythms[index - scope["first_slot"]], vector["first"], state.scratch[1], values)
    elif slot["scope"] == FAN_OUT:
        sources = state.scopes[SOURCE]
        source = keys.find(sources, state.ways, keys.source_key(state.hosts[index, 0], state.hosts[index, 1]))
        if source != NONE:
            wide = max(horizon, MEDIUM)
            values[C.source_peers] = panes.distinct_count(state, source, wide, C.peers.value - COUNT_WIDTH)
            values[C.source_ports] = panes.distinct_count(state, source, wide, C.ports.value - COUNT_WIDTH)
    elif slot["scope"] <= DESTINATION:
        peer, port = state.votes[index, PEER, horizon], state.votes[index, PORT, horizon]
        if port["lead"] > MOST * port["cast"]:
            vector["top_port"] = port["low"]
        if peer["lead"] > (MOST if slot["scope"] == SOURCE else NEARLY_ALL) * peer["cast"]:
            vector["top_high"], vector["top_low"] = peer["high"], peer["low"]


@helper
def _derive(values: Table) -> None:
    values[C.failed] = max(values[C.flows] - values[C.answered], 0)
    if values[C.networks]:
        values[C.failed_neighbours] = min(values[C.peers] - values[C.networks], values[C.failed])
    values[C.spare_ports] = max(values[C.ports] - values[C.peers], 0)
    values[C.silent_peers] = max(values[C.peers] - values[C.talking_peers], 0)
    values[C.silent_ports] = max(values[C.ports] - values[C.talking_ports], 0)
    values[C.tries] = np.fmax(values[C.ended], max(values[C.logins], values[C.denials]))
    if values[C.ended]:
        mean = values[C.ended_log_size] / values[C.ended]
        values[C.size_spread] = math.sqrt(max(values[C.ended_log_size_squared] / values[C.ended] - mean**2, 0))


@helper
def _describe_endpoints(sample: Record, roles: int, local_ranges: Table, values: Table) -> None:
    values[C.web_port], values[C.login_port] = roles & WEB != 0, roles & LOGIN != 0
    values[C.housekeeping_port], values[C.service_port] = roles & HOUSEKEEPING != 0, roles & SERVICE != 0
    values[C.shell_port] = roles & SHELL != 0
    values[C.is_icmp] = sample["protocol"] in (ICMP, ICMPV6)
    values[C.local_src] = is_local(sample["src_high"], sample["src_low"], local_ranges)
    values[C.local_dst] = is_local(sample["dst_high"], sample["dst_low"], local_ranges)
