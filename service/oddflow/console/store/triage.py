"""The analyst's verdicts, and what follows from them."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select, update

from oddflow.common.alerts import Alert, Verdict
from oddflow.common.errors import OddflowError
from oddflow.common.suppression import LONGEST_NOTE
from oddflow.console.store import records, suppressing
from oddflow.console.store.database import advance, now
from oddflow.console.store.false_rules import rule_for_false
from oddflow.console.store.schema import alerts, suppressions


@dataclass(frozen=True)
class Removal:
    back: int  # alerts that show again
    still_hidden: int  # by other suppressions
    verdict_taken_back: bool  # the `false` that made it


def judge(connection: Connection, alert_id: str, verdict: Verdict | None, note: str | None) -> records.Document | None:
    """None if there is no such alert. Taking back "false" takes back its suppression."""
    if (document := records.by_id(connection, alert_id)) is None:
        return None
    note = (document["note"] or "") if note is None else note
    for number in _rules_of(connection, alert_id):
        suppressing.remove(connection, number)
    if verdict == "false" and (rule := rule_for_false(records.to_alerts([document])[0], note)):
        suppressing.add(connection, rule, "verdict", alert_id)
    return _change(connection, alert_id, verdict=verdict, note=note or None, to_learn=verdict == "false" or None)


def also_hidden(connection: Connection, alert_id: str) -> int:
    """The other alerts that the suppression of its verdict hides."""
    hidden = alerts.c.suppressed_by.in_(_rules_of(connection, alert_id))
    return connection.execute(select(func.count()).where(hidden, alerts.c.id != alert_id)).scalar_one()


def annotate(connection: Connection, alert_id: str, note: str, was: str | None) -> records.Document | None:
    """`was` is the note that the writer edited. If someone else has changed it since, both texts are kept."""
    if (document := records.by_id(connection, alert_id)) is None:
        return None
    stored = document["note"] or ""
    if was is not None and stored not in (was, note):
        added = note.removeprefix(was).strip()
        note = stored if added in stored.splitlines() else f"{stored}\n{added}".strip()
        if len(note) > LONGEST_NOTE:
            raise OddflowError(f"with what someone else wrote meanwhile, the note is over {LONGEST_NOTE:,} characters")
    if note.strip():
        for number in _rules_of(connection, alert_id):
            suppressing.give_reason(connection, number, note.strip())
    return _change(connection, alert_id, note=note or None)


def withdraw(connection: Connection, rule: suppressing.Suppression) -> Removal:
    """Remove a suppression. The `false` verdict that made it goes too, or its alert would stay out of sight."""
    held = connection.execute(select(func.count()).where(alerts.c.suppressed_by == rule.id)).scalar_one()
    judged = records.by_id(connection, rule.alert_id) if rule.alert_id else None
    back = suppressing.remove(connection, rule.id)
    if not judged or judged["verdict"] != "false":
        return Removal(back, held - back, verdict_taken_back=False)
    _change(connection, judged["id"], verdict=None, to_learn=None)
    return Removal(back, held - back, verdict_taken_back=True)


def _rules_of(connection: Connection, alert_id: str) -> list[int]:
    return list(connection.scalars(select(suppressions.c.id).where(suppressions.c.alert_id == alert_id)))


def _change(connection: Connection, alert_id: str, **values: object) -> records.Document | None:
    changed = update(alerts).where(alerts.c.id == alert_id)
    connection.execute(changed.values(revision=advance(connection), written=now(), **values))
    return records.by_id(connection, alert_id)


def to_learn(connection: Connection) -> list[Alert]:
    return records.to_alerts(records.where(connection, alerts.c.to_learn == True))  # noqa: E712


def mark_learned(connection: Connection, alert_ids: set[str]) -> None:
    for alert_id in alert_ids:
        connection.execute(update(alerts).where(alerts.c.id == alert_id).values(to_learn=None))
