"""What is usual for one entity."""

from collections import deque
from typing import TYPE_CHECKING, Self

import numpy as np

from oddflow_detectors.baselines.moments import Moments
from oddflow_detectors.estimator import Array

if TYPE_CHECKING:
    from river.drift import ADWIN

DAY = 86_400
DAYPARTS = 6
OVERALL = DAYPARTS
OVERALL_FADING, DAYPART_FADING = 0.005, 0.01  # at a sample every five minutes, memories of 17 hours and 2 days
DEVIATIONS = 2  # the usual ceiling lies this far above the mean
DAYS_TO_KNOW_THE_HOURS = 2
SAMPLES_BEFORE_DRIFT = 48
RECENT_SAMPLES, CATCH_UP_ROUNDS = 12, 8
DAYS_TO_LAST, DAYS_REMEMBERED = 3, 7


def daypart(time: float) -> int:
    return int(time % DAY * DAYPARTS // DAY)


class Baseline:
    """Values are on a log scale, and times are in seconds."""

    __slots__ = ("_drift", "_moments", "_recent", "born", "odd_days", "seen", "width")

    def __init__(self, width: int, time: float) -> None:
        self.width = width
        self.born = self.seen = time
        self.odd_days: list[int] = []
        self._moments: dict[int, Moments] = {}
        self._recent: deque[dict[int, float]] | None = None
        self._drift: ADWIN | None = None

    @property
    def count(self) -> int:
        return self._part(OVERALL).count

    def _part(self, part: int) -> Moments:
        if part not in self._moments:
            self._moments[part] = Moments(OVERALL_FADING if part == OVERALL else DAYPART_FADING)
        return self._moments[part]

    def usual(self, time: float) -> tuple[Array, Array]:
        """Each measure's mean and ceiling at this time of day."""
        mean, deviation = self._part(OVERALL).mean_and_deviation(self.width)
        ceiling = mean + DEVIATIONS * deviation
        if time - self.born < DAYS_TO_KNOW_THE_HOURS * DAY:
            return mean, ceiling
        mean, deviation = self._part(daypart(time)).mean_and_deviation(self.width)
        now = mean + DEVIATIONS * deviation
        return mean, np.maximum(now, (now + ceiling) / 2)  # an hour that was quiet so far only counts for half

    def learn(self, values: dict[int, float], time: float) -> None:
        self.seen = time
        parts = self._part(OVERALL), self._part(daypart(time))
        for moments in parts:
            moments.update(values)
        if parts[0].count >= SAMPLES_BEFORE_DRIFT:
            for recent in self._after_rise(values) * CATCH_UP_ROUNDS:
                for moments in parts:
                    moments.update(recent)

    def _after_rise(self, values: dict[int, float]) -> list[dict[int, float]]:
        """The latest samples, if ADWIN finds that the level has risen. Fading follows a fall without alarms."""
        if self._drift is None or self._recent is None:
            from river.drift import ADWIN  # slow to import, and not needed in a sensor's first hours

            self._drift, self._recent = ADWIN(clock=4), deque(maxlen=RECENT_SAMPLES)
        before = self._drift.estimation
        self._drift.update(sum(values.values()))
        self._recent.append(values)
        return list(self._recent) if self._drift.drift_detected and self._drift.estimation > before else []

    def has_lasted(self, time: float) -> bool:
        """Note something odd, and say whether it has now come on enough days to be the new normal."""
        self.seen, today = time, int(time // DAY)
        self.odd_days = sorted({today, *(day for day in self.odd_days if today - day < DAYS_REMEMBERED)})
        return len(self.odd_days) > DAYS_TO_LAST

    def state(self) -> tuple[Array, Array]:
        """Numbers that describe it, and its moments by daypart."""
        header, moments = np.zeros(2 + DAYS_REMEMBERED + DAYPARTS + 1), np.zeros((DAYPARTS + 1, 2, self.width))
        header[: 2 + len(self.odd_days)] = self.born, self.seen, *self.odd_days
        for part, kept in self._moments.items():
            header[2 + DAYS_REMEMBERED + part], moments[part] = kept.count, kept.state(self.width)
        return header, moments

    @classmethod
    def restored(cls, header: Array, moments: Array) -> Self:
        baseline = cls(moments.shape[-1], float(header[0]))
        baseline.seen = float(header[1])
        baseline.odd_days = [int(day) for day in header[2 : 2 + DAYS_REMEMBERED] if day]
        for part, count in enumerate(header[2 + DAYS_REMEMBERED :].tolist()):
            if count:
                baseline._part(part).restore(int(count), moments[part])
        return baseline
