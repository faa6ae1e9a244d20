"""From flows to incidents."""

import subprocess

import pytest

from oddflow.common.alerts import milliseconds
from oddflow.engine.engine import Engine
from oddflow.incidents import crowds, incidents
from oddflow.kinds.simulating import simulations
from oddflow.lab.scenes.scenario import office_under_attack
from oddflow.simulate import protocols
from oddflow.simulate.traffic import TXT
from tests import needs
from tests.replaying import alerts_of, batches_of, final_alerts, new_site, text, without, written


def scan(site, attacker, victim, after=0, seconds=10, ports=300):
    for port in range(1, ports + 1):
        site.traffic.knock(site.start + after + seconds * port / ports, attacker, victim, port, "refuse")


def flood(site, victim, after=0, packets=30_000):
    for time in site.dice.arrivals(site.start + after, site.start + after + 10, packets):
        site.traffic.knock(time, site.traffic.remote(), victim, 80, "drop")


def beacon(site, host):
    server = site.traffic.remote()
    for time in site.dice.beats(site.start, site.end, 10, 0.1):
        site.traffic.connect(time, host, server, 80, protocols.http(200, 300), name="")


def test_a_scan_is_one_alert_that_grows_and_closes(tmp_path):
    site, traffic = new_site(seconds=1000)
    attacker, victim = traffic.remote(), traffic.local()
    scan(site, attacker, victim, seconds=60, ports=1000)
    traffic.look_up(site.start + 900, victim, "later.example")
    engine = Engine()
    states = [alert for batch in batches_of(written(site, tmp_path), batch_rows=1) for alert in engine.step(batch)]
    ports, last = [alert.evidence.measures[0].observed for alert in states], states[-1]
    assert len({alert.id for alert in states}) == 1
    assert ports == sorted(ports) and ports[0] < 50 and ports[-1] == 1000
    assert [alert.status for alert in states] == ["open"] * (len(states) - 1) + ["closed"]
    assert (last.kind, last.severity, last.src, last.dst) == ("port_scan", "medium", text(attacker), text(victim))
    assert last.summary == f"{text(attacker)} probed 1,000 TCP ports on {text(victim)} in 60 seconds."
    assert (last.first_seen, last.last_seen) == ("2026-01-05T10:00:00.060Z", last.evidence.series[-1].time)
    assert milliseconds(last.raised_at) - milliseconds(last.first_seen) < 3000
    assert (last.detectors, last.evidence.technique.id) == (["forest"], "T1046")


def test_the_evidence_finds_the_packets(tmp_path):
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local())
    scanned = len(traffic.packets)
    site.add_office(1)
    capture = written(site, tmp_path)
    [alert] = [alert for alert in alerts_of(capture) if alert.kind == "port_scan"]

    def output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    fields = ["--enable-protocol", "communityid", "-T", "fields", "-e", "communityid"]
    assert len(output(needs.program("tcpdump"), "-Z", "root", "-nr", capture, alert.evidence.bpf)) == scanned
    assert alert.evidence.flows
    known = set(output(needs.program("tshark"), "-r", capture, *fields))
    assert {flow.community_id for flow in alert.evidence.flows} <= known


def test_a_flood_is_one_alert_and_hides_no_scan(tmp_path):
    site, traffic = new_site()
    victim, scanner = traffic.local(), traffic.remote()
    flood(site, victim)
    scan(site, scanner, victim, after=5, seconds=4, ports=100)
    found = sorted((alert.kind, alert.src, alert.dst, alert.dst_port) for alert in alerts_of(written(site, tmp_path)))
    assert found == [("flood", None, text(victim), 80), ("port_scan", text(scanner), text(victim), None)]


def test_a_flood_with_many_senders_names_none_even_if_one_sends_most(tmp_path):
    site, traffic = new_site()
    victim, loudest = traffic.local(), traffic.remote()
    flood(site, victim, packets=1500)
    for time in site.dice.arrivals(site.start, site.start + 10, 9000):
        traffic.knock(time, loudest, victim, 80, "drop")
    assert [(alert.kind, alert.src) for alert in alerts_of(written(site, tmp_path))] == [("flood", None)]


def test_a_dns_tunnel_names_its_domain(tmp_path):
    site, traffic = new_site()
    host = traffic.local()
    for second in range(200):
        traffic.look_up(site.start + second, host, f"{site.dice.word(60)}.tunnel.example", TXT)
    assert [(alert.kind, alert.domain) for alert in alerts_of(written(site, tmp_path))] == [
        ("dns_tunnel", "tunnel.example")
    ]


def test_a_fast_scan_of_every_port_is_no_flood(tmp_path):
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local(), seconds=2, ports=65535)
    assert [alert.kind for alert in alerts_of(written(site, tmp_path))] == ["port_scan"]


@pytest.mark.parametrize(("pause", "alerts"), [(400, 1), (7200, 2)])
def test_an_attack_that_only_paused_is_the_same_incident(tmp_path, pause, alerts):
    site, traffic = new_site(seconds=8000)
    scanner = traffic.local()
    scan(site, scanner, traffic.local())
    scan(site, scanner, traffic.local(), after=pause)
    assert len(alerts_of(written(site, tmp_path))) == alerts


@pytest.mark.parametrize(("where", "alerts"), [("remote", crowds.FIRST_FEW + 1), ("local", 20)])
def test_a_crowd_of_outsiders_shares_an_incident(tmp_path, where, alerts):
    site, traffic = new_site()
    victim = traffic.local()
    for number in range(20):
        scan(site, getattr(traffic, where)(), victim, after=number * 20, ports=100)
    assert len(alerts_of(written(site, tmp_path))) == alerts


def test_regularity_alone_is_low_and_a_second_sign_raises_it(tmp_path):
    site, traffic = new_site()
    innocent, taken = traffic.local(), traffic.local()
    beacon(site, innocent)
    beacon(site, taken)
    scan(site, taken, traffic.local(), after=300)
    beacons = {alert.src: alert for alert in alerts_of(written(site, tmp_path)) if alert.kind != "port_scan"}
    assert (beacons[text(innocent)].kind, beacons[text(innocent)].severity) == ("beacon", "low")
    assert (beacons[text(taken)].kind, beacons[text(taken)].severity) == ("command_and_control", "medium")
    assert beacons[text(taken)].summary.endswith("; the host is also behind a port scan.")


def test_incidents_are_bounded_and_the_rest_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(incidents, "MAX_INCIDENTS", 5)
    site, traffic = new_site()
    for _ in range(8):
        scan(site, traffic.local(), traffic.local(), seconds=0.5, ports=100)
    engine = Engine()
    assert len(final_alerts(engine, batches_of(written(site, tmp_path)))) == 5 + 1  # the rest share one
    assert engine.status().shed["incidents"] == 3


@pytest.mark.parametrize("broken", ["describe", "detector"])
def test_a_kind_fails_alone(tmp_path, monkeypatch, broken):
    monkeypatch.setattr(f"oddflow.kinds.port_scan.detector.{broken}", lambda *_: 1 / 0)
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local(), after=100)
    flood(site, traffic.local())
    engine = Engine()
    assert [alert.kind for alert in final_alerts(engine, batches_of(written(site, tmp_path)))] == ["flood"]
    assert engine.status().failing == ["port_scan"]


def test_a_failure_in_learning_outlasts_good_scoring(tmp_path, monkeypatch):
    monkeypatch.setattr("oddflow.anomaly.stage.Anomaly.learn", lambda *_: 1 / 0)
    engine = Engine()
    final_alerts(engine, batches_of(written(office_under_attack(1, 12, 3, ["port_scan"]), tmp_path)))
    assert engine.status().failing == ["anomaly"]


@pytest.mark.parametrize("seed", range(3))
def test_alerts_do_not_depend_on_the_batch_size(tmp_path, seed):
    capture = written(office_under_attack(seed, 50, 5, list(simulations())), tmp_path)
    withheld = ["port_scan", "flood"] * (seed % 2)  # so that the anomaly stage takes part
    runs = [final_alerts(Engine(kinds=without(withheld)), batches_of(capture, batch_rows=n)) for n in (9, 700, 50_000)]
    assert len(runs[0]) >= 5
    assert runs[0] == runs[1] == runs[2]
