"""A few bytes about every key that a busy table meets, from which it knows whom to hold on to.

Most channels are used once, and a large site makes so many that they would push out a timer between two of its calls.
A trace outlasts them. A key whose trace shows that it keeps coming back is held until its next call is overdue.
"""

from typing import Any

import numpy as np

from oddflow.common import keyed
from oddflow.common.hashing import mix
from oddflow.common.sizing import allowed
from oddflow.common.tables import Record
from oddflow_detectors.compiled import helper, inlined

FIRST_SIZE, LARGEST = 1 << 17, 1 << 21  # 24 bytes each
KEPT_SECONDS = 1200  # the table grows until a key that came once is remembered for this long
LEAST_PAUSE, LONGEST_PAUSE = 5, 43_200  # seconds; what comes sooner belongs to the same call
BURST = 5  # so does what comes in under a fifth of the usual pause
ALIKE = 2  # times; pauses with 35% of jitter differ by less
PASSING, RETURNING, STEADY = range(3)
CALLS_TO_RETURN, PAUSES_TO_BE_STEADY = 3, 2  # the latter are like the one before
HELD_PAUSES = (0, 2, 4)  # by standing; a timer may miss a call or two
LEAST_HOLD_SECONDS = 120
# Channels to one server that get each standing in a day. Everybody's servers are of least interest, and most numerous.
MOST_RETURNING, MOST_STEADY = 4, 64
DAY = 86_400

# A server has one too, in which `calls` and `alike` count the channels that returned and that were steady.
# In the trace of a key that may roam, `alike` is a mark of its last target.
TRACE = np.dtype([("last", "u4"), ("pause", "u2"), ("calls", "u1"), ("alike", "u1")])
STANDING_SHIFT, CALLS = 6, 0x3F  # the top bits of `calls` hold the standing


def new_traces(memory_mb: int) -> keyed.Keyed:
    return keyed.new_table(FIRST_SIZE, TRACE, allowed(LARGEST, memory_mb))


@helper
def tend(traces: keyed.Keyed, time: int) -> None:
    keyed.tend(traces, time, held_from=time)


@inlined
def _called(traces: keyed.Keyed, key: Any, time: int) -> Record:
    place, now = keyed.claim(traces, key), time // 1000
    trace = traces.records[place]
    pause, usual = min(now - int(np.int64(trace["last"])), LONGEST_PAUSE), int(np.int64(trace["pause"]))
    if not trace["calls"] or pause < 0:
        trace["last"], trace["pause"], trace["calls"], trace["alike"] = now, 0, 1, 0
    elif pause * BURST < usual:
        trace["pause"] = usual - usual // 16  # or else one long break would hide a fast timer for good
    elif pause >= LEAST_PAUSE:
        is_alike = pause <= ALIKE * usual and usual <= ALIKE * pause
        trace["alike"] = min(trace["alike"] + 1, 2 * PAUSES_TO_BE_STEADY) if is_alike else trace["alike"] // 2
        if now // DAY != trace["last"] // DAY:
            trace["calls"] &= CALLS
        trace["calls"] += trace["calls"] & CALLS < CALLS
        trace["last"], trace["pause"] = now, pause
    traces.worths[place] = time + 1000 * max(KEPT_SECONDS, ALIKE * int(np.int64(trace["pause"])))
    return trace


@inlined
def hold_if_roaming(traces: keyed.Keyed, key: Any, target: Any, time: int) -> int:
    """Note a call, and give the milliseconds for which to hold its key: none unless the last call went elsewhere."""
    trace, now, mark = keyed.used(traces, key, time + 1000 * KEPT_SECONDS), time // 1000, np.int64(target) & 0xFF
    is_roaming = trace["calls"] and trace["alike"] != mark
    pause = min(max(now - int(np.int64(trace["last"])), 1), LONGEST_PAUSE)
    trace["pause"] = max(pause, trace["pause"] // 2) if is_roaming else 0
    trace["last"], trace["calls"], trace["alike"] = now, 1, mark
    return _hold(trace, STEADY)


@inlined
def hold_channel(traces: keyed.Keyed, key: Any, server: Any, time: int) -> int:
    """Likewise for a channel, which must have come back twice, and to a server that is not everybody's."""
    trace = _called(traces, key, time)
    standing = int(np.int64(trace["calls"] >> STANDING_SHIFT))
    earned = STEADY if trace["alike"] >= PAUSES_TO_BE_STEADY else PASSING
    if earned == PASSING and trace["calls"] & CALLS >= CALLS_TO_RETURN:
        earned = RETURNING
    if earned > standing and _has_room(traces, mix(server, 1), earned, time):
        standing, trace["calls"] = earned, trace["calls"] & CALLS | earned << STANDING_SHIFT
    return _hold(trace, min(standing, earned))


@helper
def _hold(trace: Record, standing: int) -> int:
    seconds = HELD_PAUSES[standing] * int(np.int64(trace["pause"]))
    return int(1000 * max(seconds, LEAST_HOLD_SECONDS)) if seconds else 0


@helper
def _has_room(traces: keyed.Keyed, server: Any, standing: int, time: int) -> bool:
    now = time // 1000
    counts = keyed.used(traces, server, time + 1000 * KEPT_SECONDS)
    if now // DAY != counts["last"] // DAY:
        counts["last"], counts["calls"], counts["alike"] = now, 0, 0
    if standing == STEADY and counts["alike"] < MOST_STEADY:
        counts["alike"] += 1
    elif standing == RETURNING and counts["calls"] < MOST_RETURNING:
        counts["calls"] += 1
    else:
        return False
    return True
