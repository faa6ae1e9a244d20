"""Spots passwords offered and logins refused in clear-text protocols. Only the counts are kept."""

import numpy as np

from oddflow.common.flows import TCP
from oddflow.common.ports import DNS_PORT
from oddflow.common.tables import Record, Table
from oddflow.signals.reading import SERVER, note_of, payload_of, row_record
from oddflow_detectors.compiled import helper, inlined

TELNET_PORTS = (23, 2323)
SEARCHED_BYTES = 1500  # one packet's worth, however much the network card has joined

ATTEMPTS = np.dtype([("row", "i8"), ("logins", "u4"), ("denials", "u4")], align=True)
NOTE = np.dtype([("record", "i8"), ("had_credentials", "?")])  # the second is of the flow's last request


def _patterns(*patterns: tuple[int, bytes]) -> Table:
    """Rows of offset, length and bytes."""
    width = max(len(text) for _, text in patterns)
    return np.array([[offset, len(text), *text.ljust(width)] for offset, text in patterns], np.uint8)


DENIALS = _patterns(
    *[(0, start) for start in (b"530 ", b"535 ", b"-ERR", b"-WRONGPASS")],  # FTP, SMTP, POP3, Redis
    (7, b" 403 "),  # SIP
    *[(tag_length, b" NO ") for tag_length in range(1, 6)],  # IMAP
    (4, b"\xff\x15\x04"),  # MySQL
    (5, b"SFATAL"),  # PostgreSQL
    *[(offset, b"\x6d\x00\x00\xc0") for offset in (9, 12)],  # SMB 1 and 2
)
# In HTTP and RTSP these also merely ask for credentials, so they count only after a request that had some.
CHALLENGES = _patterns((8, b" 401 "), (8, b" 407 "))
AUTHORIZATIONS = _patterns((0, b"zation: Basic "), (0, b"zation: Digest "))
TELNET_DENIALS = _patterns((0, b"ncorrect"), (0, b"ailed"))
LOGINS = _patterns((0, b"PASS "), (0, b"AUTH "))
PASSWORD_FIELDS = _patterns(*[(0, name) for name in (b"password=", b"passwd=", b"pass=", b"pwd=", b'password"')])


def read(packet: Record) -> bool:
    if packet["server_port"] == DNS_PORT:
        return False
    payload = payload_of(packet)
    if packet["side"] == SERVER:
        if _is_denial(packet, payload):
            row_record(packet, note_of(packet, NOTE), ATTEMPTS)["denials"] += 1
    elif packet["protocol"] == TCP and _is_text(payload):
        note = note_of(packet, NOTE)
        note["had_credentials"] = _contains(payload, AUTHORIZATIONS)
        if _matches(payload, 0, LOGINS) or _contains(payload, PASSWORD_FIELDS):
            row_record(packet, note, ATTEMPTS)["logins"] += 1
    return True


@inlined
def _is_denial(packet: Record, payload: Table) -> bool:
    if packet["server_port"] in TELNET_PORTS:
        return _contains(payload, TELNET_DENIALS)
    if _matches(payload, 0, CHALLENGES) and note_of(packet, NOTE)["had_credentials"]:
        return True
    return _matches(payload, 0, DENIALS)


@inlined
def _is_text(payload: Table) -> bool:
    for place in range(min(4, len(payload))):  # noqa: SIM110 - numba has no generators
        if not 32 <= payload[place] < 127:
            return False
    return True


@helper
def _contains(payload: Table, patterns: Table) -> bool:
    firsts = seconds = 0  # the patterns' first two letters, as sets of bits
    for pattern in range(len(patterns)):
        firsts |= 1 << (patterns[pattern, 2] & 63)
        seconds |= 1 << (patterns[pattern, 3] & 63)
    for place in range(min(len(payload), SEARCHED_BYTES) - 1):
        could_start = firsts >> (payload[place] & 63) & seconds >> (payload[place + 1] & 63) & 1
        if could_start and _matches(payload, place, patterns):
            return True
    return False


@inlined
def _matches(payload: Table, place: int, patterns: Table) -> bool:
    for pattern in range(len(patterns)):
        start, length = place + patterns[pattern, 0], patterns[pattern, 1]
        if start + length <= len(payload):
            matched = 0
            while matched < length and payload[start + matched] == patterns[pattern, 2 + matched]:
                matched += 1
            if matched == length:
                return True
    return False
