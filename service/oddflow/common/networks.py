"""Ranges of addresses, and the /24 or /64 that an address is in."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, collapse_addresses
from typing import Any

import numpy as np

from oddflow.common.addresses import HALF, IPV4_PREFIX, to_halves
from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper, inlined

IPV4_NETWORKS = IPV4_PREFIX >> 8  # no IPv6 network that is in use has a number this small


def to_ranges(networks: Iterable[IPv4Network | IPv6Network]) -> Table:
    return np.array([(*to_halves(each[0]), *to_halves(each[-1])) for each in networks], np.uint64).reshape(-1, 4)


@helper
def is_local(high: Any, low: Any, ranges: Table) -> bool:
    for index in range(len(ranges)):
        if (ranges[index, 0], ranges[index, 1]) <= (high, low) <= (ranges[index, 2], ranges[index, 3]):
            return True
    return False


@inlined
def network_number(high: Any, low: Any) -> Any:
    return np.int64(high) if high else np.int64(low) >> 8


def to_network(number: int) -> IPv4Network | IPv6Network:
    if number >> 24 == IPV4_NETWORKS >> 24:
        return IPv4Network((number << 8 & 0xFFFFFFFF, 24))
    return IPv6Network(((number & HALF) << 64, 64))


def collapsed(networks: list[IPv4Network | IPv6Network]) -> list[str]:
    ipv4 = collapse_addresses(each for each in networks if isinstance(each, IPv4Network))
    ipv6 = collapse_addresses(each for each in networks if isinstance(each, IPv6Network))
    return [*map(str, ipv4), *map(str, ipv6)]
