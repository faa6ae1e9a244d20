"""Finds the names in an NTLM challenge and authentication, and the verdict in the server's next message."""

import string
from typing import Any

import numpy as np

from oddflow.common.hashing import mix
from oddflow.common.pointers import stack_bytes
from oddflow.common.raw import be32, byte, int64, le16, le32, le64
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.accounts import ACCOUNT_NAME, HOST_NAME, hash_name
from oddflow.signals.characters import keep_name, keep_wide_name
from oddflow.signals.der import ENUMERATED, SEQUENCE, content_of, extent, number_at
from oddflow.signals.reading import CLIENT, new_record, note_of, payload_of
from oddflow.signals.windows_rpc import smb1, smb2
from oddflow.signals.windows_rpc.dcerpc import is_rpc
from oddflow_detectors.compiled import expanded, helper, inlined

UNKNOWN, SMB, RPC, LDAP, HTTP = range(5)
REFUSED, UNTOLD, ACCEPTED = -1, 0, 1
SMB_PORTS, LDAP_PORTS = (139, 445), (389, 3268)
PATIENCE = 12  # client packets with no login, after which a flow has gone on to its work
SEARCHED_BYTES = 256  # the wrappers around the authentication are shorter
TOKEN_SIZE = 768  # of a decoded header; the account's name lies within it

SIGNATURE, CHALLENGE, AUTHENTICATE = int.from_bytes(b"NTLMSSP\0", "little"), 2, 3
ACCOUNT_AT, WORKSTATION_AT, FLAGS_AT, TARGET_AT = 36, 44, 60, 40  # in an authentication, and the last in a challenge
IS_UNICODE, COMPUTER_NAME = 1, 1  # a flag, and one of the target's attributes
# No such user, wrong password, logon failure, disabled, locked out.
SMB_REFUSALS = (0xC0000064, 0xC000006A, 0xC000006D, 0xC0000072, 0xC0000234)
PLAIN_SESSION_WORDS = 13  # of an SMB 1 session setup that carries the responses themselves
RPC_RESPONSE, RPC_FAULT, RPC_ACCESS_DENIED = 2, 3, 5
LDAP_BIND_RESPONSE, LDAP_INVALID_CREDENTIALS = 0x61, 49
HTTP_REPLY, HTTP_CONTINUE, *_CHALLENGES = (int.from_bytes(text) for text in (b"HTTP", b" 100", b" 401", b" 407"))
HTTP_CHALLENGES = tuple(_CHALLENGES)
HTTP_METHODS = tuple(int.from_bytes(text) for text in (b"GET ", b"POST", b"HEAD", b"PUT ", b"OPTI", b"PROP", b"CONN"))
SCHEME_ENDS = tuple(int.from_bytes(text, "little") for text in (b"n: NTLM ", b"gotiate "))
SEXTETS = np.full(256, -1)
SEXTETS[list(f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/".encode())] = range(64)

NAMES = [
    ("account_name", ACCOUNT_NAME),  # that was accepted
    ("host_name", HOST_NAME),  # the client's
    ("server_name", HOST_NAME),  # not over HTTP, where a proxy's client would give its name to the web server
]
LOGIN = np.dtype(
    [
        ("row", "i8"),
        ("account", "u8"),  # a hash of its name; 0 if the capture cut that off
        ("item", "u8"),  # the account and how it fared
        ("is_refused", "?"),
        ("is_anonymous", "?"),  # and so no login, though it names its hosts
        *NAMES,
    ],
    align=True,
)
_LOGIN = with_bytes(LOGIN)
NOTE = with_bytes(
    np.dtype(
        [("account", "u8"), ("carrier", "u1"), ("waited", "u1"), ("is_pending", "?"), ("is_anonymous", "?"), *NAMES],
        align=True,
    )
)


def read(packet: Record) -> bool:
    payload, note = payload_of(packet), note_of(packet, NOTE)
    if note["carrier"] == UNKNOWN:
        note["carrier"] = _carrier_of(packet, payload)
        if note["carrier"] in (UNKNOWN, HTTP):  # over HTTP, the authentication follows a challenge
            return bool(note["carrier"] == HTTP)
    if packet["side"] == CLIENT:
        note["waited"] += 1
        if note["carrier"] == HTTP:
            token = stack_bytes(TOKEN_SIZE)
            _find_account(note, token[: _decode_header(payload, token)])
        elif not _find_plain_account(note, payload):
            _find_account(note, payload)
        return bool(note["waited"] < PATIENCE)
    verdict = _verdict(note["carrier"], payload)
    if verdict != UNTOLD and note["is_pending"]:
        login, note["is_pending"] = new_record(packet, _LOGIN), False
        login["is_anonymous"] = note["is_anonymous"]
        note_verdict(login, note["account"], note["account_name"][:], verdict == REFUSED)
        keep_name(login["host_name"][:], note["host_name"][:])
        keep_name(login["server_name"][:], note["server_name"][:])
    elif note["carrier"] != HTTP:
        _find_server(note, payload)
    return bool(note["carrier"] != HTTP or verdict != ACCEPTED)


@inlined
def note_verdict(login: Record, account: Any, name: Table, is_refused: bool) -> None:
    login["account"], login["is_refused"], login["item"] = account, is_refused, mix(account, is_refused)
    keep_name(login["account_name"][:], name[: 0 if is_refused else len(name)])


@inlined
def _carrier_of(packet: Record, payload: Table) -> int:
    if packet["server_port"] in SMB_PORTS:
        return SMB
    if packet["server_port"] in LDAP_PORTS:
        return LDAP
    if is_rpc(payload):
        return RPC
    return HTTP if len(payload) >= 4 and be32(payload, 0) in HTTP_METHODS else UNKNOWN


@helper
def _start_of(data: Table, kind: int) -> int:
    """Of an NTLM message of this kind, or else the data's end."""
    for at in range(min(len(data) - 43, SEARCHED_BYTES)):
        if le64(data, at) == SIGNATURE and le32(data, at + 8) == kind:
            return at
    return len(data)


@expanded
def _part(message: Table, at: int) -> Table:
    """What the length and the offset at a place point to; empty if the capture cut that off."""
    start, length = (le32(message, at + 4), le16(message, at)) if at + 8 <= len(message) else (0, 0)
    return message[start : start + length * (start + length <= len(message))]


@helper
def _find_account(note: Record, data: Table) -> None:
    message = data[_start_of(data, int64(AUTHENTICATE)) :]
    if len(message):
        is_wide = len(message) < FLAGS_AT + 4 or le32(message, FLAGS_AT) & IS_UNICODE != 0
        _await_verdict(note, _part(message, ACCOUNT_AT), le16(message, ACCOUNT_AT) > 0, is_wide)
        _keep(note["host_name"][:], _part(message, WORKSTATION_AT), is_wide)


@inlined
def _find_server(note: Record, reply: Table) -> None:
    attributes, at = _part(reply[_start_of(reply, int64(CHALLENGE)) :], TARGET_AT), 0
    while at + 4 <= len(attributes):
        end = at + 4 + le16(attributes, at + 2)
        if le16(attributes, at) == COMPUTER_NAME:
            keep_wide_name(note["server_name"][:], attributes[at + 4 : end])
        at = end


@inlined
def _find_plain_account(note: Record, payload: Table) -> bool:
    message, words = payload[4:], smb1.HEADER_SIZE + 1
    rest = words + 2 * PLAIN_SESSION_WORDS + 2
    if len(message) < rest or le32(message, 0) != smb1.MAGIC or byte(message, 4) != smb1.SESSION_SETUP:
        return False
    if byte(message, smb1.HEADER_SIZE) != PLAIN_SESSION_WORDS:
        return False
    width = 2 if le16(message, 10) & smb1.IS_UNICODE else 1
    start = rest + le16(message, words + 14) + le16(message, words + 16)
    start = end = start + start % width
    while end + width <= len(message) and (message[end] or message[end + width - 1]):
        end += width
    is_cut = end + width > len(message)
    _await_verdict(note, message[start : start if is_cut else end], is_cut or end > start, width == 2)
    return True


@helper
def _await_verdict(note: Record, account: Table, has_account: bool, is_wide: bool) -> None:
    note["account"], note["is_anonymous"] = hash_name(0, account), not has_account
    note["is_pending"], note["waited"] = True, 0
    _keep(note["account_name"][:], account, is_wide)


@inlined
def _keep(field: Table, name: Table, is_wide: bool) -> None:
    if is_wide:
        keep_wide_name(field, name)
    else:
        keep_name(field, name)


@inlined
def _decode_header(request: Table, token: Table) -> int:
    """Decode the base64 of an NTLM or Negotiate authorization, and give its length."""
    at = 8
    while at < len(request) and le64(request, at - 8) not in SCHEME_ENDS:
        at += 1
    bits = held = length = 0
    while at < len(request) and SEXTETS[request[at]] >= 0 and length < len(token):
        bits, held, at = (bits << 6 | SEXTETS[request[at]]) & 0xFFFF, held + 6, at + 1
        if held >= 8:
            token[length], held, length = bits >> (held - 8) & 0xFF, held - 8, length + 1
    return length


@inlined
def _verdict(carrier: int, reply: Table) -> int:
    if carrier == HTTP:
        if len(reply) < 12 or be32(reply, 0) != HTTP_REPLY or be32(reply, 8) == HTTP_CONTINUE:
            return UNTOLD
        return REFUSED if be32(reply, 8) in HTTP_CHALLENGES else ACCEPTED
    if carrier == RPC:
        if len(reply) < 28 or not is_rpc(reply):
            return UNTOLD
        if byte(reply, 2) == RPC_FAULT and le32(reply, 24) == RPC_ACCESS_DENIED:
            return REFUSED
        return ACCEPTED if byte(reply, 2) == RPC_RESPONSE else UNTOLD
    return _smb_verdict(reply) if carrier == SMB else _ldap_verdict(reply)


@inlined
def _smb_verdict(reply: Table) -> int:
    if len(reply) < 18:
        return UNTOLD
    if le32(reply, 4) == smb2.MAGIC and le16(reply, 16) == smb2.SESSION_SETUP:
        status = le32(reply, 12)
    elif le32(reply, 4) == smb1.MAGIC and byte(reply, 8) == smb1.SESSION_SETUP:
        status = le32(reply, 9)
    else:
        return UNTOLD
    return REFUSED if status in SMB_REFUSALS else ACCEPTED if status == 0 else UNTOLD


@inlined
def _ldap_verdict(reply: Table) -> int:
    """A bind's response is the message's number, then the operation, whose first field is the result."""
    at = content_of(reply, extent(reply, content_of(reply, 0, SEQUENCE))[1], LDAP_BIND_RESPONSE)
    result = number_at(reply, at, ENUMERATED)
    return REFUSED if result == LDAP_INVALID_CREDENTIALS else ACCEPTED if result == 0 else UNTOLD
