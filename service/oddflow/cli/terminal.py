"""What the commands print. Alerts go to standard output, and all else to standard error."""

import json
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from oddflow.common.alerts import SEVERITIES, Alert
from oddflow.common.health import COSTS, SensorStatus
from oddflow.common.suppression import Rule
from oddflow.common.text import figure, printable, with_names
from oddflow.runtime.latest_alerts import LatestAlerts, unhidden

if TYPE_CHECKING:
    from oddflow.common.batch import FlowBatch
    from oddflow.inputs.contract import Unseen

COLOURS = {"low": "blue", "medium": "yellow", "high": "red", "critical": "bright_magenta"}
# By a live run; twice the engine's incidents, so one that is printed early is long closed and will hardly change.
MOST_HELD_ALERTS = 10_000
MOST_NETWORKS = 12  # in a summary; /status lists them all
log = logging.getLogger(__name__)


def line(alert: dict[str, Any]) -> str:
    marks = [alert.get("verdict"), alert.get("suppressed_by") and "suppressed"]
    severity = typer.style(f"{alert['severity']:8}", fg=COLOURS[alert["severity"]], bold=True)
    words = printable(f"{alert['kind']:17} {with_names(alert)}") + "".join(f" [{mark}]" for mark in marks if mark)
    return f"{alert['first_seen'][:19]}Z  {severity}  {words}  {typer.style(printable(alert['id']), dim=True)}"


def print_lines(alerts: Iterable[Alert]) -> None:
    for alert in alerts:
        typer.echo(line(vars(alert)))


def print_json(alerts: Iterable[Alert]) -> None:
    for alert in alerts:
        print(json.dumps(alert.as_json()))
    sys.stdout.flush()


def explain(alert: dict[str, Any]) -> None:
    evidence = alert["evidence"]
    technique = evidence["technique"]
    facts = {
        "Seen": f"{alert['first_seen']} to {alert['last_seen']}, {alert['status']}",
        "Detectors": ", ".join(alert["detectors"]),
        "Sensors": ", ".join(alert.get("sensors", ())),
        "Technique": technique and f"{technique['id']} {technique['name']}",
        "Note": alert["note"],
        "Filter": evidence["bpf"],
    }
    lines = [f"{name:10} {fact}" for name, fact in facts.items() if fact]
    lines += ["", f"{'Observed':>12} {'Usual':>12}"]
    for measure in evidence["measures"]:
        lines.append(f"{figure(measure['observed']):>12} {figure(measure['usual']):>12}  {measure['label']}")
    lines += [
        f"Usual is from {source}, not from this site."
        for source in {each.get("usual_from") for each in evidence["measures"]} - {None}
    ]
    lines += ["", "Sample flows"] if evidence["flows"] else []
    for flow in evidence["flows"]:
        lines.append(
            "  {time}  {src} port {src_port} -> {dst} port {dst_port}, protocol {protocol}  {community_id}".format(
                **flow
            )
        )
    typer.echo("\n".join([line(alert), "", *map(printable, lines)]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Report:
    """The alerts of one replay, each printed once in its final state."""

    def __init__(self, rules: Callable[[], Sequence[Rule]], *, as_json: bool, as_they_come: bool, live: bool) -> None:
        self._rules, self._as_json, self._as_they_come, self._live = rules, as_json, as_they_come or live, live
        self._alerts = LatestAlerts()
        self._severities: Counter[str] = Counter()  # of those printed
        self._hidden = 0

    def take(self, batch: "FlowBatch", changed: list[Alert]) -> None:
        new = {alert.id: alert for alert in changed if alert.id not in self._alerts.by_id}
        self._alerts.take(batch, changed)
        if self._as_they_come and new:
            for alert in unhidden(list(new.values()), self._rules()):
                typer.echo(line(vars(alert)), file=sys.stderr)
        if self._live and (oldest := self._alerts.trim(MOST_HELD_ALERTS)):
            self._print(unhidden(oldest, self._rules()), among=len(oldest))

    def finish(self) -> str:
        """Print the alerts that are still held. Returns the tally of the whole run."""
        if self._as_they_come and self._alerts.by_id and not self._as_json:
            log.info("\nIn their final state:")
        self._print(self._alerts.shown(self._rules()), among=len(self._alerts.by_id))
        counts = self._severities
        parts = ", ".join(f"{counts[severity]:,} {severity}" for severity in reversed(SEVERITIES) if counts[severity])
        text = f"{counted(counts.total(), 'alert')} ({parts})" if counts else "No alerts"
        return text + (f", and {self._hidden:,} suppressed." if self._hidden else ".")

    def _print(self, shown: list[Alert], among: int) -> None:
        self._severities.update(alert.severity for alert in shown)
        self._hidden += among - len(shown)
        (print_json if self._as_json else print_lines)(shown)


def accounts(read: int, used: int, ignored: dict[str, int], flows: int) -> str:
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in sorted(ignored.items()))
    left_out = f"{sum(ignored.values()):,} ignored" + (f" ({reasons})" if reasons else "")
    return f"{read:,} packets or records read: {used:,} used, {left_out}. {counted(flows, 'flow')}."


def print_summary(status: SensorStatus, tally: str = "", cannot_see: Iterable["Unseen"] = ()) -> None:
    lines = [f"{accounts(status.read, status.used, status.ignored, status.flows)} {tally}".strip()]
    if cold := [f"{stage} {int(share * 100)}%" for stage, share in status.warm_up.items() if share < 1]:
        lines.append(f"Anomaly stages still warming up: {', '.join(cold)}. Known attacks are named from the start.")
    if learned := [network for network, known in status.local_networks.items() if known == "learned"]:
        more = f" and {len(learned) - MOST_NETWORKS:,} more" if len(learned) > MOST_NETWORKS else ""
        lines.append(f"Local networks, going by the traffic: {', '.join(learned[:MOST_NETWORKS])}{more}.")
    if unseen := sorted(each.value for each in cannot_see):
        lines.append(f"Missing from some or all of the input: {', '.join(unseen)}.")
    if status.dropped:
        lines.append(f"Warning: the kernel dropped {counted(status.dropped, 'packet')}.")
    lines += [f"Warning: {count:,} {COSTS[table]}." for table, count in status.shed.items() if count and table in COSTS]
    lines += [f"Warning: {stage} failed {counted(count, 'time')}." for stage, count in status.failures.items() if count]
    lines += [f"Warning: {warning}" for warning in status.warnings]
    for text in lines:
        print(printable(text), file=sys.stderr)


@contextmanager
def progress_bar(status: Callable[[], SensorStatus]) -> Iterator[None]:
    """Shown on a terminal only."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    def render() -> Table:
        now, row = status(), Table.grid(padding=(0, 1))
        share = "" if now.progress is None else f"{now.progress:.0%}"
        bar = ProgressBar(total=1, completed=now.progress or 0, pulse=now.progress is None, width=30)
        row.add_row(bar, share, f"{now.read:,} read, {counted(now.flows, 'flow')}")
        return row

    with Live(console=Console(stderr=True), get_renderable=render, transient=True, redirect_stdout=False):
        yield


def announce_compiling() -> None:
    from oddflow.runtime import compiling  # which imports numba

    compiling.announce_compiling()
