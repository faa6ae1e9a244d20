"""Reads how a connection opens, and follows SSH's sealed login by its sizes. Only the counts are kept."""

import numpy as np

from oddflow.common.tables import Record, Table
from oddflow.signals.patterns import matches, patterns_of
from oddflow.signals.reading import CLIENT, SERVER, note_of, payload_of, row_record
from oddflow_detectors.compiled import inlined

SESSIONS = np.dtype(
    [("row", "i8"), *[(name, "u2") for name in ("ssh_sessions", "ssh_entries", "desktop_sessions", "plain_sessions")]],
    align=True,
)
NOTE = np.dtype([("record", "i8"), ("packets", "u1"), ("is_sealed", "?"), ("acceptance", "u1")])

# FTP, telnet, SMTP, POP3, SMB, IMAP, MySQL, PostgreSQL and Redis, whose refusals the logins signal reads.
PLAIN_PORTS = (21, 23, 2323, 587, 110, 139, 445, 143, 3306, 5432, 6379)
SSH, VNC, RDP, NEW_KEYS, POSTGRESQL_TLS = (
    patterns_of((0, start))
    for start in (b"SSH-", b"RFB 00", b"\3\0", b"\0\0\0\x0c\x0a\x15", b"\0\0\0\x08\x04\xd2\x16\x2f")
)
CONNECTION_REQUEST, NEGOTIATION, COOKIE = 0xE0, 1, ord("C")
LEAST_CAPTURED = 16  # bytes of a payload, without which a refusal would not show
MOST_PACKETS = 48  # SSH has let a client in or thrown it out by then
LARGEST_ACCEPTANCE = 128  # of SSH's message that accepts the login service, under the longest MAC


def read(packet: Record) -> bool:
    note, payload = note_of(packet, NOTE), payload_of(packet)
    note["packets"] += 1
    if note["packets"] > 1:
        return _follow_ssh(packet, note, payload) and bool(note["packets"] < MOST_PACKETS)
    if matches(payload, 0, SSH):
        row_record(packet, note, SESSIONS)["ssh_sessions"] = 1
        return True
    if matches(payload, 0, VNC) or _opens_rdp(payload):
        row_record(packet, note, SESSIONS)["desktop_sessions"] = 1
    elif packet["server_port"] in PLAIN_PORTS and _is_legible(payload, packet["size"]):
        row_record(packet, note, SESSIONS)["plain_sessions"] = 1
    return False


@inlined
def _follow_ssh(packet: Record, note: Record, payload: Table) -> bool:
    """The server's first sealed message accepts the login service. Only the one that lets a client in is shorter."""
    if matches(payload, 0, NEW_KEYS):
        note["is_sealed"] |= packet["side"] == CLIENT
    elif note["is_sealed"] and packet["side"] == SERVER:
        if packet["size"] < note["acceptance"]:
            row_record(packet, note, SESSIONS)["ssh_entries"] = 1
            return False
        if not note["acceptance"] and packet["size"] <= LARGEST_ACCEPTANCE:
            note["acceptance"] = packet["size"]
    return True


@inlined
def _opens_rdp(payload: Table) -> bool:
    """Industrial protocols open with the same X.224 request, but go on with other parameters."""
    is_request = len(payload) > 11 and matches(payload, 0, RDP) and payload[5] == CONNECTION_REQUEST
    return bool(is_request and payload[11] in (NEGOTIATION, COOKIE))


@inlined
def _is_legible(payload: Table, size: int) -> bool:
    """Not if the capture has cut or blanked it, or it asks for TLS."""
    bits = 0
    for place in range(min(len(payload), LEAST_CAPTURED)):
        bits |= payload[place]
    return bits != 0 and len(payload) >= min(size, LEAST_CAPTURED) and not matches(payload, 0, POSTGRESQL_TLS)
