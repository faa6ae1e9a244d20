"""The page's triage and views, served by a live sensor. The link is quiet, and each test's alerts go into its store."""

import pytest
from sqlalchemy import delete

from oddflow.console.store import schema
from oddflow.console.store.folder import StateFolder
from tests.namespaces import hosts  # noqa: F401
from tests.serving import Process, eventually
from tests.web.test_page_triage import *  # noqa: F403
from tests.web.test_page_views import *  # noqa: F403

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("hosts")  # first, so that the browser starts on the sensor's host


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module")
def sensor(hosts, state):
    with Process("watch", "near", "--filter", "tcp", "--port", 0, "--state", state) as process:
        client = process.client()
        eventually(lambda: client.get("/readyz").is_success)
        yield client


@pytest.fixture
def database(sensor, state):
    with StateFolder(state).open_database(create=False) as database:
        with database.writing() as connection:
            for table in set(schema.metadata.sorted_tables) - {schema.ledger}:
                connection.execute(delete(table))
            connection.exec_driver_sql("DELETE FROM sqlite_sequence")
        yield database


@pytest.fixture
def client(sensor, database):
    return sensor
