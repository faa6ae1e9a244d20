import pytest

from oddflow.cluster.keeper import Keeper
from oddflow.common.flows import TCP
from oddflow.engine.engine import Engine
from oddflow.kinds.indicator import KIND
from oddflow.kinds.indicator.reading import read_list
from oddflow.simulate import protocols
from tests.cluster.sites import feed, kept, logs_of, new_partition
from tests.replaying import batches_of, final_alerts, new_site, text, written


class Contacts:
    """One host for each way to meet a listed party. `expected` has each alert's parties and severity."""

    def __init__(self, folder, ipv6=False):
        site, traffic = new_site(seconds=2000, ipv6=ipv6)
        at, talk = site.start, protocols.alternating(100, 200)
        hosts, servers = [traffic.local() for _ in range(9)], [traffic.remote() for _ in range(9)]
        for turn in range(3):
            traffic.connect(at + 40 * turn, hosts[0], servers[0], 4444, talk, name="")
        traffic.knock(at, hosts[1], servers[1], 4444, "drop")
        traffic.look_up(at, hosts[2], "a.b.asked.example")
        traffic.connect(at, hosts[3], servers[3], 443, protocols.web(443, 300, 900), name="www.tls.example")
        traffic.connect(at, hosts[4], servers[4], 80, protocols.web(80, 300, 900), name="web.example", looks_up=False)
        traffic.connect(at, servers[0], hosts[0], 22, talk, name="")
        traffic.connect(at, servers[6], hosts[6], 22, [*talk, talk[0]._replace(after=400)] * 2, name="")
        for port, reply in ((22, "accept"), (23, "refuse"), (24, "drop")):
            traffic.knock(at, servers[7], hosts[7], port, reply)
        traffic.unreachable(traffic.send(at, servers[7], hosts[7], 17, (40000, 9), 20))
        traffic.reply(traffic.send(at, servers[7], hosts[7], TCP, (80, 40001), flags=0x12), flags=4)
        traffic.connect(at, hosts[8], servers[8], 443, protocols.web(443, 300, 900), name="nottls.example")
        self.capture, hosts, servers = written(site, folder), [*map(text, hosts)], [*map(text, servers)]
        self.addresses = f"{servers[0]}\n{servers[1]}/30\n{servers[6]}\n{servers[7]}\n{hosts[8]}\n0.0.0.0/0\n"
        self.names = "asked.example\ntls.example\nweb.example\n"
        self.expected = {
            (hosts[0], servers[0], None, "high"),
            (hosts[1], servers[1], None, "medium"),
            (hosts[2], None, "asked.example", "medium"),
            (hosts[3], servers[3], "tls.example", "high"),
            (hosts[4], servers[4], "web.example", "high"),
            (servers[0], hosts[0], None, "low"),
            (servers[6], hosts[6], None, "medium"),
        }

    def lists(self):
        return [read_list("numbers", self.addresses.encode()), read_list("names", self.names.encode())]


def told(alerts):
    found = [(each.src, each.dst, each.domain, each.severity) for each in alerts if each.kind == "indicator"]
    assert len(found) == len(set(found))
    return set(found)


def alerts_with(lists, capture, **options):
    engine = Engine(kinds=[KIND])
    engine.consult(lambda: lists)
    return final_alerts(engine, batches_of(capture, **options))


@pytest.mark.parametrize("ipv6", [False, True])
def test_each_contact_is_one_alert_that_names_its_list_and_a_knock_is_none(tmp_path, ipv6):
    site = Contacts(tmp_path, ipv6)
    alerts = alerts_with(site.lists(), site.capture)
    assert told(alerts) == site.expected
    assert all(f"on the list {'names' if each.domain else 'numbers'}" in each.summary for each in alerts)
    in_pieces = alerts_with(site.lists(), site.capture, batch_rows=1)
    assert {each.id: each for each in in_pieces} == {each.id: each for each in alerts}


def test_a_cluster_tells_the_same(tmp_path):
    site, reports = Contacts(tmp_path), []
    for number, log in enumerate(logs_of({"east": batches_of(site.capture)}, 2)):
        partition = new_partition(number)
        partition.engine.consult(site.lists().copy)
        reports += feed(partition, log)
    assert told(kept(reports, Keeper())) == site.expected


def test_the_client_is_named_and_not_its_resolver_or_proxy(tmp_path):
    site, traffic = new_site()
    client, resolver, proxy, server = traffic.local(), traffic.local(), traffic.local(), traffic.remote()
    traffic.look_up(site.start + 0.1, client, "bad.example", server=resolver)
    traffic.look_up(site.start + 0.2, resolver, "bad.example", server=traffic.remote())
    for at, ends in enumerate(((client, proxy, 3128), (proxy, server, 80)), 1):
        traffic.connect(site.start + at, *ends, protocols.web(80, 300, 900), name="bad.example", looks_up=False)
    lists = [read_list(name, b"bad.example") for name in ("one", "two")]
    (alert,) = alerts_with(lists, written(site, tmp_path))
    assert (alert.src, alert.dst) == (text(client), None) and "on the lists one and two" in alert.summary


def test_a_flow_log_is_judged_too(tmp_path):
    (log := tmp_path / "argus.csv").write_text(
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes\n"
        "2015/01/22 11:50:00.0,2,tcp,10.0.0.5,40000,->,192.0.2.7,443,FSPA_FSPA,20,9000,2000\n"
        "2015/01/22 11:50:01.0,0,tcp,10.0.0.6,40000,->,192.0.2.7,443,S_,1,74,74\n"
        "2015/01/22 11:50:02.0,0,tcp,192.0.2.7,40000,->,10.0.0.7,23,S_RA,2,128,74\n"
    )
    found = told(alerts_with([read_list("list", b"192.0.2.7")], log))
    assert found == {("10.0.0.5", "192.0.2.7", None, "high"), ("10.0.0.6", "192.0.2.7", None, "medium")}
