import json
import signal
import socket
import subprocess
import sys

import pytest

from oddflow.cli import COMMANDS, run
from oddflow.engine.engine import Engine
from tests.inputs.logs.samples import CONNECTIONS, zeek_text
from tests.serving import START, Process, eventually, metric, webhook, write_scans


@pytest.fixture
def capture(tmp_path):
    return write_scans(tmp_path / "scans.pcap")


@pytest.fixture
def oddflow(capsys):
    def command(*arguments):
        assert run(list(map(str, arguments))) == 0, capsys.readouterr().err
        return capsys.readouterr()

    return command


def records(printed):
    return [json.loads(line) for line in printed.out.splitlines()]


def test_every_command_has_help(oddflow):
    for name in (name for commands in COMMANDS.values() for name in commands):
        assert f"oddflow {name}" in oddflow(name, "--help").out


def test_a_replay_gives_the_same_alerts_paced_stored_or_repeated(oddflow, capture, tmp_path):
    plain = oddflow("replay", capture, "--json")
    assert [(each["kind"], each["src"], each["status"]) for each in records(plain)] == [
        ("port_scan", "10.9.0.1", "closed"),
        ("port_scan", "10.9.0.2", "closed"),
    ]
    assert "4,000 used, 0 ignored" in plain.err and "warming up" in plain.err
    for more in (["--speed", 2000], ["--state", tmp_path / "state"], ["--state", tmp_path / "state"]):
        assert [each["id"] for each in records(oddflow("replay", capture, "--json", *more))] == [
            each["id"] for each in records(plain)
        ]
    assert oddflow("replay", capture, "--json", "--speed", 2000).out == plain.out
    assert len(records(oddflow("alerts", "--state", tmp_path / "state", "--json"))) == 2


def test_a_plain_replay_imports_nothing_of_the_service_yet_suppresses(capture, tmp_path):
    (tmp_path / "o.toml").write_text('[[suppress]]\nsrc = "10.9.0.1"\nreason = "ours"')
    with (tmp_path / "o.toml").open("a") as settings:
        settings.write('\n[[suppress]]\nkind = "Port scan"\nreason = "misspelt"')
    heavy = {"sqlalchemy", "alembic", "fastapi", "prometheus_client", "apprise", "httpx", "polars", "sklearn", "scapy"}
    script = f"import sys, oddflow.cli; oddflow.cli.run(sys.argv[1:]); sys.exit({heavy} & set(sys.modules) or 0)"
    arguments = ["replay", capture, "--json", "--config", tmp_path / "o.toml"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["src"] == "10.9.0.2" and "1 suppressed" in done.stderr
    assert "Suppression 2 of the settings cannot match" in done.stderr


def test_a_capture_and_a_log_are_replayed_exported_and_cut_together(oddflow, capture, tmp_path):
    probes = [CONNECTIONS[2] | {"ts": START + 100 + port / 100, "id.resp_p": port} for port in range(1, 501)]
    (log := tmp_path / "conn.log").write_text(zeek_text(probes))
    printed = oddflow("replay", log, capture, "--json")
    assert [each["src"] for each in records(printed)] == ["10.9.0.1", "10.0.0.1", "10.9.0.2"]
    assert "4,500 used" in printed.err and "packet contents" in printed.err
    assert len(records(oddflow("flows", tmp_path, "--json"))) == 2500
    cut = ["extract", records(printed)[2]["id"], log, capture, "-o", tmp_path / "cut.pcapng"]
    oddflow("replay", tmp_path, "--state", tmp_path / "state")
    assert "2,000 packets" in oddflow(*cut, "--state", tmp_path / "state").err


def test_a_replay_notifies_every_destination_before_it_exits(oddflow, capture, tmp_path):
    with webhook() as chat, webhook() as alertmanager:
        urls = [
            "--notify",
            f"json://127.0.0.1:{chat.server_port}",
            "--alertmanager",
            f"http://127.0.0.1:{alertmanager.server_port}",
        ]
        oddflow("replay", capture, "--eve-file", tmp_path / "eve.json", *urls)
    for received in (str(chat.received), str(alertmanager.received), (tmp_path / "eve.json").read_text()):
        assert "10.9.0.1" in received and "10.9.0.2" in received


def test_with_no_server_the_terminal_falls_back_on_the_capture_or_the_default_folder(
    oddflow, capture, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ODDFLOW_PORT", str(unanswered.getsockname()[1]))
        first, _ = records(oddflow("replay", capture, "--json"))
        assert "2,000 packets" in oddflow("extract", first["id"], capture, "-o", tmp_path / "cut.pcapng").err
        oddflow("replay", capture, "--state", tmp_path / "oddflow")
        assert first["id"] in oddflow("alerts").out


def test_each_mistake_is_one_clear_line(capsys, capture, tmp_path):
    (tmp_path / "notes.txt").write_text("not a capture\n")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        mistakes = {
            "missing.pcap": ["replay", tmp_path / "missing.pcap"],
            "notes.txt": ["replay", tmp_path / "notes.txt"],
            "is in use": ["replay", capture, "--serve", "--port", busy.getsockname()[1]],
            "no interface named": ["watch", "nothing0", "--state", tmp_path],
            "--speed": ["replay", capture, "--speed", "0"],
            "--sped": ["replay", capture, "--sped", "2"],
            "--retention-days": ["replay", capture, "--retention-days", "soon"],
            "is a file": ["replay", capture, "--state", capture],
            "is an input too": ["replay", capture, "--openmetrics", capture],
            "holds no alerts": ["serve", "--state", tmp_path / "empty", "--port", 0],
            "eve.json": ["replay", capture, "--eve-file", tmp_path / "nowhere/eve.json"],
        }
        for cause, arguments in mistakes.items():
            assert run(list(map(str, arguments))) != 0
            out, err = capsys.readouterr()
            assert (out, len(err.splitlines())) == ("", 1) and cause in err


def test_corrupt_baselines_are_refused_by_name_and_left_untouched(oddflow, capsys, capture, tmp_path):
    oddflow("replay", capture, "--state", tmp_path)
    spoilt = (tmp_path / "baselines.bin").read_bytes()[:-40]
    (tmp_path / "baselines.bin").write_bytes(spoilt)
    assert run(["replay", str(capture), "--state", str(tmp_path)]) == 1
    assert "baselines.bin" in capsys.readouterr().err and (tmp_path / "baselines.bin").read_bytes() == spoilt


def test_triage_from_the_terminal(oddflow, capture, tmp_path, monkeypatch):
    monkeypatch.setenv("ODDFLOW_STATE", str(tmp_path / "state"))
    first, second = (each["id"] for each in records(oddflow("replay", capture, "--json")))
    assert "Observed" in oddflow("alerts", first).out
    assert "[false]" in oddflow("verdict", first, "false", "--note", "ours").out
    assert "1 hit, until" in oddflow("suppress", "--dst", "10.8.0.0/16", "--reason", "lab", "--expires", "2h").out
    assert "No alert matches" in oddflow("alerts").err
    oddflow("suppressions", "--undo", 2)
    assert oddflow("alerts", "--csv", "--src", "10.9.0.0/24").out.splitlines()[1].startswith(second)

    accepted = []
    monkeypatch.setattr(Engine, "accept", lambda _, alert: accepted.append(alert.id))
    for _ in range(2):
        assert [each["id"] for each in records(oddflow("replay", capture, "--json"))] == [second]
    assert accepted == [first]

    oddflow("extract", second, capture, "-o", tmp_path / "cut.pcapng")
    flows = records(oddflow("flows", tmp_path / "cut.pcapng", "--json"))
    assert {flow["src"] for flow in flows} == {"10.9.0.2"} and sum(flow["packets"] for flow in flows) == 2000


def test_the_terminal_presents_the_token_and_a_second_process_is_refused(oddflow, capsys, capture, tmp_path):
    (tmp_path / "token").write_text("correct-horse\n")
    access = ["--token-file", str(tmp_path / "token")]
    with Process("replay", capture, "--serve", "--port", 0, "--state", tmp_path, *access) as process:
        url = process.said(r"Still serving on (\S+)\.")[1]
        assert len(records(oddflow("alerts", "--url", url, "--json", *access))) == 2
        assert run(["alerts", "--url", url]) == 1 and "wants its token" in capsys.readouterr().err
        assert run(["alerts", "--url", url, "--src", "x", *access]) == 1 and "--src: must be" in capsys.readouterr().err
        assert run(["serve", "--state", str(tmp_path), "--port", "0"]) == 1
        assert "another oddflow" in capsys.readouterr().err
        client = process.client(auth=("", "correct-horse"))
        assert metric(client, "oddflow_packets_total") == metric(client, "oddflow_traffic_packets_total") == 4000
        assert "10.9." not in client.get("/metrics").text
        assert process.stop(signal.SIGINT) == 0
        assert "correct-horse" not in process.log()


def test_a_paced_replay_that_is_stopped_counts_only_what_was_due(tmp_path):
    capture = write_scans(tmp_path / "long.pcap", count=1, ports=6000)
    with Process("replay", capture, "--speed", 5) as process:
        process.said("port_scan")
        process.stop(signal.SIGINT)
        assert 0 < int(process.said(r"([\d,]+) used")[1].replace(",", "")) < 12_000


def test_after_a_kill_what_was_served_is_there_and_the_incident_has_no_twin(oddflow, tmp_path):
    capture, state = write_scans(tmp_path / "long.pcap", count=1, ports=6000), tmp_path / "state"
    with Process(
        "replay", capture, "--serve", "--port", 0, "--speed", 5, "--state", state, "--checkpoint-seconds", 0.1
    ) as process:
        client = process.client()
        (served,) = eventually(lambda: client.get("/alerts").json()["items"])
        eventually((state / "baselines.bin").exists)
        process.stop(signal.SIGKILL)
    assert served["status"] == "open"
    whole = capture.read_bytes()
    capture.write_bytes(whole[:24] + whole[24 + (len(whole) - 24) * 3 // 4 :])  # as if it had been down a while
    oddflow("replay", capture, "--state", state)
    (after,) = records(oddflow("alerts", "--state", state, "--json"))
    assert (after["id"], after["first_seen"], after["status"]) == (served["id"], served["first_seen"], "closed")
    assert after["last_seen"] > served["last_seen"]
