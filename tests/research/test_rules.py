import json
import random
import re
import subprocess
from collections import Counter

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

from oddflow.cli import run
from oddflow.lab.research.payloads import read_payloads
from tests import needs

ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
# Every byte that means something in a rule, or to a terminal.
MARK = b'EVIL";|\\\n\x1b[2J) sid:1;\x00\xff'


def write(path, packets):
    frames = [ETHER / packet for packet in packets]
    for number, frame in enumerate(frames):
        frame.time = 1_700_000_000 + number / 100
    wrpcap(str(path), frames)
    return path


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """The attacker sends 40 marked queries. Of 60 benign ones, the second also has the mark."""
    rng = random.Random(0)

    def query(source, port, mark):
        data = b"QUERY version 1 " + rng.randbytes(12) + mark + rng.randbytes(12)
        return IP(src=source, dst="10.0.0.1") / UDP(sport=port, dport=7000) / data

    attack = [query("10.0.0.66", 40000 + number, MARK) for number in range(40)]
    benign = [query("10.0.0.2", 40000 + number, MARK if number == 1 else b"") for number in range(60)]
    return write(tmp_path_factory.mktemp("rules") / "traffic.pcap", attack + benign)


def derived(capsys, *arguments):
    assert run(["signatures", *map(str, arguments), "--json"]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def suricata_hits(folder, rules, capture):
    """Alerts by sid. Suricata exits with an error if a rule does not load."""
    (folder / "rules").write_text("\n".join(rules) + "\n")
    (folder / "suricata.yaml").write_text("%YAML 1.1\n---\noutputs:\n  - fast: {enabled: yes, filename: fast.log}\n")
    (folder / "fast.log").write_text("")
    options = ["-c", folder / "suricata.yaml", "-S", folder / "rules", "-l", folder, "-r", capture, "-k", "none"]
    command = [needs.program("suricata"), *options, "--runmode", "single", "--init-errors-fatal"]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    return Counter(map(int, re.findall(r"\[1:(\d+):1\]", (folder / "fast.log").read_text())))


def test_the_rule_holds_the_mark_and_counts_its_false_hits(capsys, capture):
    (candidate,) = derived(capsys, capture, "--bpf", "host 10.0.0.66")
    assert candidate["rule"].startswith("alert udp any any -> any 7000 ")
    assert 'content:"EVIL|22 3b 7c 5c 0a 1b 5b|2J|29| sid|3a|1|3b 00 ff|";' in candidate["rule"]
    assert [candidate[count]["flows"] for count in ("hits", "attack", "false_hits", "benign")] == [40, 40, 1, 60]


def test_suricata_matches_exactly_the_packets_counted(capsys, capture, tmp_path):
    (candidate,) = derived(capsys, capture, "--bpf", "host 10.0.0.66")
    assert suricata_hits(tmp_path, [re.sub("threshold:.*?;", "", candidate["rule"])], capture) == {1_000_001: 41}


@pytest.mark.parametrize(
    ("attack", "attacker", "benign"),
    [
        ("slowloris-kihy.pcap", "10.0.2.15", "webserver-load.pcapng"),
        ("dnstun-iodine-elastic.pcap", "10.0.2.30", "home-dns.pcap"),
        ("icmptun-ndpi.pcap", "192.168.154.131", "dnscrypt-pings.pcap"),
    ],
)
def test_suricata_fires_on_real_attacks_and_not_on_benign_traffic(capsys, tmp_path, attack, attacker, benign):
    attack, benign = (needs.shared(f"data/captures/{name}") for name in (attack, benign))
    rules = [each["rule"] for each in derived(capsys, attack, "--bpf", f"host {attacker}", "--benign", benign)]
    assert len(suricata_hits(tmp_path, rules, attack)) == len(rules) > 0
    assert not suricata_hits(tmp_path, rules, benign)


@pytest.mark.parametrize(
    ("bpf", "cause"), [("host 10.9.9.9", "no payload"), ("udp", "no benign payload"), ("src port 40007", "no string")]
)
def test_no_rule_comes_with_its_reason(capsys, capture, bpf, cause):
    assert run(["signatures", str(capture), "--bpf", bpf]) == 1
    assert cause in capsys.readouterr().err


def test_payloads_leave_out_headers_options_and_padding(tmp_path):
    packets = [
        IP(dst="10.0.0.1", src="10.0.0.2") / TCP(options=[("MSS", 1460)]) / b"one",
        IPv6(src="fd00::1", dst="fd00::2") / IPv6ExtHdrDestOpt() / UDP() / b"two",
        IP(dst="10.0.0.1", src="10.0.0.2", len=33) / ICMP() / b"three\0\0\0",
        IP(dst="10.0.0.1", src="10.0.0.2") / TCP(),
    ]
    assert [each.data for each in read_payloads([write(tmp_path / "a.pcap", packets)])] == [b"one", b"two", b"three"]


def test_an_alert_of_a_replay_becomes_a_rule_that_suricata_fires_on(capsys, tmp_path):
    attack, benign = (
        needs.shared(f"data/captures/{name}") for name in ("slowloris-kihy.pcap", "webserver-load.pcapng")
    )
    assert run(["replay", str(attack), "--json", "--state", str(tmp_path / "state")]) == 0
    alert = next(each for each in map(json.loads, capsys.readouterr().out.splitlines()) if each["kind"] == "slow_dos")
    best, *_ = derived(capsys, attack, "--alert", alert["id"], "--state", tmp_path / "state", "--benign", benign)
    assert f"slow_dos {alert['id']}" in best["rule"]
    assert (best["hits"]["flows"], best["false_hits"]["flows"]) == (best["attack"]["flows"], 0)
    assert suricata_hits(tmp_path, [best["rule"]], attack)
