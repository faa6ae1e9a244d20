"""The order in which findings meet the incidents, for one process and for a cluster alike."""

from collections.abc import Iterable

from oddflow.common.alerts import Finding
from oddflow.incidents.relations import is_by_victim
from oddflow.kinds import kind_named


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """By tick. Within one, named attacks go first, and a flood before the scans that it explains.

    Findings that tie keep their order. They are about one host, and so come from one partition.
    """
    return sorted(findings, key=_turn)


def _turn(finding: Finding) -> tuple[int, bool, bool, str, bool]:
    by_victim = is_by_victim(finding)
    # Of the findings about a victim, only a channel's has a name, and that comes from its source's partition.
    party = finding.domain if by_victim else finding.src
    return finding.tick, kind_named(finding.kind).from_anomaly_stage, not by_victim, party or "", bool(finding.src)
