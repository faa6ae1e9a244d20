import sqlite3
from contextlib import closing, contextmanager

import pytest

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.console import recorder
from oddflow.console.store import database as store
from tests.serving import eventually, metric, served
from tests.stored import alert, ids


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(store, "LOCK_WAIT_MS", 20)


@contextmanager
def locked(database):
    with closing(sqlite3.connect(database.name)) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        yield


def test_a_locked_store_shows_holds_nothing_up_and_recovers(database, monkeypatch, caplog):
    monkeypatch.setitem(recorder.MOST_WAITING, "unsaved_alerts", 2)
    health = Health()
    with served(database, health) as client, recorder.Recorder(database, Settings(), health) as writer:
        with locked(database):
            writer.take(FlowBatch(0), [alert("a"), alert("b"), alert("one too many")])
            eventually(lambda: "store" in client.get("/readyz").json()["failing"])
            assert client.get("/readyz").status_code == 503
            assert client.get("/alerts").json()["items"] == []
            assert client.post("/suppressions", json={"kind": "flood", "reason": "x"}).status_code == 503
            assert metric(client, "oddflow_failing", part="store") == 1
            assert metric(client, "oddflow_shed_total", table="unsaved_alerts") == 1
        eventually(lambda: client.get("/readyz").is_success)
        assert sorted(ids(database)) == ["a", "b"]
        assert metric(client, "oddflow_alerts_total", kind="port_scan", severity="medium") == 2
    assert "database is locked" in caplog.text


def test_alerts_that_could_not_be_stored_by_the_end_are_an_error(database):
    with (
        locked(database),
        pytest.raises(OddflowError, match=r"could not be stored.*locked"),
        recorder.Recorder(database, Settings(), Health()) as writer,
    ):
        writer.take(FlowBatch(0), [alert()])
