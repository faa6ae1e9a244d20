"""The timing of a channel's contacts, which is how beacons show, and whether chance could have given it."""

import math

import numpy as np

from oddflow.common.flows import FIRST
from oddflow.common.sorting import median, sort
from oddflow.common.tables import Record, Table
from oddflow.windows.state import PAUSES
from oddflow_detectors.compiled import helper

NEW_FLOWS, MESSAGES = 0, 1
MIN_PAUSE_MS = 700  # anything closer belongs to the same contact
MIN_PAUSE = MIN_PAUSE_MS / 1000
MIN_PAUSES = 5  # fewer are regular by chance
TOLERANCE = 0.35  # of the period; implants add about this much jitter
BURST, LARGEST_BURST = 0.2, 3  # a check-in may be a few conversations, within this share of the longer pauses
BEYOND_CHANCE = 3  # a host whose contacts are all random shows such a rhythm on under one day in 10 ** this
# Ordinary sessions keep a rhythm of messages too, but for fewer than these and a shorter time.
LEAST_MESSAGES, LEAST_MESSAGE_SECONDS = 20, 1200
NO_STRENGTH = -99.0
LOGS = np.log(np.arange(PAUSES + 1).clip(1))  # of each count of pauses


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
def describe(rhythms: Table, since: int, channels: float, scratch: Table, values: Table, at: Record) -> None:
    """Write the first rhythm that is beyond chance among so many channels, or else the strongest.

    Those of new flows come before those of messages, and single contacts before bursts.
    """
    strongest = NO_STRENGTH
    for which in (NEW_FLOWS, MESSAGES):
        rhythm = rhythms[which]
        kept = min(rhythm["count"], PAUSES)
        if kept < MIN_PAUSES or rhythm["began"] < since:
            continue
        contacts = min(rhythm["count"] + 1, values[at.beats], values[at.flows] if which == NEW_FLOWS else np.inf)
        tests = max(channels, 1) * max(contacts / MIN_PAUSES, 1)  # a longer channel has been tested more often
        shortest = MIN_PAUSE
        for in_bursts in range(2):
            count = _sorted_pauses(rhythm, shortest, scratch)
            if count < MIN_PAUSES or (
                in_bursts and not (kept / LARGEST_BURST <= count < kept and values[at.conversed])
            ):
                break
            strength = surprise(scratch, count, shortest) - math.log10(tests)
            shortest = max(BURST * scratch[count * 4 // 5], MIN_PAUSE)
            if strength > strongest:
                strongest = values[at.rhythm_strength] = strength
                values[at.reconnects], values[at.contacts] = which == NEW_FLOWS, np.rint(contacts * count / kept)
                _describe_pauses(scratch, count, values, at)
                for index in range(kept):
                    scratch[index] = rhythm["sizes"][index]
                values[at.beat_bytes] = median(scratch, kept)
            if strength >= BEYOND_CHANCE:
                timed = values[at.contacts]
                if which == NEW_FLOWS or timed >= LEAST_MESSAGES or timed * values[at.period] >= LEAST_MESSAGE_SECONDS:
                    values[at.timed_contacts] = timed
                return


@helper
def surprise(pauses: Table, count: int, shortest: float) -> float:
    """How seldom contacts at random times give pauses as alike as most of these sorted ones: -log10 of the chance.

    Random pauses are exponential beyond the shortest that can be seen. Chance is granted whichever rate suits it best.
    """
    grain = 1.0  # of the clock: some logs have whole seconds
    for index in range(count):
        grain = grain if pauses[index] == np.rint(pauses[index]) else 0.002
    shortest = max(shortest, grain)
    most, log_choices = 0.0, 0.0  # the ways to choose the alike ones
    for alike in range(count, count // 2, -1):
        ratio = np.inf
        for low in range(np.uint64(count - alike + 1)):
            high = low + np.uint64(alike - 1)
            ratio = min(ratio, (pauses[high] - shortest + grain) / max(pauses[low] - shortest, 1e-6))
        ratio = max(ratio, 1.001)
        # Of random pauses, the most that so narrow a band holds.
        log_share = math.log(ratio) / (1 - ratio) + math.log(1 - 1 / ratio)
        most = max(most, -(log_choices + LOGS[alike] + (alike - 1) * log_share))
        log_choices += LOGS[alike] - LOGS[count - alike + 1]
    return most / math.log(10)


@helper
def _sorted_pauses(rhythm: Record, shortest: float, out: Table) -> int:
    """Each that is too short is joined to the next. Gives how many that leaves."""
    count, pause = 0, 0.0
    for number in range(max(rhythm["count"] - PAUSES, 0), rhythm["count"]):
        pause += rhythm["pauses"][number % PAUSES]
        if pause >= shortest:
            out[count] = pause
            count, pause = count + 1, 0.0
    sort(out, count)
    return count


@helper
def _describe_pauses(pauses: Table, count: int, values: Table, at: Record) -> None:
    """They must be sorted, and are overwritten."""
    period, regular = pauses[count // 2], 0.0
    for index in range(count):
        periods = pauses[index] / period
        pauses[index] = abs(periods - 1)
        if pauses[index] <= TOLERANCE:
            regular += 1
        elif 1.5 < periods < 4.5 and abs(periods - np.rint(periods)) <= TOLERANCE / 2:
            regular += 0.5  # a missed contact or two
    values[at.period], values[at.regularity], values[at.jitter] = period, regular / count, median(pauses, count)
