import subprocess

import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.flows import OPENED
from tests import needs
from tests.inputs.capture.forms import (
    FORMS,
    MACS,
    RADIOTAP,
    START,
    WRAPPINGS,
    conversations,
    ethernet,
    fragments,
    ip,
    pcap,
    pcapng,
    tcp,
    udp,
    wifi,
    wrapped,
)
from tests.inputs.reading import endpoints, read, read_bytes

FLOWS = [
    ("10.0.0.1", 8, "10.0.0.2", 0, 1, 1, 60, 1, 60),
    ("10.0.0.1", 40000, "10.0.0.2", 80, 6, 3, 138, 2, 999),
    ("10.0.0.1", 40001, "10.0.0.2", 123, 17, 1, 76, 1, 76),
    ("2001:db8::1", 128, "2001:db8::2", 0, 58, 1, 80, 1, 80),
    ("2001:db8::1", 40000, "2001:db8::2", 80, 6, 3, 198, 2, 1039),
    ("2001:db8::1", 40001, "2001:db8::2", 123, 17, 1, 96, 1, 96),
]


def spaced(packets, microseconds=100):
    return [(START + place * microseconds, packet) for place, packet in enumerate(packets)]


def innermost_addresses(path):
    """For each frame, tshark's innermost source and destination, or None."""
    fields = ["frame.protocols", "ip.src", "ip.dst", "ipv6.src", "ipv6.dst"]
    options = [
        "-n",
        "-oip.defragment:false",
        "-oipv6.defragment:false",
        "-Tfields",
        *(f"-e{field}" for field in fields),
    ]
    output = subprocess.run([needs.program("tshark"), "-r", path, *options], capture_output=True, text=True, check=True)
    pairs = []
    for line in output.stdout.splitlines():
        protocols, *columns = line.split("\t")
        layers = [name for name in protocols.split(":icmp")[0].split(":") if name in ("ip", "ipv6")]
        ends = columns[:2] if layers[-1:] == ["ip"] else columns[2:]
        pairs.append(frozenset(end.split(",")[layers.count(layers[-1]) - 1] for end in ends) if layers else None)
    return pairs


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_flows(form, tmp_path):
    result = read_bytes(tmp_path, FORMS[form](conversations()))
    assert result.flows == FLOWS
    assert sorted(result.final_rows["start"] - START // 1000) == [0, 500, 700, 900, 1400, 1600]
    assert set(result.stats.ignored) <= {"duplicate"} and not result.stats.problems


def test_tshark_reads_the_wrappings_as_we_write_them(tmp_path):
    packets = conversations()[4::9]
    names = [name for name in WRAPPINGS if name != "mpls pseudowire"]  # which tshark guesses by the MACs' vendors
    (tmp_path / "all.pcapng").write_bytes(b"".join(pcapng(packets, (name,)) for name in names))
    expected = [{"10.0.0.1", "10.0.0.2"}, {"2001:db8::1", "2001:db8::2"}]
    assert innermost_addresses(tmp_path / "all.pcapng") == expected * len(names)


def test_public_captures_agree_with_tshark():
    for path in sorted(needs.shared("data/formats").glob("*.pcap*")):
        pairs, result = innermost_addresses(path), read(path)
        assert result.stats.read == len(pairs), path
        assert result.stats.used + result.stats.ignored.get("duplicate", 0) == len(pairs) - pairs.count(None), path
        assert {frozenset(endpoints(row)[0:3:2]) for row in result.rows} == set(filter(None, pairs)), path


@pytest.mark.parametrize("ends", [("10.0.0.1", "10.0.0.2"), ("fd00::1", "fd00::2")])
@pytest.mark.parametrize("protocol", [6, 17])
def test_later_fragments_count_in_the_flow_of_the_first(ends, protocol, tmp_path):
    question = b"\0\1\1\0\0\1" + bytes(6) + b"\7example\3com\0\0\1\0\1"
    payload = bytes(1000 - (8 if protocol == 17 else 20)) + question.rjust(len(question) + 8).ljust(2000)
    pieces = list(
        fragments(ip(*ends, protocol, udp(40000, 53, payload) if protocol == 17 else tcp(40000, 53, 24, payload)), 1000)
    )
    result = read_bytes(tmp_path, wrapped(spaced(pieces)))
    assert [flow[:6] for flow in result.flows] == [(ends[0], 40000, ends[1], 53, protocol, 3)]
    assert result.flows[0][6] == sum(map(len, pieces))
    assert not any(len(batch.tables.get("dns", ())) for batch in result.batches)


def test_a_fragment_without_its_first_still_counts(tmp_path):
    _, orphan = fragments(ip("10.0.0.1", "10.0.0.2", 17, udp(53, 40000, bytes(1500))), 1000)
    assert read_bytes(tmp_path, wrapped(spaced([orphan]))).flows == [("10.0.0.1", 0, "10.0.0.2", 0, 17, 1, 528, 0, 0)]


def test_a_syn_split_into_tiny_fragments_keeps_its_port_and_flag(tmp_path):
    pieces = fragments(ip("10.0.0.1", "10.0.0.2", 6, tcp(40000, 22, 0x02)), 8)
    result = read_bytes(tmp_path, wrapped(spaced(pieces)))
    assert [flow[:5] for flow in result.flows] == [("10.0.0.1", 40000, "10.0.0.2", 22, 6)]
    assert result.final_rows["state"][0] & OPENED


def test_a_flood_of_equal_packets_is_not_taken_for_a_mirror(tmp_path):
    stats = read_bytes(tmp_path, wrapped(spaced([ip("10.0.0.1", "10.0.0.2", 17, udp(9, 9, b"x"))] * 1000))).stats
    assert stats.used == 999


def test_a_flood_that_repeats_some_packets_keeps_them(tmp_path):
    sources = [number for number in range(1000) for _ in range(2 if number % 10 == 9 and number > 50 else 1)]
    packets = [ip(f"10.0.{number >> 8}.{number & 255}", "10.9.9.9", 17, udp(123, 9), 0) for number in sources]
    assert read_bytes(tmp_path, wrapped(spaced(packets))).stats.ignored == {}


def test_public_floods_and_sweeps_lose_no_packet_as_a_duplicate():
    captures = needs.shared("data/captures")
    paths = [path for pattern in ("amp-*", "*flood-*", "hscan-*", "vscan-*fingers*") for path in captures.glob(pattern)]
    assert len(paths) > 10
    assert [path.name for path in paths if "duplicate" in read(path).stats.ignored] == []


def test_traffic_to_a_tunnel_port_that_is_no_tunnel_stays_as_it_is(tmp_path):
    packets = [ip("10.0.0.1", "10.0.0.2", 17, udp(40000, port, b"\x08" * 80)) for port in (4789, 6081, 37008)]
    assert [flow[3] for flow in read_bytes(tmp_path, wrapped(spaced(packets))).flows] == [4789, 6081, 37008]


def test_frames_that_are_left_out_have_a_reason(tmp_path):
    packet = conversations()[0][1]
    frames = [ethernet(packet), MACS + b"\x08\x06" + bytes(46), ethernet(b"\x43" + packet[1:])]
    encrypted = pcap(spaced([RADIOTAP + wifi(packet, b"\x08\x41")]), 127)
    stats = read_bytes(tmp_path, pcap(spaced(frames)) + encrypted + pcap(spaced([packet]), 189)).stats
    assert (stats.used, stats.ignored) == (
        1,
        {"not_ip": 1, "malformed": 1, "encrypted_wifi": 1, "unknown_link_type": 1},
    )


def test_a_capture_with_nothing_usable_says_so(tmp_path):
    stats = read_bytes(tmp_path, pcap(spaced([RADIOTAP + wifi(conversations()[0][1], b"\x08\x41")]), 127)).stats
    assert "none of its packets" in stats.problems[0]


def test_an_unreadable_link_type_is_an_error(tmp_path):
    with pytest.raises(OddflowError, match=r"link type 189 \(USB_LINUX\)"):
        read_bytes(tmp_path, pcap(conversations(), 189))


def test_a_capture_is_read_where_the_c_library_cannot_spare_a_stream_its_lock(tmp_path, monkeypatch):
    monkeypatch.setattr("oddflow.meter.native._set_locking", None)
    assert read_bytes(tmp_path, wrapped(conversations())).flows == FLOWS
