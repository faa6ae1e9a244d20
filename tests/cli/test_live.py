import json
import os
import signal
import socket
import subprocess

import pytest

from oddflow.cli import run
from tests import needs
from tests.namespaces import SCANNER, TARGET, ip, two_hosts
from tests.serving import Process, client_of, eventually, metric


@pytest.fixture
def hosts():
    with two_hosts() as hosts:
        yield hosts


def scans(client):
    return client.get("/alerts?kind=port_scan").json()["items"]


def test_a_scan_is_served_and_carries_on_across_a_restart_and_a_lost_interface(hosts, tmp_path):
    watch = ("watch", "near", "--port", 0, "--state", tmp_path, "--json")
    with Process(*watch) as process:
        client = process.client()
        eventually(lambda: client.get("/readyz").is_success)
        hosts.scan()
        (first,) = eventually(lambda: scans(client))  # though the link is silent now
        assert (first["src"], first["dst"], first["status"]) == (SCANNER, TARGET, "open")
        assert process.stop(signal.SIGINT) == 0
        assert json.loads(process.output().splitlines()[0])["id"] == first["id"]
        with pytest.raises(ProcessLookupError):
            os.killpg(process.popen.pid, 0)

    with Process(*watch) as process:
        client = process.client()
        eventually(lambda: client.get("/readyz").is_success)
        (before,) = scans(client)
        ip("link delete near")
        eventually(lambda: client.get("/readyz").json() == {"ready": False, "failing": ["capture"]})
        assert metric(client, "oddflow_failing", part="capture") == 1
        hosts.connect()
        eventually(lambda: client.get("/readyz").is_success)
        hosts.scan(range(2000, 3000))
        assert process.stop(signal.SIGTERM) == 0  # at once: the scan's flows are still open

    with Process("serve", "--port", 0, "--state", tmp_path) as process:
        (after,) = scans(process.client())
    assert after["id"] == first["id"] and after["last_seen"] > before["last_seen"]


@pytest.mark.usefixtures("hosts")
@pytest.mark.parametrize(
    ("prefix", "more", "cause"),
    [(["setpriv", "--bounding-set=-net_raw"], [], "CAP_NET_RAW"), ([], ["--filter", "port of call"], "bad BPF filter")],
)
def test_a_capture_that_cannot_start_says_why_in_one_line(tmp_path, prefix, more, cause):
    with Process("watch", "near", "--state", tmp_path / "state", *more, prefix=prefix) as process:
        assert process.popen.wait(60) == 1
        (line,) = process.log().splitlines()
    assert cause in line and not (tmp_path / "state").exists()


def test_an_incident_s_packets_are_kept_and_outlast_the_sensor(hosts, tmp_path, capsys):
    def fields(path, wanted, field):
        command = [needs.program("tshark"), "-r", path, "-Y", wanted, "-Tfields", "-e", field]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    state = tmp_path / "state"
    with Process("watch", "near", "--port", 0, "--state", state, "--keep-packets", "16MB", umask=0) as process:
        client = process.client()
        eventually(lambda: client.get("/readyz").is_success)
        with socket.create_server((TARGET, 5000)), hosts.on_scanner(), socket.create_connection((TARGET, 5000)) as talk:
            talk.sendall(b"hello")
        hosts.scan()
        (scan,) = eventually(lambda: scans(client))
        route = f"/alerts/{scan['id']}/packets"
        eventually(lambda: client.head(route).is_success)
        assert client_of(client.base_url).get(route).status_code == 401
        (tmp_path / "served.pcapng").write_bytes(client.get(route).content)
        assert process.stop() == 0
    assert fields(tmp_path / "served.pcapng", "tcp.len > 0", "tcp.payload") == [b"hello".hex()]
    assert [path for path in state.rglob("*") if path.stat().st_mode & 0o077] == []

    assert run(["extract", scan["id"], "--state", str(state), "-o", str(kept := tmp_path / "kept.pcapng")]) == 0
    assert fields(kept, "tcp.flags == 2", "tcp.dstport") == list(map(str, [5000, *range(1, 1001)]))
    assert run(["extract", "*", "--state", str(state), "-o", str(tmp_path / "none.pcapng")]) == 1
    assert "No packets are kept of this alert" in capsys.readouterr().err and not (tmp_path / "none.pcapng").exists()
