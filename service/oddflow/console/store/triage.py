"""The analyst's verdicts, and what follows from them."""

from sqlalchemy import Connection, select, update

from oddflow.common.alerts import Alert, Verdict
from oddflow.console.store import records, suppressing
from oddflow.console.store.database import advance, now
from oddflow.console.store.false_rules import rule_for_false
from oddflow.console.store.schema import alerts, suppressions


def judge(connection: Connection, alert_id: str, verdict: Verdict | None, note: str | None) -> records.Document | None:
    """None if there is no such alert. Taking back "false" takes back its suppression."""
    if (document := records.by_id(connection, alert_id)) is None:
        return None
    note = (document["note"] or "") if note is None else note
    for number in connection.scalars(select(suppressions.c.id).where(suppressions.c.alert_id == alert_id)).all():
        suppressing.remove(connection, number)
    if verdict == "false" and (rule := rule_for_false(records.to_alerts([document])[0], note)):
        suppressing.add(connection, rule, "verdict", alert_id)
    change = {"verdict": verdict, "note": note or None, "to_learn": verdict == "false" or None, "written": now()}
    connection.execute(update(alerts).where(alerts.c.id == alert_id).values(revision=advance(connection), **change))
    return records.by_id(connection, alert_id)


def to_learn(connection: Connection) -> list[Alert]:
    return records.to_alerts(records.where(connection, alerts.c.to_learn == True))  # noqa: E712


def mark_learned(connection: Connection, alert_ids: set[str]) -> None:
    for alert_id in alert_ids:
        connection.execute(update(alerts).where(alerts.c.id == alert_id).values(to_learn=None))
