"""The steps through a ClientHello (RFC 8446, 4.1.2)."""

from typing import Any

from oddflow.common.hashing import mix
from oddflow.common.raw import int64
from oddflow.common.tables import Record
from oddflow.signals.tls.message import NAME_SIZE, NUMBER, TEXT, finish, want
from oddflow_detectors.compiled import inlined

VERSION, SESSION, CIPHERS, CIPHER, COMPRESSION, EXTENSION = range(2, 8)
NAME_LENGTH, NAME, PROTOCOL_LENGTH, PROTOCOL, OFFERED_VERSION, ALGORITHM = range(8, 14)
SERVER_NAME, SIGNATURE_ALGORITHMS, ALPN, SUPPORTED_VERSIONS = 0, 13, 16, 43  # extensions
RANDOM_SIZE = 32


@inlined
def begin(note: Record) -> None:
    want(note, VERSION, note["at"], 2, NUMBER)


@inlined
def advance(note: Record) -> None:
    step, value, at = note["step"], note["value"], int64(note["at"])
    if step == VERSION:
        note["version"] = value
        want(note, SESSION, at + RANDOM_SIZE, 1, NUMBER)
    elif step == SESSION:
        want(note, CIPHERS, at + value, 2, NUMBER)
    elif step in (CIPHERS, CIPHER):
        if step == CIPHERS:
            note["part_end"] = at + value
        else:
            _add(note, CIPHER, value)
        if at + 2 <= note["part_end"]:
            want(note, CIPHER, at, 2, NUMBER)
        else:
            want(note, COMPRESSION, note["part_end"], 1, NUMBER)
    elif step == COMPRESSION:
        note["part_end"] = at + value + 2 * (at + value < note["message_end"])  # extensions are optional
        _next_extension(note)
    elif step == EXTENSION:
        _enter_extension(note, value >> 16, value & 0xFFFF)
    else:
        _continue_extension(note, step, value)


@inlined
def fingerprint(note: Record) -> Any:
    return mix(mix(note["digest"], note["ordered"]), note["version"])


@inlined
def _is_grease(value: int) -> bool:
    return value & 0x0F0F == 0x0A0A and value >> 8 == value & 0xFF


@inlined
def _add(note: Record, part: int, value: int) -> None:
    """A sum is the same in any order."""
    if _is_grease(value):
        note["has_grease"] = True
    else:
        note["digest"] += mix(part << 32, value)


@inlined
def _next_extension(note: Record) -> None:
    if note["part_end"] >= note["message_end"]:
        finish(note, note["part_end"] == note["message_end"])
    else:
        want(note, EXTENSION, note["part_end"], 4, NUMBER)


@inlined
def _enter_extension(note: Record, extension: int, size: int) -> None:
    at = int64(note["at"])
    note["part_end"] = at + size
    _add(note, EXTENSION, extension)
    if extension == SERVER_NAME:
        _want_within(note, NAME_LENGTH, at + 3, 2, NUMBER)
    elif extension == ALPN:
        note["has_alpn"] = True
        _want_within(note, PROTOCOL_LENGTH, at + 2, 2, NUMBER)
    elif extension == SUPPORTED_VERSIONS:
        _want_within(note, OFFERED_VERSION, at + 1, 2, NUMBER)
    elif extension == SIGNATURE_ALGORITHMS:
        _want_within(note, ALGORITHM, at + 2, 2, NUMBER)
    else:
        _next_extension(note)


@inlined
def _continue_extension(note: Record, step: int, value: int) -> None:
    at = int64(note["at"])
    if step == NAME_LENGTH:
        note["text_at"], note["text_end"] = 0, NAME_SIZE
        _want_within(note, NAME, at + max(value - NAME_SIZE, 0), min(value, NAME_SIZE), TEXT)
    elif step == PROTOCOL_LENGTH:  # JA4 takes the first protocol's first and last characters
        _add(note, PROTOCOL_LENGTH, value & 0xFF)
        _want_within(note, PROTOCOL, at + max((value >> 8) - 2, 0), 1, NUMBER)
    elif step in (OFFERED_VERSION, ALGORITHM):
        if _is_grease(value):
            note["has_grease"] = True
        elif step == ALGORITHM:
            note["ordered"] = mix(note["ordered"], value)
        else:
            note["version"] = max(note["version"], 0x0304 if value >> 8 in (0x7F, 0xFB) else value)  # drafts of 1.3
        _want_within(note, step, at, 2, NUMBER)
    else:
        if step == PROTOCOL:
            _add(note, PROTOCOL, value)
        else:
            note["kept_end"] = note["text_at"]
        _next_extension(note)


@inlined
def _want_within(note: Record, step: int, start: int, size: int, form: int) -> None:
    if size and start + size <= note["part_end"]:
        want(note, step, start, size, form)
    else:
        _next_extension(note)
