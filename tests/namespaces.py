"""Two test hosts in network namespaces of their own, joined by one veth pair."""

import ctypes
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests import needs

NEW_NETWORK = 0x40000000
THIS_HOST = Path("/proc/thread-self/ns/net")
TARGET, SCANNER = "10.77.0.1", "10.77.0.2"
_libc = ctypes.CDLL(None, use_errno=True)


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def _returning():
    with THIS_HOST.open() as before:
        try:
            yield
        finally:
            _libc.setns(before.fileno(), NEW_NETWORK)


def _new_host():
    if _libc.unshare(NEW_NETWORK):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    ip("link set lo up")
    return THIS_HOST.open()


class Hosts:
    """This thread, and what it starts, is on the target. Its end of the link is `near`."""

    def __init__(self, scanner, target):
        self._scanner, self._target = scanner, target

    @contextmanager
    def on_scanner(self):
        with _returning():
            if _libc.setns(self._scanner.fileno(), NEW_NETWORK):
                raise OSError(ctypes.get_errno(), "cannot enter the scanner's namespace")
            yield

    def connect(self):
        with self.on_scanner():
            ip(f"link add far type veth peer name near netns /proc/{os.getpid()}/fd/{self._target.fileno()}")
            ip(f"address add {SCANNER}/24 dev far")
            ip("link set far up")
        ip(f"address add {TARGET}/24 dev near")
        ip("link set near up")

    def send(self, frames):
        with self.on_scanner(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
            wire.bind(("far", 0))
            for frame in frames:
                wire.send(frame)

    def scan(self, ports=range(1, 1001)):
        with self.on_scanner():
            for port in ports:
                with socket.socket() as probe:
                    probe.settimeout(2)
                    probe.connect_ex((TARGET, port))


@contextmanager
def two_hosts():
    needs.root()
    needs.program("ip")
    with _returning(), _new_host() as scanner, _new_host() as target:
        hosts = Hosts(scanner, target)
        hosts.connect()
        yield hosts


@pytest.fixture(scope="module")
def hosts():
    with two_hosts() as hosts:
        yield hosts
