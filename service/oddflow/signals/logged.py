"""The tools with which logs fill the signals' tables.

A log's format rewrites each protocol record as a Message: a few fields of text, the same for every format. A signal's
`logged` module turns those into its records, with the functions that its packets' reader uses.
"""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common import keyed
from oddflow.common.hashing import mix, mix_address
from oddflow.common.raw import byte, int64
from oddflow.common.tables import Record, Table
from oddflow.signals.characters import hex_digit, is_digit
from oddflow_detectors.compiled import expanded, helper, inlined

MOST_NOTES = 1 << 16
NOTE = np.dtype([("value", "u8")])
BACKSLASH, LETTER_X = b"\\x"
ADDRESS_SIZE = 32  # hex digits


class Fields(NamedTuple):
    """Messages of one type, in time order."""

    text: Table  # each field ends with a zero byte
    bounds: Table  # for each message, where its fields start, and where the next message does
    places: Table  # of each message's row
    rows: Table
    notes: keyed.Keyed  # what earlier messages said of their flows


class Message(NamedTuple):
    name: str
    fields: dict[str, int]  # each with the most characters that are kept of it


@expanded
def text_of(fields: Fields, at: int, field: int) -> Table:
    """Empty if the log does not tell."""
    text: Table = fields.text[fields.bounds[at, field] : fields.bounds[at, field + 1] - 1]
    return text


@helper
def number_of(fields: Fields, at: int, field: int) -> int:
    """-1 if the log does not tell."""
    number, text = 0, text_of(fields, at, field)
    for place in range(min(len(text), 18)):
        if not is_digit(text[place]):
            return -1
        number = number * 10 + byte(text, place) - 48
    return number if len(text) else -1


@helper
def hex_number(digits: Table) -> Any:
    number = np.uint64(0)
    for digit in digits:
        number = number << np.uint64(4) | np.uint64(hex_digit(int64(digit)) & 15)
    return number


@inlined
def keep_address(record: Record, digits: Table) -> None:
    record["address_high"], record["address_low"] = hex_number(digits[:16]), hex_number(digits[16:ADDRESS_SIZE])


@helper
def unescape(text: Table, plain: Table) -> int:
    """Logs write an unprintable byte as \\x and two digits. Gives the length of as much as fits."""
    at = length = 0
    while at < len(text) and length < len(plain):
        value = -1
        if text[at] == BACKSLASH and at + 3 < len(text) and text[at + 1] == LETTER_X:
            value = hex_digit(byte(text, at + 2)) << 4 | hex_digit(byte(text, at + 3))
        plain[length] = text[at] if value < 0 else value
        at, length = at + (1 if value < 0 else 4), length + 1
    return length


@helper
def flow_key(row: Record) -> Any:
    """Without the protocol, which several of Zeek's logs leave out."""
    ends = mix_address(mix_address(0, row["src_high"], row["src_low"]), row["dst_high"], row["dst_low"])
    return mix(ends, np.int64(row["src_port"]) << 16 | np.int64(row["dst_port"]))


@helper
def remember(fields: Fields, at: int, subject: int, value: Any) -> None:
    row = fields.rows[fields.places[at]]
    keyed.used(fields.notes, mix(flow_key(row), subject), row["tick"])["value"] = value


@helper
def recall(fields: Fields, at: int, subject: int) -> Any:
    """What an earlier message of the flow said of this subject, or 0."""
    row = fields.rows[fields.places[at]]
    place = keyed.find(fields.notes, mix(flow_key(row), subject))
    if place == keyed.NONE:
        return np.uint64(0)
    fields.notes.worths[place] = row["tick"]
    return fields.notes.records[place]["value"]
