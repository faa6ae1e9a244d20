"""nfstream's own record of a flow, which keeps its statistics."""

import math
from typing import Any

import numpy as np

from oddflow.common.flows import ACK, FIN, PSH, REVERSED, RST, STATISTICS, SYN
from oddflow.common.pointers import address_of, prefetch, view
from oddflow.common.tables import Record, Table
from oddflow.meter import native
from oddflow.meter.native import DOUBLE, IP_BYTES, NO_TIMEOUT, PACKET, STATISTIC_OFFSETS, STATISTIC_TYPES, UINT16
from oddflow_detectors.compiled import helper, inlined

STATISTIC_COUNT = len(STATISTICS)
MIN_SIZE, MEAN_SIZE, STDDEV_SIZE, MAX_SIZE, STDDEV_GAP, FIRST_FLAG = (
    STATISTICS.index(name)
    for name in ("min_size", "mean_size", "stddev_size", "max_size", "stddev_gap_ms", "syn_packets")
)
COUNTS_END = int(STATISTIC_OFFSETS.max()) + 8
COUNTED_FLAGS = (SYN, ACK, PSH, RST, FIN)


@helper
def add(slot: Record, first_packets: Table, packet_address: int, side: int) -> None:
    """The first packet of each side is held back, since many flows have no more."""
    if not slot["nfstream_flow"]:
        if slot["held"] == side ^ (slot["state"] & REVERSED != 0):
            first_packets[slot["held"]] = view(packet_address, 1, PACKET)[0]
            slot["held"] += 1
            return
        slot["nfstream_flow"] = native.initialize_flow(address_of(first_packets, 0), IP_BYTES, 1, 0, 0, 0, 0)
        if slot["held"] == 2:
            _update(slot["nfstream_flow"], address_of(first_packets, 1))
    _update(slot["nfstream_flow"], packet_address)


@inlined
def _update(flow: int, packet_address: int) -> None:
    native.update_flow(flow, packet_address, NO_TIMEOUT, NO_TIMEOUT, IP_BYTES, 1, 0, 0, 0, 0)


@inlined
def prefetch_counts(slot: Record) -> None:
    if slot["nfstream_flow"]:
        prefetch(slot["nfstream_flow"], COUNTS_END)


@helper
def finish(slot: Record, first_packets: Table, statistics: Table) -> None:
    """Write the flow's statistics, by client and server, and free it."""
    first_side = 1 if slot["state"] & REVERSED else 0  # nfstream's source is whoever it saw first
    if slot["nfstream_flow"]:
        for side in range(2):
            packets = slot["packets"][side ^ first_side]
            _read_statistics(slot["nfstream_flow"], side, packets, statistics[side ^ first_side])
        native.free_flow(slot["nfstream_flow"], 0, 0, 1)
    else:
        for side in range(2):
            flags = first_packets[side]["flags"] * (side < slot["held"])
            _describe_lone_packet(slot["bytes"][side ^ first_side], flags, statistics[side ^ first_side])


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
    # nfstream keeps sums of squared deviations.
    out[STDDEV_SIZE] = math.sqrt(out[STDDEV_SIZE] / (packets - 1)) if packets > 1 else 0
    out[STDDEV_GAP] = math.sqrt(out[STDDEV_GAP] / (packets - 2)) if packets > 2 else 0


@helper
def _describe_lone_packet(size: Any, flags: int, out: Table) -> None:
    for index in range(STATISTIC_COUNT):
        out[index] = 0
    out[MIN_SIZE] = out[MEAN_SIZE] = out[MAX_SIZE] = size
    for index in range(len(COUNTED_FLAGS)):
        out[FIRST_FLAG + index] = flags & COUNTED_FLAGS[index] != 0
