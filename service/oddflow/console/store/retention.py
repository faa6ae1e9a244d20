"""What keeps the store bounded. Age counts from when a row was written, whatever the capture's own dates."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, delete, func, select, true, tuple_

from oddflow.console.store.database import advance, now
from oddflow.console.store.runs import MOST_RUNS
from oddflow.console.store.schema import alerts, documents, parties, runs, sightings, traffic
from oddflow.console.store.sightings import MOST_SIGHTINGS
from oddflow.console.store.traffic import DAY_MS, MOST_ROWS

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
    for step, most in MOST_ROWS.items():
        slots = _doomed(connection, traffic, traffic.c.step == step, cutoff, most).correlate(None)
        deleted += connection.execute(delete(traffic).where(tuple_(*traffic.primary_key).in_(slots))).rowcount
    forgotten = _doomed(connection, runs, true(), cutoff, MOST_RUNS).correlate(None)
    deleted += connection.execute(delete(runs).where(runs.c.id.in_(forgotten))).rowcount
    return deleted + _prune_sightings(connection, cutoff) > 0


def _prune_sightings(connection: Connection, cutoff: int) -> int:
    """What was said only once has a cap of its own, so that a flood of made-up names pushes out no host's past."""
    deleted = 0
    for among in (sightings.c.last == sightings.c.first, sightings.c.last > sightings.c.first):
        doomed = _doomed(connection, sightings, among, cutoff, MOST_SIGHTINGS).correlate(None)
        deleted += connection.execute(delete(sightings).where(tuple_(*sightings.primary_key).in_(doomed))).rowcount
    return deleted


def _doomed(connection: Connection, table: Table, among: ColumnElement[bool], cutoff: int, most: int) -> Select[Any]:
    excess = connection.execute(select(func.count()).select_from(table).where(among)).scalar_one() - most
    oldest = select(*table.primary_key).where(among).order_by(table.c.written)
    if excess > 0:
        return oldest.limit(min(excess, ROWS_PER_DELETE))
    return oldest.where(table.c.written < cutoff).limit(ROWS_PER_DELETE)
