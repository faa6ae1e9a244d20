"""The store's own tests, and what only a cluster asks of it, on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.own_traffic import Destination, OwnTraffic
from oddflow.console.notify.courier import Notifier, delivering
from oddflow.console.store import cluster, triage
from oddflow.console.store.database import open_postgresql
from tests.serving import eventually
from tests.store.test_database import test_the_migrations_build_the_declared_schema  # noqa: F401
from tests.store.test_saving import *  # noqa: F403
from tests.store.test_search import *  # noqa: F403
from tests.store.test_upgrade import *  # noqa: F403
from tests.stored import alert, save
from tests.web.test_blocks import test_a_block_is_listed_until_it_expires_or_is_undone, test_nothing_local_is_blocked  # noqa: F401
from tests.web.test_hosts import check_a_store_without_flows


@pytest.fixture
def database(postgresql):
    with open_postgresql(postgresql.new_database()) as database:
        yield database


def test_processes_that_start_together_migrate_once(postgresql):
    url, together = postgresql.new_database(), threading.Barrier(4)

    def start(number):
        together.wait()
        with open_postgresql(url) as database:
            return save(database, alert(str(number)))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(start, range(4)))


def test_a_checkpoint_replaces_only_the_one_that_its_writer_knew(database):
    def replace(known, offset):
        with database.writing() as connection:
            cluster.replace_checkpoint(connection, "flows", 0, known, offset, b"at %d" % offset)

    replace(None, 5)
    replace(5, 9)
    for known in (None, 5):
        with pytest.raises(cluster.Superseded):
            replace(known, 7)
    with database.reading() as connection:
        assert cluster.checkpoint(connection, "flows", 0).content == b"at 9"


def test_members_tell_each_other_their_own_traffic_until_they_fall_silent(database, monkeypatch):
    own = OwnTraffic(frozenset({"10.0.0.1"}), (Destination("kafka.example", 9092, frozenset({"10.0.0.2"})),))
    with database.writing() as connection:
        for _ in range(2):
            cluster.note_own_traffic(connection, own)
        assert cluster.all_own_traffic(connection) == [own]
        monkeypatch.setattr(cluster, "OWN_FOR_MS", -1000)
        cluster.forget_the_silent(connection)
        assert cluster.all_own_traffic(connection) == []


def test_servers_with_one_notifier_send_each_alert_once(database):
    sent = []
    notifier = Notifier("chat", lambda alerts: sent.extend(each.id for each in alerts), "low", "https://chat.example")
    with delivering([notifier, notifier, notifier], database, Health(), lambda: 5):
        for number in range(3):
            save(database, alert(str(number)))
            eventually(lambda number=number: len(sent) > number)
    assert sent == ["0", "1", "2"]


@pytest.mark.parametrize(
    "url", ["postgresql://a:hunter2@{}/missing", "postgres://a@{}/missing?password=hunter2", "hunter2"]
)
def test_a_wrong_database_is_named_without_its_password(postgresql, url):
    with pytest.raises(OddflowError) as refusal, open_postgresql(url.format(f"127.0.0.1:{postgresql.port}")):
        pass
    assert "hunter2" not in str(refusal.value)


def test_hosts_without_flows(database):
    check_a_store_without_flows(database)


def test_a_database_in_sql_ascii_keeps_any_text(postgresql):
    with open_postgresql(postgresql.new_database(encoding="SQL_ASCII")) as database:
        save(database, alert(src_name="東京"))
        with database.writing() as connection:
            stored = triage.judge(connection, "a", "resolved", "geprüft ✓")
    assert (stored["src_name"], stored["note"]) == ("東京", "geprüft ✓")


def test_a_database_that_cannot_hold_every_name_is_refused(postgresql):
    url = postgresql.new_database(encoding="LATIN1")
    with pytest.raises(OddflowError, match=r"is in LATIN1.*--encoding UTF8"), open_postgresql(url):
        pass
