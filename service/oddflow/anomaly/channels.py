"""The second stage's other part: every five minutes it ranks channels and hosts by shape against the site's own."""

from collections.abc import Collection, Mapping, Sequence

from oddflow.anomaly import wording
from oddflow.anomaly.budget import AlertBudget
from oddflow.anomaly.ranking import Outlier, Ranking
from oddflow.anomaly.rounds import Rounds, channels_of
from oddflow.anomaly.shapes import CHANNEL_ROW, HOST_ROW, Shapes
from oddflow.anomaly.subjects import folded, is_among
from oddflow.common.addresses import to_text
from oddflow.common.alerts import Alert, Finding
from oddflow.common.batch import FlowBatch
from oddflow.common.saved import part_of, under
from oddflow.common.tables import Table
from oddflow.kinds import anomaly

LEAST_ALLOWED = 2  # shapes are seldom odd by chance, and one infection often takes several hosts
MOST_FOR_SIZE = 1.2  # what a large site adds to the floor; the scorers' opinions stop not far above it
MOST_OF_A_HOST = 3  # findings in a round; they are one incident anyway


class OddChannels:
    def __init__(self, scorers: Sequence[str], alerts_a_day: float) -> None:
        self._is_on, self._budget = bool(scorers), AlertBudget(alerts_a_day, LEAST_ALLOWED)
        self.rounds = Rounds()
        self.channels, self.hosts = Ranking(scorers, CHANNEL_ROW), Ranking(scorers, HOST_ROW)

    def examine(self, readings: FlowBatch, actors: Collection[str], victims: Collection[str]) -> list[Finding]:
        """Judge a round and learn from it, without the parties to a named attack."""
        flows, tick, floor = readings.rows, readings.until, self._budget.floor
        chosen = ~is_among(flows, "src", actors) & ~is_among(flows, "dst", victims)
        if not self._is_on or not chosen.any():
            return []
        shapes, findings = Shapes(channels_of(readings), flows), []
        hosts: list[int] = []
        (rows, places), usual = shapes.channel_rows(chosen), self.channels.fitted
        for outlier in self.channels.rank(rows, floor, tick):
            row, place = rows[outlier.place], places[outlier.place]
            if hosts.count(row["host"]) < MOST_OF_A_HOST:
                hosts.append(row["host"])
                judged = self._judged(readings, place, outlier)
                findings.append(wording.odd_channel(readings, shapes, place, row, usual, judged))
        (rows, places), usual = shapes.host_rows(chosen, tick), self.hosts.fitted
        for outlier in self.hosts.rank(rows, floor, tick):
            if (row := rows[outlier.place])["host"] not in hosts:  # an odd channel says more
                judged = self._judged(readings, places[outlier.place], outlier)
                findings.append(wording.odd_host(readings, shapes, row, usual, judged))
        return findings

    def accept(self, alert: Alert) -> None:
        if alert.src and alert.kind == anomaly.KIND.name:
            for ranking in (self.channels, self.hosts):
                ranking.accept(folded([alert.src])[0])

    def snapshot(self) -> dict[str, Table]:
        return {
            key: array for name, part in self._parts().items() for key, array in under(name, part.snapshot()).items()
        }

    def restore(self, saved: Mapping[str, Table]) -> None:
        for name, part in self._parts().items():
            if own := part_of(saved, name):
                part.restore(own)

    def _parts(self) -> dict[str, Rounds | Ranking | AlertBudget]:
        return {"round": self.rounds, "channels": self.channels, "hosts": self.hosts, "budget": self._budget}

    def _judged(self, readings: FlowBatch, place: int, outlier: Outlier) -> dict[str, object]:
        host = to_text(readings.rows[place]["src_high"], readings.rows[place]["src_low"])
        floor, site_hosts = self._budget.floor, int(channels_of(readings)["site_hosts"][place])
        is_enough = outlier.score >= min(self._budget.least_excess(site_hosts), floor + MOST_FOR_SIZE)
        margin = self._budget.margin(host, readings.until, outlier.score if is_enough else floor - 0.01)
        return {
            "kind": anomaly.KIND.name,
            "tick": readings.until,
            "severity": "medium" if margin >= 0 else "low",
            "scores": outlier.scores,
            "weight": outlier.score,
        }
