"""Turns rows and ended flows into keys, and counts that merge by addition."""

import math

import numpy as np

from oddflow.common import flows
from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.batch import FlowBatch
from oddflow.common.conversation import LOPSIDED
from oddflow.common.flows import ICMP, ICMPV6, TCP, UDP
from oddflow.common.hashing import mix, mix_address
from oddflow.common.ports import LOGIN, SERVICE, SHELL
from oddflow.common.tables import Record, Table
from oddflow.signals.arp.reader import is_arp
from oddflow.windows.keys import client_key
from oddflow.windows.scopes import CHANNEL, DESTINATION, FAN_OUT, PAIR, SOURCE
from oddflow.windows.state import Setting
from oddflow_detectors.compiled import helper, inlined, lean_kernel

IGNORED, INBOUND_ONLY, EVERYWHERE = range(3)  # which windows a row counts in
SHELL_NAMES = (b"SSH", b"RDP", b"RFB", b"VNC")


@helper
def is_backwards(row: Record) -> bool:
    """Only the server's side has been heard, as in a reflection. The traffic is then aimed at the client."""
    return bool(row["state"] & (flows.REVERSED | flows.ANSWERED) == flows.REVERSED)


@helper
def is_reported_again(row: Record) -> bool:
    """A log's later record of a long flow."""
    return bool(row["state"] & flows.SUMMARISED and row["events"] & (flows.FIRST | flows.FINAL) == flows.FINAL)


@helper
def _reach_of(row: Record) -> int:
    if row["state"] & flows.SOLICITED or is_to_group(row) or is_arp(row):
        return IGNORED
    if row["state"] & (flows.HALF_SEEN | flows.ANSWERED | flows.REFUSED) == flows.HALF_SEEN:
        return INBOUND_ONLY if row["up_packets"] + row["down_packets"] else IGNORED  # its outcome is unknown
    if row["events"] == flows.FINAL and row["up_packets"] + row["down_packets"] == 0:
        return EVERYWHERE if row["state"] & flows.ESTABLISHED else IGNORED
    kind = row["src_port"]
    if row["protocol"] == ICMP and kind not in (0, 8, 13, 15, 17):  # no request that finds a host
        return INBOUND_ONLY
    if row["protocol"] == ICMPV6 and kind not in (128, 129):
        return INBOUND_ONLY
    return INBOUND_ONLY if is_backwards(row) else EVERYWHERE


@helper
def is_aimed_at_a_host(row: Record) -> bool:
    return _reach_of(row) != IGNORED


@helper
def is_to_group(row: Record) -> bool:
    low = np.int64(row["dst_low"])
    if row["dst_high"] != 0 or low >> 32 != IPV4_PREFIX >> 32:
        return bool(row["dst_high"] >> np.uint64(56) == 0xFF)
    is_subnet_broadcast = low & 0xFF == 0xFF and row["protocol"] == UDP and (low ^ np.int64(row["src_low"])) >> 16 == 0
    return bool(low >> 24 & 0xF0 == 0xE0 or low & 0xFFFFFFFF == 0xFFFFFFFF or is_subnet_broadcast)


@lean_kernel
def summarise(
    setting: Setting, packet_places: Table, rows: Table, totals: Table, is_signalled: Table, keys: Table, out: Table
) -> None:
    at = setting.places[0]
    for index in range(len(rows)):
        write_keys(rows[index], keys[index], is_signalled[index])
        if not keys[index, DESTINATION]:  # it counts in no window
            keys[index, SOURCE] = 0
        _summarise_row(rows[index], setting, out[index])
        if rows[index]["state"] & flows.LOGGED_FLOW == flows.LOGGED_FLOW:
            for place in packet_places:
                out[index, place] = np.nan
    for total in totals:
        row, counts = rows[total["row"]], out[total["row"]]
        if row["protocol"] == TCP and row["state"] & flows.CONVERSED and not is_reported_again(row):
            log_size = math.log1p(total["up_payload"] + total["down_payload"])
            counts[at.ended] = 1
            counts[at.ended_log_size], counts[at.ended_log_size_squared] = log_size, log_size**2
            counts[at.ended_log_seconds] = math.log1p((row["last"] - row["start"]) / 1000)
            counts[at.ended_turns] += total["turns"]


def count_named_shells(batch: FlowBatch, shell_flows: Table) -> None:
    """A log may know a remote shell or desktop on any port."""
    logged = batch.applications[batch.rows["state"][batch.applications["row"]] & flows.SUMMARISED != 0]
    shell_flows[logged["row"][np.isin(logged["application"], SHELL_NAMES)]] = 1


@lean_kernel
def apportion(shares: Table, keys: Table, counts: Table) -> None:
    """Leave each row only the windows of its side, and count it as often as its weight says."""
    for index in range(len(shares)):
        share = shares[index]
        for which in range(keys.shape[1]):
            if share["side"] != (flows.DESTINATION_SIDE if which == DESTINATION else flows.SOURCE_SIDE):
                keys[index, which] = 0
        for column in range(counts.shape[1] if share["weight"] != 1 else 0):
            counts[index, column] *= share["weight"]


@inlined
def write_keys(row: Record, keys: Table, is_signalled: bool = False) -> None:
    """The row's key in each scope, or 0 where it does not count.

    A flow that merely goes on is nothing to its fan-out, unless a signal has counted something that this scope keeps.
    """
    reach = _reach_of(row)
    client = client_key(row["src_high"], row["src_low"], row["dst_high"], bool(row["state"] & flows.LOCAL_CLIENT))
    server = mix_address(0, row["dst_high"], row["dst_low"])
    service = mix(client, np.int64(row["protocol"]) << 16 | np.int64(row["dst_port"]))
    target = mix_address(0, row["src_high"], row["src_low"]) if is_backwards(row) else server
    for which in range(len(keys)):
        keys[which] = 0
    if reach != IGNORED:
        keys[DESTINATION] = target
    if reach == EVERYWHERE:
        keys[SOURCE] = client
        if not row["sampling"]:  # a channel's rhythm and sessions do not show in samples
            keys[CHANNEL] = mix(service, server)
        if row["events"] & ~flows.FINAL:
            keys[PAIR] = mix(client, server)
        keys[FAN_OUT] = service if row["events"] or is_signalled else 0
    elif row["protocol"] in (TCP, UDP) and not (is_to_group(row) or is_backwards(row)):
        keys[SOURCE] = client  # by which a cluster routes it: the site's memory needs even a failed attempt's end


@inlined
def _summarise_row(row: Record, setting: Setting, counts: Table) -> None:
    at, port_roles = setting.places[0], setting.port_roles
    for column in range(len(counts)):
        counts[column] = 0
    events, state, protocol = row["events"], row["state"], row["protocol"]
    packets, replies = row["up_packets"], row["down_packets"]
    size, payload, reply_payload = row["up_bytes"], row["up_payload"], row["down_payload"]
    if is_backwards(row):
        packets, replies, size, payload, reply_payload = replies, packets, row["down_bytes"], reply_payload, payload
    scale = int(max(row["sampling"], 1))
    if row["sampling"]:  # the samples are the evidence, so they are what is counted
        packets, replies, size = (packets + scale - 1) // scale, (replies + scale - 1) // scale, size // scale
        payload, reply_payload = payload // scale, reply_payload // scale
        counts[at.samples] = packets + replies
    if events & flows.FIRST:
        counts[at.flows] = 1
        counts[at.opened] = state & flows.OPENED != 0
        counts[at.tcp_flows], counts[at.udp_flows] = protocol == TCP, protocol == UDP
        counts[at.service_flows] = port_roles[row["dst_port"]] & SERVICE != 0
        counts[at.shell_flows] = port_roles[row["dst_port"]] & SHELL != 0 and protocol == TCP
        counts[at.reflected] = is_backwards(row)
    counts[at.answered], counts[at.refused] = events & flows.ANSWERED != 0, events & flows.REFUSED != 0
    counts[at.established], counts[at.conversed] = events & flows.ESTABLISHED != 0, events & flows.CONVERSED != 0
    counts[at.greeted] = events & flows.GREETED != 0
    counts[at.up_packets], counts[at.down_packets] = packets, replies
    counts[at.up_payload], counts[at.down_payload] = payload, reply_payload
    # Any host answers pings, and SYNs to an open port, so those answers make no conversation.
    is_heeded = state & flows.ANSWERED and (state & flows.HALF_SEEN or packets <= LOPSIDED * (replies + 1))
    if not state & flows.ESTABLISHED and (protocol in (TCP, ICMP, ICMPV6) or not is_heeded):
        counts[at.bare_packets], counts[at.bare_bytes] = packets, size
        counts[at.bare_unsampled] = packets * (scale - 1)
        counts[at.bare_tcp_packets], counts[at.bare_tcp_data] = (packets, payload) if protocol == TCP else (0, 0)
    elif payload > reply_payload and state & flows.LOCAL_CLIENT:
        is_leaving = not state & flows.LOCAL_SERVER
        counts[at.uploaded] = (payload - reply_payload) * scale * is_leaving
    # Mail and shells go line by line, so there a pause holds nobody up.
    is_dialogue = state & flows.GREETED or port_roles[row["dst_port"]] & LOGIN
    counts[at.stalls], counts[at.turns] = 0 if is_dialogue else row["stalls"], row["turns"]
