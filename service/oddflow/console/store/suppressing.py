"""Stored suppressions. Each alert carries the id of the one that hides it, which counts it as a hit."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, or_, select, update

from oddflow.common.alerts import rfc3339
from oddflow.common.errors import OddflowError
from oddflow.common.suppression import Rule
from oddflow.console.store import records, search
from oddflow.console.store.database import advance, now
from oddflow.console.store.schema import alerts, suppressions

Origin = Literal["api", "settings", "verdict"]
MOST_RULES = 10_000  # every saved alert is matched against them


class Suppression(Rule):
    id: int
    origin: Origin
    alert_id: str | None = Field(description="The alert whose verdict made it.")
    created: str
    hits: int = Field(description="Alerts that it has hidden.")
    active: bool = Field(description="False once it has expired. What it hid until then stays hidden.")


@lru_cache(maxsize=MOST_RULES)
def _parse(stored: str) -> Rule:
    return Rule.model_validate_json(stored)


def _describe(row: Row[Any]) -> Suppression:
    rule = _parse(row.rule)
    facts = {name: getattr(row, name) for name in ("id", "origin", "alert_id", "hits")}
    return Suppression.model_construct(**dict(rule), **facts, created=rfc3339(row.created), active=not rule.expired())


def listed(connection: Connection) -> list[Suppression]:
    return [_describe(row) for row in connection.execute(select(suppressions).order_by(suppressions.c.id.desc()))]


def by_id(connection: Connection, number: int) -> Suppression | None:
    row = connection.execute(select(suppressions).where(suppressions.c.id == number)).first()
    return _describe(row) if row else None


def rules(connection: Connection) -> dict[int, Rule]:
    query = select(suppressions.c.id, suppressions.c.rule).order_by(suppressions.c.id)
    return {number: _parse(stored) for number, stored in connection.execute(query)}


def add(connection: Connection, rule: Rule, origin: Origin = "api", alert_id: str | None = None) -> int:
    if connection.execute(select(func.count()).select_from(suppressions)).scalar_one() >= MOST_RULES:
        raise OddflowError(f"there are {MOST_RULES:,} suppressions already; undo some, or join them into CIDR ranges")
    stored = rule.model_dump_json(exclude_none=True)
    values = {"rule": stored, "origin": origin, "alert_id": alert_id, "created": now(), "hits": 0}
    number = int(connection.execute(insert(suppressions).values(values).returning(suppressions.c.id)).scalar_one())
    _claim(connection, number, rule, held_by=None)
    advance(connection)
    return number


def remove(connection: Connection, number: int) -> int:
    """Its alerts pass to any other rule that matches them. The rest come back, and are counted."""
    connection.execute(delete(suppressions).where(suppressions.c.id == number))
    for other, rule in rules(connection).items():
        _claim(connection, other, rule, held_by=number)
    advance(connection)
    return connection.execute(
        update(alerts).where(alerts.c.suppressed_by == number).values(suppressed_by=None)
    ).rowcount


def give_reason(connection: Connection, number: int, reason: str) -> None:
    stored = rules(connection)[number].model_copy(update={"reason": reason}).model_dump_json(exclude_none=True)
    connection.execute(update(suppressions).where(suppressions.c.id == number).values(rule=stored))


def from_settings(connection: Connection) -> dict[Rule, int]:
    query = select(suppressions.c.rule, suppressions.c.id).where(suppressions.c.origin == "settings")
    return {_parse(rule): number for rule, number in connection.execute(query)}


def follow_settings(connection: Connection, wanted: Sequence[Rule]) -> None:
    """Make the rules that came from the settings file those that it holds now. Unchanged ones keep their hits."""
    stored = from_settings(connection)
    for rule in stored.keys() - set(wanted):
        remove(connection, stored[rule])
    for rule in dict.fromkeys(wanted):
        if rule not in stored:
            add(connection, rule, "settings")


def count_hits(connection: Connection, hits: Mapping[int, int]) -> None:
    for number, count in hits.items():
        if count:
            more = update(suppressions).where(suppressions.c.id == number).values(hits=suppressions.c.hits + count)
            connection.execute(more)


def _claim(connection: Connection, number: int, rule: Rule, held_by: int | None) -> None:
    if rule.expired():
        return
    parts: dict[str, Any] = rule.parts() | {"kind": [rule.kind.lower()] if rule.kind else []}
    matching = search.conditions(search.Filter.model_construct(**parts, suppressed="show"), with_networks=False)
    matching += [alerts.c.id == rule.incident] if rule.incident else []
    # Most alerts are held by no rule, so the + 0 steers SQLite to the index of one of the rule's parts.
    held = alerts.c.suppressed_by == held_by if held_by else (alerts.c.suppressed_by + 0).is_(None)
    claim = update(alerts).values(suppressed_by=number)
    hits = connection.execute(claim.where(held, *matching)).rowcount
    for alert_id in _on_networks(connection, rule, held):
        hits += connection.execute(claim.where(alerts.c.id == alert_id)).rowcount
    count_hits(connection, {number: hits})


def _on_networks(connection: Connection, rule: Rule, held: ColumnElement[bool]) -> list[str]:
    """The alerts with a network for a party that it hides. It must hold the whole of that network."""
    ends = [
        search.overlaps(column, text) for column, text in ((alerts.c.src, rule.src), (alerts.c.dst, rule.dst)) if text
    ]
    found = records.where(connection, held & or_(*ends)) if ends else []
    return [alert.id for alert in records.to_alerts(found) if rule.hides(alert)]
