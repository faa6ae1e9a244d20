"""Text from the wire, in compiled code. But for names of hosts and accounts, only printable ASCII is kept of it."""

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
def hex_digit(character: int) -> int:
    """Negative, even after a shift and an `or` with another, if it is no hex digit."""
    return character - 48 if is_digit(character) else lower(character) - 87 if 97 <= lower(character) <= 102 else -1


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


@helper
def keep_name(field: Table, name: Table) -> None:
    """Replace a text column by a name as it was sent, less its padding. Whoever shows it makes it printable."""
    length = find(name[: len(field)], 0, 0)
    while length and name[length - 1] == SPACE:
        length -= 1
    for at in range(len(field)):
        field[at] = name[at] if at < length else 0


@helper
def keep_wide_name(field: Table, name: Table) -> None:
    """The same from UTF-16, as UTF-8."""
    length = 0
    for at in range(0, len(name) - 1, 2):
        code = int64(name[at]) | int64(name[at + 1]) << 8
        more = int64(code >= 0x80) + int64(code >= 0x800)
        if not code or length + more >= len(field):
            break
        field[length] = code >> 6 * more | (0, 0xC0, 0xE0)[more]
        for place in range(1, more + 1):
            field[length + place] = code >> 6 * (more - place) & 0x3F | 0x80
        length += more + 1
    for at in range(length, len(field)):
        field[at] = 0
