"""Alerts to store, and stores to put them in."""

import shutil
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from oddflow.common.alerts import Alert, Evidence, Measure, Point, SampleFlow, Technique, rfc3339
from oddflow.console.store import saving, search
from oddflow.console.store.folder import StateFolder

START = 1_421_927_400_000  # 2015-01-22T11:50:00Z


def alert(id="a", start=0, seconds=10, **changes):
    first, last = rfc3339(START + int(start * 1000)), rfc3339(START + int((start + seconds) * 1000))
    evidence = Evidence(
        measures=[Measure("ports", "ports tried", 900, 2), Measure("refused", "share refused", 0.98, None)],
        series=[Point(first, 40, 2), Point(last, 900, 2)],
        flows=[SampleFlow(first, "10.0.0.5", "10.0.0.9", 40000, 22, 6, "1:LQU9qZlK+B5F3KDmev6m5PMibrg=")],
        bpf="host 10.0.0.5",
        technique=Technique("T1046", "Network Service Discovery"),
        scores={"forest": 0.99},
    )
    fields = {
        "kind": "port_scan",
        "severity": "medium",
        "status": "closed",
        "detectors": ["forest"],
        "src": "10.0.0.5",
        "dst": "10.0.0.9",
        "dst_port": None,
        "domain": None,
        "first_seen": first,
        "last_seen": last,
        "summary": f"Incident {id} happened.",
        "evidence": evidence,
    }
    return Alert(id=id, **fields | changes)


@cache
def _migrated():
    with tempfile.TemporaryDirectory() as path:
        with StateFolder(Path(path)).open_database(create=True):
            pass
        return StateFolder(Path(path)).database.read_bytes()


@contextmanager
def new_database(path=None):
    folder = StateFolder(path or Path(tempfile.mkdtemp()))
    folder.database.write_bytes(_migrated())
    try:
        with folder.open_database(create=False) as database:
            yield database
    finally:
        if not path:
            shutil.rmtree(folder.path)


@pytest.fixture
def database(tmp_path):
    with new_database(tmp_path) as database:
        yield database


def save(database, *alerts):
    with database.writing() as connection:
        return saving.save(connection, alerts)


def ids(database, **filters):
    with database.reading() as connection:
        return [item["id"] for item in search.search(connection, search.Query(**filters))[0]]
