"""nDPI's word on a flow. Of its own record only a few numbers are read: it holds passwords too."""

from typing import Any

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.flows import CONVERSED, HALF_SEEN
from oddflow.common.hashing import mix, mix_address
from oddflow.common.pointers import address_of, stack_bytes, swap_bytes, view
from oddflow.common.ports import DNS_PORT
from oddflow.common.raw import clear, int64
from oddflow.common.tables import Record, Table
from oddflow.meter import native
from oddflow.meter.native import CLASSIFIED, FLOW, GUESSES, IP_BYTES, NDPI_FLOW, NO_TIMEOUT, PACKET
from oddflow.meter.state import NAMED
from oddflow.signals.characters import printable
from oddflow_detectors.compiled import helper, inlined

# Only a flood opens this many channels. The first bounds nDPI's time, and the second its memory, to about 50 MB.
DISSECTIONS_PER_TICK, MOST_OPEN_DISSECTIONS = 2048, 16384
DISSECTED_PACKETS = 12  # enough for a TLS handshake
# A slow conversation is named after fewer packets, or its name would come many minutes late.
SLOW_MS, SLOW_PACKETS = 10_000, 4
HALF_TALK = HALF_SEEN | CONVERSED
JA4_FIRST_BREAK, UNDERSCORE = 10, ord("_")


@inlined
def channel_of(src_high: Any, src_low: Any, dst_high: Any, dst_low: Any, port: int, protocol: int) -> Any:
    return mix_address(mix_address(mix(0, port << 8 | protocol), src_high, src_low), dst_high, dst_low)


@inlined
def place_of(channel: Any, named_channels: Table) -> int:
    return int(np.int64(channel) & (len(named_channels) - 1))


@helper
def deserves_name(meter: Record, slot: Record, named_channels: Table) -> bool:
    """Asked at a flow's first data. A channel that a flood crowds out gets its turn with a later flow."""
    if meter["name_all"]:
        return True
    if slot["dst_port"] == 0:
        return False
    channel = channel_of(
        slot["src_high"], slot["src_low"], slot["dst_high"], slot["dst_low"], slot["dst_port"], slot["protocol"]
    )
    place, tag = place_of(channel, named_channels), np.uint32(channel >> np.uint64(32))
    if named_channels[place] == tag:
        return False
    if meter["dissections_left"] == 0 or meter["open_dissections"] == MOST_OPEN_DISSECTIONS:
        meter["unnamed_flows"] += 1
        return False
    named_channels[place] = tag
    meter["dissections_left"] -= 1
    return True


@helper
def dissect(meter: Record, slot: Record, packet_address: int) -> bool:
    """Show nDPI a packet, and say whether it is done."""
    if not slot["dissection"]:
        slot["dissection"] = _blank_flow()
        meter["open_dissections"] += 1
    dissection, dissector = slot["dissection"], meter["dissector"]
    if view(packet_address, 1, PACKET)[0]["payload_size"] or meter["name_all"]:
        native.update_flow(
            dissection, packet_address, NO_TIMEOUT, NO_TIMEOUT, IP_BYTES, 0, 0, DISSECTED_PACKETS, dissector, 0
        )
    flow = view(dissection, 1, FLOW)[0]
    if flow["detection_completed"] or view(flow["ndpi_flow"], 1, NDPI_FLOW)[0]["state"] == CLASSIFIED:
        return True
    is_half_seen = slot["state"] & HALF_TALK == HALF_TALK  # the reply that it waits for has passed unseen
    is_slow = slot["last"] - slot["start"] >= SLOW_MS and flow["bidirectional_packets"] >= SLOW_PACKETS
    return bool((is_half_seen or is_slow) and not meter["name_all"])


@inlined
def _blank_flow() -> int:
    """nfstream's own start would also print both ends' addresses and MACs, which costs a fifth of a dissection."""
    flow: int = native.allocate(1, native.FLOW_SIZE)
    view(flow, 1, FLOW)[0]["ndpi_flow"] = native.allocate(1, native.NDPI_FLOW_SIZE)
    return flow


@helper
def conclude(meter: Record, slot: Record, name: Record) -> None:
    """End the dissection, and write its result in the form of flows.APPLICATION."""
    native.expire_flow(slot["dissection"], DISSECTED_PACKETS, meter["dissector"])
    flow = view(slot["dissection"], 1, FLOW)[0]
    findings = view(flow["ndpi_flow"], 1, NDPI_FLOW)[0]
    name["risks"], name["is_guessed"] = findings["risk"], findings["confidence"] in GUESSES
    _copy_string(flow["application_name"][:], name["application"][:], True)
    _copy_string(flow["category_name"][:], name["category"][:], True)
    # A query's name is not that of the resolver.
    _copy_string(
        flow["requested_server_name"][:], name["server_name"][:], meter["name_all"] or slot["dst_port"] != DNS_PORT
    )
    _copy_string(flow["c_hash"][:], name["ja4"][:], flow["c_hash"][JA4_FIRST_BREAK] == UNDERSCORE)  # SSH's is HASSH
    owner = _owner_of_server(slot, meter["dissector"]) if findings["guessed_protocol_id_by_ip"] else 0
    provider = view(native.protocol_name(meter["dissector"], owner), len(name["provider"]), np.uint8)
    _copy_string(provider, name["provider"][:], owner != 0)
    native.free_flow(slot["dissection"], DISSECTED_PACKETS, 0, 1)
    meter["open_dissections"] -= 1
    slot["naming"] = NAMED


@inlined
def _owner_of_server(slot: Record, dissector: int) -> int:
    """nDPI's own `protocol_by_ip` falls back on the client's address."""
    address = address_of(stack_bytes(16), 0)
    halves = view(address, 2, np.uint64)
    halves[0], halves[1] = swap_bytes(slot["dst_high"]), swap_bytes(slot["dst_low"])
    if slot["dst_high"] == 0 and slot["dst_low"] >> np.uint64(32) == np.uint64(IPV4_PREFIX >> 32):
        return int(native.owner_of_ipv4(dissector, address + 12, 0))
    return int(native.owner_of_ipv6(dissector, address, 0))


@helper
def _copy_string(string: Table, text: Table, is_wanted: bool) -> None:
    clear(text, int64(0), len(text))
    for place in range(len(text) if is_wanted else 0):
        if not string[place]:
            break
        text[place] = printable(string[place])
