"""Turns rows, ended flows and DNS questions into keys, and counts that merge by addition."""

import math
from typing import Any

import numpy as np

from oddflow.common import flows
from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.flows import ICMP, ICMPV6, TCP, UDP, Record, Table
from oddflow.common.hashing import mix, mix_address
from oddflow.common.ports import SERVICE, SHELL
from oddflow.windows.columns import COUNT_WIDTH, PACKET_LEVEL
from oddflow.windows.columns import Column as C
from oddflow.windows.keys import source_key
from oddflow.windows.scopes import CHANNEL, DESTINATION, FAN_OUT, PAIR, SOURCE
from oddflow_detectors.compiled import helper, inlined, lean_kernel

IGNORED, INBOUND_ONLY, EVERYWHERE = range(3)  # which windows a row counts in
LOPSIDED = 200  # datagrams for each reply, past which a flow is no conversation
MISSING_IN_LOGS = np.array(PACKET_LEVEL)
ORDINARY_QUERY_TYPES = (1, 2, 6, 12, 28, 43, 48, 64, 65)  # addresses, delegation, reverse look-ups, DNSSEC, HTTPS


@helper
def is_local(high: Any, low: Any, ranges: Table) -> bool:
    for index in range(len(ranges)):
        if (ranges[index, 0], ranges[index, 1]) <= (high, low) <= (ranges[index, 2], ranges[index, 3]):
            return True
    return False


@helper
def is_backwards(row: Record) -> bool:
    """Only the server's side has been heard, as in a reflection. The traffic is then aimed at the client."""
    return bool(row["state"] & (flows.REVERSED | flows.ANSWERED) == flows.REVERSED)


@helper
def _reach_of(row: Record) -> int:
    if row["state"] & flows.SOLICITED or _is_to_group(row):
        return IGNORED
    if row["events"] == flows.FINAL and row["up_packets"] + row["down_packets"] == 0:
        return EVERYWHERE if row["state"] & flows.ESTABLISHED else IGNORED
    kind = row["src_port"]
    if row["protocol"] == ICMP and kind not in (0, 8, 13, 15, 17):  # no request that finds a host
        return INBOUND_ONLY
    if row["protocol"] == ICMPV6 and kind not in (128, 129):
        return INBOUND_ONLY
    return INBOUND_ONLY if is_backwards(row) else EVERYWHERE


@helper
def _is_to_group(row: Record) -> bool:
    low = np.int64(row["dst_low"])
    if row["dst_high"] != 0 or low >> 32 != IPV4_PREFIX >> 32:
        return bool(row["dst_high"] >> np.uint64(56) == 0xFF)
    is_subnet_broadcast = low & 0xFF == 0xFF and row["protocol"] == UDP and (low ^ np.int64(row["src_low"])) >> 16 == 0
    return bool(low >> 24 & 0xF0 == 0xE0 or low & 0xFFFFFFFF == 0xFFFFFFFF or is_subnet_broadcast)


@lean_kernel
def summarise(rows: Table, totals: Table, local_ranges: Table, port_roles: Table, keys: Table, out: Table) -> None:
    for index in range(len(rows)):
        write_keys(rows[index], keys[index])
        _summarise_row(rows[index], local_ranges, port_roles, out[index])
    for total in totals:
        row, counts = rows[total["row"]], out[total["row"]]
        if row["protocol"] == TCP and row["state"] & flows.CONVERSED:
            log_size = math.log1p(total["up_payload"] + total["down_payload"])
            counts[C.ended] = 1
            counts[C.ended_log_size], counts[C.ended_log_size_squared] = log_size, log_size**2
            counts[C.ended_log_seconds] = math.log1p((row["last"] - row["start"]) / 1000)
            counts[C.ended_turns] += total["turns"]


@lean_kernel
def apportion(shares: Table, keys: Table, counts: Table) -> None:
    """Leave each row only the windows of its side, and count it as often as its weight says."""
    for index in range(len(shares)):
        share = shares[index]
        for which in range(keys.shape[1]):
            if share["side"] != (flows.DESTINATION_SIDE if which == DESTINATION else flows.SOURCE_SIDE):
                keys[index, which] = 0
        for column in range(COUNT_WIDTH if share["weight"] != 1 else 0):
            counts[index, column] *= share["weight"]


@inlined
def write_keys(row: Record, keys: Table) -> None:
    """The row's key in each scope, or 0 where it does not count."""
    reach = _reach_of(row)
    client, server = source_key(row["src_high"], row["src_low"]), mix_address(0, row["dst_high"], row["dst_low"])
    service = mix(client, np.int64(row["protocol"]) << 16 | np.int64(row["dst_port"]))
    target = mix_address(0, row["src_high"], row["src_low"]) if is_backwards(row) else server
    for which in range(len(keys)):
        keys[which] = 0
    if reach != IGNORED:
        keys[DESTINATION] = target
    if reach == EVERYWHERE:
        keys[SOURCE], keys[CHANNEL] = client, mix(service, server)
        if row["events"] & ~flows.FINAL:
            keys[PAIR] = mix(client, server)
        if row["events"] or row["denials"] or row["logins"]:
            keys[FAN_OUT] = service


@inlined
def _summarise_row(row: Record, local_ranges: Table, port_roles: Table, counts: Table) -> None:
    for column in range(COUNT_WIDTH):
        counts[column] = 0
    events, state, protocol = row["events"], row["state"], row["protocol"]
    packets, replies = row["up_packets"], row["down_packets"]
    size, payload, reply_payload = row["up_bytes"], row["up_payload"], row["down_payload"]
    if is_backwards(row):
        packets, replies, size, payload, reply_payload = replies, packets, row["down_bytes"], reply_payload, payload
    if events & flows.FIRST:
        counts[C.flows] = 1
        counts[C.opened] = state & flows.OPENED != 0
        counts[C.tcp_flows], counts[C.udp_flows] = protocol == TCP, protocol == UDP
        counts[C.service_flows] = port_roles[row["dst_port"]] & SERVICE != 0
        counts[C.shell_flows] = port_roles[row["dst_port"]] & SHELL != 0 and protocol == TCP
        counts[C.reflected] = is_backwards(row)
    counts[C.answered], counts[C.refused] = events & flows.ANSWERED != 0, events & flows.REFUSED != 0
    counts[C.established], counts[C.conversed] = events & flows.ESTABLISHED != 0, events & flows.CONVERSED != 0
    counts[C.greeted] = events & flows.GREETED != 0
    counts[C.up_packets], counts[C.down_packets] = packets, replies
    counts[C.up_payload], counts[C.down_payload] = payload, reply_payload
    # Any host answers pings, and SYNs to an open port, so those answers make no conversation.
    is_heeded = state & flows.ANSWERED and packets <= LOPSIDED * (replies + 1)
    if not state & flows.ESTABLISHED and (protocol in (TCP, ICMP, ICMPV6) or not is_heeded):
        counts[C.bare_packets], counts[C.bare_bytes] = packets, size
        counts[C.bare_tcp_packets], counts[C.bare_tcp_data] = (packets, payload) if protocol == TCP else (0, 0)
    elif payload > reply_payload and is_local(row["src_high"], row["src_low"], local_ranges):
        counts[C.uploaded] = (payload - reply_payload) * (not is_local(row["dst_high"], row["dst_low"], local_ranges))
    counts[C.logins], counts[C.denials] = row["logins"], row["denials"]
    counts[C.stalls], counts[C.turns] = row["stalls"], row["turns"]
    counts[C.echoes], counts[C.odd_echoes] = row["echoes"], row["odd_echoes"]
    if row["odd_echoes"]:
        counts[C.odd_echo_bytes] = (payload + reply_payload) * row["odd_echoes"] / row["echoes"]
    if state & flows.SUMMARISED:
        for column in MISSING_IN_LOGS:
            counts[column] = np.nan


@helper
def summarise_query(query: Record, is_new: bool, counts: Table) -> None:
    counts[C.queries], counts[C.new_names] = 1, is_new
    counts[C.new_name_bytes] = is_new * query["prefix_length"]
    counts[C.new_name_labels] = is_new * query["longest_label"]
    counts[C.new_name_symbols] = is_new * query["prefix_symbols"]
    counts[C.odd_queries] = is_new and query["type"] not in ORDINARY_QUERY_TYPES
