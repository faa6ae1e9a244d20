"""Each alert of a run, as it last stood."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from oddflow.common.alerts import Alert
from oddflow.common.suppression import Rule

if TYPE_CHECKING:
    from oddflow.common.batch import FlowBatch


class LatestAlerts:
    def __init__(self) -> None:
        self.by_id: dict[str, Alert] = {}  # in the order of their last change

    def take(self, batch: "FlowBatch", changed: list[Alert]) -> None:
        for alert in changed:
            self.by_id.pop(alert.id, None)
            self.by_id[alert.id] = alert

    def trim(self, most: int) -> list[Alert]:
        """Give up those that have been closed the longest, until `most` are left. The engine caps the open ones."""
        closed = (alert for alert in self.by_id.values() if alert.status == "closed")
        return [self.by_id.pop(alert.id) for alert in list(islice(closed, max(len(self.by_id) - most, 0)))]

    def shown(self, rules: Sequence[Rule]) -> list[Alert]:
        return unhidden(sorted(self.by_id.values(), key=lambda alert: (alert.first_seen, alert.id)), rules)


def unhidden(alerts: list[Alert], rules: Sequence[Rule]) -> list[Alert]:
    return [alert for alert in alerts if not any(rule.hides(alert) for rule in rules)]
