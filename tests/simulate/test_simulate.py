import csv
import subprocess
from collections import Counter

import pytest
from scapy.layers.inet import IP, TCP
from scapy.utils import rdpcap

from oddflow.cli import run
from oddflow.kinds.simulating import simulations
from tests import needs
from tests.replaying import new_site, written


def simulate(path, *options):
    assert run(["simulate", str(path), "--minutes", "10", "--hosts", "2", *options]) == 0
    return path


def test_the_seed_decides_every_byte(tmp_path):
    first, again, other = (simulate(tmp_path / f"{n}.pcap", "--seed", seed) for n, seed in enumerate("112"))
    assert first.read_bytes() == again.read_bytes() != other.read_bytes()
    with first.with_suffix(".truth.csv").open() as truth:
        assert {row["Attack category"] for row in csv.DictReader(truth)} == set(simulations())


@pytest.mark.parametrize("options", [[], ["--ipv6"], ["--link", "cooked"]])
def test_wireshark_finds_the_checksums_right(tmp_path, options):
    capture = simulate(tmp_path / "site.pcap", "--attack", "icmp_tunnel", *options)
    checks = [word for name in ("ip", "tcp", "udp") for word in ("-o", f"{name}.check_checksum:TRUE")]
    fields = [word for name in ("ip", "tcp", "udp", "icmp", "icmpv6") for word in ("-e", f"{name}.checksum.status")]
    command = [needs.program("tshark"), "-r", capture, *checks, "-T", "fields", "-E", "occurrence=f", *fields]
    verdicts = Counter(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert verdicts["1"] > 500 and verdicts["0"] == 0


def test_the_truth_lists_the_attacks_flows(tmp_path):
    site, _ = new_site()
    site.add_attack("password_guessing", site.start)
    site.write_truth(tmp_path / "truth.csv")
    syns = {(p[IP].src, str(p[TCP].sport)) for p in rdpcap(str(written(site, tmp_path)), 3000) if p[TCP].flags == "S"}
    with (tmp_path / "truth.csv").open() as truth:
        assert syns and syns <= {(row["Source IP"], row["Source Port"]) for row in csv.DictReader(truth)}


def test_an_unknown_attack_is_refused(tmp_path, capsys):
    assert run(["simulate", str(tmp_path / "site.pcap"), "--attack", "teardrop"]) == 1
    assert "unknown attack 'teardrop'" in capsys.readouterr().err
