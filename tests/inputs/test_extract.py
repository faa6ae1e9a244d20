import subprocess

import pytest

from oddflow.common.errors import OddflowError
from oddflow.inputs.capture.extract import extract_packets
from tests import needs
from tests.inputs.capture.forms import FORMS, START, WRAPPINGS, conversations
from tests.inputs.logs.samples import zeek_text
from tests.inputs.reading import read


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
