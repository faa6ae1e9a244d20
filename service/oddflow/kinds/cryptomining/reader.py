"""Counts a miner's messages: by their words in the clear, and by their sizes and times when sealed."""

import numpy as np

from oddflow.common.flows import TCP
from oddflow.common.tables import Record, Table
from oddflow.kinds.cryptomining import stratum
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.reading import CLIENT, SERVER, is_repeat, note_of, payload_of, report_counts
from oddflow_detectors.compiled import helper

REPLY_MS = 1000  # a pool has judged a share by then
LEAST_SILENCE_MS = 100  # before a job; sooner, it is the rest of a reply
# Bytes, with what encryption adds. A job holds a block's header, a share a nonce, and a receipt a word.
JOB_SIZES, SHARE_SIZES, LARGEST_RECEIPT = (150, 1600), (100, 500), 150
SIZE_TOLERANCE = 0.125  # only counters and a few hashes change a message's size
PAUSE_TOLERANCE = 0.3  # shares come by luck, so most pauses differ from the last by more; a timer's do not
MOST_STRAYS = 16  # a handshake and a login; beyond these and one for each that fits, the flow is read no further

# The flow's counts so far.
COUNTS = np.dtype(
    [
        ("row", "i8"),
        *[(name, "u4") for name in ("logins", "jobs", "shares", "results")],  # in the clear
        ("pushes", "u4"),  # from the server unasked, sized as a job and as the last
        ("submissions", "u4"),  # from the client, sized as a share and as the last, and given a receipt
        ("lucky_submissions", "u4"),  # at no fixed pace
        ("strays", "u4"),
        ("is_turned", "?"),  # the miner is the row's server: the flow was met in its middle
    ],
    align=True,
)
NOTE = np.dtype(
    [
        ("counts", COUNTS),
        *[(name, "i8") for name in ("record", "last", "submitted_at", "pause")],
        *[(name, "i4") for name in ("push_size", "submission_size", "unanswered_size")],
        ("sequences", "u4", 2),
    ],
    align=True,
)


def read(packet: Record) -> bool:
    note = note_of(packet, NOTE)
    if is_repeat(packet, note):
        return True
    counts = note["counts"]
    has_news = _read_words(counts, payload_of(packet), packet["side"])
    is_stratum = counts["logins"] + counts["jobs"] + counts["shares"] > 0
    if not is_stratum:
        has_news = _follow_shape(note, packet["side"], packet["size"], packet["time"]) and counts["submissions"] > 1
    if has_news:
        report_counts(packet, note, COUNTS)
    return bool(is_stratum or counts["strays"] <= MOST_STRAYS + counts["pushes"] + counts["submissions"])


@helper
def _read_words(counts: Record, payload: Table, side: int) -> bool:
    message = stratum.message_in(payload) if stratum.may_be_json(payload) else stratum.OTHER
    if message == stratum.OTHER:
        return False
    if message in (stratum.RESULT, stratum.HASHES):
        is_to_miner = counts["logins"] > 0 and (side == CLIENT) == counts["is_turned"]
        if is_to_miner:
            counts["results"] += 1
            counts["jobs"] += message == stratum.HASHES
        return bool(is_to_miner)
    counts["jobs"] += message == stratum.JOB
    counts["shares"] += message == stratum.SHARE
    counts["logins"] += message == stratum.LOGIN
    counts["is_turned"] = (side == SERVER) != (message == stratum.JOB)
    return True


@helper
def _follow_shape(note: Record, side: int, size: int, time: int) -> bool:
    """Whether the packet was a push or a receipt."""
    counts, asked = note["counts"], note["unanswered_size"]
    silence, note["last"] = time - note["last"], time
    is_reply = asked > 0 and silence < REPLY_MS
    note["unanswered_size"] = size if side == CLIENT else 0
    if side == CLIENT:
        counts["strays"] += asked > 0
        return False
    fits = False
    if is_reply and size <= min(LARGEST_RECEIPT, asked - 1) and SHARE_SIZES[0] <= asked <= SHARE_SIZES[1]:
        fits = abs(asked - note["submission_size"]) <= SIZE_TOLERANCE * asked
        pause = time - note["submitted_at"]
        counts["submissions"] += fits
        counts["lucky_submissions"] += fits and abs(pause - note["pause"]) > PAUSE_TOLERANCE * pause
        note["submission_size"], note["submitted_at"], note["pause"] = asked, time, pause
    elif not is_reply and JOB_SIZES[0] <= size <= JOB_SIZES[1]:
        fits = abs(size - note["push_size"]) <= SIZE_TOLERANCE * size and silence >= LEAST_SILENCE_MS
        counts["pushes"] += fits
        note["push_size"] = size
    counts["strays"] += not fits
    return fits


SIGNAL = Signal("mining", COUNTS, Reader(read, protocols=(TCP,), note=NOTE))
