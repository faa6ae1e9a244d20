"""Channels and hosts that are odd in shape alone, against the site's own."""

import subprocess
import sys
from itertools import product

import numpy as np
import pytest

from oddflow.anomaly import ranking
from oddflow.anomaly.budget import AlertBudget
from oddflow.anomaly.ranking import Ranking, row_type
from oddflow.anomaly.shapes import Shapes
from oddflow.common import flows
from oddflow.common.alerts import milliseconds
from oddflow.common.batch import FlowBatch
from oddflow.common.durations import DAY_MS
from oddflow.common.settings import DetectionSettings
from oddflow.engine import snapshots
from oddflow.engine.engine import Engine
from oddflow.simulate import protocols
from oddflow.simulate.handshakes import OLD_SYSTEM
from oddflow.simulate.internet import name_of
from oddflow.site.channel import CHANNEL
from tests.replaying import batches_of, final_alerts, is_loud, new_site, text, without, written

SERVER = bytes([203, 0, 113, 9])
BEGINS, ENDS, HOUR = 960, 2100, 3600
FLOOR = AlertBudget(1).floor


def office():
    site, _ = new_site(5, ENDS)
    site.add_office(hosts=5)
    return site


def call_home(site, hosts):
    for host in hosts:
        for after in range(BEGINS, ENDS, 30):
            script = protocols.http(200, 50, method="POST", path="/gate", agent="")
            site.traffic.connect(site.start + after, host, SERVER, 7080, script, name="")


def unnaming(**settings):
    return Engine(DetectionSettings(**settings), without(["command_and_control", "beacon"]))


def loud(engine, batches, finish=True):
    return list(filter(is_loud, final_alerts(engine, batches, finish)))


def cut(batches, step_ms):
    rest = FlowBatch.joined(batches, batches[-1].until)
    while len(rest.rows):
        part, rest = rest.split_at(int(rest.rows["tick"][0]) + step_ms)
        yield part
    yield rest


@pytest.fixture(scope="module")
def infected(tmp_path_factory):
    call_home(site := office(), site.hosts[:1])
    return site, batches_of(written(site, tmp_path_factory.mktemp("infected")))


def test_five_hosts_soon_show_an_odd_channel_with_its_peer_and_flows(infected):
    site, batches = infected
    [alert] = loud(unnaming(), batches)
    assert (alert.kind, alert.src, alert.dst, alert.dst_port) == ("anomaly", text(site.hosts[0]), text(SERVER), 7080)
    assert milliseconds(alert.raised_at) / 1000 - site.start <= BEGINS + 600
    assert "ga-ldof" in alert.detectors
    assert "203.0.113.9 on TCP port 7080" in alert.summary
    assert "it posts data in the clear (true of none)" in alert.summary
    assert {(flow.dst, flow.dst_port) for flow in alert.evidence.flows} == {(text(SERVER), 7080)}
    assert loud(unnaming(anomaly_stages=["baselines"]), batches) == []
    assert loud(Engine(None, without(["command_and_control", "beacon", "anomaly"])), batches) == []


def test_the_same_channel_on_every_host_is_the_sites_own(tmp_path):
    call_home(site := office(), site.hosts)
    assert loud(unnaming(), batches_of(written(site, tmp_path))) == []


def test_a_channel_that_is_named_is_one_alert(infected):
    assert [alert.kind for alert in loud(Engine(), infected[1])] == ["command_and_control"]


@pytest.mark.parametrize("step_ms", [2000, 410_000])
def test_alerts_do_not_depend_on_batches(infected, step_ms):
    assert loud(unnaming(), cut(infected[1], step_ms)) == loud(unnaming(), infected[1])


def test_a_restart_within_a_round_changes_no_alert(infected):
    site, batches = infected
    early, late = FlowBatch.joined(batches, batches[-1].until).split_at((site.start + BEGINS + 200) * 1000)
    before, after = unnaming(), unnaming()
    before.step(early)
    after.restore(snapshots.unpack(snapshots.pack(before.snapshot())))
    assert loud(after, [late]) == loud(unnaming(), batches)


def test_a_verdict_of_false_is_learned(infected):
    site, batches = infected
    early, late = FlowBatch.joined(batches, batches[-1].until).split_at((site.start + 1810) * 1000)
    engine = unnaming()
    [alert] = loud(engine, [early], finish=False)
    engine.accept(alert)
    assert [again.last_seen for again in loud(engine, [late])] == [alert.last_seen]


def test_a_host_is_odd_by_many_channels_that_are_each_too_short(tmp_path):
    site = office()
    servers = [site.traffic.remote() for _ in range(20)]
    for number, server in enumerate(servers):
        script = protocols.http(300, 50, method="POST", path=f"/{number}", agent="")
        site.traffic.connect(site.start + 1820 + 5 * number, site.hosts[1], server, 80, script)
    [alert] = loud(unnaming(), batches_of(written(site, tmp_path)))
    assert (alert.kind, alert.src, alert.dst) == ("anomaly", text(site.hosts[1]), None)
    assert "20 new servers that it posts to in the clear (usually 0)" in alert.summary
    assert {flow.dst for flow in alert.evidence.flows} <= set(map(text, servers))


def test_one_connection_is_odd_by_many_signs_but_not_by_one(tmp_path):
    site = office()
    for host, port, name in ((site.hosts[0], 443, None), (site.hosts[1], 4782, "")):
        hello = protocols.tls(0, *[OLD_SYSTEM] * (name == ""), self_signed="Server")
        script = hello + protocols.alternating(900, 400)
        site.traffic.connect(site.start + 1820, host, site.traffic.remote(), port, script, name=name)
    [alert] = loud(unnaming(), batches_of(written(site, tmp_path)))
    assert (alert.kind, alert.src, alert.dst_port) == ("anomaly", text(site.hosts[1]), 4782)
    assert "the certificate is self-signed (true of" in alert.summary


@pytest.fixture(scope="module")
def odd_in_an_hour(tmp_path_factory):
    """Five hosts that each take something up, and the alerts on each."""
    site, traffic = new_site(5, HOUR)
    walker, bereft, borrower, busy, timed = hosts = [traffic.local() for _ in range(5)]
    usual = [traffic.remote() for _ in range(12)]
    begins, name = site.start + BEGINS, name_of(usual[0])
    dead, hello = [traffic.remote() for _ in range(7)], protocols.tls(1500, OLD_SYSTEM)
    for host, server in product(hosts, usual):
        for time in (
            site.dice.arrivals(site.start, site.start + 600, 5) if (host, server) != (borrower, usual[0]) else ()
        ):
            traffic.connect(
                time, host, server, 443, protocols.tls(1500) + protocols.alternating(site.dice.count(200, 5000), 300)
            )
    for turn, time in enumerate(range(begins, site.end, 10)):
        traffic.knock(time, walker, dead[turn % 6], 443, "drop", 3)
        if turn % 6 == 0:
            traffic.knock(time, bereft, dead[6], 443, "drop", 3)
        if turn % 3 == 0:
            script = hello + protocols.alternating(400, 300)
            traffic.connect(time, borrower, SERVER, 443, script, name=name, looks_up=False)
    for host, times in ((busy, site.dice.arrivals(begins, site.end, 500)), (timed, range(begins, site.end, 5))):
        server = traffic.remote()
        for time in times:
            traffic.connect(time, host, server, 443, protocols.tls(1500) + protocols.alternating(400, 300))
    alerts = loud(unnaming(alert_budget=10), batches_of(written(site, tmp_path_factory.mktemp("hour"))))
    names = "walker", "bereft", "borrower", "busy", "timed"
    return {
        name: " ".join(alert.summary for alert in alerts if alert.src == text(host))
        for name, host in zip(names, hosts, strict=True)
    }


def test_a_list_of_dead_addresses_is_odd_but_one_lost_server_is_not(odd_in_an_hour):
    assert "6 dead addresses tried beside it" in odd_in_an_hour["walker"]
    assert odd_in_an_hour["bereft"] == ""


def test_a_borrowed_name_does_not_bring_its_owners_history(odd_in_an_hour):
    assert "no look-up of its name gave the address" in odd_in_an_hour["borrower"]


def test_many_calls_are_odd_on_a_timer_but_not_at_random(odd_in_an_hour):
    assert "it runs on a timer" in odd_in_an_hour["timed"]
    assert odd_in_an_hour["busy"] == ""


def test_a_row_keeps_all_its_connections_for_the_alert_though_few_count():
    channels = np.zeros(2, CHANNEL)
    channels["contacts"], channels["slots"], channels["last"] = [20, 300], 10, 3_000_000
    rows, _ = Shapes(channels, np.zeros(2, flows.ROW)).channel_rows(np.ones(2, bool))
    assert rows["amounts"]["connections"].tolist() == [20, 300]
    assert rows["levels"]["connections"][0] == rows["levels"]["connections"][1] > 0


LATE_KERNELS = """
import sys
from numba.core.dispatcher import Dispatcher
from oddflow.engine.engine import Engine
from tests.replaying import batches_of, final_alerts, without

def kernels():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("oddflow_detectors")]
    found = [each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)]
    return {(each.__name__, types) for each in found for types in each.signatures}

engine = Engine(None, without(["command_and_control", "beacon"]))
ready = kernels()
print(*(name for alert in final_alerts(engine, batches_of(sys.argv[1])) for name in alert.detectors))
print([name for name, _ in kernels() - ready])
"""


def test_the_scorers_are_compiled_before_the_first_packet(tmp_path):
    call_home(site := office(), site.hosts[:1])
    command = [sys.executable, "-c", LATE_KERNELS, written(site, tmp_path)]
    detectors, late = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert "ga-ldof" in detectors
    assert late == "[]"


ROW = row_type(["one", "other"])


def rows_of(host, count, first_key=0, level=0.0):
    rows, random = np.zeros(count, ROW), np.random.default_rng(first_key)
    rows["key"], rows["host"], rows["worth"] = first_key + np.arange(count), host, first_key
    rows["levels"]["one"], rows["levels"]["other"] = level + random.random(count) / 2, random.random(count)
    return rows


def learned():
    known = Ranking(["ga-ldof", "proximity"], ROW)
    for host in range(5):
        known.rank(rows_of(host, 20, 100 * host), FLOOR, 0)
    return known


def test_one_host_cannot_fill_the_reference():
    known = learned()
    known.rank(rows_of(9, 5 * ranking.CAPACITY, 1000), FLOOR, 0)
    assert np.bincount(known.members["host"].astype(int)).tolist() == [20] * 5 + [0] * 4 + [ranking.MAX_OF_A_HOST]


def test_what_is_odd_is_not_learned_until_it_has_lasted_for_days():
    known, odd = learned(), rows_of(1, 1, 5000, level=4)
    seen = [
        (bool(known.rank(odd, FLOOR, time)), 5000 in known.members["key"]) for time in range(0, 5 * DAY_MS, DAY_MS // 4)
    ]
    assert seen == [(True, False)] * 16 + [(False, True)] * 4


def test_a_week_takes_few_fits():
    known, fits = learned(), 0
    for number in range(7 * 288):
        before = known.fitted
        known.rank(rows_of(1, 1, number), FLOOR, 0)
        fits += known.fitted is not before
    assert 28 <= fits <= 60
