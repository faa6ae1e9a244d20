"""Keep text from the wire as text, wherever it is shown."""

import re

CHAT_MARKUP = re.compile(r"[<>@&`*\[\]|]")


def printable(text: str) -> str:
    """For terminals and logs: control and direction-changing characters are spelt out."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def for_spreadsheet(text: str) -> str:
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def for_chat(text: str, domain: str | None = None) -> str:
    """No mention, markup or link. A chat service that previews a link would call on the attacker's domain."""

    def inert(part: str) -> str:
        return CHAT_MARKUP.sub(lambda found: f"\\x{ord(found[0]):02x}", printable(part)).replace("://", "[:]//")

    return inert(text).replace(inert(domain), inert(domain).replace(".", "[.]")) if domain else inert(text)


def plain_name(name: str) -> str:
    """A column's name whatever its case, spacing and punctuation: " Flow Bytes/s" gives "flow_bytes_s"."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")
