"""Writing alerts. Writing one again, or replaying its capture again, changes nothing."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, insert, select, update

from oddflow.common.alerts import SEVERITIES, Alert, milliseconds
from oddflow.common.suppression import Rule
from oddflow.console.store import keys, suppressing
from oddflow.console.store.database import advance, now, upsert
from oddflow.console.store.schema import alerts, documents, parties

ALERTS_PER_STATEMENT = 500  # keeps a statement within the database's limit on parameters
REOPENING = ("closed", "open")


def save(connection: Connection, changed: Sequence[Alert]) -> list[Alert]:
    """Insert or replace by id. Returns those that are not hidden, and new, worse or beyond their verdict."""
    newest = list({alert.id: alert for alert in changed}.values())
    rules = suppressing.rules(connection) if newest else {}
    chunks = (newest[start : start + ALERTS_PER_STATEMENT] for start in range(0, len(newest), ALERTS_PER_STATEMENT))
    return [alert for chunk in chunks for alert in _save_chunk(connection, chunk, rules)]


def _save_chunk(connection: Connection, changed: list[Alert], rules: dict[int, Rule]) -> list[Alert]:
    known = select(alerts).where(alerts.c.id.in_([alert.id for alert in changed]))
    stored = {row.id: row for row in connection.execute(known)}
    first_revision = advance(connection, len(changed)) - len(changed) + 1
    new: list[dict[str, Any]] = []
    replaced: list[dict[str, Any]] = []
    raised: list[Alert] = []
    involved: list[dict[str, Any]] = []
    hits: Counter[int] = Counter()
    for revision, alert in enumerate(changed, first_revision):
        row, before = columns_of(alert), stored.get(alert.id)
        if before and _is_a_step_back(row, before):
            continue
        rule = next((number for number, rule in rules.items() if rule.hides(alert)), None)
        if before and before.suppressed_by and row["last_seen"] <= before.last_seen:
            rule = before.suppressed_by  # after its rule expires, only new traffic brings an alert out
        if rule and not (before and before.suppressed_by == rule):
            hits[rule] += 1
        same = before and row["severity"] <= before.severity and row["kind"] == before.kind
        outlives_verdict = before and not rule and _outlives_verdict(row, before)
        quiet = same and before and (rule or not before.suppressed_by) and not outlives_verdict
        if not (quiet or rule):
            raised.append(alert)
        row |= {
            "revision": revision,
            "raised": before.raised if before and quiet else revision,
            "suppressed_by": rule,
            "verdict": before.verdict if before and not outlives_verdict else None,
            "reopened": bool(before and quiet and (before.reopened or (before.status, alert.status) == REOPENING)),
            "json": json.dumps(alert.as_json(), separators=(",", ":")),
        }
        if before:
            replaced.append(row | {"key": before.serial})
        else:
            new.append(row | {"serial": revision})
        involved += _parties_of(alert, before.serial if before else revision)
    for table in (alerts, documents):
        names = {*table.c.keys(), "key"}
        for rows, statement in (
            (new, insert(table)),
            (replaced, update(table).where(table.c.serial == bindparam("key"))),
        ):
            if rows:
                connection.execute(statement, [{name: row[name] for name in row.keys() & names} for row in rows])
    if involved:
        connection.execute(upsert(connection, parties).on_conflict_do_nothing(), involved)
    suppressing.count_hits(connection, hits)
    return raised


def _parties_of(alert: Alert, serial: int) -> list[dict[str, Any]]:
    sources = [alert.src] if alert.src and alert.src_network else alert.sources
    roles = (("source", sources), ("target", alert.targets))
    return [{"address": keys.address(each), "role": role, "serial": serial} for role, many in roles for each in many]


def _outlives_verdict(row: dict[str, Any], before: Row[Any]) -> bool:
    """It goes on after it was resolved, or beyond the rule that its `false` verdict made."""
    is_settled = before.verdict == "resolved" or (before.verdict == "false" and before.suppressed_by)
    return bool(is_settled and row["last_seen"] > before.last_seen)


def _is_a_step_back(row: dict[str, Any], before: Row[Any]) -> bool:
    """A second replay of a capture goes through an alert's early states again."""
    if before.status == "open":
        return row["status"] == "open" and bool(row["last_seen"] < before.last_seen)
    return bool((row["last_seen"], row["status"] == "closed") < (before.last_seen, True))


def columns_of(alert: Alert) -> dict[str, Any]:
    first, last = milliseconds(alert.first_seen), milliseconds(alert.last_seen)
    return {
        "id": alert.id,
        "written": now(),
        "kind": alert.kind.lower(),
        "severity": SEVERITIES.index(alert.severity),
        "src": keys.party(alert.src, alert.src_network),
        "dst": keys.party(alert.dst, None if alert.dst else alert.network),
        "dst_port": alert.dst_port,
        "domain": keys.domain(alert.domain) if alert.domain else None,
        "names": keys.words(alert.src_name, alert.dst_name) if alert.src_name or alert.dst_name else None,
        "status": alert.status,
        "first_seen": first,
        "last_seen": last,
        "span": keys.span(last - first),
    }
