"""How findings bear on each other, by their kinds' rules: which are one incident, explain others, or add to them."""

from oddflow.common.addresses import widened
from oddflow.common.alerts import Finding
from oddflow.kinds import kind_named
from oddflow.kinds.contract import same_source, same_target

Key = tuple[str, ...]

SLACK_MS = 10_000  # the windows of one attack are read up to a short pane apart
RELATED_MS = 1_800_000  # two things that a host begins this close together may have one cause


def key_of(finding: Finding) -> Key:
    """Findings with one key are one incident, for as long as it lasts."""
    match kind_named(finding.kind).merges_by:
        case "victim":
            return finding.kind, widened(finding.network, 16, 48) if finding.network else finding.dst or ""
        case "call":
            return finding.kind, _actor(finding.src or "", finding), finding.domain or finding.dst or ""
        case "pair":
            return finding.kind, *sorted([finding.src or "", finding.domain or finding.dst or ""])
    return (finding.kind, _actor(finding.src, finding)) if finding.src else crowd_key(finding)


def _actor(src: str, finding: Finding) -> str:
    """An IPv6 outsider has its whole /64 to choose from."""
    if not finding.from_outside or ":" not in src:
        return src
    network = widened(src, 32, 64)
    return src if finding.dst and widened(finding.dst, 32, 64) == network else network


def crowd_key(finding: Finding) -> Key:
    """The incident of all who do one thing to one target."""
    return finding.kind, "", "", finding.dst or ""


def everyones_key(finding: Finding) -> Key:
    """The incident of all who do one thing to any target."""
    return finding.kind, "", "", "*"


def is_shared(key: Key) -> bool:
    """Whether it is the key of an incident that any source can join."""
    return key[1:3] == ("", "")


def is_by_victim(finding: Finding) -> bool:
    return kind_named(finding.kind).merges_by == "victim"


def explains(strong: Finding, weak: Finding) -> bool:
    """Whether the weak finding is only another view of the traffic behind the strong one."""
    overlap = weak.first <= strong.last + SLACK_MS and strong.first <= weak.last + SLACK_MS
    if strong.kind == weak.kind or not (overlap or strong.kind == kind_named(weak.kind).graver_kind):
        return False
    if strong.severity == "low" != weak.severity and not kind_named(weak.kind).is_vague:  # or nobody would be told
        return False
    kind = kind_named(strong.kind)
    return kind.explains(strong, weak) or kind_named(weak.kind).is_explained_by(weak, strong, kind)


def second_sign(finding: Finding, other: Finding) -> str | None:
    """What else the same host was doing, if that is related in time or party and makes the finding graver."""
    if not kind_named(finding.kind).takes_second_signs or other.kind == finding.kind:
        return None
    is_witness = kind_named(other.kind).is_witness and other.is_suspect and same_target(finding, other)
    if other.severity == "low" and not is_witness:
        return None
    if kind_named(finding.kind).graver_kind and not finding.is_suspect:  # a taken host still runs its harmless timers
        return None
    is_related = same_target(finding, other) or abs(finding.first - other.first) <= RELATED_MS
    if not kind_named(finding.kind).is_vague:  # what a controlled host does meanwhile is its controller's doing
        is_related |= finding.first <= other.last and other.first <= finding.last + RELATED_MS
    return kind_named(other.kind).as_second_sign if is_related and same_source(finding, other) else None
