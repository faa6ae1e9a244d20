"""What is usual for one entity."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np

from oddflow_detectors.baselines.habit import Habit
from oddflow_detectors.baselines.moments import Moments
from oddflow_detectors.estimator import Array

if TYPE_CHECKING:
    from river.drift import ADWIN

DAY = 86_400
DAYPARTS = 6  # of four hours: enough to tell night from day, and each still gets many samples
OVERALL = DAYPARTS
OVERALL_FADING, DAYPART_FADING = 0.005, 0.01  # at a sample every five minutes, memories of 17 hours and 2 days
DEVIATIONS = 2  # the usual ceiling lies this far above the mean
DAYS_TO_KNOW_THE_HOURS = 2  # each part of the day has then come twice
SAMPLES_BEFORE_DRIFT = 48  # four hours; before that, any rise is still the start
RECENT_SAMPLES, CATCH_UP_ROUNDS = 12, 20  # after a rise, the last hour is learned as if it had lasted a day


def daypart(time: float) -> int:
    return int(time % DAY * DAYPARTS // DAY)


def with_measures(states: Array, change: Callable[[Array], Array]) -> Array:
    """Baselines' states for other measures. `change` maps an array whose last axis is the measures."""
    if not len(states):
        return states
    values = change(states[..., :-5].reshape(*states.shape[:-1], 4, -1))
    return np.concatenate([values.reshape(*states.shape[:-1], -1), states[..., -5:]], axis=-1)


class Baseline:
    """Values are on a log scale, and times are in seconds."""

    __slots__ = ("_drift", "_habits", "_moments", "_recent", "born", "seen", "width")

    def __init__(self, width: int, time: float) -> None:
        self.width = width
        self.born = self.seen = time
        self._habits: dict[int, Habit] = {}
        self._moments: dict[int, Moments] = {}
        self._recent: deque[dict[int, float]] | None = None
        self._drift: ADWIN | None = None

    @property
    def count(self) -> int:
        return self._part(OVERALL).count

    def _part(self, part: int) -> Moments:
        if part not in self._moments:
            self._moments[part] = Moments(self.width, OVERALL_FADING if part == OVERALL else DAYPART_FADING)
        return self._moments[part]

    def usual(self, time: float) -> tuple[Array, Array]:
        """Each measure's mean and ceiling at this time of day."""
        mean, deviation = self._part(OVERALL).mean_and_deviation()
        ceiling = mean + DEVIATIONS * deviation
        if time - self.born >= DAYS_TO_KNOW_THE_HOURS * DAY:
            mean, deviation = self._part(daypart(time)).mean_and_deviation()
            now = mean + DEVIATIONS * deviation
            ceiling = np.maximum(now, (now + ceiling) / 2)  # an hour that was quiet so far only counts for half
        for part in self._habits.keys() & {daypart(time), OVERALL}:
            ceiling = np.maximum(ceiling, self._habits[part].accepted)
        return mean, ceiling

    def learn(self, values: dict[int, float], time: float) -> None:
        self._see(time)
        parts = self._part(OVERALL), self._part(daypart(time))
        for moments in parts:
            moments.update(values)
        if parts[0].count >= SAMPLES_BEFORE_DRIFT:
            for recent in self._after_rise(values) * CATCH_UP_ROUNDS:
                for moments in parts:
                    moments.update(recent)

    def _see(self, time: float) -> None:
        if (before := daypart(self.seen)) != daypart(time) and before in self._moments:
            self._moments[before].state()  # or its last samples would wait for a day
        self.seen = time

    def _after_rise(self, values: dict[int, float]) -> list[dict[int, float]]:
        """The latest samples, if ADWIN finds that the level has risen. Fading follows a fall without alarms."""
        if self._drift is None or self._recent is None:
            from river.drift import ADWIN  # slow to import, and not needed in a sensor's first hours

            self._drift, self._recent = ADWIN(clock=4), deque(maxlen=RECENT_SAMPLES)
        before = self._drift.estimation
        self._drift.update(sum(values.values()))
        self._recent.append(values)
        return list(self._recent) if self._drift.drift_detected and self._drift.estimation > before else []

    def note_odd(self, values: Array, time: float) -> None:
        """Odd values are not learned. If they keep coming at this time of day, they are accepted for it."""
        self._see(time)
        self._habit(daypart(time)).note(values, int(time // DAY))

    def accept(self, values: Array) -> None:
        """Take values as ordinary at any time of day."""
        self._habit(OVERALL).accept(values)

    def _habit(self, part: int) -> Habit:
        return self._habits.setdefault(part, Habit(self.width))

    def state(self) -> Array:
        """Each daypart's numbers, with four rows of values and then three counts, and the two times."""
        state = np.zeros((DAYPARTS + 1, 4 * self.width + 5))
        values, counts = state[:, :-5].reshape(-1, 4, self.width, copy=False), state[:, -5:]
        for part, moments in self._moments.items():
            values[part, :2], counts[part, 0] = moments.state(), moments.count
        for part, habit in self._habits.items():
            values[part, 2:], counts[part, 1:3] = (habit.accepted, habit.recurring), (habit.days, habit.last_day)
        counts[OVERALL, 3:] = self.born, self.seen
        return state

    @classmethod
    def restored(cls, width: int, state: Array) -> Self:
        values, counts = state[:, :-5].reshape(DAYPARTS + 1, 4, width), state[:, -5:]
        baseline = cls(width, float(counts[OVERALL, 3]))
        baseline.seen = float(counts[OVERALL, 4])
        for part, (count, days, last_day) in enumerate(counts[:, :3].astype(int).tolist()):
            if count:
                baseline._part(part).restore(count, values[part, :2])
            if values[part, 2:].any():
                habit = baseline._habit(part)
                habit.accepted, habit.recurring = values[part, 2:].copy()
                habit.days, habit.last_day = days, last_day
        return baseline
