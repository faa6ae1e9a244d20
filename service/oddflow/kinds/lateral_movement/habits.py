"""What each host has long done without notifying, and so may go on doing: a monitor's reads, a backup's shares."""

from typing import NamedTuple

from oddflow.common.durations import HOUR_MS
from oddflow.site.inside import FORGOTTEN_MS

MOST_HABITS = 8192
# A habit has been seen in this many different hours, and since the day before. Until then each use counts.
LEAST_HOURS, LEAST_AGE_MS = 3, 20 * HOUR_MS


class Practice(NamedTuple):
    last: int
    age: int = 0
    hours: int = 1


class Habits:
    def __init__(self) -> None:
        self.practices: dict[str, Practice] = {}  # by host and deed, the stalest first

    def practise(self, host: str, deed: str, tick: int) -> bool:
        """Note one more use, and say whether it is a habit."""
        key = f"{host} {deed}"
        before = self.practices.pop(key, None)
        if before is None or tick - before.last >= FORGOTTEN_MS:
            before = Practice(tick)
        is_another_hour = tick // HOUR_MS != before.last // HOUR_MS
        now = Practice(tick, before.age + max(tick - before.last, 0), before.hours + is_another_hour)
        self.practices[key] = now
        if len(self.practices) > MOST_HABITS:
            del self.practices[next(iter(self.practices))]
        return before.hours >= LEAST_HOURS and now.age >= LEAST_AGE_MS

    def unlearn(self, host: str, deed: str) -> None:
        """It had a part in what notified. An intruder who is left alone must not become usual."""
        self.practices.pop(f"{host} {deed}", None)
