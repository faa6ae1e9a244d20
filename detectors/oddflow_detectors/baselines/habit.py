"""Odd behaviour that has come back on enough days to be accepted."""

import numpy as np

from oddflow_detectors.estimator import Array

DAYS_TO_LAST, LONGEST_BREAK_DAYS = 4, 7  # three days can be chance; a weekly job must still add up


class Habit:
    """Only as much is accepted as came on every one of those days."""

    __slots__ = ("accepted", "days", "last_day", "recurring")

    def __init__(self, width: int) -> None:
        self.accepted: Array = np.zeros(width)
        self.recurring: Array = np.zeros(width)
        self.days = self.last_day = 0

    def note(self, values: Array, day: int) -> None:
        if not self.days or day - self.last_day > LONGEST_BREAK_DAYS:
            self.recurring, self.days = values, 1
        elif day != self.last_day:
            self.recurring, self.days = np.minimum(self.recurring, values), self.days + 1
        self.last_day = day
        if self.days == DAYS_TO_LAST:
            self.accept(self.recurring)
            self.days = 0

    def accept(self, values: Array) -> None:
        self.accepted = np.maximum(self.accepted, values)
