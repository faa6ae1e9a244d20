"""Follows a flow's conversation packet by packet."""

from oddflow.common.conversation import reached_by_packet, reached_by_payload, server_sent_first
from oddflow.common.flows import (
    ACK,
    ANSWERED,
    ESTABLISHED,
    FIN,
    HALF_SEEN,
    OPENED,
    RST,
    SYN,
    TCP,
)
from oddflow.common.ports import DNS_PORT
from oddflow.common.raw import be32
from oddflow.common.tables import Record, Table
from oddflow.meter.state import CLOSED, DATAGRAM, LOOKUP, NONE, STREAM, UNANSWERED
from oddflow_detectors.compiled import helper

BOTH_SIDES = 0b11
# An unanswered request trickles if it goes on after about a second's pause, with no more than a header line's bytes.
TRICKLE_MS, TRICKLE_SIZE = 900, 300
LONGEST_STEP = 1 << 20  # bytes that one packet newly acknowledges; a forged, random number is further off
STEPS_OF_A_STREAM = 3  # so many in a row do not come by chance, even in a flood
SEQUENCE_MASK = 0xFFFFFFFF


@helper
def comes_from_server(packet: Record, port_roles: Table) -> bool:
    has_payload = packet["payload_size"] > 0
    return server_sent_first(
        packet["protocol"], packet["flags"], has_payload, packet["src_port"], packet["dst_port"], port_roles
    )


@helper
def starts_anew(slot: Record, packet: Record) -> bool:
    """A SYN on a used 5-tuple is a new flow, unless it repeats the SYN of this one."""
    return bool(packet["flags"] & (SYN | ACK) == SYN and (slot["queue"] == CLOSED or slot["state"] & ESTABLISHED))


@helper
def reach(slot: Record, row: Record, bits: int) -> None:
    row["events"] |= bits & ~slot["state"]
    slot["state"] |= bits
    row["state"] = slot["state"]


@helper
def follow(slot: Record, row: Record, packet: Record, side: int) -> None:
    """Count a packet in its row, and move the flow's state on."""
    flags, payload = packet["flags"], packet["payload_size"]
    if side == 0:
        row["up_packets"] += 1
        row["up_bytes"] += packet["ip_size"]
    else:
        row["down_packets"] += 1
        row["down_bytes"] += packet["ip_size"]
    slot["last"] = row["last"] = packet["time"]

    reached = reached_by_packet(slot["state"], side, flags) & ~slot["state"]
    if reached:
        reach(slot, row, reached)
        if reached & ESTABLISHED and slot["state"] & OPENED:
            slot["handshake_ms"] = packet["time"] - slot["start"]
    if flags & FIN:
        slot["finished"] |= 1 << side
    if flags & RST:
        slot["finished"] = BOTH_SIDES
    if payload and not flags & RST:
        _speak(slot, row, packet, side, payload)


@helper
def infer_other_side(slot: Record, row: Record, packet: Record, side: int, header: Table) -> None:
    """For TCP of which one side alone has been seen. Its acknowledgements tell what the other sent."""
    flags, payload, sequence, acknowledged = packet["flags"], packet["payload_size"], be32(header, 4), be32(header, 8)
    if flags & SYN:
        slot["steps"] = STEPS_OF_A_STREAM
    if flags & (ACK | RST) != ACK:
        return
    received = (acknowledged - slot["acknowledged"]) & SEQUENCE_MASK if slot["acknowledged"] != NONE else 0
    if slot["steps"] < STEPS_OF_A_STREAM:
        if received > LONGEST_STEP:
            slot["steps"] = 0
        elif received or (payload and sequence == slot["next_sequence"]):
            slot["steps"] += 1
    if slot["steps"] == STEPS_OF_A_STREAM and not flags & SYN:
        reach(slot, row, HALF_SEEN | ANSWERED | (ESTABLISHED if side else 0))
        if 1 < received <= LONGEST_STEP:  # a FIN counts as one byte
            _speak(slot, row, packet, 1 - side, received)
    if received <= SEQUENCE_MASK - LONGEST_STEP:  # or else the packet was overtaken
        slot["acknowledged"] = acknowledged
    reaches = (sequence + payload) & SEQUENCE_MASK
    if payload and (slot["next_sequence"] - reaches) & SEQUENCE_MASK < LONGEST_STEP:
        slot["client_spoke_at"] = packet["time"]  # data that is sent again is no trickle
    else:
        slot["next_sequence"] = reaches


@helper
def _speak(slot: Record, row: Record, packet: Record, side: int, payload: int) -> None:
    is_tcp = packet["protocol"] == TCP
    if is_tcp and payload == 1 and not slot["state"] & OPENED:
        return  # a keep-alive probe of an old connection, which repeats one byte
    if side == 0:
        row["up_payload"] += payload
        row["up_messages"] += 1
        slot["up_payload"] += payload
        unanswered = is_tcp and slot["state"] & ESTABLISHED and slot["speaker"] == 0
        if unanswered and payload <= TRICKLE_SIZE and packet["time"] - slot["client_spoke_at"] >= TRICKLE_MS:
            row["stalls"] += 1
        slot["client_spoke_at"] = packet["time"]
    else:
        row["down_payload"] += payload
        row["down_messages"] += 1
        slot["down_payload"] += payload
    reach(slot, row, reached_by_payload(slot["state"], side, is_tcp))
    if slot["speaker"] == 1 - side:
        slot["turns"] += 1
        row["turns"] += 1
    slot["speaker"] = side


@helper
def queue_for(slot: Record) -> int:
    if slot["finished"] == BOTH_SIDES:
        return CLOSED
    if not slot["state"] & ANSWERED:
        return UNANSWERED
    if slot["protocol"] == TCP:
        return STREAM if slot["state"] & ESTABLISHED and not slot["finished"] else UNANSWERED
    return LOOKUP if slot["dst_port"] == DNS_PORT else DATAGRAM
