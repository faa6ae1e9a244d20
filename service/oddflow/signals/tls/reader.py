"""Finds a TLS handshake on any port, and feeds its bytes to the parsers as they come."""

from oddflow.common.hashing import mix
from oddflow.common.raw import be16, byte, int64
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.characters import in_a_name, printable
from oddflow.signals.reading import new_record, note_of, payload_of
from oddflow.signals.tls import certificate, hello
from oddflow.signals.tls.message import (
    COMMON_NAME_SIZE,
    DIGITS,
    DONE,
    HANDSHAKE,
    MESSAGE,
    NOTE,
    NUMBER,
    TEXT,
    finish,
    want,
)
from oddflow_detectors.compiled import expanded, helper, inlined

HANDSHAKE_RECORD, DATA_RECORD, RECORD_HEADER_SIZE = 22, 23, 5
CLIENT_HELLO, SERVER_HELLO, CERTIFICATE = 1, 2, 11
MOST_PACKETS_BEFORE = 16  # STARTTLS, RDP and proxies talk first
_HANDSHAKE = with_bytes(HANDSHAKE)


def read(packet: Record) -> bool:
    payload, note = payload_of(packet), note_of(packet, NOTE)
    opening = _opening(payload)
    if note["is_reading"] and packet["side"] != note["sender"] and opening == SERVER_HELLO:
        _report(packet, note)  # the rest of the hello was lost
    if not note["is_reading"]:
        if opening in (SERVER_HELLO, CERTIFICATE) or (opening == CLIENT_HELLO and not note["had_hello"]):
            _begin(packet, note, opening)
        else:
            note["packets"] += 1
            return bool(note["packets"] < MOST_PACKETS_BEFORE and not _starts_record(payload, DATA_RECORD))
    if packet["side"] == note["sender"]:
        _take_segment(note, payload, packet["sequence"], packet["size"])
    if note["step"] != DONE:
        return True
    _report(packet, note)
    return bool(note["is_hello"])


@inlined
def _starts_record(payload: Table, kind: int) -> bool:
    return bool(len(payload) > RECORD_HEADER_SIZE and payload[0] == kind and 0x0300 <= be16(payload, 1) <= 0x0304)


@inlined
def _opening(payload: Table) -> int:
    """The type of the message that the packet starts with, or 0."""
    return int(byte(payload, RECORD_HEADER_SIZE)) if _starts_record(payload, HANDSHAKE_RECORD) else 0


@inlined
def _begin(packet: Record, note: Record, opening: int) -> None:
    note["is_reading"] = note["had_hello"] = True
    note["sender"], note["sequence"], note["is_hello"] = packet["side"], packet["sequence"], opening == CLIENT_HELLO
    note["at"] = note["part_end"] = note["record_left"] = note["header_read"] = note["kept_end"] = 0
    note["message_end"], note["is_whole"] = 4, False
    note["text"][:] = 0
    want(note, MESSAGE, 0, 4, NUMBER)


@expanded
def _take_segment(note: Record, payload: Table, sequence: int, size: int) -> None:
    ahead = (sequence - note["sequence"] + (1 << 31)) % (1 << 32) - (1 << 31)
    if ahead + size <= 0:
        return  # a repeat
    note["sequence"] = sequence + size
    _miss(note, max(ahead, 0))
    at = max(-ahead, 0)
    while at < len(payload) and note["step"] != DONE:
        if note["header_read"] < RECORD_HEADER_SIZE:
            _take_header_byte(note, byte(payload, at))
            at += 1
        else:
            count = min(len(payload) - at, int64(note["record_left"]))
            _take(note, payload[at : at + count])
            _use_record(note, count)
            at += count
    _miss(note, size - max(at, len(payload)))


@inlined
def _use_record(note: Record, count: int) -> None:
    note["record_left"] -= count
    if note["record_left"] == 0:
        note["header_read"] = 0


@inlined
def _miss(note: Record, count: int) -> None:
    """Bytes that the capture lacks do no harm where they would have been skipped."""
    if count == 0 or note["step"] == DONE:
        return
    if note["header_read"] == RECORD_HEADER_SIZE and count <= min(
        note["record_left"], note["wanted_start"] - note["at"]
    ):
        note["at"] += count
        _use_record(note, count)
    else:
        finish(note, False)


@inlined
def _take_header_byte(note: Record, value: int) -> None:
    if note["header_read"] == 0 and value != HANDSHAKE_RECORD:
        finish(note, False)  # the rest is encrypted
    elif note["header_read"] >= 3:
        note["record_left"] = note["record_left"] << 8 | value
    note["header_read"] += 1


@expanded
def _take(note: Record, data: Table) -> None:
    at = 0
    while at < len(data) and note["step"] != DONE:
        skipped = min(note["wanted_start"] - note["at"], len(data) - at)
        if skipped > 0:
            at += skipped
            note["at"] += skipped
            continue
        _take_byte(note, byte(data, at))
        at += 1
        note["at"] += 1
        if note["at"] >= note["wanted_end"]:
            _advance(note)


@inlined
def _take_byte(note: Record, value: int) -> None:
    if note["is_certificate"]:
        note["digest"] = mix(note["digest"], value + 1)
    if note["form"] == NUMBER:
        note["value"] = note["value"] << 8 | value
    elif note["form"] == DIGITS and 48 <= value <= 57:
        note["value"] = note["value"] * 10 + value - 48
    elif note["form"] == TEXT and value and note["text_at"] < note["text_end"]:  # UTF-16 has zeros between letters
        note["text"][note["text_at"]] = in_a_name(value) if note["is_hello"] else printable(value)
        note["text_at"] += 1


@expanded
def _advance(note: Record) -> None:
    if note["step"] == MESSAGE:
        message, note["message_end"] = note["value"] >> 24, note["at"] + (note["value"] & 0xFFFFFF)
        if note["is_hello"]:
            hello.begin(note)
        elif message == CERTIFICATE:
            certificate.begin(note)
        elif message == SERVER_HELLO and note["at"] == 4:
            want(note, MESSAGE, note["message_end"], 4, NUMBER)
        else:
            finish(note, False)
    elif note["is_hello"]:
        hello.advance(note)
    else:
        certificate.advance(note)
    if note["step"] > DONE and note["wanted_end"] > note["message_end"]:
        finish(note, False)


@helper
def _report(packet: Record, note: Record) -> None:
    note["is_reading"] = False
    if not note["is_hello"] and not note["is_certificate"]:
        return
    record = new_record(packet, _HANDSHAKE)
    record["is_certificate"], record["is_whole"] = note["is_certificate"], note["is_whole"]
    if note["is_hello"]:
        record["version"], record["has_alpn"], record["has_grease"] = (
            note["version"],
            note["has_alpn"],
            note["has_grease"],
        )
        if note["is_whole"]:
            record["fingerprint"] = hello.fingerprint(note)
        for at in range(note["kept_end"]):  # half a name would be another name
            record["server_name"][at] = note["text"][at]
        return
    for at in range(note["kept_end"]):
        name = record["issuer"] if at < COMMON_NAME_SIZE else record["subject"]
        name[at % COMMON_NAME_SIZE] = note["text"][at]
    record["is_self_signed"] = note["is_self_signed"]
    if note["field"] == certificate.SUBJECT:
        certificate.note_validity(record, note["not_before"], note["not_after"], packet["time"])
