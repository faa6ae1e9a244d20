"""How values are written into columns, so that each filter is a range of one index."""

from datetime import datetime
from ipaddress import IPv4Address, IPv6Address, ip_address

from oddflow.common.alerts import milliseconds

SPAN_BITS = 4  # each span holds durations up to 16 times those of the one before
SPANS = range(13)  # enough for 8,000 years


def address(value: str | IPv4Address | IPv6Address) -> bytes:
    parsed = ip_address(value)
    return bytes([parsed.version]) + parsed.packed


def domain(name: str) -> bytes:
    """Backwards, so that the names below a domain share its prefix."""
    return f".{name}".lower().encode(errors="replace")[::-1]


def moment(value: datetime) -> int:
    return milliseconds(value.isoformat())


def span(duration: int) -> int:
    return -(-duration.bit_length() // SPAN_BITS)
