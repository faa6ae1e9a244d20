"""The timing of a channel's contacts, which is how beacons show."""

import numpy as np

from oddflow.common.flows import FIRST
from oddflow.common.tables import Record, Table
from oddflow.windows.state import PAUSES
from oddflow_detectors.compiled import helper

NEW_FLOWS, MESSAGES = 0, 1
MIN_PAUSE_MS = 700  # anything closer belongs to the same contact
MIN_PAUSES = 5  # fewer are regular by chance
TOLERANCE = 0.35  # of the period; implants add about this much jitter


@helper
def note(rhythms: Table, row: Record) -> bool:
    """Note the row if it makes contact, and say whether that came after a pause."""
    if row["events"] & FIRST:
        rhythm, began, ended = rhythms[NEW_FLOWS], row["start"], row["start"]
    elif row["up_payload"] and row["first"] - row["start"] >= MIN_PAUSE_MS:
        rhythm, began, ended = rhythms[MESSAGES], row["first"], row["last"]
    else:
        return False
    is_beat = began - rhythm["ended"] >= MIN_PAUSE_MS
    if is_beat:
        if rhythm["began"]:
            rhythm["pauses"][rhythm["count"] % PAUSES] = (began - rhythm["began"]) / 1000
            rhythm["sizes"][rhythm["count"] % PAUSES] = min(row["up_payload"], 65535)
            rhythm["count"] += 1
        rhythm["began"] = began
    rhythm["ended"] = max(rhythm["ended"], ended)
    return bool(is_beat)


@helper
def describe(rhythms: Table, since: int, scratch: Table, values: Table, at: Record) -> None:
    """Write the more regular of the two rhythms that have beaten since a time."""
    for which in (NEW_FLOWS, MESSAGES):
        rhythm = rhythms[which]
        count, pauses = min(rhythm["count"], PAUSES), rhythm["pauses"]
        if count < MIN_PAUSES or rhythm["began"] < since:
            continue
        for index in range(count):
            scratch[index] = pauses[index]
        period, regular = _median(scratch, count), 0.0
        for index in range(count):
            periods = pauses[index] / period
            scratch[index] = abs(periods - 1)
            if scratch[index] <= TOLERANCE:
                regular += 1
            elif 1.5 < periods < 4.5 and abs(periods - np.rint(periods)) <= TOLERANCE / 2:
                regular += 0.5  # a missed contact or two
        if regular / count > values[at.regularity] + 0.1 * which:
            values[at.period], values[at.regularity], values[at.jitter] = (
                period,
                regular / count,
                _median(scratch, count),
            )
            values[at.reconnects] = which == NEW_FLOWS
            values[at.contacts] = min(
                rhythm["count"] + 1, values[at.beats], values[at.flows] if which == NEW_FLOWS else np.inf
            )
            for index in range(count):
                scratch[index] = rhythm["sizes"][index]
            values[at.beat_bytes] = _median(scratch, count)


@helper
def _median(numbers: Table, count: int) -> float:
    """By insertion sort, in place: numpy's own would allocate."""
    for end in range(1, count):
        number, place = numbers[end], end
        while place and numbers[place - 1] > number:
            numbers[place] = numbers[place - 1]
            place -= 1
        numbers[place] = number
    return float(numbers[count // 2])
