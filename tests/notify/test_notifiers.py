import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer

import apprise
import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.settings import load_settings
from oddflow.common.suppression import Rule
from oddflow.console.notify import courier
from oddflow.console.notify.alertmanager import alertmanager_notifier
from oddflow.console.notify.eve import eve_notifier
from oddflow.console.notify.messages import apprise_notifier
from oddflow.console.store import suppressing
from tests import needs
from tests.serving import eventually, served, webhook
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


class Picky(BaseHTTPRequestHandler):
    """Keeps the JSON for which the server's `status_for` gives 200."""

    def do_POST(self):
        posted = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if (status := self.server.status_for(posted)) == 200:
            self.server.received.append(posted)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


class Mailbox(StreamRequestHandler):
    """An SMTP server that has no user `gone`."""

    def handle(self):
        recipients = []
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.lower().startswith(b"rcpt to:<gone@"):
                self.wfile.write(b"550 no such user\r\n")
                continue
            if line.lower().startswith(b"rcpt"):
                recipients.append(line.decode().strip()[9:-1])
            if line.lower().startswith(b"data"):
                self.wfile.write(b"354 go on\r\n")
                list(iter(self.rfile.readline, b".\r\n"))
                self.server.received += recipients
                recipients = []
            self.wfile.write(b"250 ok\r\n")


@contextmanager
def listening(handler, status_for=None, context=None):
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.received, server.status_for, server.address = [], status_for, f"127.0.0.1:{server.server_address[1]}"
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("letters", "listed"), [(10, 10), (400, 4), (5000, 1)])
def test_a_digest_fits_discords_2000_characters(monkeypatch, letters, listed):
    with listening(Picky, lambda posted: 200 if len(posted["content"]) <= 2000 else 400) as discord:
        url = f"discord://{'1' * 18}/{'t' * 64}"
        monkeypatch.setattr(type(apprise.Apprise.instantiate(url)), "notify_url", f"http://{discord.address}")
        notifier = apprise_notifier("n", url, "low", PAGE, 0)
        assert notifier.send([alert(str(number), summary="é" + "x" * letters) for number in range(12)]) is None
    (message,) = (each["content"] for each in discord.received)
    assert message.startswith("oddflow: medium port_scan and 11 more") and message.count("MEDIUM") == listed
    assert message.endswith(f"And {12 - listed} more.") == (listed > 1)


def test_a_message_that_is_refused_for_its_content_blocks_no_other(database):
    with listening(Picky, lambda posted: 400 if "unwelcome" in posted["message"] else 200) as hook:
        with running(database, apprise_notifier("n", f"json://{hook.address}", "low", PAGE, 0)) as health:
            save(database, alert("unwelcome"))
            assert "it answered 400" in eventually(lambda: health.failing.get("notifier n (in part)"))
            save(database, alert("next"))
        assert not health.failing
    notice, following = (each["message"] for each in hook.received)
    assert notice == f"The details were refused. See {PAGE}" and "Incident next" in following


def test_a_service_that_refuses_everything_loses_nothing():
    with listening(Picky, lambda _: 400) as hook, pytest.raises(OddflowError, match="it answered 400"):
        apprise_notifier("n", f"json://{hook.address}", "low", PAGE, 0).send([alert()])


@pytest.mark.parametrize(
    "recipients", ["to=gone@x.test,soc@x.test", "to=soc@x.test,gone@x.test", "to=soc@x.test&cc=gone@x.test"]
)
def test_one_bad_recipient_does_not_make_the_good_one_get_it_again(database, recipients):
    with listening(Mailbox) as mail:
        url = f"mailto://{mail.address}?from=oddflow@x.test&{recipients}"
        with running(database, apprise_notifier("n", url, "low", None, 0)) as health:
            save(database, alert())
            eventually(lambda: health.failing)
    assert mail.received == ["soc@x.test"]
    assert "not every recipient" in health.failing["notifier n (in part)"]


def test_a_certificate_is_called_untrusted_until_its_ca_is_named(tmp_path, monkeypatch):
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=hook -addext subjectAltName=IP:127.0.0.1 -keyout key -out ca"
    subprocess.run([needs.program("openssl"), *request.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca", tmp_path / "key")
    with listening(Picky, lambda _: 200, context) as hook:
        for variable, notifier in {
            "SSL_CERT_FILE": alertmanager_notifier("n", f"https://{hook.address}", "low", None),
            "REQUESTS_CA_BUNDLE": apprise_notifier("n", f"jsons://{hook.address}", "low", None, 0),
        }.items():
            with pytest.raises(OddflowError, match=f"certificate.* is not trusted.*{variable}"):
                notifier.send([alert()])
            monkeypatch.setenv(variable, str(tmp_path / "ca"))
            notifier.send([alert()])
    assert len(hook.received) == 2


@pytest.mark.parametrize("link", ["oddflow.example.org", "localhost:8400", "10.0.0.1:8400/x", "http://", "http://a b"])
def test_a_link_must_be_a_whole_url(link):
    with pytest.raises(OddflowError, match="--link: must be a whole URL"):
        load_settings({"link": link})
