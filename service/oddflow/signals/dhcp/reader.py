"""Reads requests and grants by RFC 2131 and RFC 8415. A grant seldom repeats the name, and may be another flow."""

import numpy as np

from oddflow.common.raw import be16, be32, byte, int64
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.characters import keep_name
from oddflow.signals.dns_answers.reader import keep_address
from oddflow.signals.reading import new_record, payload_of
from oddflow_detectors.compiled import expanded, helper, inlined

PORTS, PORTS_V6 = (67, 68), (546, 547)
ETHERNET, MAC_SIZE = 1, 6

OWN_ADDRESS, GIVEN_ADDRESS, HARDWARE, COOKIE_AT, COOKIE = 12, 16, 28, 236, 0x63825363
PAD, HOST_NAME, WANTED_ADDRESS, MESSAGE_TYPE, SERVER, FULL_NAME, END = 0, 12, 50, 53, 54, 81, 255  # options
DISCOVER, REQUEST, ACK, INFORM = 1, 3, 5, 8
IN_LABELS = 4  # a flag of FULL_NAME

V6_REQUESTS, V6_REPLY = (1, 3, 5, 6), 7  # solicit, request, renew, rebind
V6_CLIENT, V6_ASSOCIATION, V6_ADDRESS, V6_FULL_NAME = 1, 3, 5, 39  # options
V6_MAC_IDENTIFIERS = ((1, 14), (3, 10))  # the types that end with a MAC, and their sizes

LEASE = np.dtype(
    [
        ("row", "i8"),
        ("address_high", "u8"),  # both halves are 0 until the machine is known to have it
        ("address_low", "u8"),
        ("mac", "i8"),  # 0 if DHCPv6 knows the machine by something else
        ("host_name", "S64"),  # UTF-8; empty if this message has none
    ],
    align=True,
)
_LEASE = with_bytes(LEASE)


def read(packet: Record) -> bool:
    if packet["server_port"] in PORTS:
        _read_v4(packet, payload_of(packet))
    else:
        _read_v6(packet, payload_of(packet))
    return True


@inlined
def _read_v4(packet: Record, message: Table) -> None:
    if len(message) < COOKIE_AT + 4 or be32(message, COOKIE_AT) != COOKIE:
        return
    kind = _option(message, MESSAGE_TYPE)
    if not len(kind) or kind[0] not in (DISCOVER, REQUEST, ACK, INFORM) or be16(message, 1) != ETHERNET << 8 | MAC_SIZE:
        return
    lease, wanted = new_record(packet, _LEASE), _option(message, WANTED_ADDRESS)
    lease["mac"] = _mac_at(message, HARDWARE)
    name, full_name = _option(message, HOST_NAME), _option(message, FULL_NAME)
    if not len(name) and len(full_name) > 3:
        name = _first_label(full_name[3:]) if full_name[0] & IN_LABELS else full_name[3:]
    keep_name(lease["host_name"][:], name)
    if kind[0] == ACK and be32(message, GIVEN_ADDRESS):
        keep_address(lease, message, GIVEN_ADDRESS, 4)
    elif kind[0] != DISCOVER and be32(message, OWN_ADDRESS):
        keep_address(lease, message, OWN_ADDRESS, 4)
    elif kind[0] == REQUEST and len(wanted) == 4 and len(_option(message, SERVER)):
        # It takes up an offer. With no server named, it only hopes for the address that it had somewhere else.
        keep_address(lease, wanted, 0, 4)


@expanded
def _option(message: Table, code: int) -> Table:
    start, end = _find_option(message, int64(code))
    return message[start:end]


@helper
def _find_option(message: Table, code: int) -> tuple[int, int]:
    at = COOKIE_AT + 4
    while at + 1 < len(message) and message[at] != END:
        end = at + 1 if message[at] == PAD else at + 2 + byte(message, at + 1)
        if message[at] == code and end <= len(message):
            return at + 2, end
        at = end
    return 0, 0


@inlined
def _read_v6(packet: Record, message: Table) -> None:
    if len(message) < 4 or not (message[0] == V6_REPLY or message[0] in V6_REQUESTS):
        return
    options = message[4:]
    client = _option_v6(options, V6_CLIENT)
    if len(client) < 4:
        return
    lease = new_record(packet, _LEASE)
    if (be16(client, 0), len(client)) in V6_MAC_IDENTIFIERS and be16(client, 2) == ETHERNET:
        lease["mac"] = _mac_at(client, len(client) - MAC_SIZE)
    keep_name(lease["host_name"][:], _first_label(_option_v6(options, V6_FULL_NAME)[1:]))
    given = _option_v6(_option_v6(options, V6_ASSOCIATION)[12:], V6_ADDRESS)
    if message[0] == V6_REPLY and len(given) >= 24 and be32(given, 20):  # a lifetime of 0 takes the address away
        keep_address(lease, given, 0, 16)


@expanded
def _option_v6(options: Table, code: int) -> Table:
    start, end = _find_option_v6(options, int64(code))
    return options[start:end]


@helper
def _find_option_v6(options: Table, code: int) -> tuple[int, int]:
    at = 0
    while at + 4 <= len(options):
        end = at + 4 + be16(options, at + 2)
        if be16(options, at) == code and end <= len(options):
            return at + 4, end
        at = end
    return 0, 0


@expanded
def _first_label(name: Table) -> Table:
    return name[1 : 1 + (byte(name, 0) if len(name) else 0)]


@inlined
def _mac_at(message: Table, at: int) -> int:
    return int(be16(message, at) << 32 | be32(message, at + 2))
