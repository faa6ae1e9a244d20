"""What a kind's detector is given, and the tools with which it words a finding."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure, Severity
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FLOW_KEY, LOCAL_CLIENT, LOCAL_SERVER, TCP, UDP
from oddflow.common.protocols import protocol_name
from oddflow.common.saved import part_of, under
from oddflow.common.tables import Table
from oddflow.windows.readings import Readings
from oddflow.windows.window import Window

if TYPE_CHECKING:
    from oddflow.kinds.indicator.listing import Listing
    from oddflow.kinds.tracking import Tracker

NOWHERE_SHARE = 0.1  # of its flows may converse, as a scanner's do when it reads banners


class Oddity(NamedTuple):
    """A window that no kind named, and that the anomaly stage finds odd."""

    window: Window
    severity: Severity
    measures: list[Measure]  # the oddest first
    score: float
    scores: dict[str, float]  # of the stages that were for an alert
    own_samples: int  # of the host's or service's own past, behind the usual values
    is_sure: bool  # if it is `low`, that is for the budget's sake alone, and not because the baselines are young

    def finding(self, kind: str, summary: str, **more: Any) -> Finding:
        judged = {"severity": self.severity, "measures": self.measures, "scores": self.scores, "weight": self.score}
        # Quiet for longer than a window, so that one burst is one alert.
        return window_finding(self.window, kind=kind, summary=summary, quiet_ms=660_000, **judged | more)


class Detector:
    """A detector overrides what it needs. Its findings may depend on the flows alone, not on how batches cut them."""

    def examine(self, batch: FlowBatch) -> Iterable[Finding]:
        """Findings from the flows and the signals' records themselves."""
        return ()

    def examine_windows(self, readings: Readings) -> Mapping[int, Finding]:
        """Findings by their window's place in the readings. The anomaly stage passes over those windows."""
        return {}

    def accounts_for(self, readings: Readings) -> Collection[int]:
        """The places of windows whose traffic it has reported in another way. They give no finding."""
        return ()

    def name_oddity(self, oddity: Oddity) -> Finding | None:
        return None

    def consult(self, lists: Callable[[], Sequence["Listing"]]) -> None:
        """Where to ask for the user's indicator lists, which can change at any time."""

    def trackers(self) -> list["Tracker"]:
        """Those with tables, which the engine sizes and watches."""
        return []

    def end_stream(self) -> None:
        """The next traffic may be of any date, or the same again. Forget what was going on, and keep what is usual."""

    def snapshot(self) -> dict[str, Table]:
        """A copy of what it remembers."""
        return {}

    def restore(self, saved: Mapping[str, Table]) -> None:
        """Not called if the state was saved without this detector."""


class Together(Detector):
    """Several detectors of one kind, each saved under its name."""

    def __init__(self, **parts: Detector) -> None:
        self._parts = parts

    def examine(self, batch: FlowBatch) -> list[Finding]:
        return [finding for part in self._parts.values() for finding in part.examine(batch)]

    def examine_windows(self, readings: Readings) -> dict[int, Finding]:
        return dict(found for part in self._parts.values() for found in part.examine_windows(readings).items())

    def trackers(self) -> list["Tracker"]:
        return [tracker for part in self._parts.values() for tracker in part.trackers()]

    def accounts_for(self, readings: Readings) -> list[int]:
        return [place for part in self._parts.values() for place in part.accounts_for(readings)]

    def end_stream(self) -> None:
        for part in self._parts.values():
            part.end_stream()

    def snapshot(self) -> dict[str, Table]:
        return dict(saved for name, part in self._parts.items() for saved in under(name, part.snapshot()).items())

    def restore(self, saved: Mapping[str, Table]) -> None:
        for name, part in self._parts.items():
            if own := part_of(saved, name):
                part.restore(own)


def window_finding(window: Window, **judged: Any) -> Finding:
    parts = ("tick", "first", "last", "flows", "src", "dst", "dst_port", "protocol")
    seen = {part: getattr(window, part) for part in parts}
    seen |= {"domain": window.name, "from_outside": not window["local_src"], "to_local": bool(window["local_dst"])}
    if window.src and window.src_network:
        summary = judged["summary"].replace(window.src, f"{window.src_network}, from ever new addresses,", 1)
        judged |= {"src_network": window.src_network, "summary": summary}
    return Finding(**seen | judged, got_nowhere=window["conversed"] <= NOWHERE_SHARE * window["flows"] > 0)


def row_finding(batch: FlowBatch, place: int, **judged: Any) -> Finding:
    """A finding about one row's flow, from its client to its server."""
    row = batch.rows[place]
    bits = int(batch.shares["sensors"][place]) if len(batch.shares) else 0
    seen: dict[str, Any] = {
        "tick": int(row["tick"]),
        "first": int(row["first"]),
        "last": int(row["last"]),
        "flows": [tuple(row[name].item() for name, _ in FLOW_KEY)],
        "src": to_text(row["src_high"], row["src_low"]),
        "dst": to_text(row["dst_high"], row["dst_low"]),
        "dst_port": int(row["dst_port"]) if row["protocol"] in (TCP, UDP) else None,
        "protocol": int(row["protocol"]),
        "from_outside": not row["state"] & LOCAL_CLIENT,
        "to_local": bool(row["state"] & LOCAL_SERVER),
        "sensors": batch.sensors_of(bits),
    }
    return Finding(**seen | judged)


def measure(window: Window, name: str, usual: float | None, usual_from: str | None = None) -> Measure:
    return Measure(name, window.features[name].meaning, round(window[name], 3), usual, usual_from)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return "about a second"


def every(seconds: float) -> str:
    return f"every {duration(seconds).removeprefix('about a ')}"


def span(window: Window) -> str:
    return duration((window.last - window.first) / 1000)


def service(subject: Window | Finding) -> str:
    protocol = protocol_name(subject.protocol)
    return protocol if subject.dst_port is None else f"{protocol} port {subject.dst_port}"


def busiest_peer(window: Window) -> str:
    """With its name and port, where they are known."""
    peer = f"{window.name} ({window.dst})" if window.name and window.dst_port is not None else f"{window.dst}"
    return peer if window.dst_port is None else f"{peer} on {service(window)}"


def probes_through(window: Window) -> str:
    accepted = round(window["answered"])
    return f", and {accepted:,} of its probes got through" if accepted else ""
