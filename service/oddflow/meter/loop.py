"""The meter's compiled loop: packets in, rows out, one tick after another."""

import numpy as np

from oddflow.common.flows import (
    ACK,
    ANSWERED,
    ARP,
    ARP_MARK,
    ARP_PORT,
    ESTABLISHED,
    FIN,
    FINAL,
    FIRST,
    HALF_SEEN,
    ICMP,
    ICMPV6,
    OPENED,
    REFUSED,
    REVERSED,
    ROW,
    RST,
    SOLICITED,
    SYN,
    TCP,
    TICK_MS,
    UDP,
)
from oddflow.common.pointers import address_of, prefetch, prefetch_line, view
from oddflow.common.ports import DNS_PORT
from oddflow.common.raw import be16, int64
from oddflow.common.tables import Record, Table
from oddflow.meter import conversation, decoding, icmp, naming, native, nfstream_flow, readers, table
from oddflow.meter.state import (
    APPLICATIONS,
    DISSECTING,
    MAX_TICK_RECORDS,
    NAMED,
    NAMELESS,
    NONE,
    ROWS,
    TOTALS,
    UNASKED,
    State,
)
from oddflow.meter.table import Key
from oddflow.signals.dns.reader import is_query
from oddflow.signals.echo.reader import is_echo_reply
from oddflow_detectors.compiled import helper, inlined, lean_kernel

ROW_SIZE = ROW.itemsize


@lean_kernel
def run(state: State, until: int) -> bool:
    """Meter the capture's packets, then close the ticks up to `until`. True means: take a batch and call again."""
    meter, outputs = state.meter[0], state.outputs
    while True:
        if meter["capture"] and meter["next_packet"] == meter["decoded"]:
            decoding.decode_block(state)
        has_packet, now = meter["next_packet"] < meter["decoded"], until
        if has_packet:
            packet = state.packets[meter["next_packet"]]
            now = packet["time"] = max(packet["time"], meter["clock"])
        ending = NONE
        if max(_open_count(outputs[ROWS]), state.readers.packet[0]["most_open"]) >= MAX_TICK_RECORDS:
            _close_tick(state, meter["clock"])
        elif now >= meter["tick_end"]:
            ending, deadline = table.next_to_expire(state.queues, state.slots)
            if ending == NONE or (deadline >= meter["tick_end"] and not meter["flushing"]):
                ending = NONE
                _close_tick(state, meter["tick_end"])
                meter["clock"] = min(now, deadline) // TICK_MS * TICK_MS  # skip the ticks in which nothing happens
                meter["until"] = max(meter["until"], meter["clock"])
                meter["tick_end"] = meter["clock"] + TICK_MS
                meter["dissections_left"] = naming.DISSECTIONS_PER_TICK
        elif has_packet:
            ending = _meter_packet(state)
        else:
            return False
        if ending != NONE:
            _end_flow(state, ending)
        if meter["most_closed"] >= meter["batch_rows"]:
            return True


@inlined
def _open_count(output: Record) -> int:
    return int(output["written"] - output["closed"])


@inlined
def _closed_count(output: Record) -> int:
    return int(output["closed"] - output["taken"])


@inlined
def _append(output: Record) -> int:
    """The place in its buffer of one more record."""
    output["written"] += 1
    return int(output["written"] - 1 - output["taken"])


@inlined
def _close_tick(state: State, end: int) -> None:
    meter, rows = state.meter[0], state.outputs[ROWS]
    if _open_count(rows):
        meter["until"] = max(end, meter["until"] + 1)
    for index in range(_closed_count(rows), rows["written"] - rows["taken"]):
        state.rows[index]["tick"] = meter["until"]
    for output in state.outputs:
        output["closed"] = output["written"]
    meter["most_closed"], state.readers.packet[0]["most_open"] = _closed_count(rows), 0
    for output in state.readers.outputs:
        output["closed"] = output["written"]
        meter["most_closed"] = max(meter["most_closed"], _closed_count(output))


@inlined
def _meter_packet(state: State) -> int:
    """Count the next packet, or else give the flow that must end to make way for it."""
    meter = state.meter[0]
    packet, bucket = state.packets[meter["next_packet"]], state.packet_buckets[meter["next_packet"]]
    key = decoding.key_of(packet)
    size = np.int64(packet["ip_size"])
    captured = view(packet["ip_content"], min(size, packet["ip_content_len"]), np.uint8)
    if key.protocol == ARP and packet["ip_version"] == 4 and be16(captured, 10) == ARP_MARK:
        _read_arp(state, key, packet["time"], captured[20:])
        return NONE
    transport, payload = captured[size - packet["transport_size"] :], captured[size - packet["payload_size"] :]
    is_icmp = key.protocol in (ICMP, ICMPV6) and len(transport) > 0
    index, side = table.find(state.slots, state.buckets, bucket, key)
    is_new = index == NONE
    if is_new:
        if meter["open_flows"] == len(state.slots):
            meter["evicted_flows"] += 1
            return table.next_to_evict(state.queues, state.slots)
        if is_icmp:
            side = int(is_echo_reply(key.protocol, transport[0]))
        else:
            asks = key.src_port == DNS_PORT and key.protocol == UDP and is_query(payload)
            side = int(conversation.comes_from_server(packet, state.port_roles) and not asks)
        index = table.claim(meter, state.slots, state.buckets, bucket)
        _open_flow(meter, state.slots[index], key, packet, side, transport[0] if is_icmp else 0)
        state.slots[index]["icmp_code"] = transport[1] if is_icmp and len(transport) > 1 else 0
        readers.subscribe(state.readers, state.slots[index])
    elif conversation.starts_anew(state.slots[index], packet):
        return index

    slot = state.slots[index]
    was_idle = is_new or slot["last"] < meter["tick_end"] - TICK_MS
    row = _row_of(slot, state.outputs[ROWS], state.rows, packet["time"])
    if is_new:
        row["events"] = slot["state"]
    if slot["packets"][1 - side]:
        row["state"] = slot["state"] = slot["state"] & ~HALF_SEEN
    elif key.protocol == TCP and len(transport) >= 12:
        conversation.infer_other_side(slot, row, packet, side, transport)
    conversation.follow(slot, row, packet, side)
    slot["packets"][side] += 1
    slot["bytes"][side] += size
    queue = conversation.queue_for(slot)
    if was_idle or queue != slot["queue"]:
        if not is_new:
            table.dequeue(state.queues[slot["queue"]], state.links, index)
        table.enqueue(state.queues[queue], state.links, index)
        slot["queue"] = queue
    if is_icmp and icmp.is_error(key.protocol, transport[0]):
        _refuse_quoted_flow(state, slot, row, payload)
    elif key.protocol == TCP and side == 0 and slot["state"] & ESTABLISHED and len(transport) >= 16:
        row["stalls"] += transport[14] == 0 and transport[15] == 0 and not transport[13] & (RST | FIN)  # closed window
    if slot["readers"] and (len(payload) or is_icmp):
        readers.read(state.readers, slot, side, payload, packet["payload_size"], transport)
    if meter["statistics"]:
        first_packets = state.first_packets[2 * index : 2 * index + 2]
        nfstream_flow.add(slot, first_packets, address_of(state.packets, meter["next_packet"]), side)
    _name_flow(state, index, packet)
    meter["clock"] = packet["time"]
    meter["used"] += 1
    meter["next_packet"] += 1
    return NONE


@inlined
def _read_arp(state: State, key: Key, time: int, message: Table) -> None:
    meter, slot = state.meter[0], state.arp_slot[0]
    slot["src_low"], slot["dst_low"], slot["protocol"], slot["dst_port"] = key.src_low, key.dst_low, ARP, ARP_PORT
    slot["start"] = slot["last"] = meter["clock"] = time
    slot["row"] = slot["flow_id"] = NONE
    readers.subscribe(state.readers, slot)
    if slot["readers"]:
        _row_of(slot, state.outputs[ROWS], state.rows, time)
        readers.read(state.readers, slot, int64(0), message, len(message), message)
        readers.return_notes(state.readers, slot)
    meter["next_packet"] += 1


@helper
def _open_flow(meter: Record, slot: Record, key: Key, packet: Record, side: int, icmp_type: int) -> None:
    if side == 0:
        slot["src_high"], slot["src_low"], slot["src_port"] = key.src_high, key.src_low, key.src_port
        slot["dst_high"], slot["dst_low"], slot["dst_port"] = key.dst_high, key.dst_low, key.dst_port
    else:
        slot["src_high"], slot["src_low"], slot["src_port"] = key.dst_high, key.dst_low, key.dst_port
        slot["dst_high"], slot["dst_low"], slot["dst_port"] = key.src_high, key.src_low, key.src_port
    slot["protocol"], slot["icmp_type"] = key.protocol, icmp_type
    slot["state"] = FIRST | (REVERSED if side else 0) | (OPENED if packet["flags"] & (SYN | ACK) == SYN else 0)
    slot["start"], slot["flow_id"] = packet["time"], meter["flows"]
    slot["row"] = slot["speaker"] = slot["acknowledged"] = NONE
    slot["nfstream_flow"] = slot["up_payload"] = slot["down_payload"] = slot["turns"] = slot["handshake_ms"] = 0
    slot["packets"][0] = slot["packets"][1] = slot["bytes"][0] = slot["bytes"][1] = 0
    slot["held"] = slot["finished"] = slot["dissection"] = slot["steps"] = slot["next_sequence"] = 0
    slot["naming"] = UNASKED
    meter["flows"] += 1


@inlined
def _row_of(slot: Record, output: Record, rows: Table, time: int) -> Record:
    """The flow's row in the open tick."""
    if slot["row"] >= output["closed"]:
        return rows[slot["row"] - output["taken"]]
    slot["row"] = output["written"]
    index = _append(output)
    native.memset(address_of(rows, index), 0, ROW_SIZE)
    row = rows[index]
    row["src_high"], row["src_low"] = slot["src_high"], slot["src_low"]
    row["dst_high"], row["dst_low"] = slot["dst_high"], slot["dst_low"]
    row["src_port"], row["dst_port"] = slot["src_port"] | slot["icmp_type"], slot["dst_port"]
    row["protocol"], row["start"], row["flow_id"] = slot["protocol"], slot["start"], slot["flow_id"]
    row["state"], row["icmp_code"] = slot["state"], slot["icmp_code"]
    row["first"] = row["last"] = time
    return row


@inlined
def _refuse_quoted_flow(state: State, slot: Record, row: Record, quote: Table) -> None:
    key = icmp.quoted_key(slot["protocol"], quote)
    bucket = table.bucket_of(key, state.meter[0]["seed"], state.buckets)
    index = table.find(state.slots, state.buckets, bucket, key)[0]
    if index != NONE:
        conversation.reach(slot, row, SOLICITED)
        cause = state.slots[index]
        if not cause["state"] & (ANSWERED | REFUSED):
            conversation.reach(cause, _row_of(cause, state.outputs[ROWS], state.rows, cause["last"]), REFUSED)


@inlined
def _name_flow(state: State, index: int, packet: Record) -> None:
    meter, slot = state.meter[0], state.slots[index]
    if slot["naming"] == UNASKED and (packet["payload_size"] or meter["name_all"]):
        slot["naming"] = DISSECTING if naming.deserves_name(meter, slot, state.named_channels) else NAMELESS
    if slot["naming"] == DISSECTING and naming.dissect(meter, slot, address_of(state.packets, meter["next_packet"])):
        _report_name(meter, slot, state.names[index : index + 1], state.outputs[APPLICATIONS], state.applications)


@helper
def _report_name(meter: Record, slot: Record, name: Table, output: Record, applications: Table) -> None:
    if slot["naming"] == DISSECTING:
        naming.conclude(meter, slot, name[0])
    name[0]["row"] = slot["row"]
    applications[_append(output)] = name[0]


@inlined
def _end_flow(state: State, index: int) -> None:
    meter, slot = state.meter[0], state.slots[index]
    _prefetch_next_to_end(state, index)
    conversation.reach(slot, _row_of(slot, state.outputs[ROWS], state.rows, slot["last"]), FINAL)
    if slot["naming"] in (DISSECTING, NAMED):
        _report_name(meter, slot, state.names[index : index + 1], state.outputs[APPLICATIONS], state.applications)
    total = state.totals[_append(state.outputs[TOTALS])]
    total["row"], total["turns"], total["handshake_ms"] = slot["row"], slot["turns"], slot["handshake_ms"]
    total["up_packets"], total["down_packets"] = slot["packets"][0], slot["packets"][1]
    total["up_bytes"], total["down_bytes"] = slot["bytes"][0], slot["bytes"][1]
    total["up_payload"], total["down_payload"] = slot["up_payload"], slot["down_payload"]
    if meter["statistics"]:
        nfstream_flow.finish(slot, state.first_packets[2 * index : 2 * index + 2], total["statistics"])
    else:
        total["statistics"].fill(np.nan)
    readers.return_notes(state.readers, slot)
    table.dequeue(state.queues[slot["queue"]], state.links, index)
    table.release(meter, state.slots, state.buckets, index)


@inlined
def _prefetch_next_to_end(state: State, index: int) -> None:
    """The queue's next flows, each a step further from being ready."""
    first = state.links[index]["newer"]
    if first == NONE:
        return
    prefetch_line(address_of(state.buckets, state.slots[first]["bucket"]))
    if state.slots[first]["naming"] == NAMED:
        prefetch(address_of(state.names, first), state.names.itemsize + 1)
    if state.meter[0]["statistics"]:
        nfstream_flow.prefetch_counts(state.slots[first])
        prefetch(address_of(state.first_packets, 2 * first), 2 * state.first_packets.itemsize)
    second = state.links[first]["newer"]
    third = NONE if second == NONE else state.links[second]["newer"]
    if third != NONE:
        prefetch(address_of(state.slots, third), state.slots.itemsize + 1)
        prefetch_line(address_of(state.links, third))
