"""Which addresses are local."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network
from typing import Any

import numpy as np

from oddflow.common.addresses import to_halves
from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper


def to_ranges(networks: Iterable[IPv4Network | IPv6Network]) -> Table:
    return np.array([(*to_halves(each[0]), *to_halves(each[-1])) for each in networks], np.uint64).reshape(-1, 4)


@helper
def is_local(high: Any, low: Any, ranges: Table) -> bool:
    for index in range(len(ranges)):
        if (ranges[index, 0], ranges[index, 1]) <= (high, low) <= (ranges[index, 2], ranges[index, 3]):
            return True
    return False
