"""Connections, transactions and the schema's version."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, create_engine, event, inspect, select, text, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from oddflow.errors import OddflowError
from oddflow.store import schema
from oddflow.store.schema import ledger

LOCK_WAIT_MS = 2000
LARGEST_CHECKED_PAGES = 25_000  # 100 MB. A check reads every page, which would hold up the start of a large store.


class StoreError(OddflowError):
    """The database cannot be read or written just now."""


class Database:
    def __init__(self, url: URL) -> None:
        self.name = url.database if url.get_backend_name() == "sqlite" else url.render_as_string(hide_password=True)
        self._engine = create_engine(url, pool_size=3, max_overflow=60, pool_use_lifo=True)
        if self._engine.dialect.name == "sqlite":
            event.listen(self._engine, "connect", _configure_sqlite)
            event.listen(self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))

    def __enter__(self) -> Self:
        try:
            self._bring_up_to_date()
        except BaseException:
            self._engine.dispose()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise StoreError(f"{self.name}: {error.orig}") from error
        except PoolTimeout as error:
            raise StoreError(f"{self.name}: too many requests at once") from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that has the database to itself among writers."""
        with self.reading() as connection:
            advance(connection, 0)
            yield connection

    def _bring_up_to_date(self) -> None:
        with self.reading() as connection:
            tables = inspect(connection).get_table_names()
            if tables and not {"ledger", "alembic_version"} <= set(tables):
                raise OddflowError(f"{self.name} is some other program's database; it was left untouched")
            if connection.dialect.name == "sqlite":
                self._check_pages(connection)
            version = connection.scalar(text("SELECT version_num FROM alembic_version")) if tables else None
            if version != schema.VERSION:
                self._migrate(connection, version)
        if self._engine.dialect.name == "sqlite":
            with self._engine.connect() as connection:  # outside a transaction, and only now: it changes the file
                connection.connection.cursor().execute("PRAGMA journal_mode = WAL")

    def _check_pages(self, connection: Connection) -> None:
        small = connection.scalar(text("PRAGMA page_count")) <= LARGEST_CHECKED_PAGES
        if small and connection.scalar(text("PRAGMA quick_check(1)")) != "ok":
            raise OddflowError(f"{self.name} is damaged, and was left untouched; move it away to start afresh")

    def _migrate(self, connection: Connection, version: str | None) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        if version and version not in {each.revision for each in ScriptDirectory.from_config(config).walk_revisions()}:
            raise OddflowError(f"{self.name} was written by a newer oddflow (schema {version}), and was left untouched")
        command.upgrade(config, "head")


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # the driver's own transactions leave out reads and schema changes
    connection.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_MS}")
    connection.execute("PRAGMA cache_size = -12000")  # kB: a search that sorts comes back to the same pages
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA journal_size_limit = 16000000")


def advance(connection: Connection, count: int = 1) -> int:
    """Take `count` new revisions, and return the last of them."""
    connection.execute(update(ledger).values(revision=ledger.c.revision + count))
    return revision(connection)


def revision(connection: Connection) -> int:
    return int(connection.execute(select(ledger.c.revision)).scalar_one())


def now() -> int:
    return time.time_ns() // 1_000_000
