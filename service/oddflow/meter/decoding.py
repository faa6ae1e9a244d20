"""Has nfstream's C code decode packets a block ahead of the flow table."""

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.pcap import RECORD_HEADER_BYTES
from oddflow.common.pointers import address_of, prefetch, prefetch_line, swap_bytes, view
from oddflow.common.tables import Record
from oddflow.meter import naming, native, nfstream_flow, table
from oddflow.meter.state import BLOCK, NONE, ROWS, State
from oddflow.meter.table import Key
from oddflow_detectors.compiled import inlined


@inlined
def decode_block(state: State) -> None:
    meter, packets, count = state.meter[0], state.packets, 0
    while count < BLOCK:
        packet = packets[count]
        native.memset(address_of(packets, count), 0, packets.itemsize)
        result = native.capture_next(meter["capture"], address_of(packets, count), 0, 1, 0, 0)
        if result < 0:
            meter["capture"] = 0
            break
        meter["record"] += RECORD_HEADER_BYTES + view(meter["record"], 4, np.uint32)[2]
        if result == 0:
            meter["undecodable"] += 1
            continue
        packet["ip_content"] = meter["record"] - packet["ip_content_len"]  # libpcap's own copy is soon overwritten
        if packet["time"] < 0:  # libpcap reads the seconds as signed, which they outgrow in 2038
            packet["time"] += 1000 << 32
        state.packet_buckets[count] = table.bucket_of(key_of(packet), meter["seed"], state.buckets)
        prefetch(address_of(state.buckets, state.packet_buckets[count]), 1)
        count += 1
    meter["decoded"], meter["next_packet"] = count, 0
    _prefetch_flows(state, count)


@inlined
def _prefetch_flows(state: State, count: int) -> None:
    for place in range(count):
        index, packet = state.buckets[state.packet_buckets[place]], state.packets[place]
        if index != NONE:
            prefetch(address_of(state.slots, index), state.slots.itemsize + 1)
            prefetch_line(address_of(state.links, index))
        else:  # a new flow
            prefetch_line(address_of(state.port_roles, packet["src_port"]))
            if packet["payload_size"]:
                key = key_of(packet)
                channel = naming.channel_of(
                    key.src_high, key.src_low, key.dst_high, key.dst_low, key.dst_port, key.protocol
                )
                prefetch_line(address_of(state.named_channels, naming.place_of(channel, state.named_channels)))
    for bucket in state.packet_buckets[:count]:
        if state.buckets[bucket] != NONE:
            slot = state.slots[state.buckets[bucket]]
            nfstream_flow.prefetch_counts(slot)
            if slot["row"] >= state.outputs[ROWS]["closed"]:
                prefetch(address_of(state.rows, slot["row"] - state.outputs[ROWS]["taken"]), state.rows.itemsize)


@inlined
def key_of(packet: Record) -> Key:
    src, dst = packet["src_ip"], packet["dst_ip"]
    src_high, src_low, dst_high, dst_low = (
        swap_bytes(src[0]),
        swap_bytes(src[1]),
        swap_bytes(dst[0]),
        swap_bytes(dst[1]),
    )
    if packet["ip_version"] == 4:
        src_low, dst_low = src_high >> np.uint64(32), dst_high >> np.uint64(32)
        src_low, dst_low = src_low | np.uint64(IPV4_PREFIX), dst_low | np.uint64(IPV4_PREFIX)
        src_high = dst_high = np.uint64(0)
    ports = int(np.int64(packet["src_port"])), int(np.int64(packet["dst_port"]))
    return Key(src_high, src_low, dst_high, dst_low, ports[0], ports[1], int(np.int64(packet["protocol"])))
