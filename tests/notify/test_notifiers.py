import json
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.suppression import Rule
from oddflow.console.notify import courier
from oddflow.console.notify.alertmanager import alertmanager_notifier
from oddflow.console.notify.eve import eve_notifier
from oddflow.console.notify.messages import apprise_notifier
from oddflow.console.store import suppressing
from tests import needs
from tests.serving import client_of, eventually, free_port, served, webhook
from tests.stored import alert, save

PAGE = "http://127.0.0.1:8400"


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.02)


@contextmanager
def running(database, notifier):
    health = Health()
    with courier.delivering([notifier], database, health, patience=lambda: 30):
        yield health


def hook_notifier(hook, pause=0):
    return apprise_notifier("notify-1", f"json://me:hunter2@127.0.0.1:{hook.server_port}/", "medium", PAGE, pause)


def test_eve_gets_what_is_new_loud_and_not_suppressed_once_across_restarts(database, tmp_path):
    path = tmp_path / "eve.json"
    save(database, alert("before it was set up"))
    with database.writing() as connection:
        suppressing.add(connection, Rule(kind="flood", reason="test"))
    with running(database, eve_notifier(path, "medium", PAGE)):
        save(database, alert("scan", dst_port=22), alert("faint", severity="low"), alert("hidden", kind="flood"))
    save(database, alert("scan", seconds=99), alert("while it was down", src=None))
    with running(database, eve_notifier(path, "medium", PAGE)):
        pass
    first, second = map(json.loads, path.read_text().splitlines())
    expected = {"timestamp": "2015-01-22T11:50:00.000000+0000", "event_type": "alert", "proto": "TCP", "dest_port": 22}
    assert first.items() >= expected.items() | {("src_ip", "10.0.0.5"), ("dest_ip", "10.0.0.9")}
    assert (first["alert"]["signature"], first["alert"]["severity"]) == ("oddflow port_scan", 2)
    assert second["oddflow"]["id"] == "while it was down" and "src_ip" not in second


def test_a_dead_notifier_shows_without_its_secret_and_is_retried(database, caplog):
    caplog.set_level("INFO")
    with webhook() as hook, running(database, hook_notifier(hook)) as health, served(database, health) as client:
        hook.status = 500
        save(database, alert())
        assert eventually(lambda: client.get("/readyz").json()["failing"]) == ["notifier notify-1"]
        assert client.get("/readyz").is_success
        assert "hunter2" not in caplog.text + client.get("/status").text + client.get("/metrics").text
        hook.status = 200
        eventually(lambda: not health.failing)
    assert [message["title"] for message in hook.received] == ["oddflow: medium port_scan"]


def test_a_burst_goes_as_one_message_with_the_worst_first_and_wire_text_inert(database):
    domain = "<!channel>@everyone.evil.test"
    with webhook() as hook, running(database, hook_notifier(hook, pause=600)):
        save(database, alert("first"))
        eventually(lambda: hook.received)
        for number in range(30):
            save(database, alert(str(number)))
        save(database, alert("worst", severity="critical", domain=domain, summary=f"A tunnel\nto {domain}."))
        assert len(hook.received) == 1
    _, digest = hook.received
    lines = digest["message"].splitlines()
    assert (digest["title"], len(lines), lines[-1]) == ("oddflow: critical port_scan and 30 more", 11, "And 21 more.")
    assert lines[0].endswith(rf"A tunnel\nto \x3c!channel\x3e\x40everyone[.]evil[.]test. {PAGE}/#/incidents?id=worst")


def test_a_bad_url_is_refused_without_being_shown():
    for make in (
        lambda url: apprise_notifier("n", url, "low", None, 0),
        lambda url: alertmanager_notifier("n", url, "low", None),
    ):
        with pytest.raises(OddflowError) as refusal:
            make("nonsense://hunter2")
        assert "hunter2" not in str(refusal.value)


def test_ongoing_incidents_are_sent_again_so_that_alertmanager_keeps_them(database):
    with webhook() as hook:
        notifier = alertmanager_notifier("am", f"http://127.0.0.1:{hook.server_port}", "medium", None)
        with running(database, replace(notifier, repeat_seconds=0.01, pause_seconds=0)):
            save(database, alert("ended"), alert("ongoing", status="open"))
            eventually(lambda: len(hook.received) > 2)
    sent = [[each["labels"]["incident"] for each in post] for post in hook.received[:3]]
    # In any order, since a repeat can come just before the news.
    assert sorted(sent) == [["ended", "ongoing"], ["ongoing"], ["ongoing"]]


def test_a_real_alertmanager_notifies_even_of_an_incident_that_ended_in_2015(database, tmp_path):
    program, address = needs.program("prometheus-alertmanager"), f"127.0.0.1:{free_port()}"
    with webhook() as hook:
        receiver = {"name": "hook", "webhook_configs": [{"url": f"http://127.0.0.1:{hook.server_port}"}]}
        config = {"route": {"receiver": "hook", "group_wait": "0s"}, "receivers": [receiver]}
        (tmp_path / "am.yml").write_text(json.dumps(config))
        flags = [
            "--config.file=am.yml",
            "--storage.path=.",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
        ]
        with subprocess.Popen([program, *flags], cwd=tmp_path, stderr=subprocess.DEVNULL) as alertmanager:
            try:
                eventually(lambda: client_of(f"http://{address}").get("/-/ready").is_success)
                with running(database, alertmanager_notifier("am", f"http://{address}", "medium", PAGE)):
                    save(database, alert("old"))
                (fired,) = eventually(lambda: hook.received)[0]["alerts"]
            finally:
                alertmanager.terminate()
    assert (fired["status"], fired["labels"]["kind"], fired["annotations"]["src"]) == (
        "firing",
        "port_scan",
        "10.0.0.5",
    )
