"""Finding alerts, a page at a time, in a time that depends little on how many are stored."""

import operator
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from sqlalchemy import BigInteger, ColumnElement, Connection, Select, and_, literal, or_, select, true, tuple_

from oddflow.common.alerts import SEVERITIES, Severity, Status, Verdict
from oddflow.common.suppression import NO_NUL, Domain, Kind, Moment, Network, Port, parse_network
from oddflow.console.store import keys, records
from oddflow.console.store.schema import alerts

Condition = ColumnElement[bool]
Words = Annotated[str, Field(min_length=1, max_length=253, pattern=NO_NUL)]
POSITION = (alerts.c.severity, alerts.c.first_seen, alerts.c.serial)  # what a cursor holds
FIRST_BUDGET = 1000  # rows that each plan may read in the first round; few, so that the wrong plan costs little
SORTING_COST = 4  # of a row that is looked up and sorted, in rows walked


class Filter(BaseModel):
    """An alert must match every part given. A part that is a list may be repeated, and matches any of its values."""

    model_config = ConfigDict(extra="forbid")

    since: Moment | None = Field(default=None, description="Still going at or after this time.")
    until: Moment | None = Field(default=None, description="Begun at or before this time.")
    kind: list[Kind] = Field(default=[], max_length=50)
    severity: list[Severity] = Field(default=[], max_length=50)
    min_severity: Severity | None = None
    status: Status | None = None
    verdict: list[Verdict | Literal["none"]] = Field(default=[], max_length=50)
    address: Network | None = Field(default=None, description="An address or CIDR range, as either party.")
    src: Network | None = None
    dst: Network | None = None
    dst_port: Port | None = None
    domain: Domain | None = Field(default=None, description="This domain and all below it.")
    name: Words | None = Field(default=None, description="A part of either party's name in any case, or its domain.")
    suppressed: Literal["hide", "show", "only"] | None = Field(
        default=None, description="Hidden by default, unless `verdict` asks for the false ones."
    )
    suppressed_by: int | None = Field(default=None, ge=1, lt=2**31, description="Only what this suppression hides.")
    order: Literal["newest", "worst"] = Field(default="newest", description="By first_seen, or by severity first.")

    @field_validator("kind", "severity", "verdict", mode="before")
    @classmethod
    def _split_at_commas(cls, values: list[str]) -> list[str]:
        return [part.strip().lower() for value in values for part in value.split(",")]


class Query(Filter):
    limit: int = Field(default=100, ge=1, le=1000)
    cursor: Annotated[str, Field(pattern=r"^[0-3]_-?[0-9]{1,16}_[0-9]{1,18}$")] | None = Field(
        default=None, description="`next` of the page before."
    )


def search(connection: Connection, query: Query) -> tuple[list[records.Document], str | None]:
    """One page, and the cursor of the next."""
    parts = conditions(query, with_networks=_has_networks(connection, query))
    shortcuts = [_overlapping(query.since, query.until)] if query.since and query.until else []
    after = [int(part) for part in query.cursor.split("_")] if query.cursor else None
    rows: list[Any] = []
    for severity in range(after[0] if after else len(SEVERITIES) - 1, -1, -1) if query.order == "worst" else [None]:
        level = [] if severity is None else [alerts.c.severity == severity]
        bounds = [alerts.c.first_seen <= keys.moment(query.until)] if query.until else []
        if after and severity in (None, after[0]):
            # First, as SQLite takes the first of two upper bounds.
            bounds.insert(
                0,
                tuple_(alerts.c.first_seen, alerts.c.serial)
                < tuple_(*(literal(each, BigInteger) for each in after[1:])),
            )
        if len(rows) <= query.limit:
            rows += _newest(connection, [*parts, *level], bounds, shortcuts, query.limit + 1 - len(rows))
    cursor = "_".join(map(str, rows[-2])) if len(rows) > query.limit else None
    return records.load(connection, [row.serial for row in rows[: query.limit]]), cursor


def _newest(
    connection: Connection, parts: list[Condition], bounds: list[Condition], shortcuts: list[Condition], count: int
) -> Sequence[Any]:
    """Races two plans on a growing budget of rows, since no planner knows how a filter's matches lie in time.

    One walks back from the newest alert, and wins where matches are dense. The other sorts all that one part
    matches, and wins where those are few.
    """
    equal = [part for part in parts if getattr(part, "operator", None) is operator.eq]
    path = and_(true(), *equal[:1], *bounds)  # one value's entries in an index are in order of time too
    # As a column, the filter leaves the choice of index to the WHERE below.
    judged = select(*POSITION, and_(true(), *parts, *bounds).label("matches"))
    walk = judged.where(path).order_by(alerts.c.first_seen.desc(), alerts.c.serial.desc())

    def matches_among(candidates: Select[Any, Any, Any, Any], most: int) -> Sequence[Any]:
        seen = candidates.limit(most).subquery()
        found = select(seen.c.severity, seen.c.first_seen, seen.c.serial).where(seen.c.matches)
        return connection.execute(found.order_by(seen.c.first_seen.desc(), seen.c.serial.desc()).limit(count)).all()

    to_walk = to_sort = max(FIRST_BUDGET, 2 * count)
    while True:
        for part in (*parts, *shortcuts):
            if _at_most(connection, part, to_sort):
                return matches_among(judged.where(part), to_sort)
        rows = matches_among(walk, to_walk)
        if len(rows) == count or _at_most(connection, path, to_walk):
            return rows
        likely_walk = 2 * to_walk * count // (2 * len(rows) + 1)
        to_walk, to_sort = min(2 * likely_walk, 20 * to_walk), likely_walk // SORTING_COST


def _at_most(connection: Connection, condition: Condition, budget: int) -> bool:
    return connection.execute(select(alerts.c.serial).where(condition).offset(budget).limit(1)).first() is None


def _overlapping(start: datetime, end: datetime) -> Condition:
    """The time range again, as one short index range for each span of durations."""
    since, until = keys.moment(start), keys.moment(end)
    starts = ((span, since - (1 << span * keys.SPAN_BITS)) for span in keys.SPANS)
    return or_(*(and_(alerts.c.span == span, alerts.c.first_seen.between(first, until)) for span, first in starts))


def conditions(wanted: Filter, *, with_networks: bool = True) -> list[Condition]:
    """Those that tend to match the fewest come first. A party that is a network matches any address in it."""
    meets = _meets if with_networks else _inside
    parts: list[Condition] = []
    if wanted.src:
        parts.append(meets(alerts.c.src, wanted.src))
    if wanted.dst:
        parts.append(meets(alerts.c.dst, wanted.dst))
    if wanted.address:
        parts.append(or_(meets(alerts.c.src, wanted.address), meets(alerts.c.dst, wanted.address)))
    if wanted.domain:
        parts.append(alerts.c.domain.between(keys.domain(wanted.domain), keys.domain(wanted.domain) + b"\xff"))
    if wanted.name:
        below = alerts.c.domain.between(keys.domain(wanted.name), keys.domain(wanted.name) + b"\xff")
        parts.append(or_(alerts.c.names.contains(keys.words(wanted.name), autoescape=True), below))
    if wanted.dst_port is not None:
        parts.append(alerts.c.dst_port == wanted.dst_port)
    if wanted.kind:
        parts.append(_one_of(alerts.c.kind, wanted.kind))
    if wanted.severity:
        parts.append(_one_of(alerts.c.severity, map(SEVERITIES.index, wanted.severity)))
    if wanted.min_severity:
        parts.append(alerts.c.severity >= SEVERITIES.index(wanted.min_severity))
    if wanted.verdict:
        parts.append(_one_of(alerts.c.verdict, (None if each == "none" else each for each in wanted.verdict)))
    if wanted.status:
        parts.append(alerts.c.status == wanted.status)
    if wanted.since:
        parts.append(alerts.c.last_seen >= keys.moment(wanted.since))
    if wanted.until:
        parts.append(alerts.c.first_seen <= keys.moment(wanted.until))
    suppressed = wanted.suppressed or ("show" if "false" in wanted.verdict else "hide")
    if wanted.suppressed_by:
        parts.append(alerts.c.suppressed_by == wanted.suppressed_by)
    elif suppressed != "show":
        parts.append(alerts.c.suppressed_by > 0 if suppressed == "only" else alerts.c.suppressed_by.is_(None))
    return parts


def _one_of(column: ColumnElement[Any], values: Iterable[object]) -> Condition:
    return or_(*(column == value for value in values))


def _inside(column: ColumnElement[bytes], text: str) -> Condition:
    network = parse_network(text)
    first, last = keys.address(network[0]), keys.address(network[-1])
    return column == first if first == last else column.between(first, last)


def _meets(column: ColumnElement[bytes], text: str) -> Condition:
    return or_(_inside(column, text), overlaps(column, text))


def overlaps(column: ColumnElement[bytes], text: str) -> Condition:
    """The party is a network within this one, or around it."""
    network = parse_network(text)
    around = [keys.network(network.supernet(new_prefix=length)) for length in range(network.prefixlen)]
    within = column.between(keys.network(network), keys.NETWORKS + keys.address(network[-1]) + b"\xff")
    return or_(within, column.in_(around))


def _has_networks(connection: Connection, wanted: Filter) -> bool:
    """Few filters meet one, and the others are faster without."""
    ends = ((alerts.c.src, wanted.src), (alerts.c.dst, wanted.dst))
    parts = [overlaps(column, text) for column, own in ends for text in (own, wanted.address) if text]
    return any(not _at_most(connection, part, 0) for part in parts)
