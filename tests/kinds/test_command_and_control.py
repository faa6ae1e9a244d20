from collections import Counter
from ipaddress import ip_address

import pytest

from oddflow.common.alerts import milliseconds
from oddflow.common.batch import FlowBatch
from oddflow.engine.engine import Engine
from oddflow.kinds.command_and_control.detector import MOST_OF_A_HOST
from oddflow.kinds.command_and_control.simulation import VARIANTS, download
from oddflow.simulate import protocols
from oddflow.simulate.handshakes import LIBRARY, OLD_SYSTEM
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests.replaying import alerts_of, batches_of, final_alerts, is_loud, new_site, text, written

KIND, HOUR = "command_and_control", 3600


def browse(site, host, after=0):
    for number in range(3):
        site.traffic.connect(
            site.start + after + number, host, site.traffic.popular(), 443, protocols.web(443, 300, 3000)
        )


def controlled(site, folder):
    return [alert for alert in alerts_of(written(site, folder)) if alert.kind == KIND]


@pytest.mark.parametrize("variant", sorted(VARIANTS.keys() - {"blending_in", "rotating_addresses"}))
def test_an_implant_is_one_incident_from_a_cold_start(tmp_path, variant):
    found = []
    for seed in range(100, 104):
        site, traffic = new_site(seed, HOUR, ipv6=seed == 100)
        browse(site, host := traffic.local())
        VARIANTS[variant](traffic, host, traffic.remote(), site.start + 10, site.end)
        found.append([alert.src for alert in controlled(site, tmp_path)] == [text(host)])
    assert sum(found) >= 2 + (variant != "borrowed_name")


def test_the_alert_names_the_server_and_adds_up_its_reasons(tmp_path):
    site, traffic = new_site()
    host, server = traffic.local(), traffic.remote()
    for time in site.dice.beats(site.start, site.end, 30):
        script = [*protocols.tls(0, OLD_SYSTEM, self_signed="x"), *protocols.alternating(300, 100)]
        traffic.connect(time, host, server, 4782, script, name="mallory.duckdns.org")
    [alert] = alerts_of(written(site, tmp_path))
    assert (alert.kind, alert.severity, alert.dst, alert.dst_port) == (KIND, "high", text(server), 4782)
    assert alert.domain == "mallory.duckdns.org"
    assert all(part in alert.summary for part in ("self-signed", "dynamic-DNS", "every 30 seconds"))
    total, *signs = (measure.observed for measure in alert.evidence.measures)
    assert total == sum(signs) == alert.evidence.scores["signs"]


@pytest.mark.parametrize(("watched_hours", "callers", "found"), [(3, 1, 1), (0, 1, 0), (3, 4, 0)])
def test_only_rarity_shows_a_beacon_behind_ordinary_tls(tmp_path, watched_hours, callers, found):
    site, traffic = new_site(2, (watched_hours + 3) * HOUR)
    hosts, server = [traffic.local() for _ in range(8)], traffic.remote()
    for after in range(0, (watched_hours + 3) * HOUR, 500):
        for host in hosts:
            browse(site, host, after)
    for host in hosts[1:callers]:
        traffic.connect(site.start, host, server, 443, protocols.web(443, 300, 3000))
    VARIANTS["blending_in"](traffic, hosts[0], server, site.start + watched_hours * HOUR, site.end)
    assert [alert.src for alert in controlled(site, tmp_path)] == [text(hosts[0])] * found


def test_an_offices_apps_that_call_home_do_not_page(tmp_path):
    site, _ = new_site(77, 3 * HOUR)
    site.add_office(8)
    assert [alert.summary for alert in controlled(site, tmp_path) if is_loud(alert)] == []


@pytest.mark.parametrize(
    ("port", "name", "size", "found"),
    [(443, None, 40, 0), (5938, None, 40, 0), (443, None, 400, 1), (4782, None, 40, 1), (443, "", 40, 1)],
)
def test_an_agents_line_is_let_be_if_it_is_named_usual_and_only_kept_alive(tmp_path, port, name, size, found):
    site, traffic = new_site(3, HOUR)
    script = protocols.tls(0, LIBRARY, says_name=False, self_signed="Relay")
    script += [Say(CLIENT, size, 30), Say(SERVER, size)] * 100
    traffic.connect(site.start, traffic.local(), traffic.remote(), port, script, name=name)
    assert len(controlled(site, tmp_path)) == found


def test_busy_random_contacts_have_no_rhythm(tmp_path):
    site, traffic = new_site(4, HOUR)
    for _ in range(12):
        host, server = traffic.local(), traffic.remote()
        for time in site.dice.arrivals(site.start, site.end, 150):
            script = protocols.alternating(site.dice.count(30, 5000), site.dice.count(30, 5000))
            traffic.connect(time, host, server, 259, script)
    assert [alert.summary for alert in controlled(site, tmp_path)] == []


def test_a_few_words_with_a_peer_are_no_channel_even_after_a_download(tmp_path):
    site, traffic = new_site()
    done = download(traffic, host := traffic.local(), traffic.remote(), site.start)
    peer = traffic.remote()
    traffic.connect(done + 60, host, peer, 51413, protocols.alternating(68, 68, 40, 90), hold=90)
    assert [alert for alert in controlled(site, tmp_path) if alert.dst_port != 80] == []


@pytest.mark.parametrize("server", ["203.0.113.9", "52.95.110.1"])  # the second is a large provider's
@pytest.mark.parametrize("name", ["www.google.com", "www.everyones.example"])
def test_a_claimed_name_excuses_nothing(tmp_path, name, server):
    site, traffic = new_site(5, HOUR)
    hosts, owner = [traffic.local() for _ in range(4)], traffic.remote()
    for host in hosts[1:]:
        traffic.connect(site.start, host, owner, 443, protocols.web(443, 300, 3000), name=name)
    script = protocols.tls(0, OLD_SYSTEM, self_signed=name) + protocols.alternating(300, 100)
    for time in site.dice.beats(site.start + 60, site.end, 60):
        traffic.connect(time, hosts[0], ip_address(server).packed, 443, script, name=name, looks_up=False)
    assert [alert.src for alert in controlled(site, tmp_path)] == [text(hosts[0])]


@pytest.mark.parametrize("peers_answer", [True, False])
def test_calling_strangers_excuses_no_channel(tmp_path, peers_answer):
    site, traffic = new_site(6, HOUR)
    host, server = traffic.local(), traffic.remote()
    for time in site.dice.beats(site.start, site.end, 3, most=HOUR):
        traffic.ask(time, host, traffic.remote(), 20_000 + int(time) % 9000, 60, 300 if peers_answer else None)
    if peers_answer:
        script = protocols.tls(0, OLD_SYSTEM, self_signed="x") + protocols.alternating(300, 100)
        for time in site.dice.beats(site.start + 300, site.end, 60):
            traffic.connect(time, host, server, 443, script, name="")
    else:
        traffic.connect(site.start + 300, host, server, 4444, [Say(CLIENT, 200, 30), Say(SERVER, 9)] * 90, name="")
    assert [alert.dst for alert in controlled(site, tmp_path)] == [text(server)]


@pytest.mark.parametrize(("name", "found"), [("shop.example", 0), ("shop.bazar", 1)])
def test_a_name_from_outside_the_public_dns_counts(tmp_path, name, found):
    site, traffic = new_site(7, HOUR)
    host, server = traffic.local(), traffic.remote()
    for time in site.dice.beats(site.start, site.end, 60):
        traffic.connect(time, host, server, 443, protocols.web(443, 300, 3000), name=name)
    assert len(controlled(site, tmp_path)) == found


def test_a_burst_of_channels_costs_few_findings_and_hides_no_other_host(tmp_path):
    site, traffic = new_site()
    noisy, quiet, script = traffic.local(), traffic.local(), protocols.tls(0, OLD_SYSTEM, self_signed="x")
    for number, host in enumerate([noisy] * 300 + [quiet]):
        traffic.connect(site.start, host, traffic.remote(), 4782, script, name=f"m{number}.duckdns.org")
    engine, findings = Engine(), []
    engine.report = findings.append
    final_alerts(engine, batches_of(written(site, tmp_path)))
    counts = Counter((each.src, each.tick) for each in findings if each.kind == KIND)
    assert max(counts.values()) == MOST_OF_A_HOST and {src for src, _ in counts} == {text(noisy), text(quiet)}


@pytest.mark.parametrize(("path", "found"), [(b"/favicon.ico", 0), (b"/tasks.txt", 1)])
def test_an_old_browser_fetches_icons_with_fewer_headers(tmp_path, path, found):
    site, traffic = new_site(3, HOUR)
    name = "shop.duckdns.org"
    request = b"GET %s HTTP/1.1\r\nUser-Agent: Mozilla/4.0 (compatible; MSIE 8.0)\r\nHost: %s\r\n\r\n"
    script = [Say(CLIENT, request % (path, name.encode())), Say(SERVER, b"HTTP/1.1 200 OK\r\n\r\n")]
    traffic.connect(site.start, traffic.local(), traffic.remote(), 80, script, name=name)
    assert len(controlled(site, tmp_path)) == found


@pytest.mark.parametrize("restarts", [False, True])
def test_an_incident_ends_with_the_last_call_though_that_is_never_judged(tmp_path, restarts):
    site, traffic = new_site(seconds=1500)
    host, server = traffic.local(), traffic.remote()
    for after in range(0, 1450, 30):
        script = [*protocols.tls(0, OLD_SYSTEM, self_signed="x"), *protocols.alternating(300, 100)]
        traffic.connect(site.start + after, host, server, 4782, script, name="mallory.duckdns.org")
    last_call = max(packet.time for packet in traffic.packets)
    traffic.connect(site.end - 1, traffic.local(), server, 4782, protocols.alternating(300, 100))  # another host's
    batches = batches_of(written(site, tmp_path))
    before, rest = FlowBatch.joined(batches, batches[-1].until).split_at(round(1000 * last_call) - 10_000)
    engine = Engine()
    engine.step(before)
    if restarts:
        saved, engine = engine.snapshot(), Engine()
        engine.restore(saved)
    [alert] = [alert for alert in final_alerts(engine, [rest]) if (alert.kind, alert.src) == (KIND, text(host))]
    assert abs(milliseconds(alert.last_seen) / 1000 - last_call) < 1
