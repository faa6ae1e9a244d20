import subprocess
from contextlib import suppress

import pytest

from oddflow import wiring
from oddflow.common.settings import Settings
from oddflow.kinds.detecting import Detector
from tests import needs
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


def test_a_failing_detector_shows_and_the_packets_are_still_read(tmp_path, monkeypatch):
    monkeypatch.setattr(Detector, "examine", lambda *_: 1 / 0)
    traffic = wiring.Traffic([write_scans(tmp_path / "scans.pcap")])
    with wiring.detecting(Settings(port=0), traffic, serve=True) as detection, client_of(detection.url) as client:
        assert client.get("/readyz").json() == {"ready": False, "failing": ["starting"]}
        detection.run()
        assert not client.get("/readyz").is_success and "port_scan" in client.get("/readyz").json()["failing"]
        assert metric(client, "oddflow_failures_total", part="port_scan") > 0
        assert metric(client, "oddflow_traffic_packets_total") == 4000
