"""Looks for known bytes in a payload."""

import numpy as np

from oddflow.common.bits import bits_in
from oddflow.common.raw import SPAN, places_of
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
    """The patterns have no offset, and two bytes at least."""
    end = min(len(payload), SEARCHED_BYTES) - 1
    for start in range(0, end, SPAN):
        at, could_start = max(min(start, end - SPAN), 0), (1 << end) - 1 if end < SPAN else 0
        for pattern in range(len(patterns) if end >= SPAN else 0):
            could_start |= places_of(payload, at, patterns[pattern, 2]) & places_of(
                payload, at + 1, patterns[pattern, 3]
            )
        while could_start:
            if matches(payload, at + bits_in(~could_start & (could_start - 1)), patterns):
                return True
            could_start &= could_start - 1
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
