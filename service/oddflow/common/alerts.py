"""What detectors report (a Finding) and what users see (an Alert)."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Status = Literal["open", "closed"]
Verdict = Literal["acknowledged", "resolved", "false"]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def rfc3339(time: int) -> str:
    return (EPOCH + timedelta(milliseconds=time)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def milliseconds(time: str) -> int:
    return (datetime.fromisoformat(time) - EPOCH) // timedelta(milliseconds=1)


@dataclass(frozen=True)
class Measure:
    name: str  # a feature in docs/features.md
    label: str  # the same in plain words
    observed: float
    usual: float | None  # None where nothing has been learned to compare with
    usual_from: str | None = None  # where `usual` comes from, if that is not this site


@dataclass(frozen=True)
class SampleFlow:
    time: str
    src: str
    dst: str
    src_port: int
    dst_port: int
    protocol: int
    community_id: str


@dataclass(frozen=True)
class Point:
    time: str
    observed: float
    usual: float | None


@dataclass(frozen=True)
class Technique:
    id: str  # in MITRE ATT&CK
    name: str


@dataclass(frozen=True)
class Evidence:
    measures: list[Measure]  # the most telling first
    series: list[Point]  # the first measure, as the incident went on
    flows: list[SampleFlow]
    bpf: str  # selects the incident's packets
    technique: Technique | None
    scores: dict[str, float]  # by detector


@dataclass(frozen=True)
class Alert:
    """An incident as it stands. A later Alert with the same id replaces it."""

    id: str
    kind: str
    severity: Severity
    src: str | None
    dst: str | None
    dst_port: int | None
    domain: str | None
    status: Status
    first_seen: str
    last_seen: str
    summary: str
    detectors: list[str]
    evidence: Evidence
    verdict: Verdict | None = None
    raised_at: str = ""  # when there was first enough evidence
    sensors: list[str] = field(default_factory=list)  # in a cluster, those that saw it
    network: str | None = None  # the target, where that is a whole network and `dst` is null
    src_network: str | None = None  # the /64 of an outsider that acted from several addresses; `src` is one of them
    src_name: str | None = None  # at the time: its own, or else what it was looked up by. Text from the wire.
    dst_name: str | None = None
    sources: list[str] = field(default_factory=list)  # some of them, where `src` is null because there are many
    targets: list[str] = field(default_factory=list)  # likewise for `dst`

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Finding:
    """One detector's word on one window or flow. Times are milliseconds of packet time."""

    tick: int
    kind: str
    severity: Severity
    first: int
    last: int
    scores: dict[str, float]  # by detector
    measures: list[Measure]
    summary: str
    weight: float  # an incident is described by its weightiest finding
    quiet_ms: int = 120_000  # the silence after which its incident closes
    flows: list[tuple[Any, ...]] = field(default_factory=list)  # values in the order of flows.FLOW_KEY
    src: str | None = None
    dst: str | None = None
    dst_port: int | None = None
    protocol: int | None = None
    from_outside: bool = False  # the source is not on a local network
    to_local: bool = False  # the target is on one
    got_nowhere: bool = False  # hardly any of its flows became a conversation
    is_suspect: bool = False  # more speaks against it than what names it, so a second sign can change its kind
    stands_out: bool = False  # never lost in a crowd
    domain: str | None = None
    sensors: tuple[str, ...] = ()
    network: str | None = None  # the target, where that is a whole network
    src_network: str | None = None  # the /64 of an outsider who changes address; `src` is one of them
    is_tagged: bool = False  # its capture has VLAN tags; set by the engine
    src_name: str | None = None  # set by the engine
    dst_name: str | None = None

    def __post_init__(self) -> None:
        """Here a mistake fails its own detector. Among the incidents it would cost the others' findings."""
        if not self.measures or self.severity not in SEVERITIES:
            raise ValueError(f"a finding of {self.kind} needs a measure, and one of {SEVERITIES} as its severity")
