"""The score from which an anomaly is an alert, set by how many false alerts a day the user will bear."""

import math
from collections.abc import Mapping

from oddflow.common.durations import DAY_MS
from oddflow.common.saved import from_json, to_json
from oddflow.common.tables import Table

FLOOR_FOR_ONE_A_DAY = 2.6  # about 13 times the usual ceiling
TAIL_SCALE = 0.3  # ordinary windows get e times rarer for each such step up in score
MAX_RISE = 1.5  # so that nobody can deafen the sensor by being noisy
DAYS = 7  # over which the budget is kept, so that a weekly job is in it
SHARE = 0.5  # amounts and shapes each have their own, so that a site that is noisy in one still hears the other
# In baselines. The floor suits a site of the first size. From the second on, it allows for the chances that many give.
USUAL_SITE, LARGE_SITE = 50, 250
MAX_HOSTS_A_DAY = 2000  # more than the largest budget, so later ones change no threshold


class AlertBudget:
    """A quiet network stays at the floor and hears nothing. On a noisy one only the week's top scores notify."""

    def __init__(self, alerts_a_day: float, least_allowed: int = 1) -> None:
        """`least_allowed` is a young sensor's share, however small the daily one."""
        self._alerts_a_day, self._least_allowed = SHARE * alerts_a_day, least_allowed
        self.floor = max(FLOOR_FOR_ONE_A_DAY - TAIL_SCALE * math.log(alerts_a_day), 1.0)
        self._peaks: dict[int, dict[str, float]] = {}  # each host's top score, by day

    def least_excess(self, baselines: int) -> float:
        """Over a host's usual ceiling, for an alert that notifies. Among thousands, somebody is always a little odd."""
        return self.floor + TAIL_SCALE * math.log(baselines / USUAL_SITE) if baselines >= LARGE_SITE else 0

    def margin(self, host: str, time: int, score: float) -> float:
        """Note a score, and give its margin over the threshold."""
        if score < self.floor:
            return score - self.floor
        today = time // DAY_MS
        self._peaks = {day: peaks for day, peaks in self._peaks.items() if 0 <= today - day < DAYS}
        peaks = self._peaks.setdefault(today, {})
        if host in peaks or len(peaks) < MAX_HOSTS_A_DAY:
            peaks[host] = max(score, peaks.get(host, 0))
        allowed = max(math.ceil(self._alerts_a_day * (today - min(self._peaks) + 1)), self._least_allowed)
        # A host's own scores never raise its bar, or a lasting attack would fall silent.
        rivals = [peak for peaks in self._peaks.values() for other, peak in peaks.items() if other != host]
        if len(rivals) < allowed:
            return score - self.floor
        return score - min(sorted(rivals)[-allowed] + 0.01, self.floor + MAX_RISE)

    def snapshot(self) -> dict[str, Table]:
        return {"peaks": to_json(self._peaks)}

    def restore(self, saved: Mapping[str, Table]) -> None:
        self._peaks = {int(day): of_hosts for day, of_hosts in from_json(saved["peaks"]).items()}
