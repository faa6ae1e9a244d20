"""What keeps the store bounded. Age counts from when a row was written, whatever the capture's own dates."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, delete, func, select, true, tuple_

from oddflow.common.durations import DAY_MS
from oddflow.console.store.database import advance, now
from oddflow.console.store.runs import MOST_RUNS
from oddflow.console.store.schema import alerts, documents, parties, runs, sightings, traffic, warnings
from oddflow.console.store.sightings import MOST_SIGHTINGS
from oddflow.console.store.traffic import MOST_ROWS
from oddflow.console.store.warnings import MOST_WARNINGS

ROWS_PER_DELETE = 5000  # keeps the transaction short


def prune(connection: Connection, days: float, most_alerts: int) -> bool:
    """Delete some of what is too old or too much. True if there may be more."""
    cutoff = now() - int(days * DAY_MS)
    serials = connection.scalars(_doomed(connection, alerts, true(), cutoff, most_alerts)).all()
    if serials:
        for table in (alerts, documents, parties):
            connection.execute(delete(table).where(table.c.serial.in_(serials)))
        advance(connection)
    deleted = len(serials)
    caps: list[tuple[Table, ColumnElement[bool], int]] = [
        *((traffic, traffic.c.step == step, most) for step, most in MOST_ROWS.items()),
        (runs, true(), MOST_RUNS),
        (warnings, true(), MOST_WARNINGS),
        # What was said only once has a cap of its own, so that a flood of made-up names pushes out no host's past.
        (sightings, sightings.c.last == sightings.c.first, MOST_SIGHTINGS),
        (sightings, sightings.c.last > sightings.c.first, MOST_SIGHTINGS),
    ]
    for table, among, most in caps:
        doomed = _doomed(connection, table, among, cutoff, most).correlate(None)
        deleted += connection.execute(delete(table).where(tuple_(*table.primary_key).in_(doomed))).rowcount
    return deleted > 0


def _doomed(connection: Connection, table: Table, among: ColumnElement[bool], cutoff: int, most: int) -> Select[Any]:
    excess = connection.execute(select(func.count()).select_from(table).where(among)).scalar_one() - most
    oldest = select(*table.primary_key).where(among).order_by(table.c.written)
    if excess > 0:
        return oldest.limit(min(excess, ROWS_PER_DELETE))
    return oldest.where(table.c.written < cutoff).limit(ROWS_PER_DELETE)
