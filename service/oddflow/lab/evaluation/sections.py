"""A report's figures as tables of text, for the terminal and the page alike."""

import textwrap
from typing import Any, NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text

from oddflow.common.text import printable

Figures = dict[str, Any]
HEADER_WIDTH = 10  # lets every table fit 80 columns
LEVELS = {"all": "all", "notifying": "medium or above"}


class Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def __rich__(self) -> Table:
        table = Table(title=Text(self.title), title_justify="left", box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
        for place, name in enumerate(self.header):
            table.add_column(textwrap.fill(name, HEADER_WIDTH), justify="right" if place else "left", overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        return table


def percent(share: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def _number(value: float | None, digits: int = 0) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def headline(report: Figures) -> str:
    traffic = report["traffic"]
    length = f"{traffic['hours']:.1f} hours" if traffic["hours"] >= 2 else f"{60 * traffic['hours']:.1f} minutes"
    return (
        f"{traffic['attack_flows']:,} attack, {traffic['benign_flows']:,} benign and {traffic['unlabelled_flows']:,} "
        f"unlabelled flows in {length}, from {traffic['first'][:19]}Z to {traffic['last'][:19]}Z."
    )


def alert_sections(report: Figures) -> list[Section]:
    levels = [
        [
            LEVELS[name],
            *(_number(level[outcome]) for outcome in ("true", "false", "unknown")),
            percent(level["precision"]),
            _number(level["false_alerts_per_hour"], 2),
            percent(level["recall"]),
            percent(level["benign_flows_covered"]),
        ]
        for name, level in report["alerts"].items()
    ]
    categories = [
        [
            row["category"],
            _number(row["flows"]),
            *(percent(row[name]) for name in ("recall", "recall_notifying", "recall_named")),
            f"{row['attacks_detected']:,} of {row['attacks']:,}",
            _number(row["median_seconds_to_detect"]),
        ]
        for row in report["categories"]
    ]
    outcomes = ["True", "False", "Unknown", "Precision", "False an hour", "Recall", "Benign covered"]
    recalls = ["Flows", "Recall", "Medium or above", "Named", "Attacks detected", "Seconds to detect"]
    sections = [
        Section("Alerts", ["Severity", *outcomes], levels),
        Section("Attack flows that alerts cover", ["Category", *recalls], categories),
    ]
    return [section for section in sections if section.rows]


def flow_sections(report: Figures) -> list[Section]:
    if not (model := report["flow_model"]):
        return []
    groups = {
        "all": "all benign",
        "from_attackers": f"benign, from attacking addresses ({model['attacking_addresses']:,})",
        "from_others": "benign, from other addresses",
    }
    rows = [
        *(
            [row["category"], _number(row["flows"]), percent(row["recall"]), percent(row["recall_named"])]
            for row in model["categories"]
        ),
        ["all attacks", _number(model["attack_flows"]), percent(model["recall"]), ""],
        *(
            [groups[name], _number(group["flows"]), percent(group["false_positive_rate"]), ""]
            for name, group in model["benign"].items()
        ),
    ]
    title = f"The model, flow by flow (precision {percent(model['precision'])})"
    return [Section(title, ["Truth", "Flows", "Flagged", "Named"], rows)]


def training_section(account: Figures) -> Section:
    rows = [
        [row["class"], _number(row["flows"]), _number(row["trained_on"]), percent(row["flagged_in_validation"])]
        for row in account["classes"]
    ]
    return Section("Training", ["Class", "Flows", "Trained on", "Flagged in validation"], rows)
