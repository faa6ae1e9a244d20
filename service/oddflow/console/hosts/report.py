"""An incident as one HTML page to hand over. It loads nothing and runs nothing."""

from dataclasses import asdict
from datetime import timedelta
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from oddflow.common.alerts import EPOCH, Alert, Point, milliseconds, rfc3339
from oddflow.common.text import figure, printable, with_names
from oddflow.console.hosts import wording
from oddflow.console.hosts.inquiry import Inquiry
from oddflow.console.store import records
from oddflow.console.store.database import now
from oddflow.kinds import kind_named

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
AROUND = timedelta(hours=24)  # of its hosts' stories, before and after it
MOST_FLOWS = {"before": 10, "own": 25, "after": 10}  # the largest
MOST_PEERS, MOST_EVENTS = 10, 40
PLOT_WIDTH, PLOT_HEIGHT = 600, 100


def report(inquiry: Inquiry, document: records.Document) -> str:
    (alert,) = records.to_alerts([document])
    parties = inquiry.parties(alert)
    since, until = (EPOCH + timedelta(milliseconds=milliseconds(time)) for time in (alert.first_seen, alert.last_seen))
    # Its local parties' stories; an outsider's only if it has no other.
    named = [who for who in (parties.src, parties.dst) if who]
    hosts = [
        (who, inquiry.host(who.address, max(since - AROUND, EPOCH), until + AROUND, MOST_PEERS))
        for who in [who for who in named if who.local] or named[:1]
    ]
    return _template().render(
        alert=asdict(alert) | {"note": document["note"], "suppressed_by": document["suppressed_by"]},
        summary=with_names(document),
        advice=kind_named(alert.kind).advice,
        parties=parties,
        hosts=hosts,
        most_events=MOST_EVENTS,
        plot=_plot(alert.evidence.series),
        flows=_flows(inquiry, alert),
        policy=POLICY,
        written=rfc3339(now()),
        version=version("oddflow"),
    )


def _flows(inquiry: Inquiry, alert: Alert) -> dict[str, Any]:
    if not inquiry.history:
        return {}
    from oddflow.console.hosts.activity import flows_of

    found = {part: flows_of(inquiry.history, alert, part, most) for part, most in MOST_FLOWS.items()}
    return {part: flows for part, flows in found.items() if flows["items"]}


def _plot(series: list[Point]) -> str:
    """The points of a line."""
    if len(series) < 2:
        return ""
    times, highest = [milliseconds(point.time) for point in series], max(point.observed for point in series) or 1
    across = [(time - times[0]) / max(times[-1] - times[0], 1) * PLOT_WIDTH for time in times]
    down = [(1 - point.observed / highest) * PLOT_HEIGHT for point in series]
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))


def _as_text(value: Any) -> Any:
    """Applied to all that the page shows, before it is escaped."""
    return "\n".join(map(printable, value.splitlines())) if isinstance(value, str) else "" if value is None else value


@cache
def _template() -> Template:
    loader = PackageLoader(__package__, ".")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, finalize=_as_text, trim_blocks=True
    )
    names = ("amount", "protocol_name", "service_of", "titled", "whereabouts", "moment")
    environment.filters |= {name: getattr(wording, name) for name in names} | {"number": figure}
    return environment.get_template("report.html")
