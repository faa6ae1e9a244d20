"""How much a host needs a look, from 0 to 100, by the incidents that nobody has settled."""

import math
from collections import defaultdict
from collections.abc import Iterable

from oddflow.common.durations import WEEK_MS
from oddflow.console.store.involvement import Part

# The risk of a local host with one fresh incident that it caused, by severity. No heap of lows reaches a medium's.
WEIGHTS = (0.02, 0.3, 0.6, 0.9)
AS_TARGET = 0.4  # of that: most attacks fail
AS_ONE_OF_MANY_TARGETS = 0.15
FOR_OUTSIDERS = 0.4  # there is little to do about them but to block them
HALF_LIFE_MS = WEEK_MS  # counted back from the newest stored traffic, so an old capture ranks as it did then


def weight(part: Part, now: int) -> float:
    share = 1 if part.role == "source" else AS_ONE_OF_MANY_TARGETS if part.is_one_of_many else AS_TARGET
    return WEIGHTS[part.severity] * share * math.pow(0.5, max(now - part.last_seen, 0) / HALF_LIFE_MS)


def risk(parts: Iterable[Part], now: int, is_local: bool) -> int:
    """Different kinds add up, as independent chances do. One kind counts once, however often it comes."""
    by_kind: dict[str, float] = defaultdict(float)
    for part in parts:
        by_kind[part.kind] = max(by_kind[part.kind], weight(part, now))
    whole = (1 - math.prod(1 - each for each in by_kind.values())) * (1 if is_local else FOR_OUTSIDERS)
    return max(round(100 * whole), bool(by_kind))
