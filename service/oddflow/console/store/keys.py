"""How values are written into columns, so that each filter is a range of one index."""

from datetime import datetime
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from oddflow.common.alerts import milliseconds

SPAN_BITS = 4  # each span holds durations up to 16 times those of the one before
SPANS = range(13)  # enough for 8,000 years
NETWORKS = b"\x80"  # starts the key of a party that is a network, which so lies after every address


def address(value: str | IPv4Address | IPv6Address) -> bytes:
    parsed = ip_address(value)
    return bytes([parsed.version]) + parsed.packed


def party(host: str | None, whole_network: str | None) -> bytes | None:
    return network(ip_network(whole_network)) if whole_network else address(host) if host else None


def network(value: IPv4Network | IPv6Network) -> bytes:
    return NETWORKS + address(value[0]) + bytes([value.prefixlen])


def address_text(key: bytes) -> str:
    return str(ip_address(key[1:]))


def party_text(key: bytes) -> str:
    return f"{address_text(key[1:-1])}/{key[-1]}" if key.startswith(NETWORKS) else address_text(key)


def words(*texts: str | None) -> str:
    """For a search in any case, which SQLite's own does only in ASCII."""
    return "\n".join(text or "" for text in texts).casefold()


def domain(name: str) -> bytes:
    """Backwards, so that the names below a domain share its prefix."""
    return f".{name}".lower().encode(errors="replace")[::-1]


def moment(value: datetime) -> int:
    return milliseconds(value.isoformat())


def span(duration: int) -> int:
    return -(-duration.bit_length() // SPAN_BITS)
