"""Text from the wire, in compiled code. What is kept of it is printable ASCII, with ? for any other byte."""

from typing import Any

from oddflow.common.raw import int64
from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper, inlined

SPACE, UNPRINTABLE = b" ?"


@inlined
def lower(character: Any) -> int:
    return int(int64(character) | 0x20 if 65 <= character <= 90 else int64(character))


@inlined
def is_digit(character: Any) -> bool:
    return bool(48 <= character <= 57)


@inlined
def printable(character: Any) -> int:
    return int(int64(character) if SPACE <= character < 127 else UNPRINTABLE)


@inlined
def in_a_name(character: Any) -> int:
    """In lower case. A name has no spaces either, so it cannot pass for a part of a sentence."""
    return lower(character) if SPACE < character < 127 else UNPRINTABLE


@inlined
def find(text: Table, character: int, at: int) -> int:
    """The next place of a character, or the text's length."""
    while at < len(text) and text[at] != character:
        at += 1
    return at


@inlined
def has_at(text: Table, at: int, word: Table) -> bool:
    if at < 0 or at + len(word) > len(text):
        return False
    matched = 0
    while matched < len(word) and text[at + matched] == word[matched]:
        matched += 1
    return matched == len(word)


@helper
def keep_tail(field: Table, name: Table) -> None:
    """Copy as much of a name's end as fits into a text column."""
    skipped = max(len(name) - len(field), 0)
    for at in range(skipped, len(name)):
        field[at - skipped] = in_a_name(name[at])
