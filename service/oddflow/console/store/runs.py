"""The time that earlier runs have counted, which tells the next file's traffic from the same file's, replayed."""

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from oddflow.console.store.database import now, upsert
from oddflow.console.store.schema import runs

MOST_RUNS = 100_000  # a year of five-minute files; a forgotten one counts twice if it is replayed
EDGES = ("first_from", "first_to", "last_from", "last_to")
Span = tuple[int, ...]  # in the order of EDGES


def spans(connection: Connection) -> NDArray[np.int64]:
    found = connection.execute(select(*(runs.c[edge] for edge in EDGES)).distinct())
    return np.array([tuple(row) for row in found], np.int64).reshape(-1, len(EDGES))


def note(connection: Connection, run: str, span: Span) -> None:
    values = dict(zip(EDGES, span, strict=True), written=now())
    statement = upsert(connection, runs).values(id=run, **values)
    connection.execute(statement.on_conflict_do_update(index_elements=runs.primary_key, set_=values))
