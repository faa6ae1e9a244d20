"""What replays warned of, which whoever reads their alerts later must know too."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select

from oddflow.common.text import printable
from oddflow.console.store.database import now
from oddflow.console.store.schema import warnings

MOST_WARNINGS = 200  # the newest; more than anyone reads


def replace(connection: Connection, source: str, texts: Sequence[str]) -> None:
    """A capture that is replayed again may have been mended."""
    source, written = printable(source), now()
    connection.execute(delete(warnings).where(warnings.c.source == source))
    rows = [
        {"source": source, "place": place, "text": printable(text), "written": written}
        for place, text in enumerate(texts[:MOST_WARNINGS])
    ]
    if rows:
        connection.execute(insert(warnings), rows)


def listed(connection: Connection) -> list[str]:
    """The latest replay's first."""
    query = select(warnings).order_by(warnings.c.written.desc(), warnings.c.place).limit(MOST_WARNINGS)
    return [f"From the replay of {row.source}: {row.text}" for row in connection.execute(query)]
