"""The suppression that a `false` verdict makes."""

from datetime import UTC, datetime

from pydantic import ValidationError

from oddflow.common.alerts import Alert
from oddflow.common.suppression import PARTS, Rule
from oddflow.kinds import kind_named


def rule_for_false(alert: Alert, note: str) -> Rule | None:
    """What a "false" verdict quiets: that behaviour of that host. A harmless beacon must not excuse the next one."""
    if not (alert.src or alert.dst):
        return None
    kind = kind_named(alert.kind)
    parts = ("kind", "src") if kind.roves and alert.src else PARTS
    expires = datetime.now(UTC) + kind.false_rule_lasts if kind.false_rule_lasts else None
    try:
        return Rule(
            **{name: getattr(alert, name) for name in parts}, reason=note.strip() or "Marked false", expires=expires
        )
    except ValidationError:  # what the wire gave as a domain is none, and a rule without it would be too wide
        return None
