"""Finding alerts, a page at a time, in a time that depends little on how many are stored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from sqlalchemy import Boolean, ColumnElement, Connection, and_, func, literal, or_, select, tuple_
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from oddflow.alerts.model import SEVERITIES, Severity, Status, Verdict
from oddflow.alerts.suppression import Domain, Kind, Moment, Network, Port, parse_network
from oddflow.store import keys, records
from oddflow.store.schema import alerts

Condition = ColumnElement[bool]
FEW = 8000  # so few matches are sorted; with more, walking an index in order meets a page of them soon enough


class Filter(BaseModel):
    """An alert must match every part given. A part that is a list may be repeated, and matches any of its values."""

    model_config = ConfigDict(extra="forbid")

    since: Moment | None = Field(default=None, description="Still going at or after this time.")
    until: Moment | None = Field(default=None, description="Begun at or before this time.")
    kind: list[Kind] = Field(default=[], max_length=100)
    severity: list[Severity] = Field(default=[], max_length=100)
    min_severity: Severity | None = None
    status: Status | None = None
    verdict: list[Verdict | Literal["none"]] = Field(default=[], max_length=100)
    address: Network | None = Field(default=None, description="An address or CIDR range, as either party.")
    src: Network | None = None
    dst: Network | None = None
    dst_port: Port | None = None
    domain: Domain | None = Field(default=None, description="This domain and all below it.")
    suppressed: Literal["hide", "show", "only"] | None = Field(
        default=None, description="Hidden by default, unless `verdict` asks for the false ones."
    )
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


class Likely(FunctionElement[bool]):
    """Tells SQLite that most rows pass, so that it does not sort them all. PostgreSQL has statistics for that."""

    type = Boolean()
    inherit_cache = True
    _is_implicitly_boolean = True


@compiles(Likely)
def _plain(element: Likely, compiler: Any, **options: Any) -> str:
    return f"({compiler.process(element.clauses, **options)})"


@compiles(Likely, "sqlite")
def _hinted(element: Likely, compiler: Any, **options: Any) -> str:
    return "likely" + _plain(element, compiler, **options)


def search(connection: Connection, query: Query) -> tuple[list[records.Document], str | None]:
    """One page, and the cursor of the next."""
    position = [alerts.c.severity, alerts.c.first_seen, alerts.c.serial]
    skipped = 0 if query.order == "worst" else 1
    statement = select(*position).where(*_planned(connection, query))
    if query.cursor:
        after = [literal(int(part), alerts.c.first_seen.type) for part in query.cursor.split("_")]
        statement = statement.where(Likely(tuple_(*position[skipped:]) < tuple_(*after[skipped:])))
    statement = statement.order_by(*(column.desc() for column in position[skipped:])).limit(query.limit + 1)
    rows = connection.execute(statement).all()
    cursor = "_".join(map(str, rows[-2])) if len(rows) > query.limit else None
    return records.load(connection, [row.serial for row in rows[: query.limit]]), cursor


def _planned(connection: Connection, wanted: Filter) -> list[Condition]:
    """Lead with the part that the fewest alerts match, if they are few."""
    parts = conditions(wanted)
    leads = [*parts, *([_overlapping(wanted)] if wanted.since and wanted.until else [])]
    fewest, lead = FEW, None
    for each in leads:
        matches = select(alerts.c.serial).where(each).limit(fewest).subquery()
        if (count := connection.execute(select(func.count()).select_from(matches)).scalar_one()) < fewest:
            fewest, lead = count, each
    narrowed = [] if lead is None else [alerts.c.serial.in_(select(alerts.c.serial).where(lead).correlate(None))]
    return [*narrowed, *map(Likely, parts)]


def _overlapping(wanted: Filter) -> Condition:
    """The time range again, as one short index range for each span of durations."""
    assert wanted.since and wanted.until
    since, until = keys.milliseconds(wanted.since), keys.milliseconds(wanted.until)
    starts = ((span, since - (1 << span * keys.SPAN_BITS)) for span in keys.SPANS)
    return or_(*(and_(alerts.c.span == span, alerts.c.first_seen.between(start, until)) for span, start in starts))


def conditions(wanted: Filter) -> list[Condition]:
    parts: list[Condition] = []
    if wanted.since:
        parts.append(alerts.c.last_seen >= keys.milliseconds(wanted.since))
    if wanted.until:
        parts.append(alerts.c.first_seen <= keys.milliseconds(wanted.until))
    if wanted.kind:
        parts.append(alerts.c.kind.in_(wanted.kind))
    if wanted.severity:
        parts.append(alerts.c.severity.in_([SEVERITIES.index(each) for each in wanted.severity]))
    if wanted.min_severity:
        parts.append(alerts.c.severity >= SEVERITIES.index(wanted.min_severity))
    if wanted.status:
        parts.append(alerts.c.status == wanted.status)
    if wanted.verdict:
        parts.append(or_(*(alerts.c.verdict == (None if each == "none" else each) for each in wanted.verdict)))
    if wanted.address:
        parts.append(or_(_inside(alerts.c.src, wanted.address), _inside(alerts.c.dst, wanted.address)))
    if wanted.src:
        parts.append(_inside(alerts.c.src, wanted.src))
    if wanted.dst:
        parts.append(_inside(alerts.c.dst, wanted.dst))
    if wanted.dst_port is not None:
        parts.append(alerts.c.dst_port == wanted.dst_port)
    if wanted.domain:
        parts.append(alerts.c.domain.between(keys.domain(wanted.domain), keys.domain(wanted.domain) + b"\xff"))
    suppressed = wanted.suppressed or ("show" if "false" in wanted.verdict else "hide")
    if suppressed != "show":
        parts.append(alerts.c.suppressed_by > 0 if suppressed == "only" else alerts.c.suppressed_by.is_(None))
    return parts


def _inside(column: ColumnElement[bytes], text: str) -> Condition:
    network = parse_network(text)
    first, last = keys.address(network[0]), keys.address(network[-1])
    return column == first if first == last else column.between(first, last)
