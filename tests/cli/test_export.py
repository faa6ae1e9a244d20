import csv
import io
import json

from scapy.all import DNS, DNSQR, IP, TCP, UDP, Ether, IPv6, wrpcap

from oddflow.cli import run


def test_flows_as_json_and_as_csv(tmp_path, capsys):
    ethernet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    packets = [
        ethernet / IP(src="10.1.2.3", dst="192.0.2.255") / TCP(sport=40000, dport=80, flags="S"),
        ethernet / IP(src="192.0.2.255", dst="10.1.2.3") / TCP(sport=80, dport=40000, flags="SA"),
        ethernet
        / IPv6(src="2001:db8::1", dst="2001:db8::53")
        / UDP(sport=40001)
        / DNS(qd=DNSQR(qname="-1.example.com")),
    ]
    for number, packet in enumerate(packets):
        packet.time = 1_421_927_400.005 + number / 4
    wrpcap(path := str(tmp_path / "two.pcap"), packets)

    assert run(["flows", path, "--json", "--statistics"]) == 0
    web, dns = sorted(map(json.loads, capsys.readouterr().out.splitlines()), key=lambda flow: flow["src_port"])
    assert (
        web.items()
        >= {
            "src": "10.1.2.3",
            "dst": "192.0.2.255",
            "src_port": 40000,
            "dst_port": 80,
            "protocol": 6,
            "packets": 2,
            "bytes": 80,
            "up_syn_packets": 1,
            "duration_ms": 250,
            "first_seen": "2015-01-22T11:50:00.005Z",
            "last_seen": "2015-01-22T11:50:00.255Z",
        }.items()
    )
    assert (dns["src"], dns["application"], dns["server_name"]) == ("2001:db8::1", "DNS", "-1.example.com")

    assert run(["flows", path]) == 0
    names = [row["server_name"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]
    assert sorted(names) == ["", "'-1.example.com"]
