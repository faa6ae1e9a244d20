import struct
from collections import Counter

import numpy as np
import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import CookedLinux

from oddflow.engine.flow_features import FLOW_FEATURES, flow_features
from oddflow.lab.tables.layouts import UNSW_RAW
from tests import needs
from tests.evaluation.made_up import ATTACKER, START, VICTIM, exploit, record
from tests.inputs.reading import read, read_bytes

LINES = [
    record(),
    exploit(1, attack_cat=" Backdoors ", dsport="0x0050"),
    record(2, proto="arp", sport="-", dsport="0x20205321"),
    record(3, proto="icmp", state="ECO", sport="0x0008", dsport="0x20205321", spkts=2, sbytes=128, dpkts=0, dbytes=0),
    record(4, proto="ospf", dstip="224.0.0.5", spkts=6, sbytes=384, dpkts=0, dbytes=0, label=1),
]
HEADER = ",".join(UNSW_RAW).title() + "\r\n"


@pytest.mark.parametrize(
    "text",
    [
        "".join(LINES),
        "\ufeff" + "".join(LINES),
        HEADER + "".join(LINES),
        "".join(LINES).replace("\r", ",\r"),
        "Day one\r\n\r\n" + "".join(LINES).replace(",", ";").replace(";0.", ";0,"),
    ],
    ids=["published", "byte-order mark", "header", "trailing separator", "spreadsheet"],
)
def test_records_become_flows_without_the_test_beds_copies(tmp_path, text):
    result = read_bytes(tmp_path, text)
    assert result.flows == [
        ("192.0.2.50", 0, "224.0.0.5", 0, 89, 6, 384, 0, 0),
        ("192.0.2.50", 8, VICTIM, 0, 1, 1, 64, 0, 0),
        ("192.0.2.50", 40000, VICTIM, 80, 6, 6, 800, 10, 10000),
        (ATTACKER, 40000, VICTIM, 80, 6, 40, 45000, 10, 300),
    ]
    assert result.labels == ["benign", "Backdoor", "benign", "attack"]
    assert result.rows[["start", "last"]][0].item() == (1000 * START, 1000 * START + 500)
    assert result.stats.ignored == {"not_ip": 1}


def test_a_record_has_the_features_that_the_meter_finds_in_its_packets(tmp_path):
    client = IP(src="192.0.2.50", dst=VICTIM) / TCP(sport=40000, dport=80)
    server = IP(src=VICTIM, dst="192.0.2.50") / TCP(sport=80, dport=40000)
    talk = [(0, client, "S", 0), (10, server, "SA", 0), (30, client, "A", 0), (40, client, "PA", 200)]
    talk += [(70, server, "PA", 900), (90, client, "FA", 0), (130, server, "FA", 0), (200, client, "A", 0)]
    capture = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 113)
    for number, (ms, sender, flags, size) in enumerate(talk):
        packet = sender / bytes(size)
        packet[TCP].flags, packet.id = flags, number
        for outgoing in (0, 1):
            packet.ttl -= outgoing
            frame = bytes(CookedLinux(pkttype=4 * outgoing) / packet)
            capture += struct.pack("<IIII", START, 1000 * ms + 10 * outgoing, len(frame), len(frame)) + frame
    counts = {"spkts": 10, "sbytes": 800, "dpkts": 6, "dbytes": 2040, "sloss": 2, "dloss": 2}
    line = record(dur=0.20001, tcprtt=0.03, sintpkt=200.01 / 9, dintpkt=120.01 / 5, **counts)

    def features(content):
        (batch,) = (batch for batch in read_bytes(tmp_path, content).batches if len(batch.totals))
        return flow_features(list(FLOW_FEATURES), batch.rows[batch.totals["row"]], batch.totals)[0]

    metered, recorded = features(capture), features(line)
    told = ~np.isnan(recorded)
    assert told.sum() == 19 and not np.isnan(metered).any()
    assert recorded[told].tolist() == metered[told].tolist()


def test_the_published_sample_is_read_whole():
    result = read(needs.shared("data/tables/unsw-nb15/UNSW-NB15_1_first20000.csv.gz"))
    labels = Counter(result.labels)
    assert (result.stats.read, set(result.stats.ignored)) == (20_000, {"not_ip"})
    assert (labels["Fuzzers"], labels["Exploits"], labels["Backdoor"]) == (724, 510, 2)
