from collections import Counter

import pytest

from oddflow.engine.engine import Engine
from oddflow.kinds.command_and_control.detector import MOST_OF_A_HOST
from oddflow.kinds.command_and_control.simulation import VARIANTS
from oddflow.simulate import protocols
from oddflow.simulate.handshakes import OLD_SYSTEM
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
