"""What each notifier has yet to send. The alerts table is the queue, so a restart loses nothing."""

from sqlalchemy import Connection, insert, select, update

from oddflow.common.alerts import SEVERITIES, Severity
from oddflow.console.store import records
from oddflow.console.store.database import revision
from oddflow.console.store.schema import alerts, deliveries

IDS_PER_QUERY = 1000  # within the database's limit on parameters


def enrol(connection: Connection, notifier: str) -> int:
    """Where a notifier stands. A new one starts from now, and spares its readers the history."""
    stored = connection.scalar(select(deliveries.c.revision).where(deliveries.c.notifier == notifier))
    if stored is None:
        stored = revision(connection)
        connection.execute(insert(deliveries).values(notifier=notifier, revision=stored))
    return int(stored)


def news(connection: Connection, after: int, lowest: Severity, limit: int) -> tuple[list[records.Document], int]:
    """The alerts raised or made worse since a revision, and the revision to carry on from."""
    newest = revision(connection)
    # The + 0 keeps SQLite off those columns' indexes, through which it would read the whole store.
    wanted = (alerts.c.severity + 0 >= SEVERITIES.index(lowest), (alerts.c.suppressed_by + 0).is_(None))
    query = select(alerts.c.serial, alerts.c.raised).where(alerts.c.raised.between(after + 1, newest), *wanted)
    rows = connection.execute(query.order_by(alerts.c.raised).limit(limit)).all()
    return records.load(connection, [row.serial for row in rows]), rows[-1].raised if len(rows) == limit else newest


def ongoing(connection: Connection, lowest: Severity, limit: int) -> list[records.Document]:
    """The worst of the unjudged alerts that have been open ever since they were news."""
    unattended = (
        (alerts.c.verdict + "").is_(None),
        (alerts.c.suppressed_by + 0).is_(None),
        alerts.c.reopened.is_not(True),
    )
    query = select(alerts.c.serial).where(
        alerts.c.status == "open", alerts.c.severity + 0 >= SEVERITIES.index(lowest), *unattended
    )
    worst = query.order_by((alerts.c.severity + 0).desc(), alerts.c.first_seen.desc()).limit(limit)
    return records.load(connection, connection.scalars(worst).all())


def dismissed(connection: Connection, ids: list[str]) -> list[records.Document]:
    """Those of these alerts that are suppressed, resolved or false."""
    is_dismissed = (alerts.c.verdict + "").in_(("resolved", "false")) | (alerts.c.suppressed_by + 0).is_not(None)
    chunks = (ids[start : start + IDS_PER_QUERY] for start in range(0, len(ids), IDS_PER_QUERY))
    return [each for chunk in chunks for each in records.where(connection, alerts.c.id.in_(chunk) & is_dismissed)]


def delivered(connection: Connection, notifier: str, up_to: int) -> None:
    connection.execute(update(deliveries).where(deliveries.c.notifier == notifier).values(revision=up_to))
