"""What the commands print. Alerts go to standard output, and all else to standard error."""

import json
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import typer

from oddflow.common.alerts import SEVERITIES, Alert
from oddflow.common.health import SensorStatus
from oddflow.common.suppression import Rule
from oddflow.common.text import printable

if TYPE_CHECKING:
    from oddflow.common.batch import FlowBatch

COLOURS = {"low": "blue", "medium": "yellow", "high": "red", "critical": "bright_magenta"}
log = logging.getLogger(__name__)


def line(alert: dict[str, Any]) -> str:
    marks = [alert.get("verdict"), alert.get("suppressed_by") and "suppressed"]
    severity = typer.style(f"{alert['severity']:8}", fg=COLOURS[alert["severity"]], bold=True)
    words = printable(f"{alert['kind']:17} {alert['summary']}") + "".join(f" [{mark}]" for mark in marks if mark)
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
        usual = "-" if measure["usual"] is None else _number(measure["usual"])
        lines.append(f"{_number(measure['observed']):>12} {usual:>12}  {measure['label']}")
    lines += ["", "Sample flows"] if evidence["flows"] else []
    for flow in evidence["flows"]:
        lines.append(
            "  {time}  {src} port {src_port} -> {dst} port {dst_port}, protocol {protocol}  {community_id}".format(
                **flow
            )
        )
    typer.echo("\n".join([line(alert), "", *map(printable, lines)]))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Report:
    """The alerts of one replay."""

    def __init__(self, rules: Sequence[Rule], *, as_they_come: bool) -> None:
        self.rules = rules
        self._as_they_come = as_they_come
        self._alerts: dict[str, Alert] = {}

    def take(self, batch: "FlowBatch", changed: list[Alert]) -> None:
        for alert in changed:
            if self._as_they_come and alert.id not in self._alerts and not self._hidden(alert):
                typer.echo(line(vars(alert)), file=sys.stderr)
            self._alerts[alert.id] = alert

    def _hidden(self, alert: Alert) -> bool:
        return any(rule.hides(alert) for rule in self.rules)

    def shown(self) -> list[Alert]:
        kept = (alert for alert in self._alerts.values() if not self._hidden(alert))
        return sorted(kept, key=lambda alert: (alert.first_seen, alert.id))

    def print_alerts(self, as_json: bool) -> None:
        if self._as_they_come and self._alerts and not as_json:
            log.info("\nIn their final state:")
        (print_json if as_json else print_lines)(self.shown())

    def tally(self) -> str:
        counts = Counter(alert.severity for alert in self.shown())
        parts = ", ".join(f"{counts[severity]:,} {severity}" for severity in reversed(SEVERITIES) if counts[severity])
        hidden = len(self._alerts) - counts.total()
        text = f"{counted(counts.total(), 'alert')} ({parts})" if counts else "No alerts"
        return text + (f", and {hidden:,} suppressed." if hidden else ".")


def accounts(read: int, used: int, ignored: dict[str, int], flows: int) -> str:
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in sorted(ignored.items()))
    left_out = f"{sum(ignored.values()):,} ignored" + (f" ({reasons})" if reasons else "")
    return f"{read:,} packets or records read: {used:,} used, {left_out}. {counted(flows, 'flow')}."


def print_summary(status: SensorStatus, tally: str = "") -> None:
    lines = [f"{accounts(status.read, status.used, status.ignored, status.flows)} {tally}".strip()]
    if cold := [f"{stage} {int(share * 100)}%" for stage, share in status.warm_up.items() if share < 1]:
        lines.append(f"Anomaly stages still warming up: {', '.join(cold)}. Known attacks are named from the start.")
    if status.dropped:
        lines.append(f"Warning: the kernel dropped {counted(status.dropped, 'packet')}.")
    if shed := [f"{table} {count:,}" for table, count in status.shed.items() if count]:
        lines.append(f"Full tables shed entries: {', '.join(shed)}.")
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


@cache
def announce_compiling() -> None:
    """Say so, once, when numba finds a kernel missing from its cache."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                log.info("Compiling for this machine, which takes up to half a minute. Later runs skip this.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())
