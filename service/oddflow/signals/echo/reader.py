"""Counts echo requests and replies, and those whose data differs from the echoes before."""

import numpy as np

from oddflow.common.flows import ICMP
from oddflow.common.tables import Record, Table
from oddflow.signals.reading import note_of, payload_of, row_record
from oddflow_detectors.compiled import helper

TIMESTAMP_SIZE = 16  # ping starts its data with the time
DIGESTED_BYTES = 256  # enough to tell data from a pattern

ECHOES = np.dtype([("row", "i8"), ("echoes", "u4"), ("odd_echoes", "u4")], align=True)
NOTE = np.dtype([("record", "i8"), ("digests", "u2", 8)])


def read(packet: Record) -> bool:
    if is_echo(packet["protocol"], packet["icmp_type"]):
        note = note_of(packet, NOTE)
        record = row_record(packet, note, ECHOES)
        record["echoes"] += 1
        record["odd_echoes"] += _is_odd_echo(note, payload_of(packet), packet["size"])
    return True


@helper
def is_echo_reply(protocol: int, kind: int) -> bool:
    return kind == (0 if protocol == ICMP else 129)


@helper
def is_echo(protocol: int, kind: int) -> bool:
    return kind == (8 if protocol == ICMP else 128) or is_echo_reply(protocol, kind)


@helper
def _is_odd_echo(note: Record, data: Table, size: int) -> bool:
    """A ping repeats its data, and the reply mirrors it. The latest few digests let pings run side by side."""
    digest = 0
    for place in range(TIMESTAMP_SIZE, min(len(data), DIGESTED_BYTES)):
        digest = (digest * 16777619 + data[place]) & 0x7FFFFFFF
    if digest == 0 and size > TIMESTAMP_SIZE:
        return False  # zeros, or a later fragment
    digest, known = (digest + size) % 0xFFFF + 1, note["digests"]  # a 0 ends the list
    count = 0
    while count < len(known) and known[count]:
        if known[count] == digest:
            return False
        count += 1
    if count + 1 < len(known):
        known[count + 1] = 0
    for place in range(min(count, len(known) - 1), 0, -1):
        known[place] = known[place - 1]
    known[0] = digest
    return count > 0
