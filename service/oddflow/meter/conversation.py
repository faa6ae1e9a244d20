"""Who is the client of a flow, and how far its conversation has come."""

from oddflow.common.flows import (
    ACK,
    ANSWERED,
    CLIENT_SPOKE,
    CONVERSED,
    ESTABLISHED,
    FIN,
    GREETED,
    OPENED,
    REFUSED,
    REVERSED,
    RST,
    SERVER_SPOKE,
    SYN,
    TCP,
)
from oddflow.common.ports import DNS_PORT, FIRST_EPHEMERAL_PORT, SERVICE
from oddflow.common.tables import Record, Table
from oddflow.meter.state import CLOSED, DATAGRAM, LOOKUP, STREAM, UNANSWERED
from oddflow_detectors.compiled import helper

BOTH_SIDES = 0b11
TRICKLE_MS, TRICKLE_SIZE = 900, 300


@helper
def comes_from_server(packet: Record, port_roles: Table) -> bool:
    """For the first TCP or UDP packet seen of a flow: the handshake says, or else the ports do."""
    src_port, dst_port = packet["src_port"], packet["dst_port"]
    if packet["protocol"] == TCP:
        if packet["flags"] & SYN or not packet["flags"] & (ACK | RST):
            return bool(packet["flags"] & ACK)
        if packet["payload_size"] and src_port < FIRST_EPHEMERAL_PORT <= dst_port and not port_roles[dst_port]:
            return True
    if port_roles[src_port] & port_roles[dst_port] & SERVICE:
        return bool(src_port < 1024 <= dst_port)
    return bool(port_roles[src_port] & SERVICE)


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

    is_reply = (side == 1) != (slot["state"] & REVERSED != 0)
    if is_reply and not slot["state"] & ANSWERED:
        reach(slot, row, REFUSED if flags & RST else ANSWERED)
    if side == 0 and flags & (ACK | RST) == ACK and slot["state"] & (ANSWERED | ESTABLISHED) == ANSWERED:
        reach(slot, row, ESTABLISHED)
        if slot["state"] & OPENED:
            slot["handshake_ms"] = packet["time"] - slot["start"]
    if flags & FIN:
        slot["finished"] |= 1 << side
    if flags & RST:
        slot["finished"] = BOTH_SIDES
    if payload and not flags & RST:
        _speak(slot, row, packet, side)


@helper
def _speak(slot: Record, row: Record, packet: Record, side: int) -> None:
    payload, is_tcp = packet["payload_size"], packet["protocol"] == TCP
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
        reach(slot, row, CLIENT_SPOKE)
    else:
        row["down_payload"] += payload
        row["down_messages"] += 1
        slot["down_payload"] += payload
        greets = is_tcp and slot["state"] & (OPENED | CLIENT_SPOKE) == OPENED
        reach(slot, row, SERVER_SPOKE | (GREETED if greets else 0))
    if slot["speaker"] == 1 - side:
        slot["turns"] += 1
        row["turns"] += 1
        reach(slot, row, CONVERSED)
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
