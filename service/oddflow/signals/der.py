"""Steps through ASN.1 elements, of which a packet may hold only the start. A bad place gives another bad place."""

from oddflow.common.raw import byte
from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper

INTEGER, OCTETS, ENUMERATED, STRING, SEQUENCE, APPLICATION, FIELD = 0x02, 0x04, 0x0A, 0x1B, 0x30, 0x60, 0xA0  # tags
MISSING = 1 << 30  # a place beyond any message
LONG_FORM, LONGEST_HEADER = 0x80, 6


@helper
def extent(message: Table, at: int) -> tuple[int, int]:
    """Where the content of the element at a place starts and ends. The end can lie beyond what was captured."""
    if at + 2 > len(message):
        return MISSING, MISSING
    length, start = byte(message, at + 1), at + 2
    if length >= LONG_FORM:
        length, start = 0, start + length - LONG_FORM
        if start > min(len(message), at + LONGEST_HEADER):
            return MISSING, MISSING
        for place in range(at + 2, start):
            length = length << 8 | byte(message, place)
    return start, start + length


@helper
def content_of(message: Table, at: int, tag: int) -> int:
    return extent(message, at)[0] if at < len(message) and message[at] == tag else MISSING


@helper
def number_at(message: Table, at: int, tag: int) -> int:
    """A number of one byte, or -1."""
    start, end = extent(message, at)
    return int(byte(message, start)) if end == start + 1 and end <= len(message) and message[at] == tag else -1
