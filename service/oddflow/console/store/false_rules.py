"""The suppression that a `false` verdict makes."""

from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from oddflow.common.alerts import Alert
from oddflow.common.suppression import PARTS, Rule
from oddflow.kinds import kind_named

ONE_INCIDENT_LASTS = timedelta(days=1)  # a crowd's incident can roll on for ever, with others in it than were judged


def rule_for_false(alert: Alert, note: str) -> Rule | None:
    """What a "false" verdict quiets: that behaviour of that host. A harmless beacon must not excuse the next one."""
    kind = kind_named(alert.kind)
    roving = ("kind", "src", "dst") if kind.target_matters else ("kind", "src")
    names = roving if kind.roves and alert.src else PARTS
    parts, lasts = {name: getattr(alert, name) for name in names}, kind.false_rule_lasts
    parts["src"] = alert.src_network or alert.src
    # A party that the alert leaves open would match anyone.
    if not alert.src or not (alert.dst or alert.domain or kind.roves or lasts):
        parts["incident"], lasts = alert.id, ONE_INCIDENT_LASTS
    try:
        return Rule(
            **parts, reason=note.strip() or "Marked false", expires=datetime.now(UTC) + lasts if lasts else None
        )
    except ValidationError:  # what the wire gave as a domain is none, and a rule without it would be too wide
        return None
