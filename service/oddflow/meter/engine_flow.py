"""nfstream's own record of a flow: its totals, its statistics and nDPI's name for it."""

import math
from typing import Any

import numpy as np

from oddflow.common.flows import ACK, FIN, PSH, REVERSED, RST, STATISTICS, SYN
from oddflow.common.pointers import prefetch, view
from oddflow.common.tables import Record, Table
from oddflow.meter import native
from oddflow.meter.native import DOUBLE, FLOW, STATISTIC_OFFSETS, STATISTIC_TYPES, UINT16
from oddflow_detectors.compiled import helper, inlined

IP_BYTES = 1  # the accounting mode that does not vary with the link type
DISSECTED_PACKETS = 12  # enough for a TCP handshake and a TLS one
NO_TIMEOUT = 1 << 62  # the flow table ends flows
STATISTIC_COUNT = len(STATISTICS)
MIN_SIZE, MEAN_SIZE, STDDEV_SIZE, MAX_SIZE, STDDEV_GAP, FIRST_FLAG = (
    STATISTICS.index(name)
    for name in ("min_size", "mean_size", "stddev_size", "max_size", "stddev_gap_ms", "syn_packets")
)
COUNTS_END = int(STATISTIC_OFFSETS.max()) + 8
COUNTED_FLAGS = (SYN, ACK, PSH, RST, FIN)


@helper
def add(slot: Record, packet_address: int, dissector: int) -> None:
    flow, dissections = slot["engine_flow"], DISSECTED_PACKETS if slot["dissecting"] else 0
    if flow:
        native.update_flow(flow, packet_address, NO_TIMEOUT, NO_TIMEOUT, IP_BYTES, 1, 0, dissections, dissector, 0)
    else:
        slot["engine_flow"] = native.initialize_flow(packet_address, IP_BYTES, 1, 0, dissections, dissector, 0)


@inlined
def prefetch_counts(slot: Record) -> None:
    if slot["engine_flow"]:
        prefetch(slot["engine_flow"], COUNTS_END)


@helper
def record_of(slot: Record) -> Record:
    return view(slot["engine_flow"], 1, FLOW)[0]


@helper
def write_name(slot: Record, dissector: int, application: Record) -> None:
    """End the dissection if it still runs, and write its result in the form of flows.APPLICATION."""
    flow = record_of(slot)
    if slot["dissecting"]:
        native.expire_flow(slot["engine_flow"], DISSECTED_PACKETS, dissector)
        native.free_dissection(flow["ndpi_flow"])  # now, and not when the flow ends
        flow["ndpi_flow"] = 0
        slot["dissecting"] = False
        slot["dissected"] = True
    _copy_string(flow["application_name"][:], application["application"][:])
    _copy_string(flow["requested_server_name"][:], application["server_name"][:])


@helper
def _copy_string(string: Table, text: Table) -> None:
    ended = False
    for place in range(len(text)):
        ended |= string[place] == 0
        text[place] = 0 if ended else string[place]


@helper
def finish(slot: Record, first_packets: Table, total: Record) -> None:
    """Write the flow's totals, by client and server, and free it."""
    first_side = 1 if slot["state"] & REVERSED else 0  # the engine's source is whoever it saw first
    statistics = total["statistics"]
    if slot["engine_flow"]:
        flow = record_of(slot)
        packets = (flow["src2dst_packets"], flow["dst2src_packets"])
        sizes = (flow["src2dst_bytes"], flow["dst2src_bytes"])
        for side in range(2):
            _read_statistics(slot["engine_flow"], side, packets[side], statistics[side ^ first_side])
        native.free_flow(slot["engine_flow"], 1, 0, 1)
    else:
        is_answered = len(first_packets) == 2
        packets = (1, np.int64(is_answered))
        sizes = (np.int64(first_packets[0]["ip_size"]), np.int64(first_packets[-1]["ip_size"]) * is_answered)
        _describe_lone_packet(sizes[0], first_packets[0]["flags"] * 1, statistics[first_side])
        _describe_lone_packet(sizes[1], first_packets[-1]["flags"] * is_answered, statistics[1 - first_side])
    total["up_packets"], total["down_packets"] = packets[first_side], packets[1 - first_side]
    total["up_bytes"], total["down_bytes"] = sizes[first_side], sizes[1 - first_side]
    total["up_payload"], total["down_payload"] = slot["up_payload"], slot["down_payload"]
    total["turns"], total["handshake_ms"] = slot["turns"], slot["handshake_ms"]


@helper
def _read_statistics(flow: int, side: int, packets: int, out: Table) -> None:
    for index in range(STATISTIC_COUNT):
        field = flow + STATISTIC_OFFSETS[side, index]
        if STATISTIC_TYPES[index] == DOUBLE:
            out[index] = view(field, 1, np.float64)[0]
        elif STATISTIC_TYPES[index] == UINT16:
            out[index] = view(field, 1, np.uint16)[0]
        else:
            out[index] = view(field, 1, np.int64)[0]
    # The engine keeps sums of squared deviations.
    out[STDDEV_SIZE] = math.sqrt(out[STDDEV_SIZE] / (packets - 1)) if packets > 1 else 0
    out[STDDEV_GAP] = math.sqrt(out[STDDEV_GAP] / (packets - 2)) if packets > 2 else 0


@helper
def _describe_lone_packet(size: Any, flags: int, out: Table) -> None:
    for index in range(STATISTIC_COUNT):
        out[index] = 0
    out[MIN_SIZE] = out[MEAN_SIZE] = out[MAX_SIZE] = size
    for index in range(len(COUNTED_FLAGS)):
        out[FIRST_FLAG + index] = flags & COUNTED_FLAGS[index] != 0
