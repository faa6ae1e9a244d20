"""Keep text from the wire as text, wherever it is shown."""

import re
from collections.abc import Mapping
from typing import Any

CHAT_MARKUP = re.compile(r"[<>@&`*\[\]|]")
DOT = r"[.\u3002\uff0e\uff61]"  # browsers take all four between a name's labels
NAME = re.compile(rf"{DOT}[^\W\d]")  # no top-level domain begins with a digit, so addresses and numbers are none
ADDRESS = re.compile(r"(?<![\w.:])(?:\d+(?:\.\d+){3}|[0-9a-f]*:[0-9a-f:]*[0-9a-f])(?![\w/]|\.\w)")
INNER_DOT = re.compile(rf"{DOT}(?=[\w\\-])")


def printable(text: str) -> str:
    """For terminals and logs: control and direction-changing characters are spelt out."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def for_spreadsheet(text: str) -> str:
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def for_chat(text: str) -> str:
    """No mention, markup or link. A chat service that previews a link would call on the attacker's domain."""
    inert = CHAT_MARKUP.sub(lambda found: f"\\x{ord(found[0]):02x}", printable(text)).replace("://", "[:]//")
    return " ".join(INNER_DOT.sub(r"[\g<0>]", word) if NAME.search(word) else word for word in inert.split(" "))


def with_names(alert: Mapping[str, Any]) -> str:
    """Its summary, with each party's name after its address. The names are as yet unescaped."""
    summary: str = alert["summary"]
    said = {None, *(word.strip(".,;:()") for word in summary.split())}
    names = {alert[party]: name for party in ("src", "dst") if (name := alert.get(f"{party}_name")) not in said}

    def named(found: re.Match[str]) -> str:
        return f"{found[0]} ({names.pop(found[0])})" if found[0] in names else found[0]

    told = ADDRESS.sub(named, summary)
    return told + "".join(f" {address} is {name}." for address, name in names.items())


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def plain_name(name: str) -> str:
    """A column's name whatever its case, spacing and punctuation: " Flow Bytes/s" gives "flow_bytes_s"."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")
