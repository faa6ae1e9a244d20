import json

import pytest

from oddflow.simulate.protocols import mail
from tests.cluster.sites import cluster_alerts
from tests.replaying import alerts_of, batches_of, is_loud, new_site, text, written


def send(site, host, servers, start, seconds=300, port=25, delivered=1.0):
    for time, server in zip(site.dice.arrivals(start, start + seconds, len(servers)), servers, strict=True):
        script = mail(5000 * site.dice.chance(delivered), pause=site.dice.uniform(0, 2))
        site.traffic.connect(time, host, server, port, script)


def strangers(site, count):
    return [site.traffic.remote() for _ in range(count)]


def spam_in(alerts):
    return [(alert.severity, alert.src) for alert in alerts if alert.kind == "spam"]


@pytest.mark.parametrize("seed", range(10))
def test_a_bot_is_one_incident_and_has_no_other_name(tmp_path, seed):
    site, _ = new_site(seed, 3600, ipv6=seed % 5 == 0)
    bot = site.add_attack("spam", site.start).attacker
    [alert] = alerts_of(written(site, tmp_path))
    assert (alert.kind, alert.src, alert.dst) == ("spam", text(bot), None) and is_loud(alert)


def test_a_bot_shows_in_a_flow_log(tmp_path):
    site, _ = new_site()
    flow = {"id.orig_h": "10.0.0.5", "id.resp_p": 25, "proto": "tcp", "conn_state": "S0", "history": "S"}
    flow |= {"orig_pkts": 1, "orig_ip_bytes": 60, "resp_pkts": 0, "resp_ip_bytes": 0}
    lines = (
        json.dumps(flow | {"ts": site.start + at, "uid": f"C{at}", "id.orig_p": 40000 + at, "id.resp_h": text(server)})
        for at, server in enumerate(strangers(site, 60))
    )
    (tmp_path / "conn.log").write_text("\n".join(lines) + "\n")
    assert [(alert.kind, alert.src) for alert in alerts_of(tmp_path / "conn.log")] == [("spam", "10.0.0.5")]


def test_a_host_that_receives_mail_is_a_mail_server_in_any_partition(tmp_path):
    site, traffic = new_site()
    hosts = [traffic.local() for _ in range(5)]
    for host in hosts:
        send(site, host, strangers(site, 30), site.start + 60, delivered=0.2)
    for host in hosts[1:]:
        send(site, traffic.remote(), [host], site.start, seconds=1)
    capture = written(site, tmp_path)
    assert spam_in(alerts_of(capture)) == [("medium", text(hosts[0]))]
    assert spam_in(cluster_alerts({"east": batches_of(capture)})) == [("medium", text(hosts[0]))]


@pytest.mark.parametrize(("hours", "expected"), [(0, ["medium"]), (4, [])])
def test_a_host_that_has_long_delivered_mail_may_have_a_bad_hour(tmp_path, hours, expected):
    site, traffic = new_site(seconds=6 * 3600)
    relay = traffic.local()
    for hour in range(hours):
        send(site, relay, strangers(site, 5), site.start + hour * 4000)
    send(site, relay, strangers(site, 40), site.start + 5 * 3600, delivered=0.1)
    assert [severity for severity, _ in spam_in(alerts_of(written(site, tmp_path)))] == expected


@pytest.mark.parametrize(("port", "severity"), [(25, "low"), (587, "high")])
def test_a_new_relay_that_delivers_is_only_noted(tmp_path, port, severity):
    site, traffic = new_site()
    send(site, relay := traffic.local(), strangers(site, 200), site.start, seconds=30, port=port, delivered=0.95)
    assert spam_in(alerts_of(written(site, tmp_path))) == [(severity, text(relay))]


def test_a_client_with_a_few_accounts_is_let_be(tmp_path):
    site, traffic = new_site(seconds=3600)
    servers = [each for provider in strangers(site, 4) for each in traffic.neighbours(provider, 6, 0.01)]
    send(site, traffic.local(), servers, site.start, 3000, port=587, delivered=0.3)
    assert spam_in(alerts_of(written(site, tmp_path))) == []


def test_a_sweep_for_mail_servers_stays_a_sweep(tmp_path):
    site, traffic = new_site()
    source = traffic.local()
    for at, target in enumerate(traffic.neighbours(traffic.remote(), 254)):
        traffic.knock(site.start + at / 10, source, target, 25, "drop")
    assert [alert.kind for alert in alerts_of(written(site, tmp_path))] == ["host_sweep"]
