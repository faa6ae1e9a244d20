"""Reads Kerberos messages, by RFC 4120, as far as their first segments go."""

from typing import Any

import numpy as np

from oddflow.common.flows import TCP
from oddflow.common.hashing import mix
from oddflow.common.raw import byte
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.accounts import ACCOUNT_NAME, HOST_NAME, hash_name
from oddflow.signals.characters import keep_name
from oddflow.signals.der import APPLICATION, FIELD, INTEGER, OCTETS, SEQUENCE, STRING, content_of, extent, number_at
from oddflow.signals.reading import CLIENT, new_record, note_of, payload_of
from oddflow_detectors.compiled import helper, inlined

LOGIN, SERVICE_TICKET, ERROR = 10, 12, 30  # message types; a request's reply is the type after it
NEEDS_PROOF = 25  # the ordinary first round of a login, which also tells that the account exists
WRONG_PASSWORD = (24, 31)
REFUSALS = (*WRONG_PASSWORD, 6, 18)  # or no such account, or one that is locked or disabled
DOLLAR, SLASH = b"$/"
NETBIOS_ADDRESS = 20  # the type under which Windows gives its name among its addresses

ANSWER = np.dtype(
    [
        ("row", "i8"),
        ("account", "u8"),  # a hash of the client's name; 0 if it was not seen
        ("service", "u8"),  # likewise for a service ticket
        ("item", "u8"),  # the service, or else the account and how it fared
        ("error", "u2"),  # 0 for a ticket
        ("request", "u1"),  # LOGIN or SERVICE_TICKET; 0 if an error's request was not seen
        ("cipher", "u1"),  # of a service ticket
        ("is_machine", "?"),  # its service is one that every computer has, under a password that nobody could guess
        ("account_name", ACCOUNT_NAME),  # that was given a ticket
        ("host_name", HOST_NAME),  # the client's, by its request
    ],
    align=True,
)
_ANSWER = with_bytes(ANSWER)
NOTE = with_bytes(np.dtype([("account", "u8"), ("request", "u1"), ("host_name", HOST_NAME)], align=True))

_MACHINE_SERVICES = b"krbtgt host cifs ldap gc dns rpcss termsrv wsman restrictedkrbhost protectedstorage"
MACHINE_SERVICES = np.array([list(name.ljust(20, b"\0")) for name in _MACHINE_SERVICES.split()], np.uint8)


def read(packet: Record) -> bool:
    message = payload_of(packet)
    if packet["protocol"] == TCP and len(message) >= 4 and message[0] == 0:  # the length can also come alone
        message = message[4:]
    if not len(message):
        return True
    kind, note = byte(message, 0) - APPLICATION, note_of(packet, NOTE)
    fields = content_of(message, content_of(message, 0, APPLICATION + kind), SEQUENCE)
    is_request = kind in (LOGIN, SERVICE_TICKET)
    if _number(message, fields, 2 if is_request else 1) != kind:
        return True
    if packet["side"] == CLIENT and is_request:
        body = content_of(message, _field(message, fields, 4), SEQUENCE)
        note["request"], note["account"] = kind, _name_hash(message, _field(message, body, 1))
        start, end = _netbios_name(message, _field(message, body, 9))
        keep_name(note["host_name"][:], message[start:end])
    elif packet["side"] != CLIENT and kind == ERROR:
        _error(packet, note, message, fields)
    elif packet["side"] != CLIENT and kind - 1 in (LOGIN, SERVICE_TICKET):
        _ticket(packet, note, message, fields, kind - 1)
    return True


@inlined
def _error(packet: Record, note: Record, message: Table, fields: int) -> None:
    error = _number(message, fields, 6)
    if error > 0:
        account = note["account"] or _name_hash(message, _field(message, fields, 8))
        note_error(_new_answer(packet, note), note["request"], error, account)


@inlined
def note_error(answer: Record, request: int, error: int, account: Any) -> None:
    is_refusal = error in REFUSALS
    answer["request"] = request or LOGIN * (is_refusal or error == NEEDS_PROOF)
    answer["error"], answer["account"] = error, account
    answer["item"] = mix(account, REFUSALS[0] if is_refusal else error)


@inlined
def _ticket(packet: Record, note: Record, message: Table, fields: int, request: int) -> None:
    answer, client = _new_answer(packet, note), _field(message, fields, 4)
    answer["request"], answer["account"] = request, _name_hash(message, client)
    _spell(message, client, answer["account_name"][:])
    if request == SERVICE_TICKET:
        ticket = content_of(message, content_of(message, _field(message, fields, 5), APPLICATION + 1), SEQUENCE)
        name, sealed = _field(message, ticket, 2), content_of(message, _field(message, ticket, 3), SEQUENCE)
        start, end = extent(message, _parts(message, name)[0])
        of_machine = start < end <= len(message) and is_machine(message[start:end])
        note_service(answer, _name_hash(message, name), max(_number(message, sealed, 0), 0), of_machine)


@inlined
def note_service(answer: Record, service: Any, cipher: int, of_machine: bool) -> None:
    answer["service"], answer["cipher"], answer["is_machine"] = service, cipher, of_machine
    answer["item"] = mix(service, answer["cipher"])


@helper
def _new_answer(packet: Record, note: Record) -> Record:
    answer = new_record(packet, _ANSWER)
    keep_name(answer["host_name"][:], note["host_name"][:])
    return answer


@inlined
def _netbios_name(message: Table, addresses: int) -> tuple[int, int]:
    at, last = extent(message, addresses)
    while at < last <= len(message):
        fields, at = extent(message, at)
        name = _field(message, fields, 1)
        if _number(message, fields, 0) == NETBIOS_ADDRESS:
            return content_of(message, name, OCTETS), extent(message, name)[1]
    return 0, 0


@helper
def _field(message: Table, at: int, number: int) -> int:
    """The content of a sequence's numbered field. `at` is the sequence's content, whose fields are in order."""
    while at < len(message) and FIELD <= message[at] < FIELD + number:
        at = extent(message, at)[1]
    return content_of(message, at, FIELD + number)


@inlined
def _number(message: Table, fields: int, number: int) -> int:
    return number_at(message, _field(message, fields, number), INTEGER)


@helper
def _parts(message: Table, name: int) -> tuple[int, int]:
    return extent(message, _field(message, content_of(message, name, SEQUENCE), 1))


@helper
def _name_hash(message: Table, name: int) -> Any:
    (at, last), state = _parts(message, name), np.uint64(0)
    while at < last <= len(message) and message[at] == STRING:
        start, at = extent(message, at)
        state = hash_name(state, message[start:at])
    return state


@inlined
def _spell(message: Table, name: int, text: Table) -> None:
    """Its parts, with slashes between them."""
    (at, last), length = _parts(message, name), 0
    while at < last <= len(message) and message[at] == STRING and length < len(text):
        if length:
            text[length], length = SLASH, length + 1
        start, at = extent(message, at)
        keep_name(text[length:], message[start:at])
        length += at - start


@inlined
def is_machine(first_part: Table) -> bool:
    """By the first part of a service's name."""
    digest = hash_name(0, first_part)
    for known in range(len(MACHINE_SERVICES)):
        if hash_name(0, MACHINE_SERVICES[known]) == digest:
            return True
    return bool(len(first_part) and first_part[len(first_part) - 1] == DOLLAR)
