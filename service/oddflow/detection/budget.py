"""The score from which a window is an alert, set by how many false alerts a day the user will bear."""

import math

DAY_MS, EPISODE_MS = 86_400_000, 3_600_000
THRESHOLD_FOR_ONE_A_DAY = 2.6
TAIL_SCALE = 0.3  # ordinary windows get e times rarer for each such step up in score
MAX_RISE = 2.0  # so that nobody can deafen the sensor by being noisy for a week
DAYS = 7
MAX_EPISODES_A_DAY = 2000


class AlertBudget:
    """A quiet network stays at the floor and hears nothing. A noisy one is held to the budget by its past week."""

    def __init__(self, alerts_a_day: float) -> None:
        self._alerts_a_day = alerts_a_day
        self.floor = max(THRESHOLD_FOR_ONE_A_DAY - TAIL_SCALE * math.log(alerts_a_day), 1.0)
        self.threshold = self.floor
        self.peaks: dict[int, list[float]] = {}  # by day: the top score of each episode above the floor
        self._today, self._episodes = 0, dict[object, float]()

    def note(self, host: object, time: int, score: float) -> None:
        episode = host, time // EPISODE_MS
        if score >= self.floor and (episode in self._episodes or len(self._episodes) < MAX_EPISODES_A_DAY):
            self._episodes[episode] = max(score, self._episodes.get(episode, 0))

    def advance(self, time: int) -> None:
        """Only finished days count, so that today's attack does not hide the next."""
        today = time // DAY_MS
        if today == self._today:
            return
        if self._today:
            self.peaks[self._today] = list(self._episodes.values())
        self.peaks = {day: peaks for day, peaks in self.peaks.items() if 0 < today - day <= DAYS}
        self._today, self._episodes = today, {}
        ranked = sorted((peak for peaks in self.peaks.values() for peak in peaks), reverse=True)
        allowed = math.ceil(self._alerts_a_day * len(self.peaks))
        self.threshold = min(ranked[allowed] + 0.05, self.floor + MAX_RISE) if len(ranked) > allowed else self.floor
