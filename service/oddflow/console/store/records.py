"""Stored alerts, read back."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, func, select

from oddflow.common.alerts import SEVERITIES, Alert
from oddflow.console.store.schema import alerts, documents

Document = dict[str, Any]  # a StoredAlert as JSON
KEPT_APART = ("verdict", "note", "suppressed_by", "revision")  # in columns, since they change without the document


@dataclass(frozen=True)
class StoredAlert(Alert):
    note: str | None = None
    suppressed_by: int | None = None  # the id of the suppression that hides it
    revision: int = 0  # grows with every change to any alert


@cache
def _adapter() -> TypeAdapter[Alert]:
    return TypeAdapter(Alert)


def to_alerts(found: Sequence[Document]) -> list[Alert]:
    return [_adapter().validate_python(document) for document in found]


def load(connection: Connection, serials: Sequence[int]) -> list[Document]:
    """In the order given. Few enough to be bound as parameters."""
    columns = [alerts.c.serial, documents.c.json, *(alerts.c[name] for name in KEPT_APART)]
    query = select(*columns).where(documents.c.serial == alerts.c.serial, alerts.c.serial.in_(serials))
    found = {
        serial: json.loads(content) | dict(zip(KEPT_APART, values, strict=True))
        for serial, content, *values in connection.execute(query)
    }
    return [found[serial] for serial in serials if serial in found]


def where(connection: Connection, condition: ColumnElement[bool]) -> list[Document]:
    serials = sorted(connection.scalars(select(alerts.c.serial).where(condition)))
    return [each for start in range(0, len(serials), 1000) for each in load(connection, serials[start : start + 1000])]


def by_id(connection: Connection, alert_id: str) -> Document | None:
    return next(iter(where(connection, alerts.c.id == alert_id)), None)


def still_open(connection: Connection) -> list[Document]:
    return where(connection, alerts.c.status == "open")


def changed_after(connection: Connection, revision: int, limit: int) -> list[Document]:
    query = select(alerts.c.serial).where(alerts.c.revision > revision).order_by(alerts.c.revision).limit(limit)
    return load(connection, connection.scalars(query).all())


@dataclass(frozen=True)
class Count:
    kind: str
    severity: str
    status: str
    attention: str  # "new", a verdict, or "suppressed"
    alerts: int


def census(connection: Connection) -> list[Count]:
    columns = [alerts.c[name] for name in ("kind", "severity", "status", "verdict", "suppressed_by")]
    counts: Counter[tuple[str, str, str, str]] = Counter()
    for row in connection.execute(select(*columns, func.count().label("alerts")).group_by(*columns)):
        attention = "suppressed" if row.suppressed_by else row.verdict or "new"
        counts[row.kind, SEVERITIES[row.severity], row.status, attention] += row.alerts
    return [Count(*key, count) for key, count in counts.items()]
