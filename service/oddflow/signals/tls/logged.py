"""A log's TLS handshakes, as hellos and certificates."""

import numpy as np

from oddflow.common import keyed
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.accounts import hash_name
from oddflow.signals.characters import keep_tail, printable
from oddflow.signals.logged import Fields, Message, number_of, text_of
from oddflow.signals.tls.certificate import note_validity
from oddflow.signals.tls.message import COMMON_NAME_SIZE, HANDSHAKE
from oddflow_detectors.compiled import helper, lean_kernel

# A certificate may have a message of its own, which later handshakes refer to by the same `certificate`.
SESSION = Message(
    "tls",
    {"has_hello": 1, "server_name": 255, "fingerprint": 64, "certificate": 64, "is_self_signed": 1}
    | {"subject": COMMON_NAME_SIZE, "issuer": COMMON_NAME_SIZE, "not_before": 12, "not_after": 12},
)
HAS_HELLO, SERVER_NAME, FINGERPRINT, CERTIFICATE, IS_SELF_SIGNED, SUBJECT, ISSUER, NOT_BEFORE, NOT_AFTER = range(9)
MOST_CERTIFICATES = 1 << 16  # Zeek logs each once a day; the longest unused gives way
KNOWN = np.dtype(
    [
        *[(name, "u1", COMMON_NAME_SIZE) for name in ("subject", "issuer")],
        *[(name, "i8") for name in ("not_before", "not_after", "is_self_signed")],
    ]
)
_HANDSHAKE = with_bytes(HANDSHAKE)


class Sessions:
    def __init__(self) -> None:
        self._certificates = keyed.new_table(MOST_CERTIFICATES, KNOWN)

    def tables(self, fields: Fields) -> dict[str, Table]:
        records = np.zeros(2 * len(fields.places), HANDSHAKE)
        return {"tls": records[: _fill(fields, self._certificates, records.view(_HANDSHAKE))]}


@lean_kernel
def _fill(fields: Fields, certificates: keyed.Keyed, records: Table) -> int:
    count = 0
    for at in range(len(fields.places)):
        row, name = fields.rows[fields.places[at]], text_of(fields, at, CERTIFICATE)
        if number_of(fields, at, HAS_HELLO) > 0:
            hello, count = records[count], count + 1
            hello["row"], hello["is_whole"] = fields.places[at], True
            hello["fingerprint"] = hash_name(0, text_of(fields, at, FINGERPRINT))
            keep_tail(hello["server_name"][:], text_of(fields, at, SERVER_NAME))
        key, is_told = hash_name(1, name), number_of(fields, at, IS_SELF_SIGNED) >= 0
        if not (is_told or (len(name) and keyed.find(certificates, key) != keyed.NONE)):
            continue
        known = keyed.used(certificates, key, row["tick"])
        if is_told:
            _learn(fields, at, known)
        if row["dst_port"]:  # a certificate's own message is of no connection
            record, count = records[count], count + 1
            record["row"], record["is_certificate"] = fields.places[at], True
            record["is_self_signed"], record["is_whole"] = (
                known["is_self_signed"] > 0,
                min(known["not_before"], known["not_after"]) >= 0,
            )
            _copy(record["subject"][:], known["subject"][:])
            _copy(record["issuer"][:], known["issuer"][:])
            if record["is_whole"]:
                note_validity(record, known["not_before"], known["not_after"], row["first"])
    return count


@helper
def _learn(fields: Fields, at: int, known: Record) -> None:
    _copy(known["subject"][:], text_of(fields, at, SUBJECT))
    _copy(known["issuer"][:], text_of(fields, at, ISSUER))
    known["not_before"], known["not_after"] = number_of(fields, at, NOT_BEFORE), number_of(fields, at, NOT_AFTER)
    known["is_self_signed"] = number_of(fields, at, IS_SELF_SIGNED)


@helper
def _copy(field: Table, text: Table) -> None:
    for at in range(len(field)):
        field[at] = printable(text[at]) if at < len(text) and text[at] else 0
