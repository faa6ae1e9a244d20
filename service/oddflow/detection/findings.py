"""Words a judged window as a Finding."""

import math
from typing import Any, NamedTuple

import numpy as np

from oddflow.anomaly import measures
from oddflow.common.alerts import Finding, Measure, Severity
from oddflow.common.flows import Table
from oddflow.detection.kinds import ACCOUNTS, duration, service
from oddflow.windows.features import FEATURES
from oddflow.windows.scopes import Scope
from oddflow.windows.window import Window

MIN_QUIET_MS, MAX_QUIET_MS = 120_000, 12 * 3_600_000
QUIET_GAPS = 10  # a named attack is over once it has been silent for this many of its own pauses
ANOMALY_QUIET_MS = 660_000  # longer than a window, so that one burst is one alert
SAMPLES_FOR_EXFILTRATION = 3
NOTEWORTHY_EXCESS, HIGH_MARGIN = 1, 2


class Judgement(NamedTuple):
    """The anomaly stage's word on one vector."""

    place: int
    score: float
    fired: dict[str, float]  # the stages that were for an alert, with their scores
    excess: Table  # of each measure, over its usual ceiling
    means: Table
    own_samples: int


def named_attack(window: Window, kind: str, vote: float, usual: dict[str, float]) -> Finding:
    account = ACCOUNTS[kind](window)
    found = [_measure(window, name, usual[name]) for name in account.measures if not math.isnan(window[name])]
    pause = window["period"] if kind == "beacon" else window["seconds"] / max(found[0].observed, 1)
    return _finding(
        window,
        kind=kind,
        severity=account.severity,
        summary=account.sentence,
        measures=found,
        scores={"forest": round(vote, 3)},
        weight=found[0].observed,
        quiet_ms=min(max(round(QUIET_GAPS * 1000 * pause), MIN_QUIET_MS), MAX_QUIET_MS),
    )


def anomaly(window: Window, judgement: Judgement, margin: float) -> Finding:
    """`margin` is the score's over the alert budget's threshold."""
    order = np.argsort(-judgement.excess, kind="stable")[:3].tolist()
    found = [
        _measure(window, measures.NAMES[measure], measures.amount(measure, judgement.means[measure]))
        for measure in order
        if measure == order[0] or judgement.excess[measure] >= NOTEWORTHY_EXCESS
    ]
    lead, is_source = found[0], window.scope == Scope.source
    is_upload = is_source and lead.name == "uploaded"
    is_exfiltration = is_upload and judgement.own_samples >= SAMPLES_FOR_EXFILTRATION
    severity: Severity = "high" if margin >= HIGH_MARGIN else "medium" if margin >= 0 or is_exfiltration else "low"
    return _finding(
        window,
        kind="exfiltration" if is_exfiltration else "anomaly",
        severity=severity,
        summary=_upload(window, lead) if is_exfiltration else _excess(window, lead, judgement.own_samples > 0),
        measures=found,
        scores=judgement.fired,
        weight=judgement.score,
        quiet_ms=ANOMALY_QUIET_MS,
        dst=None if is_source and not is_upload else window.dst,  # a source's busiest peer may be innocent
    )


def _upload(window: Window, lead: Measure) -> str:
    where = f", most of it to {window.dst}," if window.dst else ""
    sent = f"{lead.observed / 1e6:,.0f} MB out{where} in {duration(window['seconds'])}"
    return f"{window.src} sent {sent}, against its usual {(lead.usual or 0) / 1e6:,.1f} MB."


def _excess(window: Window, lead: Measure, has_history: bool) -> str:
    subject, own = {
        Scope.source: (f"from {window.src}", "it"),
        Scope.destination: (f"to {window.dst}", "it"),
        Scope.channel: (f"from {window.src} to {window.dst} on {service(window)}", "the service"),
    }[window.scope]
    against = f"against a usual {lead.usual:,.0f} for {own if has_history else 'its busier peers'}"
    return f"Traffic {subject} reached {lead.observed:,.0f} {lead.label} in {duration(window['seconds'])}, {against}."


def _measure(window: Window, name: str, usual: float) -> Measure:
    return Measure(name, FEATURES[name].meaning, round(window[name], 3), usual)


def _finding(window: Window, **judged: Any) -> Finding:
    seen = {
        name: getattr(window, name) for name in ("tick", "first", "last", "flows", "src", "dst", "dst_port", "protocol")
    }
    return Finding(**seen | judged, domain=window.name, from_outside=not window["local_src"])
