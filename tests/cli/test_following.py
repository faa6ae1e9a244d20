"""`replay --follow` is a live sensor."""

import json
import os
import signal
import threading
import time
from itertools import count

import pytest

from oddflow import wiring
from oddflow.cli import run, terminal
from oddflow.common.settings import Settings
from oddflow.engine.engine import Engine
from tests.inputs.logs.samples import CONNECTIONS, zeek_lines, zeek_text
from tests.serving import Process, eventually, metric


def scan(start, number=1):
    ends = {"id.orig_h": f"10.9.0.{number}", "id.resp_h": f"10.8.0.{number}"}
    return [CONNECTIONS[2] | ends | {"ts": start + port / 100, "id.resp_p": port} for port in range(1, 500)]


@pytest.fixture
def log(tmp_path):
    (tmp_path / "conn.log").write_text(zeek_text(scan(time.time() - 30) + [{"ts": time.time() - 10}] * 15))
    return tmp_path / "conn.log"


def test_a_fault_in_the_engine_ends_a_replay_but_not_a_followed_log(log, monkeypatch):
    step, calls = Engine.step, count()
    monkeypatch.setattr(Engine, "step", lambda engine, batch: step(engine, batch) if next(calls) > 1 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(["replay", str(log)])
    heard = []
    with wiring.detecting(Settings(), wiring.Traffic([log], follow=True), serve=False) as detection:
        detection.run([lambda batch, _: detection.source.stop() if heard else heard.append(batch)])
    assert next(calls) > 2 and detection.status().phase == "finished"


@pytest.mark.parametrize("age", [10, 5000])
def test_it_shows_its_lag_outlasts_bad_text_and_ends_with_each_alerts_final_state(age, log):
    log.write_text(zeek_text(scan(time.time() - age - 20) + [{"ts": time.time() - age}] * 15))
    with Process("replay", log, "--follow", "--serve", "--port", 0, "--json") as process:
        client = process.client()
        eventually(lambda: client.get("/alerts?kind=port_scan").json()["items"])
        assert metric(client, "oddflow_live") == 1 and age < metric(client, "oddflow_lag_seconds") < age + 30
        with log.open("a") as file:
            file.write(zeek_lines([{"id.orig_p": "none"}]))
        eventually(lambda: client.get("/status").json()["sensor"]["warnings"])
        assert client.get("/readyz").is_success

        log.write_text("Dear diary,\n" * 100_000)
        eventually(lambda: client.get("/readyz").json()["failing"] == ["capture"])
        log.write_text(zeek_text([{"ts": time.time()}]))
        eventually(lambda: client.get("/readyz").is_success)
        assert process.stop(signal.SIGINT) == 0
        (alert,) = map(json.loads, process.output().splitlines())
        assert (alert["kind"], alert["status"]) == ("port_scan", "closed") and "is unreadable" in process.log()


def test_the_terminal_holds_only_so_many_alerts_and_still_prints_each_once(log, monkeypatch, capsys):
    start = time.time() - 30_000
    log.write_text(zeek_text([probe for number in range(1, 13) for probe in scan(start + number * 2000, number)]))
    assert run(["replay", str(log), "--json"]) == 0
    expected = capsys.readouterr().out.splitlines()
    held, take, all_seen = [], terminal.Report.take, threading.Event()

    def take_and_count(report, batch, changed):
        take(report, batch, changed)
        held.append(len(report._alerts.by_id))
        if batch.until > (start + 24_000) * 1000 and not all_seen.is_set():
            all_seen.set()
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(terminal, "MOST_HELD_ALERTS", 3)
    monkeypatch.setattr(terminal.Report, "take", take_and_count)
    assert run(["replay", str(log), "--json", "--follow"]) == 0
    printed = capsys.readouterr()
    assert max(held) == 3 and len(expected) == 12 and "12 alerts" in printed.err
    assert sorted(printed.out.splitlines()) == sorted(expected)
