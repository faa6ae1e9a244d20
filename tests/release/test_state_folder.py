"""The state folder and the model of release 2650508, under today's commands."""

import sqlite3
import tarfile
from contextlib import closing

import pytest

from oddflow.console.store.folder import StateFolder
from tests.engine.test_engine import scan
from tests.evaluation.made_up import oddflow
from tests.release.files import FOLDER, json_lines, narrowed
from tests.replaying import new_site, text, written
from tests.serving import Process, eventually, metric, write_scans

ALERTS = json_lines((FOLDER / "alerts.jsonl").read_text())


@pytest.fixture
def state(tmp_path):
    with tarfile.open(FOLDER / "state.tar.xz") as archive:
        (tmp_path / "state").mkdir()
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    return tmp_path / "state"


def printed(*arguments):
    status, out, errors = oddflow(*arguments, "--json")
    assert status == 0, errors
    return json_lines(out)


def test_its_alerts_verdicts_and_notes_are_the_same_before_and_after_a_replay(state, tmp_path):
    listing = ("alerts", "--state", state, "--suppressed", "show")
    assert narrowed(printed(*listing), ALERTS) == ALERTS
    new = {alert["id"] for alert in printed("replay", write_scans(tmp_path / "scans.pcap"), "--state", state)}
    assert len(new) == 2
    assert narrowed([alert for alert in printed(*listing) if alert["id"] not in new], ALERTS) == ALERTS


def test_its_store_is_not_upgraded_under_its_running_sensor(state):
    with StateFolder(state).locked():
        status, _, errors = oddflow("alerts", "--state", state)
    assert status and "another oddflow is using" in errors
    with closing(sqlite3.connect(StateFolder(state).database)) as store:
        assert store.execute("SELECT version_num FROM alembic_version").fetchall() == [("1",)]


def test_its_suppressions_hold_and_its_baselines_are_warm(state, tmp_path):
    capture = write_scans(tmp_path / "scans.pcap", count=1, ports=100)  # one second, too short to learn from
    for _ in ("from the release's file", "from the file that replaced it"):
        with Process("replay", capture, "--state", state, "--serve", "--port", 0) as replay:
            api = replay.client()
            eventually(lambda api=api: metric(api, "oddflow_table_entries", table="source_windows"))
            for stage in ("baselines", "ga-ldof", "proximity"):
                assert metric(api, "oddflow_warm_up_ratio", stage=stage) == 1
            assert metric(api, "oddflow_table_entries", table="baselines") == 164
            assert metric(api, "oddflow_table_entries", table="reference") == 1000
            rules = {(each["src"], each["domain"], each["reason"]) for each in api.get("/suppressions").json()["items"]}
            assert rules == {("192.168.35.153", "ko.test", "ours"), ("2001:db8::/32", None, "lab")}
            assert "dns_tunnel" not in {alert["kind"] for alert in api.get("/alerts").json()["items"]}
            replay.stop()


def test_its_model_names_a_scan(tmp_path):
    site, traffic = new_site()
    scan(site, attacker := traffic.remote(), traffic.local())
    alerts = printed("replay", written(site, tmp_path), "--model", FOLDER / "model.npz")
    found = {(alert["kind"], alert["src"]) for alert in alerts if "flow_forest" in alert["detectors"]}
    assert found == {("port_scan", text(attacker))}
