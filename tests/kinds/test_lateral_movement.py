import json
from dataclasses import replace

import pytest

from oddflow.common.addresses import to_text
from oddflow.common.batch import FlowBatch
from oddflow.engine.engine import Engine
from oddflow.kinds.lateral_movement import simulation as ways
from oddflow.kinds.lateral_movement.simulation import pay_visit
from oddflow.signals.windows_rpc.acts import Interface
from oddflow.simulate import protocols, smb
from oddflow.simulate.protocols import alternating
from tests.cluster.sites import cluster_alerts
from tests.replaying import alerts_of, batches_of, final_alerts, is_loud, new_site, text, written

HOUR, DAY = 3600, 86_400
KERBEROS = [(88, alternating(300, 1600))]


class Office:
    def __init__(self, folder, seed=1, **options):
        self.site, self.traffic = new_site(seed, 5 * DAY, **options)
        self.folder, self.dice = folder, self.site.dice
        self.actor, self.controller, *self.desks = self.traffic.neighbours(self.traffic.local(), 14)

    def visit(self, time, target, visit, client=None):
        pay_visit(self.traffic, self.site.start + time, client or self.actor, target, visit)

    def work(self, time=0):
        """Everyone logs on and browses."""
        for host in (self.actor, *self.desks):
            self.visit(time, self.controller, KERBEROS, host)
            for _ in range(30):
                self.visit(time, self.traffic.remote(), [(443, alternating(500, 900))], host)

    def capture(self):
        return written(self.site, self.folder)

    def log(self):
        """The same traffic as Zeek's conn.log."""
        lines = []
        for batch in batches_of(self.capture()):
            for total in batch.totals:
                row = batch.rows[total["row"]]
                line = {"ts": int(row["start"]) / 1000, "duration": int(row["last"] - row["start"]) / 1000}
                for side, end, way in (("orig", "src", "up"), ("resp", "dst", "down")):
                    line[f"id.{side}_h"] = to_text(row[f"{end}_high"], row[f"{end}_low"])
                    line[f"id.{side}_p"] = int(row[f"{end}_port"])
                    counts = {"bytes": "payload", "pkts": "packets", "ip_bytes": "bytes"}
                    line |= {f"{side}_{name}": int(total[f"{way}_{count}"]) for name, count in counts.items()}
                lines.append(json.dumps(line | {"uid": "C", "proto": "tcp", "conn_state": "SF", "history": "ShADaFf"}))
        (self.folder / "conn.log").write_text("\n".join(lines) + "\n")
        return self.folder / "conn.log"

    def pages(self, path=None):
        return [alert for alert in alerts_of(path or self.capture()) if is_loud(alert) and alert.kind != "anomaly"]

    def only_page(self, target, path=None):
        (alert,) = self.pages(path)
        assert (alert.kind, alert.src, alert.dst) == ("lateral_movement", text(self.actor), target and text(target))
        return alert


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path)


def session(*steps, **options):
    built = smb.Smb2(**options)
    for name, *arguments in steps:
        getattr(built, name)(*arguments)
    return [(445, built.script)]


def shell(dice):
    return [(22, protocols.ssh_handshake(dice) + alternating(700, 6000))]


@pytest.mark.parametrize("way", ways.WAYS)
def test_each_way_is_one_incident_from_a_cold_start(tmp_path, way):
    for seed, options in enumerate([{}, {"ipv6": True}, {"public": True}]):
        office = Office(tmp_path, seed, **options)
        office.visit(0, office.desks[0], way(office.dice))
        assert text(office.desks[0]) in office.only_page(office.desks[0]).summary


@pytest.mark.parametrize("way", [ways.planted_service, ways.wmi, ways.remote_shell, ways.exploit])
def test_one_direction_is_enough(office, way):
    office.visit(0, office.desks[0], way(office.dice))
    office.traffic.packets[:] = [packet for packet in office.traffic.packets if packet.src == office.actor]
    office.only_page(office.desks[0])


def test_one_actor_is_one_incident(office):
    for number, way in enumerate([ways.wmi, ways.planted_service, ways.registry, ways.task]):
        office.visit(number * HOUR, office.desks[number], way(office.dice))
    assert "4 targets" in office.only_page(None).summary


@pytest.mark.parametrize("is_logged", [False, True])
def test_a_worm_is_neither_guessing_nor_a_sweep(office, is_logged):
    for number, host in enumerate(office.traffic.neighbours(office.traffic.local(), 100)):
        office.traffic.knock(office.site.start + number / 10, office.actor, host, 445, "drop")
    for number, desk in enumerate(office.desks):
        office.visit(3 + number, desk, ways.exploit(office.dice))
    assert "12 hosts" in office.only_page(None, office.log() if is_logged else None).summary


def test_a_log_shows_overflows_without_their_grooming(office):
    office.visit(0, office.desks[0], ways.exploit(office.dice)[1:2] * 3)
    assert "hardly begun" in office.only_page(office.desks[0], office.log()).summary


def test_a_log_shows_netlogon_being_forged(office):
    office.visit(0, office.controller, [(135, alternating(228, 212)), (49667, alternating(380, 140))] * 250)
    assert "hundreds" in office.only_page(office.controller, office.log()).summary


def test_an_exploit_from_outside_is_not_lateral(office):
    office.visit(0, office.desks[0], ways.exploit(office.dice), office.traffic.remote())
    assert "lateral_movement" not in {alert.kind for alert in office.pages()}


LOOK_ALIKES = {
    "logon": [
        *KERBEROS,
        (49667, smb.over_tcp(Interface.NETLOGON, 4, 26, 29)),
        (49667, smb.over_tcp(Interface.REPLICATION, 0, 12, 1)),
        *session(
            ("fetch", "NETLOGON", "logon.bat"), ("fetch", "SYSVOL", "gpt.ini"), ("calls", "samr", Interface.ACCOUNTS, 5)
        ),
    ],
    "file share": session(("store", "Builds$", "setup.exe", smb.PROGRAM + bytes(2_000_000))),
    "scanner": session(("store", "Scans", "page.pdf", bytes(20_000))) * 4,
    "sealed file share": session(("store", "Home", "film.mp4", bytes(2_000_000)), ("leave",), is_sealed=True),
    "printing": session(
        ("calls", "spoolss", Interface.SPOOLER, 69, 26, 65, 17), ("calls", "winreg", Interface.REGISTRY, 17)
    ),
    "event forwarding": [(5985, smb.winrm(30, "/wsman/subscriptions/1"))],
    "monitoring": [(135, smb.over_tcp(Interface.ACTIVATOR, 4)), (49667, smb.over_tcp(Interface.WMI, 6, 20, 20))],
    "stale machine password": [(49667, smb.over_tcp(Interface.NETLOGON, 4, 26))] * 6,
    "replication between unknown controllers": [(49667, smb.over_tcp(Interface.REPLICATION, 0, 3, 3))],
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_on_several_servers(office, name):
    for server in office.desks[: 2 if name == "event forwarding" else 4]:
        office.visit(0, server, LOOK_ALIKES[name])
    assert office.pages() == office.pages(office.log()) == []


@pytest.mark.parametrize("is_controller", [False, True])
def test_only_a_controller_may_replicate(office, is_controller):
    office.work()
    if is_controller:
        office.visit(60, office.actor, KERBEROS, office.desks[0])
    office.visit(2 * HOUR, office.controller, [(49667, smb.over_tcp(Interface.REPLICATION, 0, 3))])
    assert len(office.pages()) == (not is_controller)


def test_what_has_paged_never_becomes_a_habit(office):
    for number, hour in enumerate([0, 2, 5, 24, 26, 50]):
        office.visit(hour * HOUR, office.desks[number], ways.remote_shell(office.dice))
    assert [alert.dst for alert in office.pages()] == [None, None, text(office.desks[5])]


def test_a_hint_that_never_paged_becomes_a_habit(office):
    for hour in (0, 2, 5, 24, 50, 75):
        office.visit(hour * HOUR, office.desks[0], session(("fetch", "C$", "status.txt")))
    assert [alert.severity for alert in alerts_of(office.capture()) if alert.kind == "lateral_movement"] == ["low"]


@pytest.mark.parametrize("is_logged", [False, True])
@pytest.mark.parametrize("is_learned", [False, True])
def test_new_sessions_with_workstations_need_the_sites_history(office, is_learned, is_logged):
    office.work(0 if is_learned else 2 * HOUR - 60)
    visits = [shell(office.dice), [(3389, alternating(9000, 90_000))], session(("fetch", "Users", "a.txt"))]
    for number, visit in enumerate(visits):
        office.visit(2 * HOUR + 30 * number, office.desks[number], visit)
    path = office.log() if is_logged else None
    if is_learned:
        assert "RDP, SMB and SSH sessions" in office.only_page(None, path).summary
    else:
        assert office.pages(path) == []


def test_usual_peers_are_no_spread(office):
    office.work()
    for hour in (0.1, 2, 4):
        for desk in office.desks:
            office.visit(hour * HOUR, desk, shell(office.dice))
    assert "lateral_movement" not in {alert.kind for alert in office.pages()}


def test_a_log_shows_winrm_to_several_hosts(office):
    for desk in office.desks[:3]:
        office.visit(0, desk, [(5985, smb.winrm(4))])
    assert "WinRM" in office.only_page(None, office.log()).summary


@pytest.mark.parametrize("is_logged", [False, True])
def test_an_unreadable_upload_to_a_workstation(office, is_logged):
    office.work()
    office.visit(2 * HOUR, office.desks[0], session(("store", "C$", "a.exe", bytes(90_000)), is_sealed=True))
    office.visit(2 * HOUR, office.controller, session(("store", "Home", "a.doc", bytes(90_000)), is_sealed=True))
    assert "had not reached" in office.only_page(office.desks[0], office.log() if is_logged else None).summary


def test_batches_restarts_and_a_cluster_change_nothing(office):
    office.work()
    for number, way in enumerate(ways.WAYS):
        office.visit(2 * HOUR + 20 * number, office.desks[number], way(office.dice), office.desks[number % 3 - 3])
    batches = batches_of(office.capture())

    def movement(alerts):
        return sorted((replace(a, sensors=[]) for a in alerts if a.kind == "lateral_movement"), key=lambda a: a.id)

    expected, whole = movement(final_alerts(Engine(), batches)), FlowBatch.joined(batches, batches[-1].until)
    engine, alerts = Engine(), {}
    for seconds in range(2 * HOUR + 7, 2 * HOUR + 240, 47):
        part, whole = whole.split_at(1000 * (office.site.start + seconds))
        alerts |= {alert.id: alert for alert in engine.step(part)}
        saved, engine = engine.snapshot(), Engine()
        engine.restore(saved)
    alerts |= {alert.id: alert for alert in final_alerts(engine, [whole])}
    assert len(expected) == 3 and movement(alerts.values()) == expected
    assert {(a.id, a.severity) for a in movement(cluster_alerts({"a": batches}))} == {
        (a.id, a.severity) for a in expected
    }


def test_a_capture_that_is_replayed_again_is_named_again(office):
    office.visit(0, office.desks[0], ways.wmi(office.dice))
    engine, capture = Engine(), office.capture()
    [first] = final_alerts(engine, batches_of(capture))
    engine.start_afresh()
    [second] = final_alerts(engine, batches_of(capture))
    assert (second.kind, second.summary) == ("lateral_movement", first.summary)


def test_a_source_that_is_pushed_out_within_its_tick_hides_no_later_attack(office, monkeypatch):
    monkeypatch.setattr("oddflow.kinds.lateral_movement.detector.allowed", lambda *_: 1)
    visit = ways.planted_service(office.dice)
    for client in office.desks[1:6]:
        office.visit(0, office.desks[0], visit, client)
    office.visit(60, office.desks[7], visit)
    assert text(office.actor) in {alert.src for alert in office.pages()}
