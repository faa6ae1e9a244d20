"""The steps through the first certificate of a message, as far as its subject (RFC 5280, 4.1)."""

from oddflow.common.raw import int64
from oddflow.common.tables import Record
from oddflow.signals.tls.message import COMMON_NAME_SIZE, DIGITS, NUMBER, TEXT, finish, want
from oddflow_detectors.compiled import inlined

HEADER, LONG_LENGTH, IDENTIFIER, STRING, TIME = range(2, 7)
# What has been entered. The first two hold the rest.
CERTIFICATE, SIGNED_PART, SERIAL, ALGORITHM, ISSUER, VALIDITY, SUBJECT = range(1, 8)
CONSTRUCTED, OBJECT_IDENTIFIER, UTC_TIME, VERSION_TAG = 0x20, 0x06, 0x17, 0xA0
COMMON_NAME = 0x550403
LIST_AND_ENTRY_LENGTHS = 6


@inlined
def begin(note: Record) -> None:
    note["is_certificate"] = True
    want(note, HEADER, note["at"] + LIST_AND_ENTRY_LENGTHS, 2, NUMBER)


@inlined
def advance(note: Record) -> None:
    step, value, at = note["step"], note["value"], int64(note["at"])
    if step == HEADER:
        note["tag"] = value >> 8
        if not value & 0x80:
            _enter(note, value & 0x7F)
        elif 1 <= value & 0x7F <= 3:
            want(note, LONG_LENGTH, at, value & 0x7F, NUMBER)
        else:
            finish(note, False)
    elif step == LONG_LENGTH:
        _enter(note, value)
    else:
        if step == TIME:
            note["not_before"], note["not_after"] = note["not_after"], _seconds(value, note["tag"] == UTC_TIME)
        elif step == STRING:
            note["kept_end"] = note["text_at"]
        note["is_common_name"] = step == IDENTIFIER and value == COMMON_NAME
        _next_element(note, at)


@inlined
def note_validity(record: Record, not_before: int, not_after: int, now_ms: int) -> None:
    record["validity_days"] = (not_after - not_before + 1) // 86400  # both ends count
    record["is_expired"] = not_after < now_ms // 1000


@inlined
def _enter(note: Record, size: int) -> None:
    at, tag = int64(note["at"]), note["tag"]
    if at > note["part_end"]:  # one of the certificate's own fields, and no part of one
        note["field"] += tag != VERSION_TAG
        note["part_end"], note["digest"] = at + size * (note["field"] > SIGNED_PART or tag == VERSION_TAG), 0
        _next_element(note, at if note["field"] >= ISSUER else note["part_end"])
    elif tag & CONSTRUCTED or size == 0:
        _next_element(note, at)
    elif note["field"] == VALIDITY:
        want(note, TIME, at, size, DIGITS)
    elif tag == OBJECT_IDENTIFIER:
        want(note, IDENTIFIER, at, size, NUMBER)
    else:
        if note["is_common_name"]:
            note["text_at"] = COMMON_NAME_SIZE * (note["field"] == SUBJECT)
            note["text_end"] = note["text_at"] + COMMON_NAME_SIZE
            note["text"][note["text_at"] : note["text_end"]] = 0
        else:
            note["text_end"] = 0
        want(note, STRING, at, size, TEXT)


@inlined
def _next_element(note: Record, at: int) -> None:
    if note["field"] == SUBJECT and at >= note["part_end"]:
        note["is_self_signed"] = note["digest"] == note["ordered"]
        finish(note, True)
    else:
        if at >= note["part_end"] and note["field"] == ISSUER:
            note["ordered"] = note["digest"]
        want(note, HEADER, at, 2, NUMBER)


@inlined
def _seconds(digits: int, has_short_year: bool) -> int:
    """From the digits of YYYYMMDDHHMMSS."""
    year, month, day = digits // 10**10 % 10**4, digits // 10**8 % 100, digits // 10**6 % 100
    if has_short_year:
        year += 1900 if year >= 50 else 2000
    year, month = year - (month < 3), (month + 9) % 12  # counted from March, a leap day comes last
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719469
    return days * 86400 + digits // 10**4 % 100 * 3600 + digits // 100 % 100 * 60 + digits % 100
