"""How large the tables may grow within the memory setting, when they do, and what is said once they cannot."""

import math

from oddflow.common.durations import DAY_MS
from oddflow.common.settings import DEFAULT_MEMORY_MB
from oddflow_detectors.compiled import inlined

# A claim that pushes out something held adds CROWDING to a table's pressure, and any other takes 1 off. So pressure
# builds once more than one claim in CROWDING does, and a few unlucky sets do not double a table.
CROWDING = 32
BURSTING = 16 * CROWDING
EASING = 2048  # so losing under a two-hundredth of a table in five minutes is no shortage
SHORTAGE_MS = DAY_MS  # for so long after a table was last too small, the sensor says what it may have missed


def allowed(at_default: int, memory_mb: int) -> int:
    """Tables double and halve, so the size goes by powers of two."""
    return int(at_default * 2.0 ** math.floor(math.log2(memory_mb / DEFAULT_MEMORY_MB)))


@inlined
def pressed(pressure: int, is_loss: bool) -> int:
    return pressure + CROWDING if is_loss else max(pressure - 1, 0)


@inlined
def eased(pressure: int, size: int) -> int:
    """At each tick, for a table that can grow no more. The keys of one overfull set push each other out for ever."""
    return max(pressure - size // EASING, 0)


def is_recent(short_at: int, now: int) -> bool:
    return 0 < short_at <= now < short_at + SHORTAGE_MS


def shortage(losses: list[str], memory_mb: int) -> list[str]:
    if not losses:
        return []
    advice = f"Raise memory_mb from {memory_mb} to {2 * memory_mb}, or share the traffic between sensors."
    return [f"The tables are too small for this traffic, so the sensor can miss {'; '.join(losses)}. {advice}"]
