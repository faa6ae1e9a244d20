"""One finding for all that a source has lately done."""

from collections.abc import Mapping, Sequence
from typing import Any

from oddflow.common.alerts import Measure, Severity
from oddflow.common.durations import HOUR_MS
from oddflow.kinds.detecting import duration
from oddflow.kinds.lateral_movement import EXPLOITED, KIND
from oddflow.kinds.lateral_movement.judging import MOST_TARGETS, SESSIONS, Deeds
from oddflow.kinds.lateral_movement.signs import HIGH_POINTS, MEDIUM_POINTS, SIGNS, Sign

MOST_PHRASES, MOST_NAMED_TARGETS, MOST_FLOWS = 4, 3, 10
QUIET_MS = 900_000
EXPLOIT_WEIGHT = 1000  # an exploit leads its incident, since what an incident explains goes by its lead


def describe(
    source: str, story: Mapping[str, Deeds], weighed: Mapping[str, tuple[int, list[Sign]]], reached: Sequence[str]
) -> dict[str, Any]:
    """`weighed` has the targets with enough points, and `reached` those of a spread."""
    points = max([*(total for total, _ in weighed.values()), MEDIUM_POINTS * bool(reached)])
    # A target with mere hints is no party to an alert that notifies.
    weighed = {target: each for target, each in weighed.items() if each[0] >= min(points, MEDIUM_POINTS)}
    told = [(sign, story[target][sign]) for target, (_, signs) in weighed.items() for sign in signs]
    told.sort(key=lambda each: -each[0].points)
    sessions = [(sign, deed) for target in reached for sign, deed in story[target].items() if sign in SESSIONS]
    deeds, targets = [deed for _, deed in told + sessions], list(dict.fromkeys([*weighed, *reached]))
    first, last = min(deed.first for deed in deeds), max(deed.last for deed in deeds)

    clauses = []
    if told:
        names = {sign: deed.name for sign, deed in reversed(told)}
        signs = sorted(list(dict.fromkeys(sign for sign, _ in told))[:MOST_PHRASES], key=SIGNS.index)
        signs = [sign for sign in signs if sign.points >= MEDIUM_POINTS] or signs
        phrases = [sign.phrase.format(f" {names[sign]}".rstrip()) for sign in signs]
        clauses.append(f"{_listed(phrases)} on {_hosts(list(weighed))}")
    if set(reached) - set(weighed):
        services = _listed(sorted({SESSIONS[sign] for sign, _ in sessions}))
        clauses.append(f"opened {services} sessions with {_hosts(reached)} in {duration((last - first) / 1000)}")
    if all(deed.is_new_peer and deed.source_known_ms >= HOUR_MS for deed in deeds):
        clauses[-1] += ", which it had not reached in this way before"

    measures = [
        Measure("reached_hosts", "hosts acted on", len(targets), None),
        Measure("movement_points", "weight of the signs on one host, of which 4 notify", points, None),
    ]
    if exploited := sum(any(sign.is_exploit for sign in signs) for _, signs in weighed.values()):
        measures.append(Measure(EXPLOITED, "hosts sent an exploit or a probe for one", exploited, None))
    severity: Severity = "high" if points >= HIGH_POINTS else "medium" if points >= MEDIUM_POINTS else "low"
    weight = sum(total for total, _ in weighed.values()) + len(reached) + EXPLOIT_WEIGHT * exploited
    ports = {deed.port for deed in deeds}
    return {
        "kind": KIND.name,
        "severity": severity,
        "summary": f"{source} {', and '.join(clauses)}.",
        "first": first,
        "last": last,
        "measures": measures,
        "scores": {"signs": float(points)},
        "weight": 0 if severity == "low" else weight,
        "quiet_ms": QUIET_MS,
        "flows": list(dict.fromkeys(deed.flow for deed in deeds))[:MOST_FLOWS],
        "dst": targets[0] if len(targets) == 1 else None,
        "dst_port": ports.pop() if len(ports) == 1 else None,
    }


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _hosts(targets: Sequence[str]) -> str:
    if len(targets) <= MOST_NAMED_TARGETS:
        return _listed(targets)
    return f"{'at least ' * (len(targets) == MOST_TARGETS)}{len(targets)} hosts"
