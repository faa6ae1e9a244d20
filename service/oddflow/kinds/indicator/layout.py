"""Where a list keeps its entries: at the start of each line, or in some columns of a table."""

import csv
import re
from typing import NamedTuple

import numpy as np

from oddflow.common.text import plain_name
from oddflow.kinds.indicator.keys import NAME, PAGE, RANGE
from oddflow.kinds.indicator.scanning import UNREADABLE, scan

SAMPLE_BYTES, SAMPLE_LINES, MOST_COLUMNS = 1 << 17, 200, 62
DELIMITERS = "\t,;|"
COMMENT_MARKS = ("#", ";", "!", "//")
# The first of these that any heading fits picks the columns. So a `url` beside an `indicator` is only its reference.
HEADINGS = (
    r"(indicator|ioc|observable)s?(_?value)?|value",
    r"((dst|dest|destination|remote|c2|bad|malicious)_?)?"
    r"(ip(v[46])?s?(_?(addr|address|addresses|range))?|address(es)?|cidr|subnet|netblock|network|range|prefix"
    r"|(domain|host)s?(_?name)?|fqdn)|ip_dst",
    r"ur[li]s?",
)


class Layout(NamedTuple):
    start: int = 0  # after the header
    delimiter: int = 0
    columns: int = 1  # a bit for each


def layout_of(text: bytes) -> Layout:
    lines = [each for each in re.finditer(rb"[^\r\n]+", text[:SAMPLE_BYTES]) if each[0].strip(b' \t,;"')]
    texts = [line[0].decode(errors="replace").strip(" ") for line in lines]
    rows = [at for at, line in enumerate(texts) if not line.startswith(COMMENT_MARKS)][:SAMPLE_LINES]
    first = next((at for at in rows if _has_entry(texts[at])), len(texts))
    for at in reversed(range(first)):
        following = next((texts[row] for row in rows if row > at), None)
        if found := _by_header(texts[at], following):
            return found._replace(start=lines[at].end())
    return _by_content([texts[at] for at in rows if at >= first])


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))[:MOST_COLUMNS]


def _has_entry(line: str) -> bool:
    return bool((scan(re.sub(f"[{DELIMITERS}]", "\n", line).encode(), 0, 1, SAMPLE_BYTES)["form"] != UNREADABLE).any())


def _by_header(line: str, following: str | None) -> Layout | None:
    """Many feeds have theirs in a comment, which must then fit the first row."""
    is_comment = line.startswith(COMMENT_MARKS) and not line.startswith("#fields")
    delimiter = max(DELIMITERS, key=line.count)
    names = [plain_name(cell) for cell in _cells(re.sub(r"^#fields\s", "", line), delimiter)]
    if is_comment and (len(names) < 2 or (following and len(_cells(following, delimiter)) != len(names))):
        return None
    for heading in HEADINGS:
        if columns := sum(1 << at for at, name in enumerate(names) if re.fullmatch(heading, name)):
            return Layout(0, ord(delimiter), columns) if len(names) > 1 else Layout()
    return None


def _by_content(rows: list[str]) -> Layout:
    """The first column of entries, and any other whose hosts all differ, as those of a column of sources do not."""
    sample = "\n".join(rows).encode()
    for delimiter in DELIMITERS:
        widths = [len(_cells(row, delimiter)) for row in rows]
        if sum(width > 1 for width in widths) < max(0.9 * len(rows), 1):
            continue
        columns = [scan(sample, ord(delimiter), 1 << at, SAMPLE_BYTES) for at in range(max(widths))]
        counts = [np.count_nonzero(each["form"] != UNREADABLE) for each in columns]
        first = next(at for at, count in enumerate(counts) if 2 * count >= max(counts))
        if not first and (len(rows) < 2 or max(widths) == MOST_COLUMNS or (delimiter == "\t" and counts[1])):
            break  # entries side by side, or a hosts file
        hosts = [each["key"][np.isin(each["form"], (RANGE, NAME))] for each in columns]
        if (columns[first]["form"] == PAGE).any():
            hosts = []
        others = [at for at, keys in enumerate(hosts) if len(np.unique(keys)) >= max(0.9 * len(rows), 2)]
        return Layout(0, ord(delimiter), sum(1 << at for at in {first, *others}))
    return Layout()
