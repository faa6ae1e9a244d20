"""Against a real Alertmanager, which tells a webhook what fires and what is resolved."""

import json
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.suppression import Rule
from oddflow.console.notify import alertmanager
from oddflow.console.store import suppressing, triage
from tests import needs
from tests.notify.test_notifiers import PAGE, brisk, running  # noqa: F401
from tests.serving import client_of, eventually, free_port, webhook
from tests.stored import alert, save


@pytest.fixture(scope="module")
def manager(tmp_path_factory):
    program, address = needs.program("prometheus-alertmanager"), f"127.0.0.1:{free_port()}"
    folder = tmp_path_factory.mktemp("alertmanager")
    with webhook() as hook, client_of(f"http://{address}") as client:
        hooks = [{"url": f"http://127.0.0.1:{hook.server_port}"}]
        routes = [
            {"matchers": ['src="10.6.6.6"'], "receiver": "lab"},
            {"matchers": ['severity="critical"'], "receiver": "pager"},
        ]
        route = {"receiver": "chat", "group_by": ["incident"], "group_wait": "0s", "group_interval": "100ms"}
        receivers = [{"name": name, "webhook_configs": hooks} for name in ("chat", "pager", "lab")]
        (folder / "am.yml").write_text(json.dumps({"route": route | {"routes": routes}, "receivers": receivers}))
        flags = f"--config.file=am.yml --storage.path=. --web.listen-address={address} --cluster.listen-address="
        client.received = hook.received
        with subprocess.Popen([program, *flags.split()], cwd=folder, stderr=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: client.get("/-/ready").is_success)
                yield client
            finally:
                process.terminate()


def told(manager, incident):
    messages = [each for each in manager.received if each["groupLabels"]["incident"] == incident]
    return {(message["receiver"], each["status"]) for message in messages for each in message["alerts"]}


@contextmanager
def sending(database, url):
    notifier = alertmanager.alertmanager_notifier("am", str(url), "medium", PAGE)
    notifier.holder.repeat_seconds = 0.05
    with running(database, replace(notifier, pause_seconds=0)):
        yield


def test_even_an_incident_that_ended_in_2015_fires_and_is_routed_by_its_host(database, manager):
    with sending(database, manager.base_url):
        save(database, alert("old", src="10.6.6.6"))
    assert eventually(lambda: told(manager, "old")) == {("lab", "firing")}


def test_an_incident_that_gets_worse_pages_and_is_resolved_only_at_its_end(database, manager, monkeypatch):
    monkeypatch.setattr(alertmanager, "HOLD_MS", 2500)
    with sending(database, manager.base_url):
        save(database, alert("worse", status="open"))
    with sending(database, manager.base_url):  # a restart, after which only Alertmanager knows the first labels
        save(database, alert("worse", seconds=20, status="open", severity="critical", kind="flood"))
        eventually(lambda: ("pager", "firing") in told(manager, "worse"))
        save(database, grown := alert("worse", seconds=30, status="open", severity="critical", kind="flood", src=None))
        time.sleep(3)
        assert told(manager, "worse") == {("chat", "firing"), ("pager", "firing")}
        assert len(manager.get("/api/v2/alerts", params={"filter": 'incident="worse"'}).json()) == 2
        save(database, replace(grown, status="closed"))
        eventually(lambda: told(manager, "worse") >= {("chat", "resolved"), ("pager", "resolved")}, 20)


@pytest.mark.parametrize("how", ["false", "resolved", "suppressed"])
def test_a_dismissed_incident_is_resolved_at_once(database, manager, how):
    with sending(database, manager.base_url):
        save(database, alert(how), alert(f"not {how}", src="10.0.0.6"))
        eventually(lambda: told(manager, how))
        with database.writing() as connection:
            if how == "suppressed":
                suppressing.add(connection, Rule(src="10.0.0.5", reason="ours"))
            else:
                triage.judge(connection, how, how, None)
        eventually(lambda: ("chat", "resolved") in told(manager, how), 20)
    assert eventually(lambda: told(manager, f"not {how}")) == {("chat", "firing")}


def test_a_refusal_comes_with_its_reason(manager):
    with pytest.raises(OddflowError, match=r"answered 422: .*generatorURL"):
        alertmanager.alertmanager_notifier("am", str(manager.base_url), "low", "no.scheme").send([alert()])
    with pytest.raises(OddflowError, match=r"TLS with .* failed"):
        alertmanager.alertmanager_notifier("am", f"https://{manager.base_url.netloc.decode()}", "low", None).send(
            [alert()]
        )


def test_only_ongoing_incidents_are_sent_again_even_where_only_posts_pass(database):
    with webhook() as hook, sending(database, f"http://127.0.0.1:{hook.server_port}"):
        save(database, alert("ended"), alert("ongoing", status="open"))
        eventually(lambda: len(hook.received) > 2)
    sent = [[each["labels"]["incident"] for each in post] for post in hook.received[:3]]
    # In any order, since a repeat can come just before the news.
    assert sorted(sent) == [["ended", "ongoing"], ["ongoing"], ["ongoing"]]
