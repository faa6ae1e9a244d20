"""Reads names that a host owns. A mere answer to a question is none: a poisoner answers to any name."""

import numpy as np

from oddflow.common.raw import be16, byte, int64
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.characters import keep_name
from oddflow.signals.dns.reader import HEADER_SIZE
from oddflow.signals.dns_answers.reader import FIXED_SIZE, keep_address
from oddflow.signals.names.reader import (
    AAAA,
    GROUP_NAME,
    HOST_SUFFIXES,
    MDNS,
    NAME_SIZE,
    NB,
    NBNS,
    QUERY,
    REGISTRATIONS,
    A,
    character_of,
    first_label,
    name_end,
)
from oddflow.signals.reading import MOST_RECORDS_A_PACKET, SERVER, new_record, payload_of
from oddflow_detectors.compiled import helper, inlined

DATAGRAMS = 138  # NetBIOS's port for them
DATAGRAM_TYPES, DATAGRAM_SOURCE, DATAGRAM_NAME = (0x10, 0x11, 0x12), 4, 14
NODE_STATUS, STATUS_ENTRY = 0x21, 18
IS_UNIQUE = 0x8000  # in an mDNS record's class: no other host may answer to the name

ANNOUNCEMENT = np.dtype(
    [
        ("row", "i8"),
        ("address_high", "u8"),  # both halves are 0 for the address of the flow's end that spoke
        ("address_low", "u8"),
        ("host_name", "S64"),  # UTF-8
        ("is_netbios", "?"),  # or else mDNS
        ("is_servers", "?"),  # the flow's server spoke
    ],
    align=True,
)
_ANNOUNCEMENT = with_bytes(ANNOUNCEMENT)


def read(packet: Record) -> bool:
    message = payload_of(packet)
    if packet["server_port"] == DATAGRAMS:
        if len(message) > DATAGRAM_NAME and message[0] in DATAGRAM_TYPES:
            _netbios_name(packet, message, int64(DATAGRAM_NAME), int64(DATAGRAM_SOURCE))
    elif len(message) >= HEADER_SIZE and not message[3] & 15:
        _read_records(packet, message)
    return True


@inlined
def _read_records(packet: Record, message: Table) -> None:
    is_response, operation, at = byte(message, 2) >> 7, byte(message, 2) >> 3 & 15, int64(HEADER_SIZE)
    is_answer = is_response and operation == QUERY
    if not (is_answer or (packet["server_port"] == NBNS and not is_response and operation in REGISTRATIONS)):
        return
    for _ in range(min(be16(message, 4), MOST_RECORDS_A_PACKET)):
        at = name_end(message, at) + 4
    for _ in range(min(be16(message, 6) + be16(message, 8) + be16(message, 10), MOST_RECORDS_A_PACKET)):
        data = name_end(message, at) + FIXED_SIZE
        if data > len(message) or data + be16(message, data - 2) > len(message):
            return
        kind, size = be16(message, data - FIXED_SIZE), be16(message, data - 2)
        if packet["server_port"] == MDNS:
            is_goodbye = not be16(message, data - 6) | be16(message, data - 4)
            if (kind, size) in ((A, 4), (AAAA, 16)) and be16(message, data - 8) & IS_UNIQUE and not is_goodbye:
                _mdns_name(packet, message, at, data, size)
        elif is_answer and kind == NODE_STATUS:
            _node_status(packet, message[data : data + size])
        elif not is_answer and kind == NB and size >= 6 and not be16(message, data) & GROUP_NAME:
            _netbios_name(packet, message, at, data + 2)
        at = data + size


@helper
def _announcement(packet: Record) -> Record:
    announcement = new_record(packet, _ANNOUNCEMENT)
    announcement["is_netbios"], announcement["is_servers"] = packet["server_port"] != MDNS, packet["side"] == SERVER
    return announcement


@inlined
def _mdns_name(packet: Record, message: Table, name: int, address: int, size: int) -> None:
    label, length = first_label(message, name)
    if length:
        announcement = _announcement(packet)
        keep_name(announcement["host_name"][:], message[label + 1 : label + 1 + length])
        keep_address(announcement, message, address, size)


@helper
def _netbios_name(packet: Record, message: Table, name: int, address: int) -> None:
    label, length = first_label(message, name)
    if length == 2 * (NAME_SIZE + 1) and character_of(message, label, int64(NAME_SIZE), True) in HOST_SUFFIXES:
        announcement = _announcement(packet)
        text = announcement["host_name"][:]
        for place in range(NAME_SIZE):
            text[place] = character_of(message, label, place, True)
        keep_name(text, text)
        keep_address(announcement, message, address, 4)


@inlined
def _node_status(packet: Record, listed: Table) -> None:
    """A count, then each name with its suffix and flags."""
    if not len(listed):
        return
    for at in range(1, min(1 + byte(listed, 0) * STATUS_ENTRY, len(listed) - STATUS_ENTRY + 1), STATUS_ENTRY):
        if byte(listed, at + NAME_SIZE) in HOST_SUFFIXES and not be16(listed, at + NAME_SIZE + 1) & GROUP_NAME:
            keep_name(_announcement(packet)["host_name"][:], listed[at : at + NAME_SIZE])
            return
