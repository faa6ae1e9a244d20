"""Connections, transactions and the schema's version."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Table, create_engine, event, func, inspect, make_url, select, text, update
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from oddflow.common.errors import OddflowError
from oddflow.common.own_traffic import Destination
from oddflow.console.store import schema
from oddflow.console.store.schema import ledger

LOCK_WAIT_MS = 2000  # for another writer of SQLite; after that the store counts as failing
MIGRATION_LOCK = 0x0DDF10  # any fixed key: PostgreSQL lets one process at a time upgrade the schema
# So that a dead server is an error within seconds, and not a hang.
POSTGRESQL_DEFAULTS = {"connect_timeout": "5", "tcp_user_timeout": "20000", "keepalives_idle": "10"}
# Whatever the URL or PGCLIENTENCODING say. Left to a server in SQL_ASCII, psycopg would give bytes for text.
POSTGRESQL_FIXED = {"client_encoding": "utf8"}
ENCODINGS_FOR_ALL_TEXT = ("UTF8", "SQL_ASCII")  # the second keeps whatever bytes it is given
POSTGRESQL_PORT = 5432
LARGEST_CHECKED_PAGES = 25_000  # 100 MB. A check reads every page, which would hold up the start of a large store.
log = logging.getLogger(__name__)


class StoreError(OddflowError):
    """The database cannot be read or written just now."""


class Database:
    def __init__(self, url: URL, alone: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        """`alone` is held for a migration, which must not happen under a running sensor of an older release."""
        self._alone = alone
        is_sqlite = url.get_backend_name() == "sqlite"
        # Without the query, which can hold a password too.
        self.name = url.database if is_sqlite else url.set(drivername="postgresql", query={}).render_as_string()
        self.reaches = [Destination(url.host.lower(), url.port or POSTGRESQL_PORT)] if url.host else []
        self._pool = create_engine(url, pool_size=3, max_overflow=60, pool_use_lifo=True, pool_pre_ping=not is_sqlite)
        if is_sqlite:
            event.listen(self._pool, "connect", _configure_sqlite)
            event.listen(self._pool, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))

    def __enter__(self) -> Self:
        try:
            self._bring_up_to_date()
        except BaseException:
            self._pool.dispose()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._pool.begin() as connection:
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

    @contextmanager
    def turn(self, task: str) -> Iterator[bool]:
        """Whether this process may do a task that several share. A state folder has only one process."""
        if self._pool.dialect.name == "sqlite":
            yield True
            return
        with self.reading() as connection:
            yield bool(connection.scalar(select(func.pg_try_advisory_xact_lock(func.hashtext(task)))))

    def _bring_up_to_date(self) -> None:
        with self.reading() as connection:
            if connection.dialect.name == "postgresql":  # workers that start together migrate one at a time
                connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            tables = inspect(connection).get_table_names()
            if tables and not {"ledger", "alembic_version"} <= set(tables):
                raise OddflowError(f"{self.name} is some other program's database; it was left untouched")
            if connection.dialect.name == "sqlite":
                self._check_pages(connection)
            else:
                self._check_encoding(connection, is_new=not tables)
            version = connection.scalar(text("SELECT version_num FROM alembic_version")) if tables else None
            if version != schema.VERSION:
                self._migrate(connection, version)
        if self._pool.dialect.name == "sqlite":
            with self._pool.connect() as connection:  # outside a transaction, and only now: it changes the file
                connection.connection.cursor().execute("PRAGMA journal_mode = WAL")

    def _check_pages(self, connection: Connection) -> None:
        small = connection.scalar(text("PRAGMA page_count")) <= LARGEST_CHECKED_PAGES
        if small and connection.scalar(text("PRAGMA quick_check(1)")) != "ok":
            raise OddflowError(f"{self.name} is damaged, and was left untouched; move it away to start afresh")

    def _check_encoding(self, connection: Connection, is_new: bool) -> None:
        if (encoding := connection.scalar(text("SHOW server_encoding"))) in ENCODINGS_FOR_ALL_TEXT:
            return
        problem = f"{self.name} is in {encoding}, which cannot hold every name and note"
        remedy = "`createdb --encoding UTF8 --locale C --template template0 NAME`"
        if is_new:
            raise OddflowError(f"{problem}; make it with {remedy}")
        log.warning("%s. Move it with pg_dump to a database made by %s.", problem, remedy)

    def _migrate(self, connection: Connection, version: str | None) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        if version and version not in {each.revision for each in ScriptDirectory.from_config(config).walk_revisions()}:
            raise OddflowError(f"{self.name} was written by a newer oddflow (schema {version}), and was left untouched")
        with self._alone():
            command.upgrade(config, "head")


def open_postgresql(address: str) -> Database:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise OddflowError("the database must be a URL like postgresql://USER@HOST/NAME; for SQLite, give --state")
    if not find_spec("psycopg"):
        raise OddflowError("PostgreSQL needs more packages: pip install 'oddflow[cluster]'")
    query = {**POSTGRESQL_DEFAULTS, **url.query, **POSTGRESQL_FIXED}
    return Database(url.set(drivername="postgresql+psycopg", query=query))


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that can take ON CONFLICT."""
    return import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)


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
