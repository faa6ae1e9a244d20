"""When a channel's timer or name is not what it seems."""

import numpy as np

from oddflow.common.tables import Table
from oddflow.site import channel as traits
from oddflow.site.timing import LEAST_PAUSES_MS

CROWDED_SECONDS = 4 * np.array(LEAST_PAUSES_MS) / 1000  # periods below this, by rhythm
LOOSE_JITTER, UNMERGED_SHARE = 0.05, 0.8  # with less jitter, or a beat for so many of its contacts, it is a timer
TIGHTLY_REGULAR = 7  # surprise; more than a loose rhythm can reach


def is_merely_busy(channels: Table) -> Table:
    """Busy random contacts merge into beats that follow at about the least pause, like a loose rhythm."""
    rhythm = channels["rhythm"]
    is_crowded = (rhythm != traits.MESSAGES) & (channels["period"] < CROWDED_SECONDS[rhythm])
    is_crowded &= channels["beats"] < UNMERGED_SHARE * channels["contacts"]
    busy: Table = is_crowded & (channels["jitter"] > LOOSE_JITTER) & (channels["surprise"] < TIGHTLY_REGULAR)
    return busy


def outlasts_a_cached_answer(channels: Table) -> Table:
    """One would have run out in a quarter of an hour, so a name that was never looked up by then is borrowed."""
    outlasts: Table = (channels["slots"] >= 4) & (channels["contacts"] >= 10)
    return outlasts
