"""Looks for known bytes in a payload."""

import numpy as np

from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper, inlined

SEARCHED_BYTES = 1500  # one packet's worth, however much the network card has joined


def patterns_of(*patterns: tuple[int, bytes]) -> Table:
    """Rows of offset, length and bytes."""
    width = max(len(text) for _, text in patterns)
    return np.array([[offset, len(text), *text.ljust(width)] for offset, text in patterns], np.uint8)


@inlined
def is_text(payload: Table) -> bool:
    for place in range(min(4, len(payload))):  # noqa: SIM110 - numba has no generators
        if not 32 <= payload[place] < 127:
            return False
    return True


@helper
def contains(payload: Table, patterns: Table) -> bool:
    firsts = seconds = 0  # the patterns' first two letters, as sets of bits
    for pattern in range(len(patterns)):
        firsts |= 1 << (patterns[pattern, 2] & 63)
        seconds |= 1 << (patterns[pattern, 3] & 63)
    for place in range(min(len(payload), SEARCHED_BYTES) - 1):
        could_start = firsts >> (payload[place] & 63) & seconds >> (payload[place + 1] & 63) & 1
        if could_start and matches(payload, place, patterns):
            return True
    return False


@inlined
def matches(payload: Table, place: int, patterns: Table) -> bool:
    for pattern in range(len(patterns)):
        start, length = place + patterns[pattern, 0], patterns[pattern, 1]
        if start + length <= len(payload):
            matched = 0
            while matched < length and payload[start + matched] == patterns[pattern, 2 + matched]:
                matched += 1
            if matched == length:
                return True
    return False
