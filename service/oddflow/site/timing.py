"""How regular a channel's contacts are, against what chance would give."""

import math

import numpy as np

from oddflow.common.pointers import stack_bytes, view
from oddflow.common.sorting import median
from oddflow.common.tables import Record, Table
from oddflow.site.channel import PAUSES
from oddflow_detectors.compiled import helper, inlined

LEAST_PAUSES_MS = (1000, 30_000, 2000)  # by rhythm; what comes sooner belongs to the same beat
PAUSES_BYTES = 4 * PAUSES
LEAST_PAUSES = 3
BANDS = (0.02, 0.15, 0.55)  # around the period: a timer, one that waits for its last call, and one with jitter
CHANCES = tuple(0.5 ** (1 - band) - 0.5 ** (1 + band) for band in BANDS)  # that a random pause lies within each


@inlined
def note(rhythm: Record, which: int, began: int, ended: int) -> None:
    if began - rhythm["ended"] >= LEAST_PAUSES_MS[which]:
        if rhythm["beats"]:
            rhythm["pauses"][(rhythm["beats"] - 1) % PAUSES] = (began - rhythm["began"]) / 1000
        rhythm["beats"] += 1
        rhythm["began"] = began
    rhythm["ended"] = max(rhythm["ended"], ended)


@helper
def describe(rhythms: Table, channel: Record) -> None:
    channel["surprise"] = channel["period"] = channel["jitter"] = channel["beats"] = channel["rhythm"] = 0
    ordered = view(np.int64(stack_bytes(PAUSES_BYTES).ctypes.data), PAUSES, np.float32)
    for which in range(len(rhythms)):
        count = min(rhythms[which]["beats"] - 1, PAUSES)
        if count < LEAST_PAUSES:
            continue
        for place in range(count):
            ordered[place] = rhythms[which]["pauses"][place]
        period, surprise = median(ordered, count), 0.0
        for place in range(count):
            ordered[place] = abs(ordered[place] / period - 1)
        for place, band in enumerate(BANDS):
            surprise = max(surprise, _surprise(ordered[:count], band, CHANCES[place]))
        if surprise > channel["surprise"]:
            channel["surprise"], channel["period"], channel["jitter"] = surprise, period, median(ordered, count)
            channel["beats"], channel["rhythm"] = rhythms[which]["beats"], which


@helper
def _surprise(deviations: Table, band: float, chance: float) -> float:
    """By Chernoff's bound, for pauses between random contacts. The median is no evidence of itself."""
    within, count = -1, len(deviations) - 1
    for deviation in deviations:
        within += deviation <= band
    share = within / count
    if share <= chance:
        return 0.0
    rest = (1 - share) * math.log10((1 - share) / (1 - chance)) if share < 1 else 0.0
    return count * (share * math.log10(share / chance) + rest)
