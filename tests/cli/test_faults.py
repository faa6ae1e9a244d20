import errno
import subprocess
from contextlib import suppress

import pytest

from oddflow import wiring
from oddflow.common.settings import Settings
from oddflow.console.store import saving
from oddflow.kinds.detecting import Detector
from tests import needs
from tests.evaluation.made_up import oddflow
from tests.serving import Process, client_of, eventually, metric, write_scans


@pytest.fixture
def small_disk(tmp_path):
    needs.root()
    (disk := tmp_path / "disk").mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]).returncode == 0
    needs.require(mounted, "needs to mount a tmpfs")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_full_disk_shows_and_then_passes_with_nothing_lost(small_disk, tmp_path):
    capture = write_scans(tmp_path / "scans.pcap", count=3)
    flags = ["--serve", "--port", 0, "--state", small_disk, "--checkpoint-seconds", 0.1]
    with Process("replay", "-", *flags, stdin=subprocess.PIPE) as process:
        client = process.client()
        with suppress(OSError):
            (small_disk / "ballast").write_bytes(bytes(9 << 20))
        process.popen.stdin.write(capture.read_bytes())
        process.popen.stdin.flush()
        eventually(lambda: "store" in client.get("/readyz").json()["failing"])
        assert "disk is full" in client.get("/status").json()["failing"]["store"]
        assert client.get("/alerts").is_success
        (small_disk / "ballast").unlink()
        eventually(lambda: "store" not in client.get("/readyz").json()["failing"])
        process.popen.stdin.close()
        process.said("Still serving")
        assert client.get("/readyz").is_success
        assert len(client.get("/alerts?kind=port_scan&status=closed").json()["items"]) == 3


def test_on_a_full_disk_stored_alerts_are_listed_and_a_replay_prints_its_own(small_disk, tmp_path):
    assert oddflow("replay", write_scans(tmp_path / "one.pcap", count=1), "--state", small_disk)[0] == 0
    with suppress(OSError):
        (small_disk / "ballast").write_bytes(bytes(9 << 20))
    for state in (small_disk, small_disk / "new"):
        status, out, errors = oddflow("replay", write_scans(tmp_path / "three.pcap", count=3), "--state", state)
        assert (status, out.count("port_scan")) == (1, 3) and "disk is full" in errors
    status, out, _ = oddflow("alerts", "--state", small_disk)
    assert (status, out.count("port_scan")) == (0, 1)


def test_a_replay_prints_the_alerts_that_it_could_not_store(tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(saving, "save", no_room)
    status, out, errors = oddflow("replay", write_scans(tmp_path / "scans.pcap"), "--state", tmp_path / "state")
    assert (status, out.count("port_scan")) == (1, 2) and "2 alerts could not be stored" in errors


def test_a_failing_detector_shows_and_the_packets_are_still_read(tmp_path, monkeypatch):
    monkeypatch.setattr(Detector, "examine", lambda *_: 1 / 0)
    traffic = wiring.Traffic([write_scans(tmp_path / "scans.pcap")])
    with wiring.detecting(Settings(port=0), traffic, serve=True) as detection, client_of(detection.url) as client:
        assert client.get("/readyz").json() == {"ready": False, "failing": ["starting"]}
        detection.run()
        assert not client.get("/readyz").is_success and "port_scan" in client.get("/readyz").json()["failing"]
        assert metric(client, "oddflow_failures_total", part="port_scan") > 0
        assert metric(client, "oddflow_traffic_packets_total") == 4000
