"""After the first few, those who do the same share one rolling incident: outsiders, and what is only for hunting."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

from oddflow.common.alerts import Finding
from oddflow.incidents.incident import Incident
from oddflow.incidents.relations import Key, crowd_key, everyones_key, is_by_victim, key_of
from oddflow.kinds import kind_named

FIRST_FEW = 3  # in a day: outsiders on one target, outsiders who got nowhere, or one host's suspect leads
FIRST_FEW_IN_ALL = 10  # of one kind: outsiders who did get to talk, or hosts with hunting leads


def is_outsiders(finding: Finding) -> bool:
    return finding.from_outside and finding.src is not None and not is_by_victim(finding)


def may_share(finding: Finding) -> bool:
    return not finding.stands_out and (is_outsiders(finding) or _is_lead(finding))


def _is_lead(finding: Finding) -> bool:
    return finding.severity == "low" and finding.src is not None and kind_named(finding.kind).is_vague


def _is_pooled(finding: Finding) -> bool:
    return _is_lead(finding) and not finding.from_outside and kind_named(finding.kind).merges_by != "source"


def own_key(finding: Finding) -> Key:
    """The key of its incident outside any crowd. A host's hunting leads of one kind are one, told by the weightiest."""
    return hosts_key(finding) if _is_pooled(finding) and not finding.is_suspect else key_of(finding)


def hosts_key(finding: Finding) -> Key:
    return finding.kind, finding.src or "", "*"


def place(
    finding: Finding, known: Mapping[Key, Incident], singles: Iterable[Finding], related: Iterable[Finding]
) -> tuple[Key, Finding]:
    """The key of the finding's incident, and the finding as it counts there.

    `singles` are the wholes of those incidents that might have been shared, and are not. `related` are those of its
    parties' incidents.
    """
    if key_of(finding) in known:
        return key_of(finding), finding
    if _is_pooled(finding) and finding.is_suspect:
        suspects = sum(each.is_suspect and hosts_key(each) == hosts_key(finding) for each in related)
        if suspects >= FIRST_FEW:  # no longer suspect there, or one lead's second sign would make all the others graver
            return hosts_key(finding), replace(finding, is_suspect=False)
    if own_key(finding) in known or not may_share(finding):
        return own_key(finding), finding
    peers = [each for each in singles if each.from_outside == finding.from_outside]
    alike = [each for each in peers if each.kind == finding.kind]
    if not finding.from_outside:
        return _among_leads(finding, known, alike), finding
    if finding.got_nowhere and kind_named(finding.kind).is_background:
        in_vain = (*everyones_key(finding), "in vain")
        told = sum(each.got_nowhere and each.severity != "low" for each in peers)
        told += len(known[in_vain].parties["src"]) if in_vain in known else 0
        if finding.severity == "low" or told >= FIRST_FEW:
            return in_vain, replace(finding, severity="low")
        return key_of(finding), finding
    return _among_talkers(finding, known, [each for each in alike if not each.got_nowhere]), finding


def _among_leads(finding: Finding, known: Container[Key], alike: list[Finding]) -> Key:
    everyones = (*everyones_key(finding), "leads")
    return everyones if everyones in known or len(alike) >= FIRST_FEW_IN_ALL else own_key(finding)


def _among_talkers(finding: Finding, known: Container[Key], alike: list[Finding]) -> Key:
    if finding.dst and (crowd_key(finding) in known or sum(each.dst == finding.dst for each in alike) >= FIRST_FEW):
        return crowd_key(finding)
    is_crowded = everyones_key(finding) in known or len(alike) >= FIRST_FEW_IN_ALL
    return everyones_key(finding) if is_crowded and kind_named(finding.kind).is_background else key_of(finding)
