import os
import re
import socket
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from oddflow.cli import run
from oddflow.common.errors import OddflowError
from oddflow.common.settings import Settings
from oddflow.console.web import stream
from oddflow.console.web.listening import listen
from tests.serving import Process, client_of, eventually, served, sign_in_link, write_scans
from tests.stored import alert, save

TOKEN = "correct-horse-battery"
RULE = {"kind": "flood", "reason": "test"}


def test_serving_beyond_loopback_needs_a_real_token():
    with pytest.raises(OddflowError, match="needs --token-file"):
        listen(Settings(host="0.0.0.0", port=0))
    with pytest.raises(OddflowError, match="8 or more"):
        listen(Settings(host="0.0.0.0", port=0, token=" "))


def test_the_token_guards_all_but_the_health_checks(database):
    with served(database, token=TOKEN) as client:
        paths = client.get("/openapi.json", auth=("anyone", TOKEN)).json()["paths"]
        paths = [*paths, "/", "/docs", "/openapi.json", "/static/app.js"]
        assert {path for path in paths if client.get(path).status_code != 401} == {"/healthz", "/readyz"}
        assert client.post("/suppressions", json=RULE).status_code == 401
        for header in ("Bearer wrong", f"Bearer {TOKEN}x", "Basic !", "Basic YQ", TOKEN, b"Bearer \xff"):
            assert client.get("/metrics", headers={"Authorization": header}).status_code == 401
        assert client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).is_success


def test_on_loopback_foreign_hosts_and_cross_site_writes_are_refused(database):
    with served(database) as client:
        for host, status in {"localhost:1": 200, "[::1]:80": 200, "evil.test": 403, "127.0.0.1.evil.test": 403}.items():
            assert client.get("/alerts", headers={"Host": host}).status_code == status
        origins = ["http://evil.test", "null", "http://127.0.0.1:1"]
        for headers in [*({"Origin": each} for each in origins), {"Sec-Fetch-Site": "same-site"}]:
            assert client.post("/suppressions", json=RULE, headers=headers).status_code == 403
        assert client.get("/suppressions").json()["items"] == []
        assert client.post("/suppressions", json=RULE, headers={"Origin": str(client.base_url)}).status_code == 201
        assert client.post("/suppressions", content=b" " * 100_000).status_code == 413
        json = {"Content-Type": "application/json"}
        for odd in (b"[" * 60_000, b'{"kind": "\\ud800", "reason": "\\ud800"}', b'{"dst_port": NaN}', b"\xff"):
            assert client.post("/suppressions", content=odd, headers=json).status_code in (400, 422)


def test_a_proxy_s_name_is_accepted_only_with_a_token(database):
    for token, status in ((None, 403), (TOKEN, 200)):
        with served(database, token=token, link="https://ids.test/") as client:
            assert client.get("/alerts", headers={"Host": "ids.test"}, auth=("", TOKEN)).status_code == status


def test_with_no_token_set_only_what_shows_no_history_is_open(database, monkeypatch):
    monkeypatch.setattr(stream.router, "routes", list(stream.router.routes))
    stream.router.get("/alerts/new-route")(lambda: "secret")
    save(database, alert("1"))
    with served(database) as signed_in, client_of(signed_in.base_url) as stranger:
        paths = stranger.get("/openapi.json").json()["paths"]
        asked = [(method, path) for path in paths for method in paths[path]] + [("get", "/"), ("get", "/docs")]
        answered = {
            f"{method} {path}"
            for method, path in asked
            if stranger.request(method, re.sub(r"{\w+}", "1", path), params={"follow": False}).status_code != 401
        }
        reads = "/ /docs /alerts /alerts/{id} /alerts/export /alerts/stream /suppressions /suppressions/{id}"
        reads += " /kinds /status /metrics /traffic /healthz /readyz"
        assert answered == {f"get {path}" for path in reads.split()}
        for path in ("/traffic?host=10.0.0.5", "/traffic?%68ost=10.0.0.5", "/hosts", "/alerts/new-route"):
            assert stranger.get(path).status_code == 401
            assert signed_in.get(path).raise_for_status().headers["Cache-Control"] == "no-store"
        assert stranger.get("/static/app.js").is_success


def test_the_folder_s_token_lasts_unless_others_could_read_it_and_the_key_does_not(database, tmp_path):
    def may_write(client, secret):
        return client_of(client.base_url, secret).post("/suppressions", json=RULE).status_code != 401

    with served(database, state=tmp_path) as client:
        token, key = (tmp_path / "token").read_text().strip(), sign_in_link(client).partition("=")[2]
    with served(database, state=tmp_path) as client:
        assert may_write(client, token) and not may_write(client, key)
    (tmp_path / "token").chmod(0o644)
    with served(database, state=tmp_path) as client:
        assert not may_write(client, token) and may_write(client, (tmp_path / "token").read_text().strip())


def test_the_terminal_finds_the_key_and_gives_it_to_no_other_server(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    state, eve = tmp_path / "state", tmp_path / "eve.json"
    capture = write_scans(tmp_path / "scans.pcap")
    with Process("replay", capture, "--serve", "--port", 0, "--state", state, "--eve-file", eve, umask=0) as process:
        client, port = process.client(), process.said(r"Still serving on \S+:(\d+)")[1]
        link, token = sign_in_link(client), (state / "token").read_text().strip()
        assert token not in process.log()
        assert "#/incidents" in eventually(eve.read_text) and "token" not in eve.read_text()
        private = [state, *state.rglob("*"), *(tmp_path / "home/oddflow").iterdir()]
        assert [path for path in private if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)] == []

        suppress = ["suppress", "--kind", "flood", "--reason", "test"]
        assert run([*suppress, "--port", port]) == run([*suppress, "--url", f"http://localhost:{port}/"]) == 0
        assert run(["link"]) == 0 and link in capsys.readouterr().out
        with socket.create_server(("127.0.0.1", 0)) as other, ThreadPoolExecutor() as pool:
            asking = pool.submit(run, [*suppress, "--url", f"http://127.0.0.1:{other.getsockname()[1]}"])
            with other.accept()[0] as connection:
                assert b"authorization" not in connection.recv(65536).lower()
            assert asking.result() == 1

        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user's home"))
        assert run([*suppress, "--port", port]) == 1 and "wants its token" in capsys.readouterr().err
        assert run([*suppress, "--url", str(client.base_url), "--state", str(state)]) == 0
    assert run(["link", "--state", str(state)]) == 1  # the killed server's key is still there
    with Process("serve", "--port", 0, "--state", state) as process:
        process.said("Sign in")
        assert process.stop() == 0
    assert list(state.glob("key-*")) == []


@pytest.mark.parametrize("log", ["private", "public", "journal"])
def test_the_link_stays_out_of_a_log_that_others_read(log):
    with tempfile.NamedTemporaryFile("w+", dir="/tmp") as file:
        os.fchmod(file.fileno(), 0o644 if log == "public" else 0o600)
        facts = os.fstat(file.fileno())
        journal = {"JOURNAL_STREAM": f"{facts.st_dev}:{facts.st_ino}"} if log == "journal" else {}
        program = "import logging; from oddflow.console.web.credentials import announce; "
        program += "logging.basicConfig(level='INFO'); announce('http://127.0.0.1:1', 'the-key', None)"
        subprocess.run([sys.executable, "-c", program], stderr=file, env=os.environ | journal, check=True)
        said = Path(file.name).read_text()
    assert ("the-key" in said, "oddflow link" in said) == (log == "private", log != "private")
