"""Data that leaves without a local client's handshake."""

import pytest

from oddflow.common.flows import ACK, TCP
from oddflow.engine.engine import Engine
from tests.anomaly.test_anomaly import quiet_site
from tests.inputs.logs.samples import zeek_text
from tests.replaying import alerts_of, batches_of, final_alerts, is_loud, text, written

START, SERVER, THIEF = 1_800_000_000, "10.0.0.80", "45.1.1.1"
FIELDS = "ts id.orig_h id.orig_p id.resp_h id.resp_p proto duration orig_bytes resp_bytes conn_state history"
FIELDS += " orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"


def served(tmp_path, pulls):
    """An hour of small visits, and then these (second, client, bytes)."""
    visits = [(second, f"{20 + second % 70}.1.1.{second % 199 + 1}", 200_000) for second in range(0, 3600, 31)]
    connections = []
    for second, client, size in sorted(visits + pulls):
        packets = size // 1400 + 3
        counts = (packets // 2, packets * 26 + 500, packets, size + packets * 52)
        cells = (START + second, client, 40_000 + second % 9999, SERVER, 443, "tcp", 20, 500, size, "SF", "ShADadFf")
        connections.append(dict(zip(FIELDS.split(), cells + counts, strict=True), service=None))
    (tmp_path / "conn.log").write_text(zeek_text(connections))
    return batches_of(tmp_path / "conn.log")


@pytest.mark.parametrize("pieces", [1, 50])
def test_an_outsider_who_pulls_5_gb_is_exfiltration_and_teaches_nothing(tmp_path, pieces):
    batches = served(tmp_path, [(3000 + piece * piece // 9, THIEF, 5 * 10**9 // pieces) for piece in range(pieces)])
    [alert] = filter(is_loud, final_alerts(engine := Engine(), batches))
    assert (alert.kind, alert.src, alert.dst) == ("exfiltration", SERVER, THIEF)
    assert alert.evidence.measures[0].observed > 4.5e9
    assert list(filter(is_loud, final_alerts(engine, batches))) == [alert]


def test_a_server_that_serves_as_much_to_others_is_quiet(tmp_path):
    batches = served(tmp_path, [(300, "46.1.1.1", 2 * 10**9), (3000, THIEF, 5 * 10**9)])
    assert list(filter(is_loud, final_alerts(Engine(), batches))) == []


def test_a_nightly_pull_is_accepted_on_the_fourth_day(tmp_path):
    batches = served(tmp_path, [(3000 + day * 86_400, THIEF, 5 * 10**9) for day in range(6)])
    assert [alert.kind for alert in filter(is_loud, final_alerts(Engine(), batches))] == ["exfiltration"] * 3


@pytest.mark.parametrize("ports", [(50_000, 443), (50_000, 40_000), (5000, 40_000)])
@pytest.mark.parametrize("ack_first", [False, True])
def test_an_upload_whose_start_was_not_seen(tmp_path, ports, ack_first):
    site, traffic = quiet_site(3600)
    host, sink = site.hosts[0], bytes([45, 1, 1, 1])
    for number in range(1500):
        time = site.start + 3000 + number / 50
        traffic.send(time, host, sink, TCP, ports, 60_000, ACK)
        traffic.send(time + (-0.001 if ack_first else 0.001), sink, host, TCP, ports[::-1], 0, ACK)
    [alert] = filter(is_loud, alerts_of(written(site, tmp_path)))
    assert (alert.kind, alert.src, alert.dst) == ("exfiltration", text(host), THIEF)
