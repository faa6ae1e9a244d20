"""Addresses in columns: two 64-bit halves of an IPv6 address, with IPv4 mapped into ::ffff:0:0/96."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from socket import inet_ntoa

IPV4_PREFIX = 0xFFFF << 32
HALF = (1 << 64) - 1


def to_halves(address: str | IPv4Address | IPv6Address) -> tuple[int, int]:
    parsed = ip_address(address)
    number = int(parsed) | (IPV4_PREFIX if parsed.version == 4 else 0)
    return number >> 64, number & HALF


def to_text(high: int, low: int) -> str:
    number = int(high) << 64 | int(low)
    return inet_ntoa(number.to_bytes(6)[2:]) if number >> 32 == IPV4_PREFIX >> 32 else str(IPv6Address(number))


def plain(address: IPv4Address | IPv6Address) -> str:
    """As traffic has it: without a zone, and IPv4 never within IPv6."""
    return to_text(*to_halves(address))


def widened(network: str, ipv4_prefix: int, ipv6_prefix: int) -> str:
    """The network of this length around an address or a smaller network."""
    parsed = ip_network(network)
    return str(parsed.supernet(new_prefix=min(ipv4_prefix if parsed.version == 4 else ipv6_prefix, parsed.prefixlen)))


def around(one: str, other: str) -> str:
    """The smallest network that holds both."""
    whole, inner = ip_network(one), ip_network(other)
    while inner[0] not in whole or inner[-1] not in whole:
        whole = whole.supernet()
    return str(whole)
