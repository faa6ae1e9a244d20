"""Follows the heads of HTTP/1 messages line by line, across the packets of one tick.

Any packet may start a message, so a lost or cut one costs only itself. A program whose first bytes come in a later
tick than its headers gets a second record, since the first has left by then.
"""

import numpy as np

from oddflow.common.flows import OPENED
from oddflow.common.raw import be16, byte, int64
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.characters import SPACE, find, has_at, is_digit, lower
from oddflow.signals.http.message import (
    COLON,
    DASH,
    MESSAGE,
    SLASH,
    UNSTATED,
    add_agent,
    add_host,
    add_length,
    add_path,
    forget_host,
    is_program,
)
from oddflow.signals.http.probes import add_probes
from oddflow.signals.reading import (
    CLIENT,
    MOST_RECORDS_A_PACKET,
    has_open_record,
    is_repeat,
    lookup_of,
    note_of,
    payload_of,
    row_record,
)
from oddflow_detectors.compiled import expanded, helper, inlined

TAB, NEWLINE, RETURN, QUESTION_MARK, AT_SIGN = b"\t\n\r?@"
LONGEST_METHOD = 20
MOST_MISSES = 40  # packets of a flow that was joined midway, within which a message must start
PROBED_BYTES = 256  # of a cookie or a referrer; a browser's are long, and a tool's short
LONGEST_FORM = 4096  # bytes; a longer body is a document or a log, which may quote anything
SWITCHING_PROTOCOLS = 101

# What the next bytes are. From HOST on they are a header's value, or the rest of a line that is of no interest.
NOTHING, BODY, PATH, QUERY, NAME, HOST, AGENT, LENGTH, PROBED, SKIPPED = range(10)
ENCODING, REFERRER, COOKIE, LANGUAGE, AUTHORIZATION, FORWARDED, UPGRADE = range(10, 17)
HEADERS = {
    "host": HOST,
    "user-agent": AGENT,
    "content-length": LENGTH,
    "transfer-encoding": ENCODING,
    "referer": REFERRER,
    "cookie": COOKIE,
    "accept-language": LANGUAGE,
    "authorization": AUTHORIZATION,
    "x-forwarded-for": FORWARDED,
    "forwarded": FORWARDED,
    "via": FORWARDED,
    "upgrade": UPGRADE,
}

NOTE = np.dtype(
    [
        ("record", "i8"),
        ("path_hash", "u8"),  # of the latest request
        ("sequences", "u4", 2),  # where each side's last packet ended
        ("name", "u4"),  # the hash of a header's name so far; then 0 until its value has begun
        ("status", "u2"),
        *[(name, "u1") for name in ("part", "side", "misses")],  # `side` is whose message `part` belongs to
        *[(name, "?") for name in ("is_http", "is_chunked", "asked_for_tunnel")],
    ],
    align=True,
)
_MESSAGE = with_bytes(MESSAGE)


def _name_hash(name: str) -> int:
    return sum(character * 31**power for power, character in enumerate(reversed(name.encode()))) & 0xFFFFFFFF


_HEADERS = np.array([(_name_hash(name), part) for name, part in HEADERS.items()])
_VERSION, _CONNECT, _SCHEME, _SCHEME_END, _GET, _POST = (
    np.frombuffer(word, np.uint8) for word in (b"HTTP/1.", b"CONNECT ", b"http://", b"://", b"GET /", b"POST /")
)


def read(packet: Record) -> bool:
    payload, note, at = payload_of(packet), note_of(packet, NOTE), 0
    follows = note["sequences"][packet["side"]] == packet["sequence"]
    if is_repeat(packet, note) and note["is_http"]:
        return True
    if not follows and note["side"] == packet["side"]:
        note["part"] = NOTHING  # after a gap, a cookie or a password could pass for the rest of a header that is kept
    for _ in range(MOST_RECORDS_A_PACKET):
        text = payload[at:]
        start = _start_request(packet, note, text) if packet["side"] == CLIENT else _start_response(packet, note, text)
        if not start and (at or note["part"] == NOTHING or note["side"] != packet["side"]):
            break
        at += _go_on(packet, note, text, start)
        if at >= len(payload):
            break
    if not note["is_http"]:
        note["misses"] += 1
        is_tls = len(payload) > 2 and 0x1403 <= be16(payload, 0) <= 0x1703 and payload[1] == 3
        return not (packet["state"] & OPENED or is_tls or note["misses"] >= MOST_MISSES)
    return not (note["status"] == SWITCHING_PROTOCOLS or (note["asked_for_tunnel"] and note["status"] == 200))


@inlined
def _new_message(packet: Record, note: Record, part: int, status: int) -> Record:
    note["record"], note["is_http"], note["is_chunked"] = 0, True, False
    note["part"], note["side"], note["status"] = part, packet["side"], status
    message = row_record(packet, note, _MESSAGE)
    message["status"], message["body_length"] = status, UNSTATED
    message["path_hash"] = note["path_hash"] if status else np.uint64(0)
    return message


@helper
def _start_response(packet: Record, note: Record, text: Table) -> int:
    """Gives how much of the text it took: 0 unless a response starts here."""
    if len(text) < 12 or not has_at(text, 0, _VERSION) or text[8] != SPACE:
        return 0
    status = 0
    for at in range(9, 12):
        status = status * 10 + byte(text, at) - 48 if is_digit(text[at]) else -1000
    if status < 100:
        return 0
    _new_message(packet, note, SKIPPED, status)["is_upgrade"] = status == SWITCHING_PROTOCOLS
    return 12


@helper
def _start_request(packet: Record, note: Record, text: Table) -> int:
    """Likewise. Scanners make methods up, so the version tells a request, unless the line is cut short of it."""
    gap = 0
    while gap < min(len(text), LONGEST_METHOD) and (65 <= text[gap] <= 90 or text[gap] == DASH):
        gap += 1
    if gap < 3 or gap == len(text) or text[gap] != SPACE:
        return 0
    end = find(text, NEWLINE, gap)
    line = _without_return(text[:end])
    has_target = gap + 1 == len(text) or text[gap + 1] == SLASH or has_at(text, gap + 1, _SCHEME)  # unlike a body
    is_cut = end == len(text) and ((note["is_http"] and has_target) or has_at(text, 0, _GET) or has_at(text, 0, _POST))
    if not (is_cut or _ends_with_version(line)):
        return 0
    message = _new_message(packet, note, PATH, int64(0))
    for at in range(min(gap, len(message["method"]))):
        message["method"][at] = text[at]
    note["asked_for_tunnel"], start = has_at(text, 0, _CONNECT), gap + 1
    scheme_end = find(line[: start + 6], COLON, start)
    is_absolute = has_at(line, scheme_end, _SCHEME_END) and line[start] != SLASH
    if not (is_absolute or note["asked_for_tunnel"]):
        return start
    start = end = scheme_end + 3 if is_absolute else start
    while end < len(line) and line[end] != SLASH and line[end] != SPACE and line[end] != QUESTION_MARK:
        end += 1
        if line[end - 1] == AT_SIGN:  # what came before is a user and a password
            start = end
    if end < len(line):
        add_host(message, line[start:end], lookup_of(packet, np.int64))
    return end


@expanded
def _without_return(line: Table) -> Table:
    return line[: len(line) - (len(line) > 0 and line[len(line) - 1] == RETURN)]


@inlined
def _ends_with_version(line: Table) -> bool:
    return bool(len(line) > 8 and has_at(line, len(line) - 8, _VERSION) and line[len(line) - 9] == SPACE)


@helper
def _go_on(packet: Record, note: Record, text: Table, at: int) -> int:
    """Read on in the current message. Gives the place at which the next may start."""
    if not has_open_record(packet, note):
        if note["part"] == BODY and note["status"] and is_program(_unchunked(note, text)):
            _new_message(packet, note, int64(NOTHING), int64(note["status"]))["is_program"] = True
        note["part"] = NOTHING
        return len(text)
    message, is_cut = row_record(packet, note, _MESSAGE), packet["captured"] < packet["size"]
    while at < len(text) and note["part"] > BODY:
        end = find(text, NEWLINE, at)
        line = _without_return(text[at:end])
        is_blank = note["part"] == NAME and note["name"] == 0 and len(line) == 0
        if note["part"] < NAME:
            _read_target(note, message, line)
        elif note["part"] != SKIPPED:
            _read_header(note, message, line, lookup_of(packet, np.int64))
        if end < len(text):
            note["part"], note["name"] = BODY if is_blank else NAME, 0
        elif is_cut and note["part"] == HOST:
            forget_host(message)  # a part of a name is another name
        at = end + 1
    if note["part"] == BODY:
        at = _read_body(note, message, text, at)
    if is_cut:
        note["part"] = NOTHING
    return at


@helper
def _read_target(note: Record, message: Record, line: Table) -> None:
    end = len(line) - 9 if _ends_with_version(line) else find(line, SPACE, 0)
    target, query = line[:end], 0
    add_probes(message, target)
    if note["part"] == PATH:
        query = find(target, QUESTION_MARK, 0) + 1
        add_path(message, target[: query - 1])
        note["path_hash"], note["part"] = message["path_hash"], QUERY if query <= end else PATH
    message["query_length"] += max(end - query, 0)
    if end < len(line):
        note["part"] = SKIPPED


@helper
def _read_header(note: Record, message: Record, line: Table, suffixes: Table) -> None:
    at = 0
    if note["part"] == NAME:
        name = int64(note["name"])
        while at < len(line) and line[at] != COLON:
            name, at = (name * 31 + lower(line[at])) & 0xFFFFFFFF, at + 1
        note["name"] = name
        if at == len(line):
            return
        _begin_value(note, message, name)
        at += 1
    while note["name"] == 0 and at < len(line) and (line[at] == SPACE or line[at] == TAB):
        at += 1
    value = line[at:]
    note["name"] |= len(value) > 0
    if note["part"] == LENGTH:
        add_length(message, value)
    elif note["part"] == AGENT:
        add_agent(message, value)
        add_probes(message, value)
    elif note["part"] == PROBED:
        add_probes(message, value[:PROBED_BYTES])
    elif note["part"] == HOST and add_host(message, value, suffixes):
        note["part"] = SKIPPED


@inlined
def _begin_value(note: Record, message: Record, name: int) -> None:
    part = SKIPPED
    for header in range(len(_HEADERS)):
        if _HEADERS[header, 0] == name:
            part = _HEADERS[header, 1]
    message["header_count"] = min(message["header_count"] + 1, 0xFFFF)
    note["is_chunked"] |= part == ENCODING
    if note["status"] and part != LENGTH:
        part = SKIPPED
    message["has_referrer"] |= part == REFERRER
    message["has_cookie"] |= part == COOKIE
    message["has_accept_language"] |= part == LANGUAGE
    message["has_authorization"] |= part == AUTHORIZATION
    message["is_forwarded"] |= part == FORWARDED
    message["is_upgrade"] |= part == UPGRADE
    part = PROBED if part in (REFERRER, COOKIE, FORWARDED) else part
    is_repeated = (
        (part == HOST and message["host"][0] != 0)
        or (part == AGENT and message["agent_hash"] != 0)
        or (part == LENGTH and message["body_length"] != UNSTATED)
    )
    note["part"], note["name"] = SKIPPED if is_repeated else min(part, SKIPPED), 0


@expanded
def _unchunked(note: Record, body: Table) -> Table:
    """Past the first chunk's size, unless that came in a packet of its own."""
    end = find(body[:12], NEWLINE, 0)
    is_size = note["is_chunked"] and 1 < end < min(len(body), 12) and body[end - 1] == RETURN
    return body[end + 1 if is_size else 0 :]


@helper
def _read_body(note: Record, message: Record, text: Table, at: int) -> int:
    message["is_complete"] = True
    if message["body_length"] == UNSTATED and not (note["status"] or note["is_chunked"]):
        message["body_length"] = 0
    end = len(text) if message["body_length"] == UNSTATED else at + message["body_length"]
    body = _unchunked(note, text[at:end])
    if note["status"]:
        message["is_program"] = is_program(body)
    elif message["body_length"] <= LONGEST_FORM:
        add_probes(message, body)
    if len(body) or message["body_length"] == 0:
        note["part"] = NOTHING
    return int(end)
