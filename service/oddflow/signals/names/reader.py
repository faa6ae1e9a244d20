"""Reads the host names in LLMNR, NBNS and mDNS messages, which all have the form of DNS. Services are passed over."""

import numpy as np

from oddflow.common.hashing import mix
from oddflow.common.raw import be16, byte, int64
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.characters import in_a_name, lower
from oddflow.signals.dns.reader import HEADER_SIZE, MAX_LABEL
from oddflow.signals.dns_answers.reader import keep_address
from oddflow.signals.reading import new_record, note_of, payload_of
from oddflow_detectors.compiled import helper

NBNS, MDNS, LLMNR = 137, 5353, 5355  # their ports
QUESTION, CLAIM, ANSWER = range(3)  # a claim registers a name, or checks that nobody else has it

POINTER = 0xC0
A, AAAA, NB, ANY = 1, 28, 32, 255
QUERY, REGISTRATIONS = 0, (5, 8, 9, 15)  # operations; the latter are NBNS's, with its refreshes
HOST_SUFFIXES = (0x00, 0x20)  # of NetBIOS names: workstation and file server. Others name a role or a domain.
GROUP_NAME = 0x8000
NAME_SIZE = 15  # NetBIOS cuts names here, so a name has one hash in all three
MOST_ENTRIES = 16  # read of each section of a message

MENTION = np.dtype(
    [
        ("row", "i8"),
        ("time", "i8"),
        ("name_hash", "u8"),
        ("address_high", "u8"),  # that an answer gives
        ("address_low", "u8"),
        ("name", f"S{NAME_SIZE}"),  # the start of its first label, in lower case
        ("length", "u1"),  # of that label
        ("act", "u1"),
        ("side", "u1"),  # of the flow, that sent it
        ("was_asked", "?"),  # the other side has put a question on this very flow, and so not to a group
    ],
    align=True,
)
_MENTION = with_bytes(MENTION)
NOTE = np.dtype([("has_asked", "u1", 2)])


def read(packet: Record) -> bool:
    message, is_netbios = payload_of(packet), packet["server_port"] == NBNS
    if len(message) < HEADER_SIZE:
        return True
    is_response, operation, failure = byte(message, 2) >> 7, byte(message, 2) >> 3 & 15, byte(message, 3) & 15
    registers = is_netbios and not is_response and operation in REGISTRATIONS
    if failure or be16(message, 4) > MOST_ENTRIES or not (operation == QUERY or registers):
        return True
    at = int64(HEADER_SIZE)
    for _ in range(be16(message, 4)):
        end = name_end(message, at)
        if end + 4 > len(message):
            return True
        kind = be16(message, end)
        if not is_response and (kind == NB if is_netbios else kind in (A, AAAA, ANY)):
            note_of(packet, NOTE)["has_asked"][packet["side"]] = True
            _mention(packet, message, at, int64(CLAIM if registers or kind == ANY else QUESTION), int64(0), int64(0))
        at = end + 4
    for _ in range(min(be16(message, 6), MOST_ENTRIES) * is_response):
        data = name_end(message, at) + 10
        if data > len(message) or data + be16(message, data - 2) > len(message):
            return True
        kind, size = be16(message, data - 10), be16(message, data - 2)
        if is_netbios:
            if kind == NB and size >= 6 and not be16(message, data) & GROUP_NAME:
                _mention(packet, message, at, int64(ANSWER), data + 2, int64(4))
        elif (kind == A and size == 4) or (kind == AAAA and size == 16):
            _mention(packet, message, at, int64(ANSWER), data, size)
        at = data + size
    return True


@helper
def name_end(message: Table, at: int) -> int:
    """Beyond the message, if the name is cut or malformed."""
    while at < len(message) and 0 < byte(message, at) <= MAX_LABEL:
        at += 1 + byte(message, at)
    if at >= len(message) or 0 < byte(message, at) < POINTER:
        return len(message) + 1
    return at + (2 if byte(message, at) else 1)


@helper
def first_label(message: Table, name: int) -> tuple[int, int]:
    """Its place and its length, which is 0 if it is cut or malformed."""
    if name + 1 < len(message) and byte(message, name) >= POINTER:
        name = be16(message, name) & 0x3FFF
    length = byte(message, name) if name < len(message) else 0
    return name, length if length <= MAX_LABEL and name + length < len(message) else 0


@helper
def _mention(packet: Record, message: Table, name: int, act: int, address: int, address_size: int) -> None:
    name, length = first_label(message, name)
    if not length:
        return
    is_netbios = packet["server_port"] == NBNS
    if is_netbios:
        if length != 2 * (NAME_SIZE + 1) or character_of(message, name, int64(NAME_SIZE), True) not in HOST_SUFFIXES:
            return
        length = int64(NAME_SIZE)
        while length and character_of(message, name, length - 1, True) in (0, 32):
            length -= 1
    mention = new_record(packet, _MENTION)
    for place in range(min(length, NAME_SIZE)):
        character = character_of(message, name, place, is_netbios)
        mention["name_hash"] = mix(mention["name_hash"], lower(character))
        mention["name"][place] = in_a_name(character)
    mention["time"], mention["length"], mention["act"], mention["side"] = packet["time"], length, act, packet["side"]
    mention["was_asked"] = note_of(packet, NOTE)["has_asked"][1 - packet["side"]]
    if address_size:
        keep_address(mention, message, address, address_size)


@helper
def character_of(message: Table, label: int, place: int, is_netbios: bool) -> int:
    """NetBIOS spells each half of a byte as a letter from A on."""
    if is_netbios:
        return int((byte(message, label + 1 + 2 * place) - 1 & 15) << 4 | byte(message, label + 2 + 2 * place) - 1 & 15)
    return int(byte(message, label + 1 + place))
