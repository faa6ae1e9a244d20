"""What simulated traffic says of itself, as Wireshark reads it."""

import subprocess
from collections import Counter

import pytest

from oddflow.simulate import dns, handshakes, protocols
from oddflow.simulate.benign import people, servers
from oddflow.simulate.internet import lifetime_of, name_of
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests import needs
from tests.replaying import new_site, text, written


def dissected(capture, wanted, *fields):
    options = [word for field in fields for word in ("-e", field)]
    command = [needs.program("tshark"), "-r", capture, "-Y", wanted, "-T", "fields", *options]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [tuple(line.split("\t")) for line in lines]


@pytest.mark.parametrize("ipv6", [False, True])
def test_wireshark_finds_no_fault_in_dns_tls_or_http(tmp_path, ipv6):
    site, traffic = new_site(ipv6=ipv6)
    dice, host = site.dice, traffic.local()
    clients = [None, handshakes.SYSTEM, handshakes.LIBRARY, handshakes.OLD_SYSTEM, handshakes.EMBEDDED]
    for time in dice.arrivals(site.start, site.start + 300, 100):
        sizes = [dice.count(1, 200_000) for _ in range(4)]
        hello = protocols.tls(dice.count(100, 6000), dice.choice(clients), self_signed=dice.choice(["", "", "box"]))
        traffic.connect(time, host, traffic.remote(), 443, hello + protocols.alternating(*sizes))
        request = protocols.http(dice.count(1, 1400), sizes[0], method=dice.choice(["GET", "POST"]))
        traffic.connect(time, host, traffic.remote(), 80, request, name=dice.choice([None, ""]))
        kind = dice.choice([dns.A, dns.AAAA, dns.TXT, dns.NULL, dns.CNAME, dns.MX, dns.SRV, dns.PTR])
        traffic.look_up(time, host, "www.shop.example", kind, answer=dice.count(16, 900))
    capture = written(site, tmp_path)
    assert dissected(capture, "_ws.malformed || _ws.expert.severity >= warning", "_ws.expert.message") == []
    read = dissected(capture, "tls.handshake.type == 1 || http.request", "tls.handshake.ja3", "http.request.method")
    assert len(read) == 200 and len({fingerprint for fingerprint, _ in read} - {""}) == len(clients)


def test_a_client_looks_a_name_up_until_it_expires_and_then_says_it(tmp_path):
    site, traffic = new_site(seconds=9000)
    host, server = traffic.local(), traffic.remote()
    name = name_of(server)
    for seconds, port in ((0, 443), (lifetime_of(name) - 1, 80), (lifetime_of(name) + 1, 443)):
        traffic.connect(site.start + seconds, host, server, port, protocols.web(port, 300, 900))
    wanted = "dns.a || tls.handshake.type == 1 || http.request"
    fields = "dns.resp.name", "dns.a", "tls.handshake.extensions_server_name", "http.host"
    answer, hello, request = (name, text(server), "", ""), ("", "", name, ""), ("", "", "", name)
    assert dissected(written(site, tmp_path), wanted, *fields) == [answer, hello, request, answer, hello]


def test_a_script_can_do_without_names_and_show_a_certificate_or_a_program(tmp_path):
    site, traffic = new_site()
    host, server = traffic.local(), traffic.remote()
    secret = [*protocols.tls(900, self_signed="box"), Say(CLIENT, b"secret" * 9), Say(SERVER, 80)]
    traffic.connect(site.start, host, server, 443, secret, name="")
    download = protocols.http(0, 200, agent="", program=protocols.WINDOWS_PROGRAM)
    traffic.connect(site.start + 1, host, server, 8080, download, name="")
    traffic.connect(
        site.start + 2, host, server, 80, protocols.http(0, 200, agent="x/1"), name="a.test", looks_up=False
    )
    capture = written(site, tmp_path)
    assert not dissected(capture, 'dns || tls.handshake.extensions_server_name || frame contains "secret"', "ip.src")
    assert dissected(capture, "tls.handshake.certificate", "x509sat.uTF8String") == [("box,box",)]
    requests = dissected(capture, "http.request", "http.host", "http.user_agent")
    assert requests == [(f"{text(server)}:8080", ""), ("a.test", "x/1")]
    assert len(dissected(capture, 'http.file_data[0:2] == "MZ"', "ip.src")) == 1


def test_peers_and_visitors_are_not_looked_up():
    site, traffic = new_site()
    for behaviour in (people.file_sharing, people.call, servers.busy_server) * 5:
        behaviour(traffic, traffic.local(), site.start, site.end)
    strangers = {packet.dst for packet in traffic.packets if not traffic.is_local(packet.dst)}
    assert len(traffic.implied) / 2 < len(strangers) / 20  # trackers, on the web's ports


def test_a_few_servers_are_popular_and_most_are_rare():
    _, traffic = new_site()
    visits = Counter(traffic.popular() for _ in range(2000))
    assert max(visits.values()) > 50 and Counter(visits.values())[1] > len(visits) / 2


def test_an_office_has_apps_on_most_hosts_and_others_on_one():
    site, traffic = new_site(seconds=3600)
    site.add_office(hosts=12)
    calls = {(packet.src, packet.dst) for packet in traffic.packets if packet.src in site.hosts}
    callers = Counter(server for _, server in calls)
    assert all(callers[traffic.provider(app)] > 6 for app in ("updates", "push", "chat", "connectivity", "web 1"))
    assert Counter(callers.values())[1] > len(callers) / 2
