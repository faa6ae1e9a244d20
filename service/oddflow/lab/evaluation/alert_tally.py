"""What the alerts cover: recall, precision, false alerts and time to detect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from oddflow.common.alerts import Alert, milliseconds, rfc3339
from oddflow.common.durations import MINUTE_MS
from oddflow.common.tables import Table
from oddflow.lab.evaluation.ended import Coverage
from oddflow.lab.evaluation.labels import BENIGN_LABEL, Labels

PAUSE_MS = 600_000  # flows of one category are one attack, until they pause for longer than this
NEVER = 1 << 62  # the time of raising for a flow that no alert covers
TIMELINE_BARS = 120  # at most, so that the plot stays legible; minutes are grouped to fit
COUNTS = ("flows", "covered", "notified", "named")
column = pl.col


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


class AlertTally:
    def __init__(self, alerts: Sequence[Alert], labels: Labels) -> None:
        self._coverage, self._names = Coverage(alerts), labels.names
        self._folded_names = np.array([name.casefold() for name in labels.names] + [""])  # the last is for no label
        self._covers = np.zeros((len(alerts), 3), np.int64)  # unlabelled, benign and attack flows
        self._minutes: list[pl.DataFrame] = []

    def add(self, flows: Table) -> None:
        covered, notified, named = np.zeros((3, len(flows)), bool)
        raised, labels = np.full(len(flows), NEVER), flows["label"]
        for place, found in self._coverage.of(flows):
            alert = self._coverage.alerts[place]
            self._covers[place] += np.bincount(np.sign(labels[found]) + 1, minlength=3)
            covered[found] = True
            notified[found] |= alert.severity != "low"
            named[found] |= (self._folded_names == alert.kind.casefold())[labels[found]]
            raised[found] = np.minimum(raised[found], milliseconds(alert.raised_at))
        columns = {"label": labels, "start": flows["start"], "last": flows["last"], "raised": raised}
        table = pl.DataFrame(columns | {"covered": covered, "notified": notified, "named": named})
        by_minute = table.with_columns(flows=1).group_by("label", minute=column("start") // MINUTE_MS)
        self._minutes.append(
            by_minute.agg(column(COUNTS).cast(pl.Int64).sum(), column("start", "raised").min(), column("last").max())
        )

    def figures(self, hours: float) -> dict[str, Any]:
        minutes = pl.concat(self._minutes).sort("start", "last")
        attacks, benign = (minutes.filter(each) for each in (column("label") > 0, column("label") == BENIGN_LABEL))
        listed = [
            _judged(alert, *covers) for alert, covers in zip(self._coverage.alerts, self._covers.tolist(), strict=True)
        ]
        levels = {"all": ("covered", listed), "notifying": ("notified", [a for a in listed if a["severity"] != "low"])}
        categories = [self._category(rows) for _, rows in attacks.group_by("label")]
        return {
            "alerts": {
                level: {
                    **_precision(alerts, hours),
                    "recall": share(attacks[count].sum(), attacks["flows"].sum()),  # type: ignore[arg-type]
                    "benign_flows_covered": share(benign[count].sum(), benign["flows"].sum()),  # type: ignore[arg-type]
                }
                for level, (count, alerts) in levels.items()
            },
            "categories": sorted(categories, key=lambda row: (-row["flows"], row["category"])),
            "timeline": _timeline(minutes),
            "alert_list": listed,
        }

    def _category(self, minutes: pl.DataFrame) -> dict[str, Any]:
        is_new = column("start") > column("last").cum_max().shift(fill_value=0) + PAUSE_MS
        attacks = minutes.group_by(attack=is_new.cum_sum()).agg(column("start", "raised").min())
        detected = attacks.filter(column("raised") < NEVER)
        delays = ((detected["raised"] - detected["start"]).clip(0) / 1000).to_numpy()
        flows, covered, notified, named = minutes.select(column(COUNTS).sum()).row(0)
        return {
            "category": self._names[minutes["label"][0]],
            "flows": flows,
            "recall": covered / flows,
            "recall_notifying": notified / flows,
            "recall_named": named / flows,
            "attacks": len(attacks),
            "attacks_detected": len(detected),
            "median_seconds_to_detect": float(np.median(delays)) if len(delays) else None,
            "most_seconds_to_detect": float(delays.max()) if len(delays) else None,
        }


def _judged(alert: Alert, unlabelled: int, benign: int, attack: int) -> dict[str, Any]:
    fields = ("id", "kind", "severity", "src", "dst", "dst_port", "first_seen", "last_seen", "raised_at", "summary")
    return {name: getattr(alert, name) for name in fields} | {
        "outcome": "true" if attack else "unknown" if unlabelled > benign else "false",
        "attack_flows": attack,
        "benign_flows": benign,
        "unlabelled_flows": unlabelled,
    }


def _precision(alerts: list[dict[str, Any]], hours: float) -> dict[str, Any]:
    true, false, unknown = (sum(a["outcome"] == outcome for a in alerts) for outcome in ("true", "false", "unknown"))
    return {
        "true": true,
        "false": false,
        "unknown": unknown,
        "precision": share(true, true + false),
        "false_alerts_per_hour": share(false, hours),
    }


def _timeline(minutes: pl.DataFrame) -> list[dict[str, Any]]:
    """Bars of equally many minutes. Minutes in which no flow starts are left out."""
    bar = (column("minute").rank("dense") - 1) // -(-minutes["minute"].n_unique() // TIMELINE_BARS)
    bars = minutes.group_by(bar=bar).agg(
        column("minute").min(), column("flows", "covered").filter(column("label") > 0).sum()
    )
    return [
        {"from": rfc3339(minute * MINUTE_MS), "attack_flows": flows, "covered": covered}
        for _, minute, flows, covered in bars.sort("bar").iter_rows()
    ]
