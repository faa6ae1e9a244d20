from itertools import count

import numpy as np
import pytest

from oddflow.common.flows import UDP
from oddflow.common.identity import LAPSE_MS, SPELL_MS, Identity, Sighting, identity_at
from oddflow.common.text import for_chat, with_names
from oddflow.engine import snapshots
from oddflow.engine.engine import Engine
from oddflow.incidents import directory
from oddflow.simulate.lan import Lan
from oddflow.site.naming import Naming, sifting
from tests.directory import login_request, ticket
from tests.replaying import batches_of, final_alerts, new_site, text, written
from tests.signals.test_announcements import registration

HOUR = 3_600_000
FIRST_MAC, SECOND_MAC = b"\2\0\0\0\0\1", b"\2\0\0\0\0\2"


def log_in(traffic, time, host, account, name):
    traffic.ask(time, host, traffic.resolver, 88, login_request(account, name), ticket(account))


def scan(traffic, time, host, victim):
    for port in range(1, 400):
        traffic.knock(time + port / 50, host, victim, port, "refuse")


def two_tenants(name="desk-a"):
    """Two machines have one address in turn, and each scans an outside server that it looked up."""
    scenario, traffic = new_site(seconds=4000)
    host, lan = traffic.local(), Lan(traffic)
    for start, name_now, mac, user in ((0, name, FIRST_MAC, "ann"), (3000, "desk-b", SECOND_MAC, "bob")):
        lan.lease(scenario.start + start, host, name_now, mac)
        log_in(traffic, scenario.start + start + 5, host, user, None)
        traffic.resolve(scenario.start + start + 8, host, victim := traffic.remote(), f"{user}.example.org")
        scan(traffic, scenario.start + start + 10, host, victim)
    return scenario, host


def sightings_of(scenario, folder):
    naming, found = Naming(), []
    for batch in batches_of(written(scenario, folder)):
        naming.note(batch)
        found += naming.sightings()
    return found


def test_an_alert_has_the_names_of_its_time_however_it_is_batched_or_restarted(tmp_path):
    scenario, _ = two_tenants()
    batches = batches_of(written(scenario, tmp_path))
    alerts = final_alerts(Engine(), batches)
    assert [(each.src_name, each.dst_name) for each in alerts] == [
        ("desk-a", "ann.example.org"),
        ("desk-b", "bob.example.org"),
    ]
    whole = type(batches[0]).joined(batches, batches[-1].until)
    early, late = whole.split_at((scenario.start + 3009) * 1000)
    before, after = Engine(), Engine()
    first = final_alerts(before, [early], finish=False)
    after.restore(snapshots.unpack(snapshots.pack(before.snapshot())))
    assert final_alerts(Engine(), [whole]) == alerts == first + final_alerts(after, [late])


def test_names_outlive_a_snapshot_from_before_requests_had_a_table(tmp_path):
    scenario, _ = two_tenants()
    batches = batches_of(written(scenario, tmp_path))
    early, late = type(batches[0]).joined(batches, batches[-1].until).split_at((scenario.start + 3009) * 1000)
    before, after = Engine(), Engine()
    before.step(early)
    after.restore({name: array for name, array in before.snapshot().items() if "names/requests/" not in name})
    alert = final_alerts(after, [late])[-1]
    assert (alert.src_name, alert.dst_name, after.status().failures) == ("desk-b", "bob.example.org", {})


def test_a_new_lease_ends_the_last_machines_names_and_users(tmp_path):
    scenario, host = two_tenants()
    Lan(scenario.traffic).lease(scenario.start + 3100, host, "desk-a", FIRST_MAC)
    log_in(scenario.traffic, scenario.start + 3105, host, "ann", None)
    known = [each for each in sightings_of(scenario, tmp_path) if each.address == text(host)]
    first, second = Identity("desk-a", FIRST_MAC.hex(":"), ["ann"]), Identity("desk-b", SECOND_MAC.hex(":"), ["bob"])
    found = [identity_at(known, (scenario.start + second) * 1000) for second in (-1, 2999, 3050, 3200)]
    assert found == [Identity(None, None, []), first, second, first]


def spell(source, name="", user="", first=0, last=0):
    return Sighting("10.0.0.7", source, name, "", user, first, last or first)


@pytest.mark.parametrize(
    ("known", "name"),
    [
        ([spell("mdns", "Anns-Mac", first=1000), spell("dhcp", "laptop")], "laptop"),
        (
            [spell("dhcp", "a-very-long-host-name"), spell("netbios", "A-VERY-LONG-HOS", first=HOUR)],
            "a-very-long-host-name",
        ),
        ([spell("kerberos", "OLD"), spell("netbios", "NEW", first=HOUR)], "NEW"),
        ([spell("kerberos", "DESK", last=2 * HOUR), spell("ntlm", "RELAYED", first=HOUR)], "DESK"),
        ([spell("ntlm", "SQL1"), spell("account", "svc-sql", first=HOUR), spell("dns", "db", first=HOUR)], "SQL1"),
        ([spell("dns", "files.site.test")], "files.site.test"),
    ],
)
def test_which_of_several_names_holds(known, name):
    assert identity_at(known, 3 * HOUR).name == name


def test_users_and_names_lapse():
    known = [spell("kerberos", "DESK"), spell("kerberos", user="ann")]
    found = [identity_at(known, time + 1) for time in (0, SPELL_MS, LAPSE_MS)]
    assert [(each.name, each.users) for each in found] == [("DESK", ["ann"]), ("DESK", []), (None, [])]


def test_an_outsider_names_no_host_of_the_site(tmp_path):
    scenario, traffic = new_site()
    victim, stranger = bytes([10, 0, 0, 6]), traffic.remote()
    traffic.send(scenario.start, stranger, victim, UDP, (137, 137), registration())
    assert sightings_of(scenario, tmp_path) == []
    traffic.send(scenario.start, victim, bytes([10, 0, 0, 255]), UDP, (137, 137), registration())
    assert [each[:3] for each in sightings_of(scenario, tmp_path)] == [("10.0.0.6", "netbios", "FILES")]


def test_a_flood_of_made_up_names_is_bounded_and_costs_known_hosts_nothing(tmp_path):
    scenario, traffic = new_site(seconds=2000)
    start, real, liar, lan = scenario.start, bytes([10, 0, 0, 6]), bytes([10, 0, 0, 9]), Lan(traffic)
    message, numbers = registration(), count()
    for second in (0, 700, 1400):
        traffic.send(start + second, real, real[:3] + b"\xff", UDP, (137, 137), message)
    for time in np.linspace(start + 1300, start + 1400, 30_000):
        number = next(numbers)
        address = liar if number % 2 else b"\x0a\x01" + (number // 2).to_bytes(2)
        name = bytes(65 + int(digit, 16) for digit in f"{number:06}".encode().hex())
        forged = message[:-4].replace(message[13:25], name) + address
        traffic.send(time, liar, liar[:3] + b"\xff", UDP, (137, 137), forged)
    lan.lease(start + 1399, bytes([10, 0, 0, 7]), "newcomer")
    found = sightings_of(scenario, tmp_path)
    assert sum(each.address == text(liar) for each in found) == sifting.MOST_FOR_AN_ADDRESS
    assert sifting.MOST_AT_ONCE < len(found) < sifting.MOST_AT_ONCE + 110_000 / sifting.MS_FOR_ONE
    assert [each.last - each.first for each in found if each.name == "FILES"] == [0, 700_000, 1_400_000]
    assert "newcomer" in {each.name for each in found}


def test_newcomers_cannot_take_the_room_of_regulars(monkeypatch):
    monkeypatch.setattr(directory, "MOST_ADDRESSES", 4)
    known, regular = directory.Directory(), spell("netbios", "FILES", last=HOUR)
    known.take([regular, *(spell("netbios", "X")._replace(address=f"10.1.0.{number}") for number in range(50))])
    assert regular in known.snapshot() and len(known.snapshot()) == 5


def test_a_name_is_text(tmp_path):
    scenario, host = two_tenants("\x1b[2J<b>@all x\u202e")
    alert = final_alerts(Engine(), batches_of(written(scenario, tmp_path)))[0]
    assert alert.src_name == "?[2J<b>@all_x?" and f"{text(host)} ({alert.src_name}) " in with_names(vars(alert))
    assert not set("<@[") & set(for_chat(with_names(vars(alert))).replace("[.]", ""))


@pytest.mark.parametrize(
    ("summary", "told"),
    [
        ("10.0.0.1 hit 10.0.0.10 and fd00::1.", "10.0.0.1 (a-a) hit 10.0.0.10 and fd00::1 (b-b)."),
        ("10.0.0.1/32 called b-b.", "10.0.0.1/32 called b-b. 10.0.0.1 is a-a."),
    ],
)
def test_names_follow_their_addresses(summary, told):
    assert (
        with_names({"summary": summary, "src": "10.0.0.1", "src_name": "a-a", "dst": "fd00::1", "dst_name": "b-b"})
        == told
    )
