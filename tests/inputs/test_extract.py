import json
import subprocess

import pytest

from oddflow.cli import run
from oddflow.common.errors import OddflowError
from oddflow.inputs.capture.extract import extract_packets
from tests import needs
from tests.inputs.capture.forms import FORMS, START, WRAPPINGS, conversations, ip, tcp, wrapped
from tests.inputs.logs.samples import zeek_text
from tests.inputs.reading import read
from tests.replaying import alerts_of


@pytest.fixture
def capture(tmp_path):
    (tmp_path / "in").write_bytes(FORMS["vxlan"](conversations()))
    return tmp_path / "in"


@pytest.mark.parametrize("form", ["qinq 88a8", "vxlan", "pcapng mixed links", "gzip"])
def test_the_filter_applies_to_the_innermost_packet(form, capture, tmp_path):
    capture.write_bytes(FORMS[form](conversations()))
    assert extract_packets([capture], tmp_path / "out", "host 10.0.0.1 and tcp port 80") == 5
    assert read(tmp_path / "out").flows == [("10.0.0.1", 40000, "10.0.0.2", 80, 6, 3, 138, 2, 999)]


def test_wireshark_finds_the_original_frames_of_the_time_range(capture, tmp_path):
    assert extract_packets([capture], tmp_path / "out", None, START // 1000 + 100, START // 1000 + 200) == 2
    command = [needs.program("tshark"), "-r", tmp_path / "out", "-Tfields", "-eframe.time_epoch", "-eudp.dstport"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines == ["1700000000.100000000\t4789", "1700000000.200000000\t4789"]
    assert WRAPPINGS["vxlan"][1](conversations()[1][1]) in (tmp_path / "out").read_bytes()


def test_logs_among_the_inputs_are_left_aside_and_never_overwritten(capture, tmp_path):
    (log := tmp_path / "conn.log").write_text(zeek_text([{}]))
    assert extract_packets([log, capture], tmp_path / "out") == len(conversations())
    with pytest.raises(OddflowError, match="holds no packets"):
        extract_packets([log], tmp_path / "none")
    with pytest.raises(OddflowError, match="is an input too"):
        extract_packets([log, capture], log)


def test_a_mistake_overwrites_nothing(capture, tmp_path):
    content = capture.read_bytes()
    with pytest.raises(OddflowError, match="in the input folder"):
        extract_packets([tmp_path], capture)
    with pytest.raises(OddflowError, match="bad BPF filter"):
        extract_packets([capture], tmp_path / "out", "port and")
    assert capture.read_bytes() == content and not (tmp_path / "out").exists()


def scan(source, target, seconds):
    return [
        (START + round(second * 1e6) + lag, ip(*ends, 6, tcp(*ports, flags), port))
        for port, second in enumerate(seconds, 1)
        for lag, ends, ports, flags in (
            (0, (source, target), (40000, port), 0x02),
            (200, (target, source), (port, 40000), 0x14),
        )
    ]


@pytest.mark.parametrize("form", ["ethernet", "vlan", "vlan one way", "qinq 8100", "qinq 88a8", "cooked v2", "raw ip"])
def test_an_alert_s_filter_selects_its_packets_in_tcpdump_and_in_extract(form, capture, tmp_path):
    seconds = [port / 100 for port in range(500)]
    scans = scan("10.9.0.1", "10.8.0.2", seconds) + scan("2001:db8:9::1", "2001:db8:8::2", seconds)
    capture.write_bytes(wrapped(sorted(scans + conversations()), form))
    alerts = alerts_of(capture)
    assert len(alerts) == 2
    for bpf in (alert.evidence.bpf for alert in alerts):
        command = [needs.program("tcpdump"), "-nr", capture, bpf]
        assert len(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()) == 1000
        assert extract_packets([capture], tmp_path / "out", bpf) == 1000
        (tmp_path / "out").unlink()


def test_the_packets_that_lead_up_to_an_incident_are_extracted_too(capture, tmp_path, capsys):
    """A scan that starts gently is dated from the window that noticed it."""
    seconds = [0, *range(100, 160, 5), *(160 + port / 500 for port in range(1000))]
    capture.write_bytes(wrapped(scan("10.9.0.1", "10.8.0.2", seconds)))
    assert run(["replay", str(capture), "--json", "--state", str(tmp_path / "state")]) == 0
    alert_id = json.loads(capsys.readouterr().out)["id"]

    def ports(name, *more):
        arguments = ["extract", alert_id, capture, "--state", tmp_path / "state", "-o", tmp_path / name, *more]
        assert run(list(map(str, arguments))) == 0
        return {flow[3] for flow in read(tmp_path / name).flows}

    assert ports("exact", "--margin", 1) < ports("whole") == set(range(2, len(seconds) + 1))


def test_a_margin_is_refused_for_kept_packets(tmp_path, capsys):
    assert run(["extract", "a", "--state", str(tmp_path), "-o", str(tmp_path / "cut"), "--margin", "5"]) == 1
    assert "--margin needs captures" in capsys.readouterr().err
