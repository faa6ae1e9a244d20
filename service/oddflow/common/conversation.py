"""Who is the client of a flow, and what state it is in. The meter applies these rules to each packet, and a log's
reader to the few packets that a record implies. `side` is 0 for the client and 1 for the server."""

from oddflow.common.flows import (
    ACK,
    ANSWERED,
    CLIENT_SPOKE,
    CONVERSED,
    ESTABLISHED,
    GREETED,
    LOGGED_FLOW,
    OPENED,
    REFUSED,
    REVERSED,
    RST,
    SERVER_SPOKE,
    SUMMARISED,
    SYN,
    TCP,
)
from oddflow.common.ports import FIRST_EPHEMERAL_PORT, SERVICE, SYMMETRIC
from oddflow.common.tables import Record, Table
from oddflow_detectors.compiled import inlined

FIRST_UNPRIVILEGED_PORT = 1024  # of two service ports, the one that only root may listen on is the likelier server
FEWEST_OF_A_STREAM = 3  # packets from one side; scans and most floods send one or two from each port
LOPSIDED = 200  # datagrams for each reply, past which a flow is no conversation


@inlined
def is_carrier(row: Record) -> bool:
    """Whether it is no flow, and only carries one of a log's protocol records."""
    return bool(row["state"] & LOGGED_FLOW == SUMMARISED)


def are_carriers(states: Table) -> Table:
    carry: Table = states & LOGGED_FLOW == SUMMARISED
    return carry


@inlined
def ports_point_back(src_port: int, dst_port: int, port_roles: Table, may_be_answer: bool) -> bool:
    """Whether the ports make the sender the server. Only a datagram with data may be an answer to a translated port."""
    if port_roles[src_port] & port_roles[dst_port] & SERVICE:
        is_to_translated = port_roles[src_port] & SYMMETRIC != 0 and port_roles[dst_port] == SERVICE
        return bool(src_port < FIRST_UNPRIVILEGED_PORT <= dst_port or (is_to_translated and may_be_answer))
    return bool(port_roles[src_port] & SERVICE)


@inlined
def server_sent_first(
    protocol: int, flags: int, has_payload: bool, src_port: int, dst_port: int, port_roles: Table
) -> bool:
    """For the first TCP or UDP packet seen of a flow: the handshake says, or else the ports do."""
    if protocol == TCP:
        if flags & SYN or not flags & (ACK | RST):
            return bool(flags & ACK)
        if has_payload and src_port < FIRST_EPHEMERAL_PORT <= dst_port and not port_roles[dst_port]:
            return True
    return ports_point_back(src_port, dst_port, port_roles, protocol != TCP and has_payload)


@inlined
def reached_by_packet(state: int, side: int, flags: int) -> int:
    """The bits of the state that a packet makes true."""
    reached = 0
    is_reply = (side == 1) != (state & REVERSED != 0)
    if is_reply and not state & ANSWERED:
        reached = REFUSED if flags & RST else ANSWERED
    if side == 0 and flags & (ACK | RST) == ACK and (state | reached) & ANSWERED:
        reached |= ESTABLISHED
    return reached


@inlined
def reached_by_payload(state: int, side: int, may_greet: bool) -> int:
    """Likewise for its payload. Only a TCP server may greet."""
    if side == 0:
        return CLIENT_SPOKE | (CONVERSED if state & SERVER_SPOKE else 0)
    if state & CLIENT_SPOKE:
        return SERVER_SPOKE | CONVERSED
    return SERVER_SPOKE | (GREETED if may_greet and state & OPENED else 0)
