"""Addresses in columns: two 64-bit halves of an IPv6 address, with IPv4 mapped into ::ffff:0:0/96."""

from ipaddress import IPv4Address, IPv6Address, ip_address

IPV4_PREFIX = 0xFFFF << 32
HALF = (1 << 64) - 1


def to_halves(address: str | IPv4Address | IPv6Address) -> tuple[int, int]:
    parsed = ip_address(address)
    number = int(parsed) | (IPV4_PREFIX if parsed.version == 4 else 0)
    return number >> 64, number & HALF


def to_text(high: int, low: int) -> str:
    address = IPv6Address(int(high) << 64 | int(low))
    return str(address.ipv4_mapped or address)
