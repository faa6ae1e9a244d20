"""How findings bear on each other: which are one incident, which explain others, and which make others graver."""

from oddflow.common.alerts import Finding

Key = tuple[str, ...]

SLACK_MS = 10_000  # the windows of one attack are read up to a short pane apart
BY_VICTIM = ("flood", "slow_dos")
BY_PAIR = ("beacon", "icmp_tunnel")
VAGUE = ("beacon", "exfiltration", "anomaly")  # innocent often enough that a second sign counts
SECOND_SIGNS = {
    "port_scan": "a port scan",
    "host_sweep": "a host sweep",
    "flood": "a flood",
    "password_guessing": "password guessing",
    "dns_tunnel": "a DNS tunnel",
    "icmp_tunnel": "an ICMP tunnel",
    "exfiltration": "exfiltration",
}


def key_of(finding: Finding) -> Key:
    """Findings with one key are one incident, for as long as it lasts."""
    if finding.kind in BY_VICTIM:
        return finding.kind, finding.dst or ""
    if finding.kind in BY_PAIR:
        return finding.kind, *sorted([finding.src or "", finding.dst or ""])
    return (finding.kind, finding.src) if finding.src else crowd_key(finding)


def crowd_key(finding: Finding) -> Key:
    """The incident of all who do one thing to one target."""
    return finding.kind, "", "", finding.dst or ""


def explains(strong: Finding, weak: Finding) -> bool:
    """Whether the weak finding is only another view of the traffic behind the strong one."""
    if strong.kind == weak.kind or strong.last + SLACK_MS < weak.first or weak.last + SLACK_MS < strong.first:
        return False
    same_src, same_dst = strong.src == weak.src is not None, strong.dst == weak.dst is not None
    if weak.kind == "anomaly":
        from_outside = weak.src is None or weak.from_outside
        return strong.kind != "beacon" and (same_src or (same_dst and (strong.kind in BY_VICTIM or from_outside)))
    if weak.kind == "beacon":
        return same_src and same_dst and strong.dst_port in (None, weak.dst_port) and strong.kind not in VAGUE
    if strong.kind == "port_scan":  # a fast one
        return weak.kind == "flood" and same_src and same_dst and weak.dst_port is None
    if strong.kind == "flood" and weak.kind == "port_scan":  # one of the many senders of a flood at random ports
        return same_dst and strong.src is None and strong.dst_port is None
    return False


def second_sign(finding: Finding, other: Finding) -> str | None:
    """What else the same host was doing, if that makes a vague finding graver."""
    if finding.kind not in VAGUE or other.kind == finding.kind or other.severity == "low":
        return None
    return SECOND_SIGNS.get(other.kind) if finding.src and other.src == finding.src else None
