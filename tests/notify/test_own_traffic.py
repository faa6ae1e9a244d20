"""oddflow's own connections are no beacon. The same from another host still is."""

from dataclasses import replace
from ipaddress import ip_address

import apprise
import pytest

from oddflow.cluster.publisher import without_own
from oddflow.common.addresses import to_halves
from oddflow.common.alerts import Finding, Measure
from oddflow.common.own_traffic import Destination, OwnTraffic
from oddflow.console.notify.messages import reached_by
from oddflow.runtime import own_addresses
from oddflow.simulate import protocols
from tests.evaluation.made_up import oddflow
from tests.release.files import json_lines
from tests.replaying import batches_of, new_site, text, written
from tests.serving import webhook

HOOKS = Destination("hooks.example", 443, frozenset({"192.0.2.1"}))
OWN = OwnTraffic(frozenset({"10.0.0.1"}), (HOOKS,))
BEACON = Finding(0, "beacon", "low", 0, 0, {}, [Measure("a", "a", 1, None)], "", 1, src="10.0.0.1", dst_port=443)


@pytest.mark.parametrize(
    ("parts", "is_own"),
    [
        ({"dst": "192.0.2.1"}, True),
        ({"dst": "192.0.2.2", "domain": "hooks.example"}, True),
        ({"dst": "192.0.2.2"}, False),
        ({"dst": "192.0.2.1", "domain": "neighbour.example"}, False),
        ({"dst": "192.0.2.1", "dst_port": 22}, False),
        ({"dst": "192.0.2.1", "src": "10.0.0.2"}, False),
    ],
)
def test_only_this_machines_calls_to_that_service_are_its_own(parts, is_own):
    assert OWN.accounts_for(replace(BEACON, **parts)) == is_own


def test_a_finding_about_the_whole_host_is_its_own_if_all_its_flows_are():
    own, other = ((*to_halves("10.0.0.1"), *to_halves(dst), 0, 40000, 443, 6) for dst in ("192.0.2.1", "192.0.2.2"))
    found = [OWN.accounts_for(replace(BEACON, dst_port=None, flows=flows)) for flows in ([own], [own, other], [])]
    assert found == [True, False, False]


@pytest.mark.parametrize(
    ("url", "reached"),
    [
        ("jsons://Hooks.example/a", [("hooks.example", 443)]),
        ("json://[2001:db8::1]:81", [("2001:db8::1", 81)]),
        ("mailtos://a:b@example.com?smtp=mail.example.com", [("mail.example.com", 587)]),
        ("rsyslog://logs.example", [("logs.example", 514)]),
        ("tgram://123456789:secret/12345", [("api.telegram.org", 443)]),
        ("ntfy://secret", [("ntfy.sh", 443)]),
        ("syslog://", []),
    ],
)
def test_a_url_tells_its_servers_and_none_of_its_secrets(url, reached):
    assert [(each.host, each.port) for each in reached_by(apprise.Apprise.instantiate(url))] == reached


def two_callers(folder, port):
    site, traffic = new_site()
    hosts = [traffic.local(), traffic.local()]
    for host in hosts:
        for time in site.dice.beats(site.start, site.end, 10, 0.1):
            traffic.connect(time, host, ip_address("127.0.0.1").packed, port, protocols.http(200, 300), name="")
    return written(site, folder), *map(text, hosts)


@pytest.mark.parametrize("destination", ["--alertmanager=http", "--notify=json"])
def test_of_two_hosts_that_call_the_webhook_only_the_other_is_reported(destination, monkeypatch, tmp_path):
    def callers(*flags):
        return {alert["src"] for alert in json_lines(oddflow("replay", capture, "--json", *flags)[1])}

    with webhook() as server:
        capture, sensor, other = two_callers(tmp_path, server.server_port)
        monkeypatch.setattr(own_addresses, "_of_this_machine", lambda: frozenset({sensor}))
        assert callers() == {sensor, other}
        assert callers(f"{destination}://127.0.0.1:{server.server_port}") == {other}


def test_a_clusters_sensor_keeps_its_own_connections_to_itself(tmp_path):
    capture, sensor, other = two_callers(tmp_path, 9092)
    with own_addresses.OwnAddresses(lambda: [Destination("127.0.0.1", 9092)]) as own:
        assert "127.0.0.1" in own.traffic.sources
    sent = [without_own(batch, replace(own.traffic, sources=frozenset({sensor}))) for batch in batches_of(capture)]
    callers = {low for batch in sent for low in batch.rows["src_low"][batch.rows["dst_port"] == 9092].tolist()}
    assert callers == {to_halves(other)[1]}


def test_a_destination_in_ipv6_spelling_is_known_by_its_ipv4_address():
    with own_addresses.OwnAddresses(lambda: [Destination("::ffff:127.0.0.1", 9092)]) as own:
        assert [each.addresses for each in own.traffic.destinations] == [{"127.0.0.1"}]
