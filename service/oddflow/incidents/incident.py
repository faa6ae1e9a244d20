"""One incident: the findings merged so far, and the Alert that they amount to."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

from oddflow.common.addresses import around, widened
from oddflow.common.alerts import (
    SEVERITIES,
    Alert,
    Evidence,
    Finding,
    Point,
    SampleFlow,
    Severity,
    milliseconds,
    rfc3339,
)
from oddflow.common.filters import without_tags
from oddflow.incidents import evidence
from oddflow.incidents.relations import SLACK_MS
from oddflow.kinds import kind_named

MAX_FLOWS, MAX_POINTS, MAX_PARTIES = 10, 60, 1000  # kept as evidence: enough to show, and small to store
MAX_LISTED = 256  # of an alert's many sources or targets: a whole LAN
PARTIES = {"src": "sources", "dst": "targets", "dst_port": "ports", "domain": "domains"}
CLEARLY_MORE = 1.25  # times the weight, with which a wider window takes the lead
TARGETS = ("peers", "ports")  # the measures that count a sweep's or a scan's
STRAY_TARGETS = 2  # that a window has from before a sweep or scan began, and that are the host's ordinary traffic
BRIEF_MS = 300_000  # a sweep or scan this short shows in a window of its own when it comes again
RESUMED_QUIET_MS = 1_800_000  # a stored alert does not tell its pace, so it gets the time of a slow attack


def _first_name(party: str, lead: Finding, findings: tuple[Finding, ...]) -> str | None:
    """The name that the lead's party was first known by, since its lease may pass to another machine meanwhile."""
    names = (getattr(each, f"{party}_name") for each in findings if getattr(each, party) == getattr(lead, party))
    return next(filter(None, names), None)


def _listed(addresses: set[str | int]) -> list[str]:
    return sorted(map(str, addresses), key=lambda address: (len(address), address))[:MAX_LISTED]


@dataclass(eq=False)
class Incident:
    id: str
    raised_at: str
    whole: Finding  # the weightiest finding, with the time span and the highest severity of them all
    is_open: bool = True
    closes_at: int = 0
    second_sign: str | None = None
    stray_from: int | None = None  # where a window begins that holds only ordinary traffic before the incident
    # Of an incident that was resumed from its alert. Both already allow for any second sign.
    stored_severity: Severity = "low"
    stored_summary: str | None = None
    addresses: set[str] = field(default_factory=set)  # under which it is filed
    sensors: set[str] = field(default_factory=set)
    scores: dict[str, float] = field(default_factory=dict)
    parties: dict[str, set[str | int]] = field(default_factory=dict)
    unnamed_targets: set[str] = field(default_factory=set)  # for which no finding has given a domain
    series: list[Point] = field(default_factory=list)
    flows: list[SampleFlow] = field(default_factory=list)

    @classmethod
    def of(cls, finding: Finding) -> Self:
        target = finding.dst or finding.network
        identity = (finding.kind, finding.tick, finding.src, target, finding.dst_port, finding.domain)
        digest = hashlib.blake2b(repr(identity).encode(), digest_size=8).hexdigest()
        incident = cls(digest, rfc3339(finding.tick), finding)
        incident.begin(finding)
        return incident

    def begin(self, finding: Finding) -> None:
        """Start, or start again under a better name."""
        self.whole, self.closes_at, self.stored_severity, self.stray_from = finding, 0, "low", None
        self.second_sign, self.scores, self.series, self.flows = None, {}, [], []
        self.parties, self.unnamed_targets = {party: set() for party in PARTIES}, set()
        self.add(finding)

    def add(self, finding: Finding) -> None:
        finding = self._without_strays(finding)
        self.is_open = True
        self.closes_at = max(self.closes_at, finding.tick + finding.quiet_ms)
        self.sensors.update(finding.sensors)
        before = self.whole
        if finding.src_network and before.src and widened(before.src, 32, 64) == finding.src_network:
            finding = replace(finding, src=before.src)
        src_network = before.src_network or finding.src_network
        is_spread = before.network and finding.network and (":" in before.network) == (":" in finding.network)
        # A window that reaches back before the incident holds other traffic too, so it must add much to count.
        is_wider = finding.first < before.first - SLACK_MS
        lead = finding if finding.weight >= before.weight * (CLEARLY_MORE if is_wider else 1) else before
        severity = max(before.severity, finding.severity, key=SEVERITIES.index)
        self.whole = replace(
            lead,
            first=min(before.first, lead.first),
            last=max(before.last, finding.last),
            severity=severity,
            network=around(before.network or "", finding.network or "") if is_spread else lead.network,
            src_network=lead.src_network or (lead.src == before.src == finding.src and src_network) or None,
            is_suspect=before.is_suspect or finding.is_suspect,
            is_tagged=before.is_tagged or finding.is_tagged,
            src_name=_first_name("src", lead, (before, finding)),
            dst_name=_first_name("dst", lead, (before, finding)),
        )
        for detector, score in finding.scores.items():
            self.scores[detector] = max(score, self.scores.get(detector, score))
        if finding.domain:
            self.unnamed_targets.discard(finding.dst or "")
        elif finding.dst and self.is_new_target(finding) and len(self.parties["dst"]) < MAX_PARTIES:
            self.unnamed_targets.add(finding.dst)
        for party, values in self.parties.items():
            if (value := getattr(finding, party)) is not None and len(values) < MAX_PARTIES:
                values.add(value)
        if lead.measures[0].name != before.measures[0].name:
            self.series = []
        if lead.measures[0].name == finding.measures[0].name:
            self._plot(Point(rfc3339(finding.last), finding.measures[0].observed, None))
        if len(self.flows) < MAX_FLOWS:
            self.flows = list(dict.fromkeys([*self.flows, *map(evidence.sample_flow, finding.flows)]))[:MAX_FLOWS]

    def _more_targets(self, finding: Finding) -> float | None:
        """Than the incident has, if it is a window of the same sweep or scan."""
        ours, its = self.whole.measures[0], finding.measures[0]
        is_same = all(getattr(finding, party) == getattr(self.whole, party) for party in ("src", "dst", "dst_port"))
        return its.observed - ours.observed if is_same and ours.name == its.name in TARGETS else None

    def _without_strays(self, finding: Finding) -> Finding:
        """A window begins with the host's first flow to the port, which may be long before the first probe."""
        more, first = self._more_targets(finding), self.whole.first
        if more is None or finding.first >= first - SLACK_MS:
            return finding
        if 0 <= more <= STRAY_TARGETS and finding.last <= self.whole.last + SLACK_MS:
            self.stray_from = finding.first
        if finding.first != self.stray_from:
            return finding
        from oddflow.kinds.detecting import duration  # slow to import, and a server has no use for it

        wide, narrow = (f" in {duration((finding.last - start) / 1000)}" for start in (finding.first, first))
        return replace(finding, first=first, summary=finding.summary.replace(wide, narrow, 1))

    def is_echoed_by(self, finding: Finding) -> bool:
        """Whether ordinary flows have only made a long window show a brief sweep or scan again, after its end."""
        more, whole = self._more_targets(finding), self.whole
        is_over = self.closes_at <= finding.tick and whole.last - whole.first <= BRIEF_MS
        return (
            is_over and more is not None and finding.first <= whole.last and more <= (CLEARLY_MORE - 1) * whole.weight
        )

    def _plot(self, point: Point) -> None:
        if self.series and self.series[-1].time >= point.time:
            if point.observed > self.series[-1].observed:
                self.series[-1] = replace(point, time=self.series[-1].time)
            return
        self.series.append(point)
        if len(self.series) > MAX_POINTS:
            self.series = self.series[::2]

    @property
    def kind(self) -> str:
        return (self.second_sign and kind_named(self.whole.kind).graver_kind) or self.whole.kind

    def is_new_target(self, finding: Finding) -> bool:
        return finding.dst is not None and finding.dst not in self.parties["dst"]

    def is_new_neighbour(self, finding: Finding) -> bool:
        """Whether it brings in other addresses of an IPv6 source's /64."""
        sources = finding.src_network or finding.src or ""
        return ":" in sources and sources != (self.whole.src_network or self.whole.src)

    def overall(self) -> Finding:
        """The whole, with only the parties that all its findings share."""
        named: dict[str, Any] = {party: None for party, values in self.parties.items() if len(values) > 1}
        named |= {"src_network": None} if "src" in named else {}
        domains = sorted(map(str, self.parties["domain"]), key=len)  # only some findings know a name
        if self.unnamed_targets and "dst" in named:  # or a rule for the domain would hide the other targets
            named["domain"] = None
        elif domains and all(domain.endswith(f".{domains[0]}") for domain in domains[1:]):
            named["domain"] = domains[0]
        return replace(self.whole, **named)

    def toward(self, other: Finding) -> Finding:
        """The whole, as between the other's parties where those are among its own."""
        whole = self.whole
        if other.dst != whole.dst and other.dst in self.parties["dst"]:
            whole = replace(whole, dst=other.dst, dst_port=None)
        return replace(whole, src=other.src) if other.src != whole.src and other.src in self.parties["src"] else whole

    def alert(self) -> Alert:
        whole = self.overall()
        many = {party: len(each) for party, each in self.parties.items() if len(each) > 1}
        if whole.domain:
            many.pop("domain", None)
        counts = [f"{count:,}{'+' * (count == MAX_PARTIES)} {PARTIES[party]}" for party, count in many.items()]
        remarks = [f"the incident spans {' and '.join(spans)}"] if (spans := counts["src" in many :]) else []
        is_wider = whole.network and whole.network not in whole.summary
        remarks += [f"other networks in {whole.network} were hit too"] if is_wider else []
        remarks += [f"the host is also behind {self.second_sign}"] if self.second_sign else []
        rank = min(SEVERITIES.index(whole.severity) + bool(self.second_sign), len(SEVERITIES) - 1)
        crowd = f"One of {counts[0]}: " if "src" in many else ""
        if whole.summary == self.stored_summary:
            crowd, remarks = "", []
        return Alert(
            id=self.id,
            kind=self.kind,
            severity=SEVERITIES[max(rank, SEVERITIES.index(self.stored_severity))],
            src=whole.src,
            dst=whole.dst,
            dst_port=whole.dst_port,
            domain=whole.domain,
            status="open" if self.is_open else "closed",
            first_seen=rfc3339(whole.first),
            last_seen=rfc3339(whole.last),
            raised_at=self.raised_at,
            sensors=sorted(self.sensors),
            network=whole.network,
            src_network=whole.src_network,
            src_name=whole.src and whole.src_name,
            dst_name=whole.dst and whole.dst_name,
            sources=[] if whole.src else _listed(self.parties["src"]),
            targets=[] if whole.dst else _listed(self.parties["dst"] | self._sampled_targets()),
            summary=crowd + "; ".join([whole.summary.removesuffix("."), *remarks]) + ".",
            detectors=list(self.scores),
            evidence=Evidence(
                measures=whole.measures,
                series=[replace(point, usual=whole.measures[0].usual) for point in self.series],
                flows=self.flows,
                bpf=evidence.bpf(whole) or evidence.bpf(self.whole),
                technique=kind_named(whole.kind).technique,
                scores=dict(self.scores),
            ),
        )

    def _sampled_targets(self) -> set[str | int]:
        """A finding about many targets names none of them."""
        flows = self.flows if kind_named(self.whole.kind).picks_targets else ()
        return {flow.dst for flow in flows if flow.src in self.parties["src"]}

    @classmethod
    def resumed(cls, alert: Alert) -> Self:
        """The incident behind a stored alert."""
        stored, last = alert.evidence, milliseconds(alert.last_seen)
        kind = kind_named(alert.kind)
        incident = cls.of(
            Finding(
                tick=last,
                kind=alert.kind,
                severity="low" if kind.takes_second_signs else alert.severity,
                first=milliseconds(alert.first_seen),
                last=last,
                scores=stored.scores,
                measures=stored.measures,
                summary=alert.summary,
                weight=0 if kind.from_anomaly_stage else stored.measures[0].observed,
                quiet_ms=RESUMED_QUIET_MS,
                network=alert.network,
                src_network=alert.src_network,
                is_tagged=without_tags(stored.bpf) != stored.bpf,
                src_name=alert.src_name,
                dst_name=alert.dst_name,
                **{party: getattr(alert, party) for party in PARTIES},
            )
        )
        incident.id, incident.raised_at, incident.sensors = alert.id, alert.raised_at, set(alert.sensors)
        incident.stored_severity, incident.stored_summary = alert.severity, alert.summary
        incident.series, incident.flows = list(stored.series), list(stored.flows)
        incident.parties["src"].update(alert.sources)
        if PARTIES["dst"] in alert.summary:  # or else its targets are only those of its sample flows
            incident.parties["dst"].update(alert.targets)
        return incident
