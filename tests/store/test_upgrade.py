"""A store of schema 1, brought up to date."""

import re
from pathlib import Path

from sqlalchemy import text

from oddflow.common.suppression import Rule
from oddflow.console.store import runs, suppressing, traffic
from tests.stored import START, alert, ids, save


def reopened_as_schema_1(database):
    with database.writing() as connection:
        for table in ("runs", "own_traffic", "sightings", "parties", "warnings", "blocks", "localities"):
            connection.execute(text(f"DROP TABLE {table}"))
        for column in ("reopened", "names"):
            connection.execute(text(f"ALTER TABLE alerts DROP COLUMN {column}"))
        connection.execute(text("UPDATE alembic_version SET version_num = '1'"))
    return database.__enter__()


def test_rules_that_were_wider_than_their_verdicts_are_narrowed(database):
    save(database, alert("crowd", src=None), alert("next crowd", src=None), alert("insider"))
    save(database, alert("scanner", src="10.0.0.6"), alert("ours", src="10.0.0.7", dst="10.0.0.1"))
    save(database, alert("backup", kind="exfiltration", dst=None), alert("theft", kind="exfiltration"))
    with database.writing() as connection:
        for judged, parts in {
            "crowd": {"kind": "port_scan", "dst": "10.0.0.9"},
            "next crowd": {"kind": "port_scan", "dst": "10.0.0.9"},
            "backup": {"kind": "exfiltration", "src": "10.0.0.5"},
            "scanner": {"kind": "port_scan", "src": "10.0.0.6"},
            None: {"dst": "10.0.0.1"},
        }.items():
            suppressing.add(connection, Rule(**parts, reason="x"), "verdict" if judged else "api", judged)
    assert ids(database) == []
    reopened_as_schema_1(database)
    assert set(ids(database)) == {"insider", "theft"}
    assert save(database, alert("third crowd", src=None))
    with database.reading() as connection:
        found = [(rule.incident, bool(rule.expires), rule.hits) for rule in reversed(suppressing.listed(connection))]
    assert found == [
        ("crowd", True, 1),
        ("next crowd", True, 1),
        ("backup", True, 1),
        (None, False, 1),
        (None, False, 1),
    ]


def test_stored_traffic_counts_as_an_earlier_runs(database):
    with database.writing() as connection:
        traffic.save(connection, {(traffic.LINK, 60_000, START): (1, 1, 1, 1)})
    with reopened_as_schema_1(database).reading() as connection:
        assert runs.spans(connection).tolist() == [[0, START + 60_000, START, START + 60_000]]


def test_no_migration_depends_on_todays_code():
    scripts = list((Path(suppressing.__file__).parent / "migrations/versions").glob("*.py"))
    assert scripts and [each.name for each in scripts if re.search(r"(from|import) oddflow", each.read_text())] == []
