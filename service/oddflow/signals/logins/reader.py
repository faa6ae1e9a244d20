"""Spots passwords offered and logins refused in clear-text protocols. Only the counts are kept."""

import numpy as np

from oddflow.common.flows import TCP
from oddflow.common.ports import DNS_PORT
from oddflow.common.tables import Record, Table
from oddflow.signals.patterns import contains, is_text, matches, patterns_of
from oddflow.signals.reading import SERVER, note_of, payload_of, row_record
from oddflow_detectors.compiled import inlined

TELNET_PORTS = (23, 2323)

ATTEMPTS = np.dtype([("row", "i8"), ("logins", "u4"), ("denials", "u4")], align=True)
NOTE = np.dtype([("record", "i8"), ("had_credentials", "?")])  # the second is of the flow's last request

DENIALS = patterns_of(
    *[(0, start) for start in (b"530 ", b"535 ", b"-ERR", b"-WRONGPASS")],  # FTP, SMTP, POP3, Redis
    (7, b" 403 "),  # SIP
    *[(tag_length, b" NO ") for tag_length in range(1, 6)],  # IMAP
    (4, b"\xff\x15\x04"),  # MySQL
    (5, b"SFATAL"),  # PostgreSQL
    *[(offset, b"\x6d\x00\x00\xc0") for offset in (9, 12)],  # SMB 1 and 2
)
# In HTTP and RTSP these also merely ask for credentials, so they count only after a request that had some.
CHALLENGES = patterns_of((8, b" 401 "), (8, b" 407 "))
AUTHORIZATIONS = patterns_of((0, b"zation: Basic "), (0, b"zation: Digest "))
TELNET_DENIALS = patterns_of(*[(0, word) for word in (b"ncorrect", b"ailed", b"nvalid", b"ccess denied", b"ad passw")])
TLS_HANDSHAKE = patterns_of((0, b"\x16\x03"))  # once the server agrees to it, nothing more is in the clear
LOGINS = patterns_of((0, b"PASS "), (0, b"AUTH "))
PASSWORD_FIELDS = patterns_of(*[(0, name) for name in (b"password=", b"passwd=", b"pass=", b"pwd=", b'password"')])


def read(packet: Record) -> bool:
    payload = payload_of(packet)
    if packet["server_port"] == DNS_PORT or (packet["side"] == SERVER and matches(payload, 0, TLS_HANDSHAKE)):
        return False
    if packet["side"] == SERVER:
        if _is_denial(packet, payload):
            row_record(packet, note_of(packet, NOTE), ATTEMPTS)["denials"] += 1
    elif packet["protocol"] == TCP and is_text(payload):
        note = note_of(packet, NOTE)
        note["had_credentials"] = contains(payload, AUTHORIZATIONS)
        if matches(payload, 0, LOGINS) or contains(payload, PASSWORD_FIELDS):
            row_record(packet, note, ATTEMPTS)["logins"] += 1
    return True


@inlined
def _is_denial(packet: Record, payload: Table) -> bool:
    if packet["server_port"] in TELNET_PORTS:
        return contains(payload, TELNET_DENIALS)
    if matches(payload, 0, CHALLENGES) and note_of(packet, NOTE)["had_credentials"]:
        return True
    return matches(payload, 0, DENIALS)
