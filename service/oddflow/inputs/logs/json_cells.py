"""Takes the wanted values out of JSON objects in one pass, and builds nothing of the rest."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper, inlined, lean_kernel

BROKEN = "broken"  # a column that is true where a line could not be split soundly
CELL_END, ROW_END = 0x1F, 0x1E  # ASCII's separators, which JSON allows only as escapes
QUOTE, BACKSLASH, COMMA, COLON, SPACE, UNKNOWN, SOUND = b'"\\,: ?+'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
LETTER_N, LETTER_U = b"nu"
UNESCAPED = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)
HEX_DIGITS = np.array([int(chr(byte), 16) if byte in b"0123456789abcdefABCDEF" else -(1 << 16) for byte in range(256)])
ENDS_WORD = np.array([byte <= SPACE or byte in b'",:{}[]' for byte in range(256)])
DEEPEST = 64
UNWANTED, ROOT = 0, 1  # nodes
KEY, VALUE, AFTER_VALUE = range(3)  # what may come next
FOUND = np.dtype([(name, "i8") for name in ("start", "end", "depth")])
LEVEL = np.dtype([(name, "i8") for name in ("start", "node", "inner")])  # an open object or array


class Keys(NamedTuple):
    """A trie of the columns' paths, in which each key is followed by its closing quote."""

    steps: Table  # by byte and node, in which order the few that are used stay in the cache
    columns: Table  # by node, or -1
    has_inner: Table  # by node: whether a path goes on into its object
    otherwise: int  # the node at which the keys of any other object start


class Objects:
    """With `at_any_depth`, a path may start in any object, and the value that is least deep counts."""

    def __init__(self, paths: Mapping[str, tuple[str, ...]], at_any_depth: bool = False) -> None:
        self._names: dict[tuple[str, ...], list[str]] = {}
        for name, path in paths.items():
            self._names.setdefault(path, []).append(name)
        self._keys = _trie(list(self._names), ROOT if at_any_depth else UNWANTED)

    def table(self, text: bytes, record_end: int) -> pl.DataFrame:
        """BROKEN, and as text the columns that have a value. Arrays and objects are spaced as `json.dumps` does."""
        data, count = np.frombuffer(text, np.uint8), len(self._names)
        ends = np.append(np.flatnonzero(data == record_end), len(data))
        rows, order = np.empty(2 * len(data) + len(ends) * (count + 2), np.uint8), np.full(count, -1)
        size = _rewrite(data, ends, self._keys, np.zeros(count, FOUND), np.zeros(DEEPEST, LEVEL), order, rows)
        groups = list(self._names.values())
        found = [groups[column] for column in order.tolist() if column >= 0]
        cells = pl.read_csv(
            b"".join([bytes([SOUND, *[CELL_END] * len(found), ROW_END]), rows[:size].data]),  # the widest comes first
            has_header=False,
            separator=chr(CELL_END),
            eol_char=chr(ROW_END),
            quote_char=None,
            schema={f"column_{place + 1}": pl.String for place in range(len(found) + 1)},
            encoding="utf8-lossy",
        )[1:]
        is_broken = (cells.to_series() != chr(SOUND)).alias(BROKEN)
        named = (cells.to_series(place).alias(name) for place, names in enumerate(found, 1) for name in names)
        return pl.DataFrame([is_broken, *named])


def _trie(paths: list[tuple[str, ...]], otherwise: int) -> Keys:
    spelt = [[key.encode(errors="replace") + b'"' for key in path] for path in paths]
    most = ROOT + 1 + sum(len(key) for path in spelt for key in path)
    keys, last = Keys(np.zeros((256, most), np.uint16), np.full(most, -1), np.zeros(most, bool), otherwise), ROOT
    for column, path in enumerate(spelt):
        node = ROOT
        for key in path:
            keys.has_inner[node] = True
            for byte in key:
                if not keys.steps[byte, node]:
                    keys.steps[byte, node] = last = last + 1
                node = keys.steps[byte, node]
        keys.columns[node] = column
    return keys


@lean_kernel
def _rewrite(text: Table, ends: Table, keys: Keys, found: Table, levels: Table, order: Table, rows: Table) -> int:
    """Writes a row for each record, and gives their size. Columns take their place in `order` as they first come."""
    size, start, width = 0, 0, 0
    for end in ends:
        at, is_blank, start = start, True, end + 1
        while at < end and text[at] != OPEN_OBJECT:  # such as the prefix that syslog gives a line
            is_blank &= _is_between_records(text[at])
            at += 1
        if at == end and is_blank:
            continue
        for place in range(width):
            found[order[place]]["depth"] = DEEPEST + 1
        room = end - at  # a value within another is copied twice
        is_sound, width = _search(text, at, end, keys, found, levels, order, width)
        size = _put(rows, size, SOUND if is_sound else UNKNOWN)
        for place in range(width if is_sound else 0):
            size, value = _put(rows, size, CELL_END), found[order[place]]
            if value["depth"] <= DEEPEST and value["end"] - value["start"] <= room:
                room -= value["end"] - value["start"]
                size = _copy(text, value["start"], value["end"], rows, size)
        size = _put(rows, size, ROW_END)
    return size


@inlined
def _is_between_records(byte: int) -> bool:
    return byte <= SPACE or byte in (COMMA, OPEN_ARRAY, CLOSE_ARRAY)


@inlined
def _search(
    text: Table, at: int, end: int, keys: Keys, found: Table, levels: Table, order: Table, width: int
) -> tuple[bool, int]:
    """Whether the record is one whole object, and how many columns have come by now."""
    depth, node, expected = 0, ROOT, VALUE
    while at < end:
        start, byte, at = at, text[np.uint64(at)], at + 1
        if byte <= SPACE:
            continue
        if byte in (CLOSE_OBJECT, CLOSE_ARRAY):
            depth -= 1
            start, node = levels[depth]["start"], levels[depth]["node"]
            if (text[start] == OPEN_OBJECT) != (byte == CLOSE_OBJECT):
                break
            if depth == 0:
                while at < end and _is_between_records(text[at]):
                    at += 1
                return at == end, width
        elif expected == AFTER_VALUE:
            if byte != COMMA:
                break
            node, expected = UNWANTED, KEY if text[levels[depth - 1]["start"]] == OPEN_OBJECT else VALUE
            continue
        elif expected == KEY:
            node, at = _key(text, at, end, keys, levels[depth - 1]["inner"])
            if byte != QUOTE or at >= end or text[at] != COLON:
                break
            at, expected = at + 1, VALUE
            continue
        elif byte in (OPEN_OBJECT, OPEN_ARRAY):
            if depth == DEEPEST:
                break
            level, depth = levels[depth], depth + 1
            level["start"], level["node"] = start, node
            level["inner"] = node if keys.has_inner[node] else keys.otherwise
            node, expected = UNWANTED, KEY if byte == OPEN_OBJECT else VALUE
            continue
        elif byte == QUOTE:
            at = _after_string(text, at, end)
        elif ENDS_WORD[byte]:
            break
        else:
            while at < end and not ENDS_WORD[text[np.uint64(at)]]:
                at += 1
        expected = AFTER_VALUE
        if keys.columns[node] >= 0 and byte != LETTER_N:  # null
            value = found[keys.columns[node]]
            if value["depth"] == 0:
                order[width], value["depth"], width = keys.columns[node], depth, width + 1
            if depth <= value["depth"]:
                value["start"], value["end"], value["depth"] = start, at, depth
    return False, width


@inlined
def _key(text: Table, at: int, end: int, keys: Keys, node: Any) -> tuple[int, int]:
    """Its node, and the place of what follows it."""
    while at < end:
        byte = text[np.uint64(at)]
        node, at = np.int64(keys.steps[byte, np.uint64(node)]), at + 1
        if byte == QUOTE:
            break
        if byte == BACKSLASH:
            node, at = UNWANTED, at + 1
    while at < end and text[at] <= SPACE:
        at += 1
    return node, at


@inlined
def _after_string(text: Table, at: int, end: int) -> int:
    while at < end and text[np.uint64(at)] != QUOTE:
        at += 2 if text[np.uint64(at)] == BACKSLASH else 1
    return at + 1


@inlined
def _put(rows: Table, size: int, byte: int) -> int:
    rows[np.uint64(size)] = byte
    return size + 1


@inlined
def _copy(text: Table, at: int, end: int, rows: Table, size: int) -> int:
    """A value, which at most doubles in size."""
    in_string = text[at] == QUOTE
    at, end = at + in_string, end - in_string
    if in_string or not ENDS_WORD[text[at]]:
        while at < end and text[np.uint64(at)] != BACKSLASH and text[np.uint64(at)] >= SPACE:  # all of most values
            at, size = at + 1, _put(rows, size, text[np.uint64(at)])
    while at < end:
        byte, at = text[np.uint64(at)], at + 1
        if byte == BACKSLASH and in_string:
            at, size = _unescape(text, at, end, rows, size)
        elif in_string or byte > SPACE:
            size = _put(rows, size, UNKNOWN if byte in (CELL_END, ROW_END) else byte)
            in_string ^= byte == QUOTE
            if not in_string and (byte in (COMMA, COLON)):
                size = _put(rows, size, SPACE)
    return size


@helper
def _unescape(text: Table, at: int, end: int, rows: Table, size: int) -> tuple[int, int]:
    """From after the backslash, into UTF-8."""
    code = _code_unit(text, at, end)
    if code < 0:
        return at + 1, _put(rows, size, UNESCAPED[text[at]] if text[at] >= SPACE else UNKNOWN)
    at += 5
    low = _code_unit(text, at + 1, end)
    if 0xD800 <= code < 0xDC00 and 0xDC00 <= low < 0xE000 and text[at] == BACKSLASH:
        code, at = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF), at + 6
    elif 55296 <= code < 57344 or code in (CELL_END, ROW_END):
        code = UNKNOWN
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    size = _put(rows, size, (0xFF80 >> more & 0xFF) | code >> 6 * more if more else code)
    for place in range(more - 1, -1, -1):
        size = _put(rows, size, 0x80 | code >> 6 * place & 0x3F)
    return at, size


@helper
def _code_unit(text: Table, at: int, end: int) -> int:
    """Of a `u` and four hexadecimal digits, or else negative."""
    if at + 5 > end or text[at] != LETTER_U:
        return -1
    code = 0
    for place in range(at + 1, at + 5):
        code = code * 16 + HEX_DIGITS[text[place]]
    return code
