"""Each test runs in a network namespace of its own, with one veth pair."""

import ctypes
import json
import os
import socket
import subprocess
import sys
import time

import pytest

from oddflow.common.errors import OddflowError
from oddflow.inputs.opening import open_inputs
from tests import needs
from tests.inputs.logs.samples import zeek_text
from tests.inputs.reading import endpoints
from tests.namespaces import two_hosts

NEW_NETWORK = 0x40000000


def open_interface(name, bpf=None):
    return open_inputs([], interfaces=[name], bpf=bpf)


def ip(command):
    subprocess.run([needs.program("ip"), *command.split()], check=True)


def add_link():
    ip("link add near type veth peer name far")
    ip("address add 10.77.0.1/24 dev near")
    ip("link set near up")
    ip("link set far up")
    ip("neighbour add 10.77.0.2 lladdr 02:00:00:00:00:02 dev near")


@pytest.fixture
def network():
    needs.root()
    libc, home = ctypes.CDLL(None), os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    needs.require(libc.unshare(NEW_NETWORK) == 0, "needs network namespaces")
    try:
        add_link()
        yield
    finally:
        libc.setns(home, NEW_NETWORK)
        os.close(home)


def send(*ports):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for port in ports:
            sender.sendto(b"hello", ("10.77.0.2", port))


def wait_for(source, condition):
    deadline = time.monotonic() + 30
    for batch in source:
        if condition(batch):
            return batch
        assert time.monotonic() < deadline
    pytest.fail("the source ended")


@pytest.mark.parametrize("name", ["near", "any"])
def test_packets_that_pass_the_filter_show_although_the_link_falls_silent(network, name):
    with open_interface(name, "udp port 9") as source:
        send(9, 10)
        batch = wait_for(source, lambda batch: len(batch.rows))
        assert [endpoints(row)[2:] for row in batch.rows] == [("10.77.0.2", 9, 17)]
        assert next(iter(source)).until > batch.until
        send(9)
        source.stop()
        assert sum(len(batch.totals) for batch in source) == 2
        assert (source.stats().used, source.stats().dropped) == (2, 0)


@pytest.mark.parametrize("fault", ["down", "gone"])
def test_capture_reports_a_lost_interface_and_resumes(network, fault):
    with open_interface("near", "udp") as source:
        ip("link set near down" if fault == "down" else "link delete near")
        wait_for(source, lambda _: f"near is {fault}" in "".join(source.stats().problems))
        if fault == "down":
            ip("link delete near")
        add_link()
        wait_for(source, lambda _: not source.stats().problems)
        send(9)
        wait_for(source, lambda batch: len(batch.rows))


def test_mistakes_are_named(network):
    with pytest.raises(OddflowError, match=r"no interface named 'eth9'; there are: .*near"):
        open_interface("eth9")
    with pytest.raises(OddflowError, match="bad BPF filter 'port eighty-ish'"):
        open_interface("near", "port eighty-ish")
    with pytest.raises(OddflowError, match="lo is down"):
        open_interface("lo")


def test_without_privilege_the_error_says_how_to_grant_it(network):
    script = "from oddflow.inputs.opening import open_inputs; open_inputs([], interfaces=['near'])"
    command = [needs.program("setpriv"), "--bounding-set=-net_raw", sys.executable, "-c", script]
    assert "grant CAP_NET_RAW" in subprocess.run(command, capture_output=True, text=True).stderr


def test_an_interface_and_a_followed_log_are_one_live_stream(network, tmp_path):
    (log := tmp_path / "conn.log").write_text(zeek_text([{"ts": time.time(), "duration": 0}]))
    ports = set()
    with open_inputs([log], interfaces=["near"], bpf="udp", follow=True) as source:
        send(9)
        wait_for(source, lambda batch: ports.update(batch.rows["dst_port"].tolist()) or ports == {9, 80})
    assert source.live and source.stats().used == 2


def promiscuity(name):
    return json.loads(subprocess.check_output(["ip", "-j", "-d", "link", "show", name]))[0]["promiscuity"]


def test_any_sees_mirrored_frames_also_on_a_later_interface_and_leaves_no_trace():
    needs.root()
    with two_hosts() as hosts:
        with open_interface("any", "udp") as source:
            assert (promiscuity("near"), promiscuity("lo")) == (1, 0)
            with hosts.on_scanner():
                ip("neighbour add 10.77.0.9 lladdr 02:00:00:00:00:09 dev far")
                with socket.socket(type=socket.SOCK_DGRAM) as sender:
                    sender.sendto(b"for a third host", ("10.77.0.9", 7))
            assert endpoints(wait_for(source, lambda batch: len(batch.rows)).rows[0])[2:] == ("10.77.0.9", 7, 17)
            ip("link add later type veth peer name other")
            wait_for(source, lambda _: promiscuity("later"))
        assert promiscuity("near") == promiscuity("later") == 0
