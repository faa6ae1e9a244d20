from ipaddress import ip_address

import numpy as np
import pytest

from oddflow.common import flows, risks
from oddflow.inputs.opening import open_inputs
from oddflow.meter import naming, native
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests.needs import shared
from tests.replaying import batches_of, new_site, written


def named(batches, final=True):
    """Each word of nDPI's, with its row."""
    pairs = [(batch.rows[name["row"]], name) for batch in batches for name in batch.applications]
    return [(row, name) for row, name in pairs if bool(row["state"] & flows.FINAL) == final]


def test_each_channel_is_named_once_by_its_first_flow_with_data(tmp_path):
    site, traffic = new_site()
    client, servers = traffic.local(), [traffic.remote() for _ in range(100)]
    for server in servers:
        for second, script in enumerate([[], protocols.http(100, 100), protocols.http(100, 100)]):
            traffic.connect(
                site.start + 2 * second, client, server, 8001, script, hold=30, name="www.example", looks_up=False
            )
    batches = batches_of(written(site, tmp_path))
    for final in (False, True):
        found = named(batches, final)
        assert [row["start"] // 1000 - site.start for row, _ in found] == [2] * 100
        assert {name[["application", "server_name", "is_guessed"]].item() for _, name in found} == {
            (b"HTTP", b"www.example", False)
        }
        assert all(name["risks"] & risks.KNOWN_PROTOCOL_ON_NON_STANDARD_PORT for _, name in found)


def test_a_flood_gets_its_allowance_and_the_next_tick_a_new_one(tmp_path):
    site, traffic = new_site()
    for second, count in ((0, naming.DISSECTIONS_PER_TICK + 500), (1, 1)):
        for _ in range(count):
            traffic.ask(site.start + second, traffic.remote(), traffic.resolver, 9000, 40, None)
    with open_inputs([written(site, tmp_path)]) as source:
        assert len(named(list(source))) == naming.DISSECTIONS_PER_TICK + 1
        assert source.stats().unnamed_flows == 500


def test_a_slow_conversation_is_named_early_and_a_guess_says_so(tmp_path):
    site, traffic = new_site()
    script = [Say(side, site.dice.randbytes(90), 20) for _ in range(4) for side in (CLIENT, SERVER)]
    for port in (3306, 47123):
        traffic.connect(site.start, traffic.local(), traffic.local(), port, script)
    found = named(batches_of(written(site, tmp_path)), final=False)
    words = {name["application"]: name["is_guessed"] for _, name in found}
    assert words == {b"MySQL": True, b"Unknown": False}


@pytest.mark.parametrize("address", ["8.8.8.8", "2001:4860:4860::8888"])
def test_the_provider_is_the_server_s_and_a_query_names_no_server(tmp_path, address):
    site, traffic = new_site(ipv6=":" in address)
    host, provider = traffic.local(), ip_address(address).packed
    traffic.look_up(site.start, host, "shop.example", server=provider)
    traffic.look_up(site.start + 1, provider, "shop.example", server=host)
    found = named(batches_of(written(site, tmp_path)))
    words = {row["flow_id"]: name[["provider", "server_name"]].item() for row, name in found}
    assert words == {0: (b"Google", b""), 1: (b"", b"")}


def test_the_risks_are_ndpi_s():
    bits = {name: bit for name, bit in vars(risks).items() if name.isupper()}
    assert bits == {name: 1 << getattr(native.lib, f"NDPI_{name}") for name in bits} != {}


def test_ja4_and_our_fingerprint_tell_the_same_clients_apart():
    ja4s, fingerprints = {}, {}
    for batch in batches_of(shared("data/captures/alexa-app.pcap")):
        ids = batch.rows["flow_id"]
        ja4s |= {ids[name["row"]]: name["ja4"] for name in batch.applications if name["ja4"]}
        fingerprints |= {ids[r["row"]]: r["fingerprint"] for r in batch.tables.get("tls", ()) if r["fingerprint"]}
    pairs = {(ja4, fingerprints[flow]) for flow, ja4 in ja4s.items()}
    assert len(pairs) == len(dict(pairs)) == len({fingerprint for _, fingerprint in pairs}) > 3


def test_totals_are_the_same_without_statistics(tmp_path):
    site, _ = new_site(seconds=120)
    site.add_office(3)
    capture = written(site, tmp_path)
    full, lean = (np.concatenate([b.totals for b in batches_of(capture, statistics=on)]) for on in (True, False))
    counts = [name for name in flows.TOTAL.names if name not in ("row", "statistics")]
    assert full[counts].tolist() == lean[counts].tolist() != []
    assert np.isnan(lean["statistics"]).all() and not np.isnan(full["statistics"]).any()


def test_a_name_from_the_wire_is_printable(tmp_path):
    site, traffic = new_site()
    script = [Say(CLIENT, b"GET / HTTP/1.1\r\nHost: a\x1b\xffb.example\r\n\r\n"), *protocols.http(100, 100)[1:]]
    traffic.connect(site.start, traffic.local(), traffic.remote(), 80, script, name="")
    found = named(batches_of(written(site, tmp_path)))
    assert {name["server_name"] for _, name in found} == {b"a??b.example"}
