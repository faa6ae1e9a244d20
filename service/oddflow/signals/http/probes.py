"""Whether a request's text looks like an attempt at injection or traversal. It goes by the syntax that those need."""

import numpy as np

from oddflow.common.pointers import stack_bytes
from oddflow.common.raw import byte, int64
from oddflow.common.tables import Record, Table
from oddflow.signals.characters import SPACE, find, has_at, hex_digit, is_digit, lower
from oddflow.signals.http.message import SLASH, extended
from oddflow_detectors.compiled import helper, inlined

TRAVERSAL, SQL, SCRIPT, COMMAND, TEMPLATE = 1, 2, 4, 8, 16
BLATANT = 32  # beside one of those: a sign that not even a query language's or a template's honest user sends
SEARCHED_BYTES = 1024  # of each piece of text; tools keep their requests short
PERCENT, PLUS, BACKSLASH, AMPERSAND, NUMBER = b"%+\\&N"
_OPEN_COMMENT = np.frombuffer(b"/**", np.uint8)

_COMMANDS = ("cat ", "echo ", "wget ", "curl ", "sleep ", "ping ", "nslookup ", "whoami", "uname", "cd /", "sh -c")
_CHAINS = (";", "|", "&&", "`", "$(")
# In lower case, decoded, with / for \ and with single spaces. From the third place on, N is any number.
SIGNS = {
    TRAVERSAL: ("../..", "php://", "file:///"),
    TRAVERSAL | BLATANT: ("../../../..", "....//", "..;/", "etc/passwd", "/win.ini", "/boot.ini", "/proc/self/"),
    SQL: (
        *(f"{end}{gap}{word} " for end in "'\")" for gap in ("", " ") for word in ("or", "and", "order by")),
        *("union select", "union all select", "(select ", ";select ", "information_schema", "'||"),
    ),
    SQL | BLATANT: (
        *(f" {word} {test}" for word in ("and", "or", "or not") for test in ("N=N", "N>N", "'N'=", '"N"=')),
        *("'='", "'--", "-- -", "null,null--", " by N--", " by N#", "@@version", "sleep(N)", "benchmark(N"),
        *("waitfor delay", "extractvalue(N", "updatexml(N", "ord(mid(", "ascii(substr", "unicode(substr"),
    ),
    SCRIPT: ("<script", "javascript:", "onload=", "onmouseover="),
    SCRIPT | BLATANT: ("onerror=", "<svg/", "<!entity", ">alert(", "alert(N", "prompt(N", "confirm(N", "alert(doc"),
    COMMAND: ("/bin/sh", "/bin/bash", "cmd.exe", "<?php", "system(", "exec(", "eval(", "md5("),
    COMMAND | BLATANT: (
        *(f"{chain}{gap}{command}" for chain in _CHAINS for gap in ("", " ") for command in _COMMANDS),
        *("() { :", "() { _", "phpinfo(", "shell_exec", "passthru(", "getruntime("),
    ),
    TEMPLATE: ("${", "#{", "%{", "<%="),
    TEMPLATE | BLATANT: ("${jndi", "${${", "%{(#", "{{N*N", "${N*N", "#{N*N"),
}


def _tables() -> tuple[Table, Table]:
    """The signs in order, as rows of bit, length and text; and by two first letters, 1 more than the first such row."""
    signs = sorted((text.encode(), bit) for bit, texts in SIGNS.items() for text in texts)
    width = max(len(text) for text, _ in signs)
    firsts = np.zeros((128, 128), np.uint16)
    for number, (text, _) in reversed(list(enumerate(signs))):
        firsts[text[0], text[1]] = number + 1
    return np.array([[bit, len(text), *text.ljust(width)] for text, bit in signs], np.uint8), firsts


_SIGNS, _FIRSTS = _tables()


@helper
def add_probes(message: Record, raw: Table) -> None:
    text, probes, start = stack_bytes(SEARCHED_BYTES), 0, 0
    text = text[: _decode(raw[:SEARCHED_BYTES], text)]
    for at in range(len(text) - 1):
        sign = int64(_FIRSTS[text[at], text[at + 1]]) - 1
        while 0 <= sign < len(_SIGNS) and _SIGNS[sign, 2] == text[at] and _SIGNS[sign, 3] == text[at + 1]:
            if _shows(text, at, sign):
                start = at if not probes or _SIGNS[sign, 0] & ~probes & BLATANT else start
                probes |= _SIGNS[sign, 0]
            sign += 1
    if probes:
        digest = np.uint64(message["probe_hash"])
        end = find(text, AMPERSAND, start + 2)  # the probe's own field, and none of those beside it
        while start and text[start - 1] != AMPERSAND:
            start -= 1
        digest = extended(extended(digest, probes), end - start)
        if probes & BLATANT:  # any other may be someone's password or search
            for at in range(start, end):
                digest = extended(digest, text[at])
        message["probes"] |= probes
        message["probe_hash"] = digest >> np.uint64(48)


@inlined
def _shows(text: Table, at: int, sign: int) -> bool:
    for place in range(2, 2 + _SIGNS[sign, 1]):
        start = at
        if _SIGNS[sign, place] == NUMBER:
            while at < len(text) and is_digit(text[at]):
                at += 1
        elif at < len(text) and text[at] == _SIGNS[sign, place]:
            at += 1
        if at == start:
            return False
    return True


@helper
def _decode(raw: Table, text: Table) -> int:
    """Undo the usual disguises: percent signs, even nested, and case, spacing and empty comments."""
    at = length = 0
    while at < len(raw):
        character, at = byte(raw, at), at + 1
        while character == PERCENT and at + 1 < len(raw):
            value = hex_digit(byte(raw, at)) << 4 | hex_digit(byte(raw, at + 1))
            if value < 0:
                break
            character, at = value, at + 2
        if character == SLASH and has_at(text[:length], length - 3, _OPEN_COMMENT):
            character, length = SPACE, length - 3
        if character <= SPACE or character == PLUS:
            if length and text[length - 1] == SPACE:
                continue
            character = SPACE
        text[length] = SLASH if character == BACKSLASH else min(lower(character), 127)
        length += 1
    return length
