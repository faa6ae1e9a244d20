"""Against softflowd, nfcapd and sfcapd. Only flow records are sent, and only on loopback."""

import json
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from oddflow.cli import run
from oddflow.engine.engine import Engine
from oddflow.lab.scenes.scenario import office_under_attack
from tests import needs
from tests.inputs.netflow import wire
from tests.replaying import alerts_of, final_alerts
from tests.serving import Process, eventually, metric, write_scans

KINDS = ["port_scan", "host_sweep", "flood", "password_guessing", "exfiltration", "beacon"]
FORMS = {"v5": ["-v", "5"], "v9": ["-v", "9"], "IPFIX": ["-v", "10"], "biflows": ["-v", "10", "-b", "-A", "nano"]}


def softflowd(capture, port, options):
    command = [needs.program("softflowd"), "-r", capture.name, "-a", "-d", "-m", "1000000", "-c", "none"]
    command += ["-p", "softflowd.pid", "-n", f"127.0.0.1:{port}", *options]
    return subprocess.Popen(command, cwd=capture.parent, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def exported(capture, options):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 25)
        with suppress(OSError):
            receiver.setsockopt(socket.SOL_SOCKET, 33, 1 << 25)  # SO_RCVBUFFORCE
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(0.05)
        datagrams, is_running = [], True
        with softflowd(capture, receiver.getsockname()[1], options) as exporter:
            while is_running:
                is_running = exporter.poll() is None
                with suppress(TimeoutError):
                    while True:
                        datagrams.append(receiver.recv(65536))
    assert exporter.returncode == 0
    return datagrams


def through_softflowd(capture, options):
    result = wire.collected(*exported(capture, options), is_first_run=True)
    assert [each.gaps for each in result.stats.exporters] == [0] and not result.stats.ignored
    return final_alerts(Engine(), result.batches)


def named(alerts):
    """A flow record cannot show a rhythm inside one connection."""
    alerts = [alert for alert in alerts if alert.kind != "anomaly" and "over one connection" not in alert.summary]
    return {(alert.kind, alert.src, alert.dst) for alert in alerts}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    capture = tmp_path_factory.mktemp("site") / "site.pcap"
    office_under_attack(1, 40, 2, KINDS).write(capture)
    return capture, named(alerts_of(capture))


@pytest.mark.parametrize("form", FORMS)
def test_a_capture_gives_the_same_alerts_through_softflowd(site, form):
    capture, direct = site
    assert {kind for kind, _, _ in direct} == set(KINDS)
    assert named(through_softflowd(capture, FORMS[form])) == direct


@contextmanager
def sending_to(port):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        yield sender


def heard_by(collector, datagrams, folder):
    """Packets and bytes by direction, as nfdump's collector has them."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (folder := folder / "flows").mkdir()
    with Process("-b", "127.0.0.1", "-p", port, "-w", folder, program=needs.program(collector)) as process:
        eventually(lambda: psutil.Process(process.popen.pid).net_connections("udp") and any(folder.iterdir()))
        with sending_to(port) as sender:
            for datagram in datagrams:
                sender.send(datagram)
        eventually(
            lambda: f"0100007F:{port:04X} 00000000:0000 07 00000000:00000000" in Path("/proc/net/udp").read_text()
        )
        time.sleep(0.1)
        process.stop()
    totals = Counter()
    for each in json.loads(subprocess.check_output([needs.program("nfdump"), "-R", folder, "-o", "json"])):
        src, dst = (each.get(f"{side}4_addr") or each[f"{side}6_addr"] for side in ("src", "dst"))
        key = src, each["src_port"], dst, each["dst_port"], each["proto"]
        totals.update({(*key, "packets"): each["in_packets"], (*key, "bytes"): each["in_bytes"]})
    return totals


def by_direction(flows):
    totals = Counter()
    for src, src_port, dst, dst_port, protocol, *counts in flows:
        for key, (packets, size) in (
            ((src, src_port, dst, dst_port), counts[:2]),
            ((dst, dst_port, src, src_port), counts[2:]),
        ):
            totals.update({(*key, protocol, "packets"): packets, (*key, protocol, "bytes"): size})
    return +totals


@pytest.mark.parametrize("options", ["-v 5", "-v 9", "-v 10", "-v 5 -s 3"])
def test_counts_are_those_of_nfcapd(options, tmp_path):
    datagrams = exported(write_scans(tmp_path / "scans.pcap", ports=100), options.split())
    expected = heard_by("nfcapd", datagrams, tmp_path)
    assert len(expected) > 200 and by_direction(wire.collected(*datagrams).flows) == expected


@pytest.mark.parametrize("form", ["v9", "IPFIX"])
def test_softflowds_options_give_its_sampling_rate(form, tmp_path):
    rows = wire.collected(*exported(write_scans(tmp_path / "scans.pcap", ports=150), [*FORMS[form], "-s", "3"])).rows
    assert (rows["up_packets"] + rows["down_packets"]).sum() == 600 and set(rows["sampling"]) == {3}


def test_samples_are_those_of_sfcapd(tmp_path):
    from scapy.all import IP, TCP, UDP, Dot1Q, Ether, IPv6

    link, above = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02"), (TCP(dport=443, flags="PA"), UDP(dport=4500))
    below = (
        IP(src=wire.CLIENT, dst=wire.SERVER),
        Dot1Q() / IP(src="10.0.0.2", dst=wire.SERVER),
        IPv6(src="fd00::1", dst="fd00::2"),
    )
    frames = [bytes(link / network / transport / bytes(300)) for network in below for transport in above]
    samples = [wire.sample(wire.sampled_header(frame), rate=64, expanded=at % 2) for at, frame in enumerate(frames)]
    datagrams = [wire.sflow(*samples[at:], sequence=at) for at in range(len(samples))]
    expected, found = heard_by("sfcapd", datagrams, tmp_path), by_direction(wire.collected(*datagrams).flows)
    assert len(expected) == 12 and found.keys() == expected.keys()
    for key in (key[:-1] for key in found):
        packets, framing = expected[*key, "packets"], 22 if key[0] == "10.0.0.2" else 18  # sfcapd counts whole frames
        assert (found[*key, "packets"], found[*key, "bytes"] + framing * packets) == (packets, expected[*key, "bytes"])


def test_the_command_alerts_and_reports_on_its_exporters(tmp_path):
    with Process("collect", "--listen", "127.0.0.1:0", "--port", 0, "--state", tmp_path / "state") as process:
        port, client = int(process.said(r"sFlow on 127.0.0.1:(\d+)")[1]), process.client()
        eventually(lambda: client.get("/readyz").is_success, 600)
        assert softflowd(write_scans(tmp_path / "scan.pcap", 1), port, FORMS["v9"]).wait() == 0
        (alert,) = eventually(lambda: client.get("/alerts").json()["items"], 600)
        assert (alert["kind"], alert["src"], alert["dst"]) == ("port_scan", "10.9.0.1", "10.8.0.1")
        with sending_to(port) as sender:
            for datagram in (b"", wire.v5(sequence=0), wire.v5(sequence=30)):
                sender.send(datagram)
        eventually(lambda: metric(client, "oddflow_exporter_missed_records_total", exporter="127.0.0.1") == 30)
        (exporter,) = client.get("/status").json()["sensor"]["exporters"]
        assert (exporter["records"], exporter["gaps"], exporter["malformed"]) == (2000, 1, 1)
        assert run(["collect", "--listen", str(port), "--state", str(tmp_path / "other")]) == 1
        assert process.stop(signal.SIGINT) == 0


def test_a_wrong_address_is_refused(capsys):
    assert run(["collect", "--listen", "::1"]) == run(["sensor", "--listen", "localhost:70000"]) == 1
    assert capsys.readouterr().err.count("--listen: must be HOST:PORT") == 2
