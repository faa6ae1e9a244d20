import numpy as np
import pytest

from oddflow.common import keyed
from oddflow.common.settings import DetectionSettings
from oddflow.simulate import dns, protocols
from oddflow.site import channel
from oddflow.site.servers import Servers
from oddflow.site.servers.state import MOST_NEWCOMERS
from oddflow.site.site import Site
from tests.replaying import batches_of, new_site, written


def readings_of(batches, memory=None):
    site, memory, readings = Site(DetectionSettings().local_networks), memory or Servers(), []
    for batch in batches:
        site.mark_local(batch.rows)
        readings.append(memory.step(batch)["channels"])
    return np.concatenate(readings)


def test_a_channel_is_pooled_by_name_and_knows_how_common_and_old_its_server_is(tmp_path):
    site, traffic = new_site(seconds=3000)
    early, host, servers = traffic.local(), traffic.local(), [traffic.remote() for _ in range(2)]
    traffic.connect(site.start, early, traffic.remote(), 443, protocols.web(443, 200, 900), name="www.shop.example")
    for turn, time in enumerate(site.dice.beats(site.start + 500, site.end, 100, 0)):
        traffic.connect(time, host, servers[turn % 2], 5555, protocols.alternating(80, 80), name="api.shop.example")
    last = readings_of(batches_of(written(site, tmp_path)))[-1]
    assert (last["name"], last["server_addresses"], last["server_hosts"]) == (b"api.shop.example", 2, 2)
    assert last["traits"] & (channel.LOOKED_UP | channel.ASKED_BY_NAME) == channel.LOOKED_UP
    assert last["period"] == pytest.approx(100, abs=0.1) and last["contacts"] == last["beats"] >= 20
    assert last["server_seconds"] == last["site_seconds"] == pytest.approx(500 + 100 * (last["beats"] - 1), abs=5)


def test_random_contacts_are_seldom_surprising(tmp_path):
    site, traffic = new_site(seconds=20_000)
    host = traffic.local()
    for _ in range(200):
        server = traffic.remote()
        for time in site.dice.arrivals(site.start, site.end, 25):
            traffic.ask(time, host, server, 7000, 50, 50)
    readings = readings_of(batches_of(written(site, tmp_path)))
    assert len(readings) > 2000 and (readings["surprise"] >= 3.5).mean() < 0.002


def test_readings_depend_neither_on_the_batch_size_nor_on_a_restart(tmp_path):
    site, _ = new_site(seconds=1500)
    site.add_office(3)
    capture, same = written(site, tmp_path), [name for name in channel.CHANNEL.names if name != "row"]
    small, before, after = batches_of(capture, batch_rows=20), Servers(), Servers()
    early = readings_of(small[:30], before)
    after.restore(before.snapshot())
    in_parts = np.concatenate([early, readings_of(small[30:], after)])
    assert len(early) and in_parts[same].tolist() == readings_of(batches_of(capture))[same].tolist()


def test_outsiders_who_ask_the_sites_name_server_are_not_its_hosts(tmp_path):
    site, traffic = new_site()
    host, name = traffic.local(), "www.shop.example"
    query = dns.query(1, name, 1)
    for client in [traffic.remote() for _ in range(20)]:
        traffic.ask(site.start, client, traffic.resolver, 53, query, dns.response(query, name, 0, [host]))
    server = traffic.remote()
    for time in site.dice.beats(site.start + 10, site.end, 100):
        traffic.connect(time, host, server, 5555, protocols.alternating(80, 80))
    batches = batches_of(written(site, tmp_path))
    assert sum(len(batch.tables.get("dns_answers", ())) for batch in batches) >= 20
    assert readings_of(batches)[-1]["site_hosts"] == 1


def test_spoofed_local_sources_take_little_room_and_hide_no_known_hosts_dead_ends(tmp_path):
    site, traffic = new_site(seconds=100)
    host, victim = traffic.local(), traffic.remote()
    traffic.connect(site.start, host, traffic.remote(), 443, protocols.web(443, 200, 900))
    for number in range(3000):
        traffic.knock(
            site.start + 10.1 + number / 10_000, bytes([10, 200, number >> 7, number & 127]), victim, 80, "drop"
        )
    traffic.knock(site.start + 10.5, host, traffic.remote(), 4444, "drop")
    memory = Servers()
    readings = readings_of(batches_of(written(site, tmp_path)), memory)
    assert memory.tables["clients"].counts[keyed.USED] == 1 + MOST_NEWCOMERS
    assert readings[-1]["unanswered"] == 1 and readings[-1]["client_seconds"] == pytest.approx(10, abs=1)


@pytest.mark.parametrize("dot", [b"", b"."])
def test_a_final_dot_changes_no_servers_name(tmp_path, dot):
    site, traffic = new_site(seconds=1500)
    for name in (b"one.duckdns.org", b"two.duckdns.org"):
        host, server = traffic.local(), traffic.remote()
        request = b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % (name + dot)
        for time in site.dice.beats(site.start, site.end, 100, 0):
            traffic.connect(time, host, server, 80, protocols.alternating(request, 80), name="")
    readings = readings_of(batches_of(written(site, tmp_path)))
    assert set(readings["name"].tolist()) == {b"one.duckdns.org", b"two.duckdns.org"}
    assert (readings["server_hosts"] == 1).all() and (readings["traits"] & channel.RENTED_NAME).all()
