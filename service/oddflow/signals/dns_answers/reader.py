"""Writes a record for each address in a DNS reply, or one without an address if it has none."""

from typing import Any

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.pointers import stack_bytes
from oddflow.common.raw import be16, be32, byte
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.characters import keep_tail
from oddflow.signals.dns.reader import HEADER_SIZE, MAX_LABEL, MAX_NAME, first_message, has_lengths, spell
from oddflow.signals.domains import domain_start, name_hashes
from oddflow.signals.reading import MOST_RECORDS_A_PACKET, SERVER, lookup_of, new_record, payload_of
from oddflow_detectors.compiled import helper, inlined

A, AAAA = 1, 28
MOST_ADDRESSES = 8  # of one reply; clients all but always use one of the first
FIXED_SIZE = 10  # a resource record's type, class, time to live and data length

ANSWER = np.dtype(
    [
        ("row", "i8"),
        ("name_hash", "u8"),
        ("domain_hash", "u8"),
        ("address_high", "u8"),  # both halves are 0 if there is none
        ("address_low", "u8"),
        ("name", "S80"),  # that was asked for, whatever aliases led to the address; in lower case; its end if longer
        ("type", "u2"),  # that was asked for
        ("code", "u1"),  # the RCODE
        ("place", "u1"),  # among its reply's records, so each reply has one 0
        ("name_length", "u1"),
        ("domain_length", "u1"),  # of the registered domain, with which the name ends
    ],
    align=True,
)
_ANSWER = with_bytes(ANSWER)


def read(packet: Record) -> bool:
    if packet["side"] != SERVER:
        return True
    rest, is_framed = payload_of(packet), has_lengths(packet)
    for _ in range(MOST_RECORDS_A_PACKET // MOST_ADDRESSES):
        message, rest = first_message(rest, is_framed)
        _read_reply(packet, message)
        if not len(rest):
            break
    return True


@helper
def _read_reply(packet: Record, message: Table) -> None:
    if len(message) <= HEADER_SIZE or message[2] & 0xF8 != 0x80 or be16(message, 4) != 1:
        return
    name = stack_bytes(MAX_NAME)
    length, _ = spell(message, name)
    if not length:
        return
    name, at, found = name[:length], HEADER_SIZE + length + 6, 0
    domain = domain_start(name, lookup_of(packet, np.int64))
    hashes = name_hashes(name, domain)
    answer = _new_answer(packet, message, name, domain, hashes)
    for _ in range(be16(message, 6)):
        data = _after_name(message, at) + FIXED_SIZE
        if data > len(message) or found == MOST_ADDRESSES:
            break
        kind, size = be16(message, data - FIXED_SIZE), be16(message, data - 2)
        at = data + size
        if at <= len(message) and ((kind == A and size == 4) or (kind == AAAA and size == 16)):
            if found:
                answer = _new_answer(packet, message, name, domain, hashes)
            answer["place"], found = found, found + 1
            keep_address(answer, message, data, size)


@helper
def _new_answer(packet: Record, message: Table, name: Table, domain: int, hashes: tuple[Any, Any]) -> Record:
    answer = new_record(packet, _ANSWER)
    name_answer(answer, name, domain, hashes)
    answer["type"], answer["code"] = be16(message, HEADER_SIZE + len(name) + 2), message[3] & 15
    return answer


@inlined
def name_answer(answer: Record, name: Table, domain: int, hashes: tuple[Any, Any]) -> None:
    keep_tail(answer["name"][:], name)
    answer["name_hash"], answer["domain_hash"] = hashes
    answer["name_length"], answer["domain_length"] = len(name), len(name) - domain


@inlined
def _after_name(message: Table, at: int) -> int:
    """A name ends with an empty label, or with a pointer, which need not be followed."""
    while at < len(message) and 0 < message[at] <= MAX_LABEL:
        at += 1 + byte(message, at)
    return at + (2 if at < len(message) and message[at] else 1)


@inlined
def keep_address(record: Record, message: Table, at: int, size: int) -> None:
    """Copy an address of 4 or 16 bytes into a new record's `address_high` and `address_low`."""
    if size == 4:
        record["address_low"] = IPV4_PREFIX | be32(message, at)
    else:
        record["address_high"] = be32(message, at) << 32 | be32(message, at + 4)
        record["address_low"] = be32(message, at + 8) << 32 | be32(message, at + 12)
