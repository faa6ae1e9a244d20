"""The alerts that hosts have a part in, also as one of many."""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, or_, select

from oddflow.common.alerts import SEVERITIES
from oddflow.console.store import keys, records, search
from oddflow.console.store.schema import alerts, parties

Role = Literal["source", "target"]
COLUMNS: dict[Role, Any] = {"source": alerts.c.src, "target": alerts.c.dst}
MOST_WEIGHED = 5000  # of each severity, the newest, so that a heap of low alerts hides no critical one
IS_UNSETTLED = and_(
    alerts.c.suppressed_by.is_(None), or_(alerts.c.verdict.is_(None), alerts.c.verdict == "acknowledged")
)


class Part(NamedTuple):
    address: str  # or a network, all of whose hosts have this part
    role: Role
    is_one_of_many: bool
    id: str
    kind: str
    severity: int
    last_seen: int


def _has(address: str, role: Role) -> ColumnElement[bool]:
    key = keys.address(address)
    listed = select(parties.c.serial).where(parties.c.address == key, parties.c.role == role)
    return or_(COLUMNS[role] == key, search.overlaps(COLUMNS[role], address), alerts.c.serial.in_(listed))


def incidents(
    connection: Connection, address: str, role: Role, when: search.Filter, most: int
) -> list[records.Document]:
    """The newest first."""
    return _newest(connection, [_has(address, role), *search.conditions(when)], most)


def without_one_target(connection: Connection, when: search.Filter, most: int) -> list[records.Document]:
    """Their targets may be more than they list."""
    return _newest(connection, [alerts.c.dst.is_(None), *search.conditions(when)], most)


def _newest(connection: Connection, conditions: list[ColumnElement[bool]], most: int) -> list[records.Document]:
    query = select(alerts.c.serial).where(*conditions).order_by(alerts.c.first_seen.desc()).limit(most)
    return records.load(connection, connection.scalars(query).all())


def parties_named(connection: Connection, text: str, most: int) -> list[str]:
    """The addresses that alerts have given a name with this in it."""
    found = _newest(connection, search.conditions(search.Filter(name=text, suppressed="show")), most)
    return [
        each[end] for each in found for end in ("src", "dst") if keys.words(text) in keys.words(each[f"{end}_name"])
    ]


def unsettled(connection: Connection, address: str | None = None) -> Iterator[Part]:
    """Of one host, or of all."""
    facts = (alerts.c.id, alerts.c.kind, alerts.c.severity, alerts.c.last_seen)
    among = [or_(*(_has(address, role) for role in COLUMNS))] if address else []
    for severity in range(len(SEVERITIES)):
        query = select(alerts.c.serial, *COLUMNS.values(), *facts).where(
            alerts.c.severity == severity, IS_UNSETTLED, *among
        )
        newest = query.order_by(alerts.c.first_seen.desc()).limit(MOST_WEIGHED)
        found = {row.serial: row for row in connection.execute(newest)}
        for _, src, dst, *rest in found.values():
            for role, key in zip(COLUMNS, (src, dst), strict=True):
                if key and (not address or ip_address(address) in ip_network(keys.party_text(key))):
                    yield Part._make((keys.party_text(key), role, key.startswith(keys.NETWORKS), *rest))
        listed = select(parties).where(
            parties.c.serial.in_(newest.with_only_columns(alerts.c.serial).scalar_subquery())
        )
        listed = listed.where(parties.c.address == keys.address(address)) if address else listed
        for key, role, serial in connection.execute(listed.order_by(parties.c.serial.desc()).limit(MOST_WEIGHED)):
            if serial in found:
                yield Part._make((keys.address_text(key), role, True, *found[serial][3:]))
