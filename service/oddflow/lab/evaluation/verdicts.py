"""The alerts of a state folder, for their verdicts."""

from pathlib import Path

from oddflow.common.alerts import Alert


def stored_alerts(state: Path) -> list[Alert]:
    """Those with no verdict too: their flows must not be taught as benign."""
    from sqlalchemy import true

    from oddflow.console.store import records
    from oddflow.console.store.folder import StateFolder

    with StateFolder(state).open_database(create=False) as database, database.reading() as connection:
        return records.to_alerts(records.where(connection, true()))
