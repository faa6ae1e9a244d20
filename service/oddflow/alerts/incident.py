"""One incident: the findings merged so far, and the Alert that they amount to."""

import hashlib
from dataclasses import replace
from datetime import datetime, timedelta

from oddflow.alerts import evidence
from oddflow.alerts.model import EPOCH, SEVERITIES, Alert, Evidence, Finding, Point, SampleFlow, Severity, rfc3339

MAX_FLOWS, MAX_POINTS, MAX_PARTIES = 10, 60, 1000
PARTIES = {"src": "sources", "dst": "targets", "dst_port": "ports", "domain": "domains"}
RESUMED_QUIET_MS = 1_800_000


class Incident:
    def __init__(self, finding: Finding) -> None:
        identity = (finding.kind, finding.tick, finding.src, finding.dst, finding.dst_port, finding.domain)
        self.id = hashlib.blake2b(repr(identity).encode(), digest_size=8).hexdigest()
        self.is_open = True
        self.addresses: set[str] = set()  # under which it is filed
        self.since = 0  # evidence from before this time belongs to an earlier incident
        self.begin(finding)

    def begin(self, finding: Finding) -> None:
        """Start, or start again under a better name."""
        self.lead = finding
        self.first, self.last, self.closes_at = finding.first, finding.last, 0
        self.corroboration: str | None = None
        self._severity = finding.severity
        self._scores: dict[str, float] = {}
        self._parties: dict[str, set[object]] = {party: set() for party in PARTIES}
        self._series: list[Point] = []
        self._flows: list[SampleFlow] = []
        self.add(finding)

    def add(self, finding: Finding) -> None:
        self.is_open = True
        self.last = max(self.last, finding.last)
        self.closes_at = max(self.closes_at, finding.tick + finding.quiet_ms)
        if finding.first < self.since and finding is not self.lead:
            return
        self.first = min(self.first, finding.first)
        if finding.weight >= self.lead.weight:
            if finding.measures[0].name != self.lead.measures[0].name:
                self._series = []
            self.lead = finding
        self._severity = max(self._severity, finding.severity, key=SEVERITIES.index)
        for detector, score in finding.scores.items():
            self._scores[detector] = max(score, self._scores.get(detector, score))
        for party, values in self._parties.items():
            if (value := getattr(finding, party)) is not None and len(values) < MAX_PARTIES:
                values.add(value)
        if finding.measures[0].name == self.lead.measures[0].name:
            self._plot(Point(rfc3339(finding.last), finding.measures[0].observed, finding.measures[0].usual))
        if len(self._flows) < MAX_FLOWS:
            self._flows = list(dict.fromkeys([*self._flows, *map(evidence.sample_flow, finding.flows)]))[:MAX_FLOWS]

    def _plot(self, point: Point) -> None:
        if self._series and self._series[-1].time >= point.time:
            if point.observed > self._series[-1].observed:
                self._series[-1] = replace(point, time=self._series[-1].time)
            return
        self._series.append(point)
        if len(self._series) > MAX_POINTS:
            self._series = self._series[::2]

    @property
    def kind(self) -> str:
        return self.lead.kind

    @property
    def severity(self) -> Severity:
        return SEVERITIES[min(SEVERITIES.index(self._severity) + bool(self.corroboration), len(SEVERITIES) - 1)]

    def alert(self) -> Alert:
        many = {party: len(values) for party, values in self._parties.items() if len(values) > 1}
        lead = replace(self.lead, **dict.fromkeys(many))  # type: ignore[arg-type]
        counts = [f"{count:,}{'+' * (count == MAX_PARTIES)} {PARTIES[party]}" for party, count in many.items()]
        remarks = [f"the incident spans {' and '.join(counts)}"] if counts else []
        remarks += [f"the host is also involved in {self.corroboration}"] if self.corroboration else []
        return Alert(
            id=self.id,
            kind=self.kind,
            severity=self.severity,
            src=lead.src,
            dst=lead.dst,
            dst_port=lead.dst_port,
            domain=lead.domain,
            status="open" if self.is_open else "closed",
            first_seen=rfc3339(self.first),
            last_seen=rfc3339(self.last),
            summary="; ".join([lead.summary.removesuffix("."), *remarks]) + ".",
            detectors=list(self._scores),
            evidence=Evidence(
                measures=lead.measures,
                series=list(self._series),
                flows=self._flows,
                bpf=evidence.bpf(lead),
                technique=evidence.TECHNIQUES.get(self.kind),
                scores=dict(self._scores),
            ),
        )

    @classmethod
    def resumed(cls, alert: Alert) -> "Incident":
        """The incident behind a stored alert. Its next finding of equal size describes it anew."""
        first, last = (
            (datetime.fromisoformat(time) - EPOCH) // timedelta(milliseconds=1)
            for time in (alert.first_seen, alert.last_seen)
        )
        stored = alert.evidence
        parties = {party: getattr(alert, party) for party in PARTIES}
        weight = stored.measures[0].observed if "forest" in stored.scores else 0
        facts = (stored.scores, stored.measures, alert.summary.partition("; ")[0], weight, RESUMED_QUIET_MS)
        incident = cls(Finding(last, alert.kind, alert.severity, first, last, *facts, **parties))
        incident.id, incident._series, incident._flows = alert.id, list(stored.series), list(stored.flows)
        if "also involved in" in alert.summary:  # its severity has been raised once already
            incident.corroboration = alert.summary.rpartition("also involved in ")[2].removesuffix(".")
            incident._severity = SEVERITIES[SEVERITIES.index(alert.severity) - 1]
        return incident
