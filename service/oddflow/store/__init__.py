"""Alerts, suppressions and traffic in a database, through SQLAlchemy Core that SQLite and PostgreSQL both run."""

from pathlib import Path

from oddflow.alerts.model import Alert


def judged_alerts(state: Path) -> list[Alert]:
    """The alerts in a state folder that an analyst gave a verdict on."""
    from oddflow.store import triage
    from oddflow.store.folder import StateFolder

    with StateFolder(state).open_database(create=False) as database, database.reading() as connection:
        return triage.judged(connection)
