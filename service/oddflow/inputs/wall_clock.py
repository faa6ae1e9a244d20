"""The time of a live input. It cannot go back, so it waits for a wall clock that has been set back."""

import time

CATCH_UP_NS = 1200 * 10**9  # it runs just slow enough to meet the wall clock within this time
LEAST_SLOWING, MOST_SLOWING = 0.01, 0.5  # rates seem higher meanwhile: by 1% after a small step, and at most double


class WallClock:
    def __init__(self) -> None:
        self.now = self.lead = 0  # in nanoseconds; the lead is over the wall clock
        self._monotonic = self._largest_lead = 0

    def advance(self, wall: int, monotonic: int) -> None:
        elapsed = monotonic - self._monotonic if self.now else 0
        slowing = min(max(self._largest_lead / CATCH_UP_NS, LEAST_SLOWING), MOST_SLOWING)
        self.now, self._monotonic = max(wall, self.now + int(elapsed * (1 - slowing))), monotonic
        self.lead = self.now - wall
        self._largest_lead = max(self._largest_lead, self.lead) if self.lead else 0

    def read_ms(self) -> int:
        self.advance(time.time_ns(), time.monotonic_ns())
        return self.now // 1_000_000
