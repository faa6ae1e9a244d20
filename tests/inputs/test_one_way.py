"""A mirror or a route that carries one direction only."""

import pytest

from oddflow.common.flows import ACK, CONVERSED, ESTABLISHED, GREETED, HALF_SEEN, PSH, TCP, UDP
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests.inputs.reading import read
from tests.needs import CASES
from tests.replaying import alerts_of, is_loud, new_site, written

either_direction = pytest.mark.parametrize("of_client", [True, False], ids=["client", "server"])


def halved(site, client, folder, of_client=True):
    site.traffic.packets[:] = [packet for packet in site.traffic.packets if (packet.src == client) == of_client]
    return written(site, folder)


def browse(site, client):
    """Over TCP and QUIC, with one large download."""
    traffic = site.traffic
    for number in range(60):
        traffic.connect(site.start + number, client, traffic.remote(), 443, protocols.alternating(500, 9000), name="")
        for _ in range(3):
            traffic.ask(site.start + number + 0.5, client, traffic.remote(), 443, 1200, 1200, name="")
    server = traffic.remote()
    for number in range(6000):
        traffic.ask(site.start + 61 + number / 4000, client, server, 443, 40, 1200, src_port=50_000, name="")


def loud_kinds(path):
    return [alert.kind for alert in alerts_of(path) if is_loud(alert)]


@either_direction
def test_acknowledgements_tell_what_the_unseen_side_sent(tmp_path, of_client):
    site, traffic = new_site()
    client = traffic.local()
    script = [Say(SERVER, 40), Say(CLIENT, 300), Say(SERVER, 5000), Say(CLIENT, 70)]
    traffic.connect(site.start, client, traffic.remote(), 2222, script, name="")
    result = read(halved(site, client, tmp_path, of_client))
    [row], [total] = result.final_rows, [total for batch in result.batches for total in batch.totals]
    assert (total["up_payload"], total["down_payload"]) == (370, 5040)
    assert total["down_packets" if of_client else "up_packets"] == 0
    assert all(row["state"] & bit for bit in (HALF_SEEN, ESTABLISHED, CONVERSED))
    assert bool(row["state"] & GREETED) == of_client


@either_direction
def test_browsing_is_quiet_and_the_missing_direction_is_named(tmp_path, of_client):
    site, traffic = new_site()
    browse(site, client := traffic.local())
    assert read(written(site, tmp_path)).stats.limits == []
    path = halved(site, client, tmp_path, of_client)
    assert loud_kinds(path) == []
    whole = read(path)
    assert "only one direction of 100%" in whole.stats.limits[0]
    assert read(path, batch_rows=1).rows.tolist() == whole.rows.tolist()


def test_a_download_is_no_flood():
    assert alerts_of(CASES / "one-way-download.pcap.xz") == []


@pytest.mark.parametrize("kind", ["host_sweep", "port_scan", "flood"])
def test_the_same_hosts_attacks_over_udp_still_show(tmp_path, kind):
    site, traffic = new_site()
    client, victim = traffic.local(), traffic.remote()
    traffic.connect(site.start, client, traffic.remote(), 443, protocols.alternating(500, 9000), name="")
    probes = {
        "host_sweep": [(host, 161, 0.1) for host in traffic.neighbours(victim, 200)],
        "port_scan": [(victim, port, 0.1) for port in range(1, 200)],
        "flood": [(victim, 80, 0.0002)] * 5000,
    }
    for number, (host, port, pause) in enumerate(probes[kind]):
        traffic.ask(site.start + 5 + number * pause, client, host, port, 20, None, name="")
    assert loud_kinds(halved(site, client, tmp_path)) == [kind]


def test_forged_acknowledgements_make_no_connection(tmp_path):
    site, traffic = new_site()
    ends = traffic.remote(), traffic.local()
    for number in range(5000):
        packet = traffic.send(site.start + number / 5000, *ends, TCP, (40_000, 80), flags=ACK)
        traffic.packets[-1] = packet._replace(seq=traffic.dice.getrandbits(32), ack=traffic.dice.getrandbits(32))
    assert loud_kinds(written(site, tmp_path)) == ["flood"]


def test_data_that_is_sent_again_is_no_trickle(tmp_path):
    site, traffic = new_site()
    client = traffic.local()
    traffic.connect(site.start, client, traffic.remote(), 80, [Say(CLIENT, 100)], hold=None, name="")
    request = next(packet for packet in traffic.packets if packet.flags & PSH)
    traffic.packets += [request._replace(time=request.time + pause) for pause in (1, 3, 7)]
    traffic.packets.append(request._replace(time=request.time + 9, seq=request.seq + 100))
    assert read(halved(site, client, tmp_path)).rows["stalls"].sum() == 1


def test_time_replies_to_translated_ports_are_no_scan(tmp_path):
    site, traffic = new_site()
    server, router = traffic.local(), traffic.remote()
    for number in range(60):
        traffic.send(site.start + 5 * number, server, router, UDP, (123, 200 + number), 48)
    path = written(site, tmp_path)
    assert set(read(path).rows["dst_port"]) == {123}
    assert alerts_of(path) == []


def test_a_scan_cannot_hide_behind_the_time_port(tmp_path):
    site, traffic = new_site()
    scanner, victim = traffic.remote(), traffic.local()
    for number in range(200):
        traffic.send(site.start + number / 10, scanner, victim, UDP, (123, 200 + number), 0)
    assert loud_kinds(written(site, tmp_path)) == ["port_scan"]
