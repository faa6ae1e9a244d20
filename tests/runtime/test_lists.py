"""Lists from files and from a server on loopback, the search of the history, and SIGHUP."""

import gzip
import json
import logging
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from oddflow.cli import run
from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.settings import load_settings
from oddflow.console.store.records import to_alerts
from oddflow.runtime.lists import Lists
from oddflow.runtime.own_addresses import OwnAddresses
from tests.history.keeping import write_site
from tests.kinds.test_indicator import Contacts, told
from tests.serving import Process, eventually

SECRET = "hunter2"


@pytest.fixture
def feed(monkeypatch):
    """Gives its `answer`: a status, headers, and the pieces of a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers["Authorization"]))
            status, headers, pieces = server.answer if self.path != "/moved" else (200, {}, [b"bad.example"])
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece)
                time.sleep(0.02)

        def log_message(self, *_):
            pass

    monkeypatch.setattr("oddflow.runtime.lists.ROUND_SECONDS", 0.02)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.answer = [], (200, {"Content-Encoding": "gzip"}, [gzip.compress(b"192.0.2.7\n")])
        server.handle_error = lambda *_: None
        server.url = f"http://me:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}.txt?key={SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def lists_of(*places, health=None, is_live=False, **settings):
    settings = load_settings({"indicators": list(map(str, places)), **settings})
    return Lists(settings, health or Health(), threading.Event(), is_live=is_live)


def sizes(lists):
    return {each.name: len(each) for each in lists.current()}


def test_a_url_is_refreshed_and_a_file_is_read_again(feed, tmp_path):
    (file := tmp_path / "our list, new.txt").write_text("bad.example")
    with lists_of(f"{feed.url}#theirs", file, state=tmp_path, indicators_minutes=0.001) as lists:
        assert sizes(lists) == {"theirs": 1, file.name: 1}
        feed.answer = 200, {}, [b"192.0.2.7\n192.0.2.8"]
        file.write_text("a.example\nb.example\nc.example")
        eventually(lambda: sizes(lists) == {"theirs": 2, file.name: 3}, 10)
    assert set(feed.asked) == {(f"/{SECRET}.txt?key={SECRET}", "Basic bWU6aHVudGVyMg==")}


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ((403, {}, []), "answered 403"),
        ((200, {}, [b"<html>Sign in at portal.example</html>"]), "web page"),
        ((200, {}, []), "sent nothing"),
        ((200, {"Content-Encoding": "gzip"}, [gzip.compress(b"\n")]), "sent nothing"),
        ((200, {"Content-Length": "99"}, [b"192.0.2.8\n192.0.2.9\n"]), "broke off"),
        ((200, {}, [b"a.example\n" * 200]), "larger than"),
        ((200, {}, [gzip.compress(b"a.example\n" * 200)]), "larger than"),
        ((200, {}, [b"a.example\n"] * 90), "took over"),
        ((302, {"Location": "http://localhost:{}/moved"}, []), "redirects to another server"),
    ],
    ids=range(9),
)
def test_the_last_good_copy_outlasts_a_bad_answer_and_a_restart(feed, tmp_path, monkeypatch, caplog, answer, why):
    caplog.set_level(logging.INFO, "oddflow")
    with lists_of(feed.url, state=tmp_path):
        pass
    monkeypatch.setattr("oddflow.kinds.indicator.reading.LARGEST_LIST", 1000)
    monkeypatch.setattr("oddflow.runtime.fetching.LONGEST_SECONDS", 0.5 if why == "took over" else 30)
    feed.answer = answer[0], {name: value.format(feed.server_port) for name, value in answer[1].items()}, answer[2]
    with lists_of(feed.url, health=(health := Health()), state=tmp_path) as lists:
        assert sizes(lists) == {"127.0.0.1": 1} and why in health.failing["list 127.0.0.1"]
    assert len(feed.asked) == 2 and SECRET not in caplog.text + str([*tmp_path.rglob("*")])


def test_without_a_copy_a_replay_stops_and_a_live_sensor_tries_again(feed, tmp_path):
    feed.answer = 500, {}, []
    with pytest.raises(OddflowError, match="no earlier copy"), lists_of(feed.url, state=tmp_path):
        pass
    with lists_of(feed.url, is_live=True, state=tmp_path, indicators_minutes=0.001) as lists:
        assert sizes(lists) == {}
        feed.answer = 302, {"Location": "/moved"}, []
        eventually(lambda: sizes(lists), 10)


@pytest.mark.parametrize("place", [f"ftp://me:{SECRET}@localhost/", f"http://me:{SECRET}/@localhost/", "missing.txt"])
def test_a_wrong_place_is_an_error_without_its_secret(place):
    with pytest.raises(OddflowError, match=r"valid URLs|missing\.txt: No such file") as raised, lists_of(place):
        pass
    assert SECRET not in str(raised.value)


def test_the_downloads_of_a_url_that_a_reload_adds_are_oddflows_own_traffic(feed, monkeypatch):
    monkeypatch.setattr("oddflow.runtime.own_addresses.REFRESH_SECONDS", 0.02)
    lists = Lists(settings := load_settings({}), Health(), threading.Event(), is_live=True)
    with OwnAddresses(lists.reaches) as own:
        settings.indicators = load_settings({"indicators": [feed.url]}).indicators
        lists.reload()
        (server,) = eventually(lambda: own.traffic.destinations, 10)
    assert server.is_reached("127.0.0.1", feed.server_port, None) and "127.0.0.1" in own.traffic.sources


def replay(capsys, *arguments):
    assert run(["replay", "--json", *map(str, arguments)]) == 0
    return told(to_alerts([json.loads(line) for line in capsys.readouterr().out.splitlines()]))


def test_the_history_is_searched_once_for_each_new_entry(tmp_path, capsys):
    site, other, listed = Contacts(tmp_path), write_site(tmp_path / "other.pcap"), tmp_path / "list.txt"
    flags = ["--state", tmp_path / "state", "--indicators", listed]
    listed.write_text(site.addresses)
    by_address = {each for each in site.expected if not each[2]}
    assert replay(capsys, site.capture, *flags) == by_address
    listed.write_text(site.addresses + site.names)
    assert replay(capsys, other, *flags) == site.expected - by_address
    (copy := tmp_path / "copy.txt").write_text(site.addresses + site.names)
    assert replay(capsys, other, *flags, "--indicators", copy) == set()


def test_sighup_reloads_rules_and_lists_and_outlasts_a_bad_file(tmp_path):
    config, listed = tmp_path / "oddflow.toml", tmp_path / "list.txt"
    config.write_text("")
    with Process("replay", write_site(tmp_path / "site.pcap"), "--serve", "--port", 0, "--config", config) as process:
        client = process.client()
        process.said("Still serving")
        config.write_text("[[suppress")
        process.popen.send_signal(signal.SIGHUP)
        process.said("reload is failing: .* is not TOML")
        listed.write_text("second.example.net")  # a later question of its flow
        config.write_text(f'indicators = ["{listed}"]\nmax_alerts = 9\n[[suppress]]\nsrc = "10.0.1.9"\nreason = "Ours"')
        process.popen.send_signal(signal.SIGHUP)
        process.said("only after a restart: max_alerts\\.")
        (alert,) = eventually(lambda: client.get("/alerts?kind=indicator").json()["items"])
        assert alert["summary"].startswith("Found in the history: 10.0.0.5 looked up second.example.net")
        assert [each["src"] for each in client.get("/suppressions").json()["items"]] == ["10.0.1.9"]
        assert client.get("/readyz").json()["failing"] == [] and process.stop() == 0
