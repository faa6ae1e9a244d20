"""Real servers and real processes, on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.console.web.listening import listen
from oddflow.console.web.server import serving
from oddflow.lab.scenes.scenario import START

ODDFLOW = str(Path(sys.executable).with_name("oddflow"))


def eventually(probe, seconds=120):
    """The probe's first true value. The limit leaves room for a first compilation on a busy machine."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(httpx.TransportError):
            if value := probe():
                return value
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def client_of(url, key=None, **options):
    options |= {"headers": {"Authorization": f"Bearer {key}"}} if key else {}
    return httpx.Client(base_url=url, trust_env=False, timeout=30, verify=False, **options)  # plain HTTP: skip the CAs


def sign_in_link(client):
    """What signs a browser in to this client's server."""
    return f"{client.base_url}/#token={client.headers['Authorization'].removeprefix('Bearer ')}"


@contextmanager
def served(database, health=None, **settings):
    """A client that is signed in, unless a token is given: it is then the test's to present."""
    settings = Settings(**{"port": 0} | settings)
    with (
        listen(settings) as listener,
        serving(listener, settings, database, health or Health(), settings.state) as key,
        client_of(f"http://127.0.0.1:{listener.getsockname()[1]}", key) as client,
    ):
        yield client


def metric(client, name, **labels):
    """The sum of the samples that have these labels."""
    samples = (
        each for family in text_string_to_metric_families(client.get("/metrics").text) for each in family.samples
    )
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


class Process:
    """`oddflow` itself, in a process group of its own."""

    def __init__(self, *arguments, prefix=(), program=ODDFLOW, **options):
        self._files = [tempfile.NamedTemporaryFile(), tempfile.NamedTemporaryFile()]  # noqa: SIM115
        command = [*prefix, program, *map(str, arguments)]
        self.popen = subprocess.Popen(command, stdout=self._files[0], stderr=self._files[1], process_group=0, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()
        for file in self._files:
            file.close()

    def output(self):
        return Path(self._files[0].name).read_text()

    def log(self):
        return Path(self._files[1].name).read_text()

    def said(self, pattern):
        def found():
            running = self.popen.poll() is None
            match = re.search(pattern, self.log())
            assert match or running, self.log()
            return match

        return eventually(found)

    def client(self, **options):
        """Signed in by the printed link, unless it is given `auth`."""
        url = self.said(r"Serving on (\S+)")[1]
        return client_of(url, None if "auth" in options else self.said(r"#token=(\w+)\n")[1], **options)

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(30)


@contextmanager
def webhook():
    """Keeps what is posted to it in `received`. While `status` is not 200, it refuses."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["content-length"])), server.status
            if status == 200:
                server.received.append(json.loads(body))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@cache
def _scans(count, apart, ports):
    from scapy.all import IP, TCP, Ether, raw

    frames = []
    for number in range(count):
        attacker, victim = f"10.9.{number // 200}.{number % 200 + 1}", f"10.8.{number // 200}.{number % 200 + 1}"
        ethernet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
        probe = raw(ethernet / IP(src=attacker, dst=victim) / TCP(sport=40000, flags="S"))
        reset = raw(ethernet / IP(src=victim, dst=attacker) / TCP(dport=40000, flags="RA"))
        for at in range(ports):
            port, moment = (at + 1).to_bytes(2), round((START + number * apart + at * 0.01) * 1e6)
            frames += [(moment, probe[:36] + port + probe[38:]), (moment + 200, reset[:34] + port + reset[36:])]
    header = bytes.fromhex("d4c3b2a1 02000400 00000000 00000000 ffff0000 01000000")
    words = ((*divmod(moment, 10**6), len(frame), len(frame), frame) for moment, frame in sorted(frames))
    return header + b"".join(b"".join(each.to_bytes(4, "little") for each in sizes) + frame for *sizes, frame in words)


def write_scans(path, count=2, apart=200, ports=1000):
    """Blatant port scans at 100 ports a second: 10.9.0.1 against 10.8.0.1, then .2 against .2, and so on."""
    path.write_bytes(_scans(count, apart, ports))
    return path
