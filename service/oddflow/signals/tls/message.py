"""The table, and how far a message has been read. No packet is kept, so a parser says what it wants next."""

import numpy as np

from oddflow.common.tables import Record
from oddflow_detectors.compiled import inlined

NAME_SIZE, COMMON_NAME_SIZE = 80, 64

HANDSHAKE = np.dtype(
    [
        ("row", "i8"),
        ("fingerprint", "u8"),  # a hash of what JA4 is made of; 0 unless the hello is whole
        ("server_name", f"S{NAME_SIZE}"),  # in lower case; of a longer name, its end
        ("subject", f"S{COMMON_NAME_SIZE}"),  # the common names in the server's own certificate
        ("issuer", f"S{COMMON_NAME_SIZE}"),
        ("validity_days", "i4"),
        ("version", "u2"),  # the highest offered: 0x0303 is TLS 1.2
        ("is_certificate", "?"),  # or else a hello
        ("is_whole", "?"),  # all its columns were read, so what is missing is truly missing
        ("has_alpn", "?"),
        ("has_grease", "?"),
        ("is_self_signed", "?"),  # its issuer is its subject; no signature is checked
        ("is_expired", "?"),  # when it was seen
    ],
    align=True,
)

NOTE = np.dtype(
    [
        ("value", "i8"),  # the bytes wanted, as a number
        ("digest", "u8"),  # of a hello's parts, or of the name that a certificate is in the middle of
        ("ordered", "u8"),  # of a hello's signature algorithms, or of a certificate's issuer
        *[(name, "i8") for name in ("not_before", "not_after")],  # seconds since the epoch
        # Places in the sender's handshake, which leaves out the records' headers.
        *[(name, "i4") for name in ("at", "wanted_start", "wanted_end", "message_end", "part_end")],
        ("sequence", "u4"),  # TCP's, of the sender's next byte
        *[(name, "u2") for name in ("record_left", "version")],
        *[(name, "u1") for name in ("header_read", "packets", "sender", "step", "form", "field", "tag")],
        *[(name, "u1") for name in ("text_at", "text_end", "kept_end")],
        *[(name, "?") for name in ("is_reading", "had_hello", "is_hello", "is_certificate", "is_whole")],
        *[(name, "?") for name in ("is_common_name", "has_alpn", "has_grease", "is_self_signed")],
        ("text", "u1", 2 * COMMON_NAME_SIZE),  # a server's name, or an issuer's and a subject's
    ],
    align=True,
)

MESSAGE, DONE = 0, 1  # the steps that both parsers share: before a message's header, and after all that matters
NUMBER, DIGITS, TEXT = range(3)  # the forms in which bytes are taken


@inlined
def want(note: Record, step: int, start: int, size: int, form: int) -> None:
    """Go on with `step` once these bytes have come."""
    note["step"], note["form"], note["value"] = step, form, 0
    note["wanted_start"], note["wanted_end"] = start, start + size


@inlined
def finish(note: Record, is_whole: bool) -> None:
    note["step"], note["is_whole"] = DONE, is_whole
