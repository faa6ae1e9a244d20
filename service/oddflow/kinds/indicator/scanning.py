"""Turns a list's text, in lower case, into entries. It is compiled, since a list can have millions."""

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.tables import Record, Table
from oddflow.kinds.indicator.keys import NAME, PAGE, RANGE, digest_of, name_key, range_key
from oddflow.signals.domains import domain_start, suffix_table
from oddflow_detectors.compiled import helper, inlined, lean_kernel

# An entry's other forms. A rare one is for Python to spell plainly.
UNREADABLE, SUFFIX, RARE = 0, 4, 5
ENTRY = np.dtype(
    [
        ("key", "u8"),
        ("high", "u8"),  # an address; of a page, the key of its registered domain
        ("low", "u8"),
        ("start", "u4"),  # of its word in the text
        ("length", "u2"),
        ("form", "u1"),
        ("size", "u1"),
    ]
)
LONGEST_NAME, LONGEST_LABEL = 253, 63
LINE_FEED, RETURN, SPACE, QUOTE, HASH, BANG, COMMA, SEMICOLON, SLASH, COLON, DOT = b'\n\r "#!,;/:.'
DASH, UNDERSCORE, STAR, AT, QUERY, OPENING, CLOSING, ZERO, NINE, A, F, Z = b"-_*@?[]09afz"
LEADING, TRAILING = (np.isin(np.arange(256), list(marks)) for marks in (b"'`<(|*.", b"'`>)^."))


def scan(text: bytes, delimiter: int, columns: int, most: int) -> Table:
    """`columns` has a bit for each that holds entries. Without a delimiter, a line is one cell."""
    entries = np.zeros(min(len(text) // 2 + 1, most), ENTRY)
    name = np.frombuffer(bytearray(b"x." + bytes(LONGEST_NAME)), np.uint8)
    return entries[: _scan(np.frombuffer(text, np.uint8), delimiter, columns, suffix_table(), name, entries)]


@lean_kernel
def _scan(text: Table, delimiter: int, columns: int, suffixes: Table, name: Table, entries: Table) -> int:
    """A cell's entries are its first words. Whatever follows them is a remark, even if it names a host."""
    at = count = column = first = 0
    is_quoted, is_fresh, is_wanted = False, True, columns & 1 != 0
    while at < len(text) and count < len(entries):
        character = text[at]
        is_line_end = character in (LINE_FEED, RETURN)
        if not is_quoted and (is_line_end or (delimiter and character == delimiter)):
            column = 0 if is_line_end else min(column + 1, 62)
            at, first, is_fresh, is_wanted = at + 1, count, True, columns >> column & 1 != 0
        elif character == QUOTE:
            is_quoted = delimiter != 0 and not is_quoted and (is_fresh or text[at - 1] == QUOTE)
            at += 1
            is_quoted = is_quoted and _has(text[at:], QUOTE, QUOTE)  # one left open would take the rest of the list
        elif character <= SPACE:
            at += 1
        elif not is_quoted and (not delimiter or (is_fresh and not column)) and _is_comment(text, at, is_fresh):
            while at < len(text) and text[at] != LINE_FEED and text[at] != RETURN:
                at += 1
        elif not is_wanted or character in (COMMA, SEMICOLON):
            at, is_fresh = at + 1, False
        else:
            end, entry, is_fresh = _word_end(text, at, 0 if is_quoted else delimiter), entries[count], False
            entry["start"], entry["length"] = at, min(end - at, 1000)
            entry["form"] = _read_word(text[at:end], suffixes, name, entry)
            has_none = count == first or entries[first]["form"] == UNREADABLE
            if entry["form"] == UNREADABLE:
                count, is_wanted = max(count, first + 1), has_none and _is_bullet(text[at:end])
            elif has_none:
                entries[first], count = entry, first + 1
            else:
                count += 1
            at = end
    return count


@inlined
def _is_comment(text: Table, at: int, is_first: bool) -> bool:
    following = text[at + 1] if at + 1 < len(text) else SPACE
    if text[at] == SEMICOLON:
        return bool(is_first or following <= SPACE or text[at - 1] <= SPACE)
    return bool(text[at] == HASH or text[at] == BANG or text[at] == following == SLASH)


@inlined
def _word_end(text: Table, start: int, delimiter: int) -> int:
    is_path = False
    for at in range(start + 1, len(text)):
        character = text[at]
        if character <= SPACE or character in (QUOTE, delimiter):
            return at
        if not is_path and (character in (COMMA, SEMICOLON, HASH)):
            return at
        is_path |= text[at - 1] == SLASH and character >= A and text[at - 2] != SLASH
    return len(text)


@helper
def _is_bullet(word: Table) -> bool:
    """Or a number, a date or a label, as may stand before an entry."""
    return bool(word[-1] == COLON or not _has(word, A, Z))


@inlined
def _has(word: Table, least: int, most: int) -> bool:
    return _place(word, least, most) < len(word)


@inlined
def _place(word: Table, least: int, most: int) -> int:
    at = 0
    while at < len(word) and not least <= word[at] <= most:
        at += 1
    return at


@helper
def _read_word(word: Table, suffixes: Table, name: Table, entry: Record) -> int:
    start, end = 0, len(word)
    while start < end and LEADING[word[start]]:
        start += 1
    while start < end and TRAILING[word[end - 1]]:
        end -= 1
    word = word[start:end]
    slash = _place(word, SLASH, SLASH)
    is_url = 0 < slash < len(word) - 1 and word[slash - 1] == COLON and word[slash + 1] == SLASH
    if is_url:
        word = word[slash + 2 :]
        slash = min(_place(word, SLASH, SLASH), _place(word, QUERY, QUERY))
    host, path = word[:slash], word[slash + 1 :]
    if is_url and _has(host, AT, AT):
        host = host[_place(host, AT, AT) + 1 :]
    start, end = _without_port(host)
    host = host[start:end]
    if not (_read_ipv4(host, entry) or _read_ipv6(host, entry)):
        return _read_name(host, PAGE if len(path) and path[0] != STAR else NAME, suffixes, name, entry)
    size = 0
    if len(path) and not is_url and not _has(path, A, Z):
        if _has(path, DOT, DOT):
            return RARE
        bits, prefix = 128 if _has(host, COLON, COLON) else 32, _number(path)
        if not 0 <= prefix <= bits:
            return UNREADABLE
        size = bits - prefix
    entry["size"], entry["key"] = size, range_key(entry["high"], entry["low"], min(size, 127))
    return RANGE


@inlined
def _without_port(host: Table) -> tuple[int, int]:
    if len(host) and host[0] == OPENING:
        return 1, _place(host, CLOSING, CLOSING)
    colon = _place(host, COLON, COLON)
    return 0, colon if _number(host[colon + 1 :]) >= 0 else len(host)


@helper
def _number(digits: Table) -> int:
    """-1 if it is none."""
    number = 0 if 0 < len(digits) <= 5 else -1
    for at in range(len(digits)):
        if number < 0 or not ZERO <= digits[at] <= NINE:
            return -1
        number = 10 * number + int(np.int64(digits[at])) - ZERO
    return number


@helper
def _read_ipv4(host: Table, entry: Record) -> bool:
    """A leading zero is padding, as some feeds sort by it, and not octal."""
    address = 0
    for part in range(4):
        end = _place(host, DOT, DOT) if part < 3 else len(host)
        number = _number(host[:end])
        if not 0 <= number <= 255:
            return False
        address, host = address << 8 | number, host[end + 1 :]
    entry["high"], entry["low"] = 0, IPV4_PREFIX | address
    return True


@helper
def _read_ipv6(host: Table, entry: Record) -> bool:
    colons = 0
    for at in range(len(host)):
        colons += host[at] == COLON
    if colons < 2 or colons > 7 + (COLON in (host[0], host[-1])):
        return False
    high = low = group = digits = place = 0
    has_gap = False
    for at in range(len(host) + 1):
        character = int(np.int64(host[at])) if at < len(host) else COLON
        if ZERO <= character <= NINE or A <= character <= F:
            group, digits = group << 4 | (character - ZERO if character <= NINE else character - A + 10), digits + 1
            continue
        is_gap = 0 < at < len(host) and not digits
        is_edge = not digits and not is_gap and host[1 if at == 0 else at - 2] == COLON
        if character != COLON or digits > 4 or place > 7 + is_edge or (is_gap and has_gap):
            return False
        if not (digits or is_gap or is_edge):
            return False
        high |= group << (48 - 16 * place) if place < 4 else 0
        low |= group << (112 - 16 * place) if 4 <= place < 8 else 0
        place, has_gap, group, digits = place + 1 + is_gap * (7 - colons), has_gap or is_gap, 0, 0
    entry["high"], entry["low"] = high, low
    return place == 8


@helper
def _read_name(host: Table, form: int, suffixes: Table, name: Table, entry: Record) -> int:
    """`name` starts with a label, under which only a public suffix has a registered domain that starts there."""
    while len(host) and LEADING[host[0]]:
        host = host[1:]
    while len(host) and host[-1] == DOT:
        host = host[:-1]
    if not 0 < len(host) <= LONGEST_NAME:
        return UNREADABLE
    label, is_sound = 0, True
    for at in range(len(host)):
        character = name[at + 2] = host[at]
        if character == DOT:
            is_sound, label = is_sound and 0 < at - label <= LONGEST_LABEL, at + 1
        elif not (A <= character <= Z or ZERO <= character <= NINE or character in (DASH, UNDERSCORE)):
            is_sound = False
    if not (is_sound and label and A <= host[label] <= Z):
        is_numeric = label and (host[0] <= COLON and (host[-1] == STAR or _has(host, DASH, DASH)))
        return RARE if is_numeric or (label and (host[0] == COLON or _has(host, 128, 255))) else UNREADABLE
    domain = domain_start(name[: len(host) + 2], suffixes)
    if not domain:
        return SUFFIX
    entry["key"] = name_key(digest_of(host), form)
    entry["high"] = name_key(digest_of(host[domain - 2 :]), NAME) if form == PAGE else entry["key"]
    return form
