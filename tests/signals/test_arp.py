import socket
import struct
import subprocess

import pytest

from oddflow.common.flows import ARP, ARP_PORT
from oddflow.console.traffic_sums import by_protocol
from oddflow.inputs.opening import open_inputs
from oddflow.signals import arp
from tests import needs
from tests.inputs.capture.forms import MACS, START, VLAN, VXLAN, conversations, ethernet, ip, pcap, tunnel, udp
from tests.inputs.reading import endpoints, read, read_bytes
from tests.namespaces import SCANNER, TARGET, two_hosts
from tests.signals.fuzzing import Sample

MAC = bytes.fromhex("fe0102030405")
REPLY = bytes.fromhex("0001 0800 06 04 0002") + MAC + bytes([10, 0, 0, 1]) + bytes(6) + bytes([10, 0, 0, 2])
FRAME = MACS + b"\x08\x06" + REPLY
SAMPLES = [Sample(arp.SIGNAL, [(0, b"\0\5" + REPLY[6:14])], ARP_PORT, ARP)]


def messages(batches):
    return [
        (*endpoints(batch.rows[row])[:3:2], mac.to_bytes(6).hex(":"), vlan, is_reply)
        for batch in batches
        for row, mac, vlan, is_reply in batch.table("arp", arp.SIGNAL.table).tolist()
    ]


@pytest.mark.parametrize(
    ("link", "frame", "vlan"),
    [
        (1, FRAME, 0),
        (1, MACS + VLAN + FRAME[12:] + bytes(14), 5),
        (1, MACS + b"\x00\x24\xaa\xaa\x03\0\0\0" + FRAME[12:], 0),
        (113, struct.pack("!HHH8s", 0, 1, 6, MAC) + FRAME[12:], 0),
        (276, b"\x08\x06" + struct.pack("!HIHBB8s", 0, 2, 1, 0, 6, MAC) + REPLY, 0),
    ],
    ids=["ethernet", "vlan", "snap", "cooked v1", "cooked v2"],
)
def test_arp_is_read_and_is_no_flow(tmp_path, link, frame, vlan):
    result = read_bytes(tmp_path, pcap([(START, frame)], link))
    assert messages(result.batches) == [("10.0.0.1", "10.0.0.2", MAC.hex(":"), vlan, True)]
    assert (result.stats.used, result.stats.ignored, result.stats.flows) == (0, {"not_ip": 1}, 0)
    assert not result.flows and not result.stats.problems and not any(by_protocol(result.rows).values())


def test_arp_changes_no_flow_around_it(tmp_path):
    plain = [(time, ethernet(packet)) for time, packet in conversations()]
    mixed = sorted(plain + [(time + 1, FRAME) for time, _ in plain])
    without, amid = (read_bytes(tmp_path, pcap(frames, 1)) for frames in (plain, mixed))
    assert (amid.flows, amid.stats.flows) == (without.flows, without.stats.flows)
    assert by_protocol(amid.rows) == by_protocol(without.rows) and len(messages(amid.batches)) == len(plain)


def test_a_tunnel_that_carries_arp_is_still_a_flow(tmp_path):
    result = read_bytes(tmp_path, pcap([(START, tunnel(17, udp(40000, 4789, VXLAN + FRAME)))], 1))
    assert len(messages(result.batches)) == len(result.flows) == result.stats.used == 1


def test_an_ip_packet_cannot_pass_for_arp(tmp_path):
    packet = ip("10.0.0.1", "10.0.0.2", ARP, b"\0\0" + REPLY[6:14])
    result = read_bytes(tmp_path, pcap([(START, ethernet(packet[:10] + b"\xff\xff" + packet[12:]))], 1))
    assert not messages(result.batches) and [flow[4] for flow in result.flows] == [ARP]


def test_cut_and_foreign_messages_are_left_out(tmp_path):
    frames = [FRAME[:size] for size in range(14, len(FRAME))]
    frames += [FRAME[:at] + b"\x09" + FRAME[at + 1 :] for at in range(14, 22)]
    result = read_bytes(tmp_path, pcap([(START, frame) for frame in frames], 1))
    assert not len(result.rows) and result.stats.ignored == {"not_ip": len(frames)}


def test_a_real_capture_reads_as_in_wireshark():
    capture = needs.shared("data/captures/smarthome-all-lan.pcap")
    fields = [
        word for name in ("src.proto_ipv4", "dst.proto_ipv4", "src.hw_mac", "opcode") for word in ("-e", f"arp.{name}")
    ]
    command = [needs.program("tshark"), "-r", capture, "-Y", "arp", "-T", "fields", *fields]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    expected = [(*each[:3], 0, each[3] == "2") for each in map(str.split, lines)]
    assert len(expected) > 1000 and messages(read(capture).batches) == expected


@pytest.mark.parametrize("interface", ["near", "any"])
def test_live_capture_reads_arp(interface):
    needs.root()
    with two_hosts() as hosts, open_inputs([], interfaces=[interface]) as source:
        with hosts.on_scanner(), socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(b"hello", (TARGET, 9))
        seen = set()
        for _, batch in zip(range(20), source, strict=False):
            seen |= {(sender, target, is_reply) for sender, target, *_, is_reply in messages([batch])}
            if len(seen) == 2:
                break
    assert seen == {(SCANNER, TARGET, False), (TARGET, SCANNER, True)}
