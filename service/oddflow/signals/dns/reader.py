"""Reads the question of each DNS query. nDPI keeps one name a flow, and a tunnel is often one flow."""

import numpy as np

from oddflow.common.flows import TCP
from oddflow.common.pointers import stack_bytes
from oddflow.common.raw import be16
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.characters import keep_tail, lower
from oddflow.signals.domains import DOT, domain_start, name_hashes
from oddflow.signals.reading import CLIENT, MOST_RECORDS_A_PACKET, lookup_of, new_record, note_of, payload_of
from oddflow_detectors.compiled import helper, inlined

HEADER_SIZE = 12
MAX_LABEL, MAX_NAME = 63, 255  # by RFC 1035
DOMAIN_SIZE = 64
LENGTH_SIZE = 2  # TCP puts each message's length before it

QUESTION = np.dtype(
    [
        ("row", "i8"),
        ("name_hash", "u8"),
        ("domain_hash", "u8"),
        ("name", "S80"),  # in lower case; its end if longer
        ("domain", f"S{DOMAIN_SIZE}"),  # the registered part of the name, in lower case
        ("zone", f"S{DOMAIN_SIZE}"),  # the name without its first label, but at least the domain; its end if longer
        ("prefix_length", "u2"),  # characters before the domain
        ("longest_label", "u2"),
        ("prefix_symbols", "u2"),  # distinct characters before the domain
        ("type", "u2"),
    ],
    align=True,
)
_QUESTION = with_bytes(QUESTION)
NOTE = np.dtype([("had_length", "?")])  # the last segment was a length alone, as some programs send it


def read(packet: Record) -> bool:
    if packet["side"] != CLIENT:
        return True
    rest, is_framed = payload_of(packet), has_lengths(packet)
    for _ in range(MOST_RECORDS_A_PACKET):
        message, rest = first_message(rest, is_framed)
        _read_query(packet, message)
        if not len(rest):
            break
    return True


@inlined
def has_lengths(packet: Record) -> bool:
    """Whether each message in it follows its length. Ask once for each packet of one side."""
    if packet["protocol"] != TCP:
        return False
    note = note_of(packet, NOTE)
    had_length, note["had_length"] = note["had_length"], packet["size"] == LENGTH_SIZE
    return not had_length


@helper
def first_message(payload: Table, is_framed: bool) -> tuple[Table, Table]:
    """And what follows it."""
    start, end = 0, len(payload)
    if is_framed and end > LENGTH_SIZE:
        start, end = LENGTH_SIZE, LENGTH_SIZE + be16(payload, 0)
    return payload[start:end], payload[end:]


@helper
def _read_query(packet: Record, message: Table) -> None:
    if is_query(message):
        name = stack_bytes(MAX_NAME)
        length, longest = spell(message, name)
        if length:
            question, end = new_record(packet, _QUESTION), HEADER_SIZE + length + 1
            question["type"], question["longest_label"] = message[end + 1] << 8 | message[end + 2], longest
            describe(question, name[:length], domain_start(name[:length], lookup_of(packet, np.int64)))


@helper
def is_query(message: Table) -> bool:
    return bool(len(message) > HEADER_SIZE and message[2] & 0xF8 == 0 and message[4] == 0 and message[5] == 1)


@helper
def spell(message: Table, name: Table) -> tuple[int, int]:
    """Write the name with dots, and in lower case, which resolvers vary at random.

    Gives its length and its longest label's, or zeros unless the message holds a whole, plain question.
    """
    label, longest = HEADER_SIZE, 0
    while message[label]:
        end = label + 1 + int(np.int64(message[label]))
        longest = max(longest, end - label - 1)
        if longest > MAX_LABEL or end + 2 >= len(message) or end > HEADER_SIZE + MAX_NAME:
            return 0, 0
        for at in range(label + 1, end):
            name[at - HEADER_SIZE - 1] = lower(message[at])
        name[end - HEADER_SIZE - 1], label = DOT, end
    return max(label - HEADER_SIZE - 1, 0), longest


@helper
def describe(question: Record, name: Table, domain: int) -> None:
    """`domain` is where the registered domain starts in the name."""
    keep_tail(question["name"][:], name)
    symbols = 0
    for at in range(domain):
        character = int(np.int64(name[at]))
        if character != DOT:
            symbol = 1 << ((character if character < 64 else character - 96) & 63)
            question["prefix_symbols"] += symbols & symbol == 0
            symbols |= symbol
    keep_tail(question["domain"][:], name[domain : domain + DOMAIN_SIZE])
    question["name_hash"], question["domain_hash"] = name_hashes(name, domain)
    zone = 0
    while zone < domain and (zone == 0 or name[zone - 1] != DOT):
        zone += 1
    keep_tail(question["zone"][:], name[zone:])
    question["prefix_length"] = max(domain - 1, 0)
