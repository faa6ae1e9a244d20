"""Attacks and look-alikes that are written out here, apart from the scenes on which the forests train."""

import pytest

from oddflow.kinds import KINDS
from oddflow.kinds.simulating import LOUD_ATTACKS
from oddflow.simulate import protocols
from oddflow.simulate.benign import people
from oddflow.simulate.protocols import alternating
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests import needs
from tests.inputs.logs.samples import zeek_text
from tests.replaying import alerts_of, is_loud, new_site, text, written

HOUR, DAY = 3600, 86400
SEEDS = range(7000, 7003)
FORESTS_KINDS = set(LOUD_ATTACKS.attacks)
OTHER_KINDS = {kind.name for kind in KINDS} - FORESTS_KINDS  # withheld, so that they explain no wrong name away
NEW_KEYS = b"\0\0\0\x0c\x0a\x15" + bytes(10)
SSH = [
    *alternating(b"SSH-2.0-dropbear_2022.83\r\n", b"SSH-2.0-Go\r\n", 440, 1040, first=SERVER),
    *[Say(CLIENT, 48), Say(SERVER, 520), Say(SERVER, NEW_KEYS), Say(CLIENT, NEW_KEYS)],
    *alternating(64, 64, 80, 80),
]
RDP = alternating(b"\3\0\0\x13\x0e\xe0\0\0\0\0\0\1\0\x08\0\3\0\0\0", 19, 180, 1210, 326, 59, 85, 340, 560, 45)
SMB = alternating(b"\0\0\0\x85\xffSMBr", 131, 140, 180, 96, 60)


def ssh_guessing_on_an_unusual_port(traffic, host, start):
    dice, server, port = traffic.dice, traffic.local(), traffic.dice.choice([902, 8022, 80, 22022])
    for time in dice.arrivals(start, start + dice.scale(20, 3000), 25):
        tries = [Say(CLIENT, 96), Say(SERVER, 80, 0.3)] * dice.randint(1, 5)
        traffic.connect(time, host, server, port, SSH + tries)


def rdp_spray_over_a_day(traffic, host, start):
    dice = traffic.dice
    for server in [traffic.local() for _ in range(40)]:
        for time in dice.arrivals(start, start + DAY, dice.randint(1, 3)):
            traffic.connect(time, host, server, 3389, RDP[: dice.choice([2, 10, 10])], dice.uniform(0, 8))


def bot_on_several_ports(traffic, host, start):
    dice = traffic.dice
    for time in dice.arrivals(start, start + 120, 400):
        port = dice.choice([23, 2323, 80, 81, 8080, 8443, 7574, 5555, 37215, 49152, 52869])
        traffic.knock(time, host, traffic.remote(), port, "refuse" if dice.chance(0.04) else "drop")
        if dice.chance(0.2):  # it finds its orders through a peer-to-peer network
            traffic.ask(time, host, traffic.remote(), dice.any_port(), 100, 300 if dice.chance(0.4) else None, 8000)


def slow_smb_sweep_from_a_desktop(traffic, host, start):
    dice, file_servers = traffic.dice, [traffic.local(), traffic.local()]
    people.browsing(traffic, host, start, start + 8 * HOUR, pages=40)
    for time in dice.arrivals(start, start + 8 * HOUR, 200):
        traffic.connect(time, host, dice.choice(file_servers), 445, [*SMB, Say(CLIENT, 9000), Say(SERVER, 20_000)])
    for number, target in enumerate(traffic.neighbours(host, 60)):
        if dice.chance(0.25):
            traffic.connect(start + 400 * number, host, target, 445, SMB[:2])
        else:
            traffic.knock(start + 400 * number, host, target, 445, dice.choice(["drop", "refuse"]), 3)


def jittered_check_ins_on_the_lan(traffic, host, start):
    dice, server, port = traffic.dice, traffic.local(), traffic.dice.choice([80, 443, 8000])
    people.browsing(traffic, host, start, start + HOUR, pages=25)
    for time in dice.beats(start, start + HOUR, dice.scale(2, 60), jitter=0.55, most=40):
        traffic.connect(time, host, server, port, protocols.web(port, 150, 120, 1300))


def jittered_check_ins_on_one_lan_connection(traffic, host, start):
    dice = traffic.dice
    people.browsing(traffic, host, start, start + HOUR, pages=25)
    script = [say for _ in range(40) for say in (Say(CLIENT, 230, dice.uniform(5, 10)), Say(SERVER, 130))]
    traffic.connect(start, host, traffic.local(), dice.choice([80, 443, 8000]), script)


def unanswered_datagrams(traffic, host, start):
    dice, server = traffic.dice, traffic.remote()
    port, src_port, size = dice.any_port(), dice.choice([0, 50_000]), dice.count(4, 200)
    for time in dice.beats(start, start + DAY, dice.scale(5, 600), most=30):
        traffic.ask(time, host, server, port, size, None, src_port)


def slow_timer_in_one_connection(traffic, host, start):
    traffic.connect(start, host, traffic.remote(), 2017, [Say(CLIENT, 22, 180), Say(SERVER, 22)] * 14)


def check_ins_of_two_requests(traffic, host, start):
    server = traffic.remote()
    for time in traffic.dice.beats(start, start + DAY, 900, most=14):
        for delay in (0, traffic.dice.uniform(2, 20)):
            traffic.connect(time + delay, host, server, 8080, protocols.http(600, 400))


def exploits_at_many_services(traffic, host, start):
    dice, servers = traffic.dice, traffic.neighbours(traffic.local(), 8)
    for time in dice.arrivals(start, start + 300, 60):
        script = [Say(CLIENT, dice.count(50, 5000)), *[Say(SERVER, 300)] * dice.chance(0.5)]
        traffic.connect(time, host, dice.choice(servers), dice.choice([25, 80, 111, 139, 389, 554, 1723]), script)


def worm(traffic, host, start):
    dice = traffic.dice
    for number, victim in enumerate(traffic.neighbours(host, 12)):
        for time in dice.arrivals(start + 20 * number, start + 20 * number + 30, 18):
            traffic.connect(time, host, victim, 445, SMB + [Say(CLIENT, 4100)] * dice.choice([0, 0, 1, 16]))


def web_scanner(traffic, host, start):
    dice, server = traffic.dice, traffic.local()
    missing, probe = (protocols.http(200, 450, "404 Not Found", form) for form in ("", "user=a&password=%27"))
    for time in dice.arrivals(start, start + 60, 30):
        traffic.connect(
            time, host, server, 80, [say for _ in range(25) for say in dice.choice([probe, *[missing] * 15])]
        )


def spam_bot(traffic, host, start):
    dice, servers = traffic.dice, [traffic.remote(), traffic.remote()]
    envelope = alternating(b"220 mx ESMTP\r\n", 16, 120, 35, 8, 35, 8, 6, 30, first=SERVER)
    for time in dice.arrivals(start, start + 20, 90):
        traffic.connect(time, host, dice.choice(servers), 25, envelope + [Say(CLIENT, 78, 2)] * 15, 30)


def script_that_logs_in(traffic, host, start):
    servers = traffic.neighbours(traffic.local(), traffic.dice.choice([1, 30]))
    telnet = alternating(b"\xff\xfd\x18", 12, b"login: ", 6, b"Password: ", 8, b"$ ", 12, 60, first=SERVER)
    for number, time in enumerate(traffic.dice.beats(start, start + HOUR, 4, most=60)):
        server = servers[number % len(servers)]
        traffic.connect(time, host, server, 22, [*SSH, Say(CLIENT, 96), Say(SERVER, 48, 1), *alternating(80, 64)])
        traffic.connect(time, host, server, 23, telnet)


def random_contacts(traffic, host, start):
    dice = traffic.dice
    for _ in range(150):
        server, count = traffic.remote(), dice.count(10, 40)
        for time in dice.arrivals(start, start + count * dice.scale(0.5, 2000), count):
            traffic.connect(time, host, server, 443, alternating(500, 900))


def alerts_about(behaviour, seed, folder, is_outsider=False):
    site, traffic = new_site(seed, DAY)
    host = traffic.remote() if is_outsider else traffic.local()
    behaviour(traffic, host, site.start)
    return [alert for alert in alerts_of(written(site, folder), withheld=OTHER_KINDS) if alert.src == text(host)]


ATTACKS = [
    (ssh_guessing_on_an_unusual_port, "password_guessing", True),
    (rdp_spray_over_a_day, "password_guessing", True),
    (exploits_at_many_services, "port_scan", True),
    (bot_on_several_ports, "host_sweep", False),
    (slow_smb_sweep_from_a_desktop, "host_sweep", False),
    (jittered_check_ins_on_the_lan, "beacon", False),
    (jittered_check_ins_on_one_lan_connection, "beacon", False),
    (unanswered_datagrams, "beacon", False),
    (slow_timer_in_one_connection, "beacon", False),
    (check_ins_of_two_requests, "beacon", False),
]
MISNOMERS = [
    (worm, {"password_guessing", "slow_dos"}),
    (web_scanner, {"password_guessing", "slow_dos"}),
    (spam_bot, {"password_guessing", "slow_dos"}),
    (exploits_at_many_services, {"password_guessing", "slow_dos"}),
    (script_that_logs_in, {"password_guessing"}),
    (random_contacts, {"beacon"}),
]


def named(value):
    return getattr(value, "__name__", "")


@pytest.mark.parametrize(("attack", "kind", "is_outsider"), ATTACKS, ids=named)
def test_an_attack_gets_its_name_and_no_other(tmp_path, attack, kind, is_outsider):
    for seed in SEEDS:
        alerts = alerts_about(attack, seed, tmp_path, is_outsider)
        assert {alert.kind for alert in alerts} == {kind}
        assert kind == "beacon" or any(is_loud(alert) for alert in alerts)


@pytest.mark.parametrize(("behaviour", "wrong"), MISNOMERS, ids=named)
def test_other_traffic_is_not_given_these_names(tmp_path, behaviour, wrong):
    for seed in SEEDS:
        assert not wrong & {alert.kind for alert in alerts_about(behaviour, seed, tmp_path)}


def test_a_day_of_random_contacts_has_no_beacon():
    assert alerts_of(needs.shared("data/cases/random-contacts.log.xz"), withheld=OTHER_KINDS) == []


def test_the_attackers_in_the_raw_unsw_records_notify_and_the_clients_do_not():
    alerts = alerts_of(needs.shared("data/tables/unsw-nb15/UNSW-NB15_1_first20000.csv.gz"))
    attackers = {f"175.45.176.{number}" for number in range(4)}
    assert {alert.src for alert in alerts if is_loud(alert)} == attackers
    assert {alert.src for alert in alerts if is_loud(alert) and alert.kind == "port_scan"} == attackers
    assert "password_guessing" not in {alert.kind for alert in alerts}


def kinds_in_log(folder, lines):
    """Each line has the cells of one of Zeek's connections, between spaces."""
    fields = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes conn_state"
    fields += " history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
    (folder / "conn.log").write_text(
        zeek_text([dict(zip(fields.split(), line.split(), strict=True)) for line in lines])
    )
    return {alert.kind for alert in alerts_of(folder / "conn.log")}


@pytest.mark.parametrize(("service", "is_named"), [("ssh", True), ("-", False)])
def test_a_log_that_names_the_service_shows_guessing_on_any_port(tmp_path, service, is_named):
    lines = []
    for number in range(30):
        ends = f"{1_700_000_000 + number**2} C{number} 203.0.113.9 {40000 + number} 10.0.0.5 902"
        lines.append(f"{ends} tcp {service} 4.2 1300 1840 SF ShAdDafF 14 2036 13 2524")
    assert ("password_guessing" in kinds_in_log(tmp_path, lines)) == is_named


@pytest.mark.parametrize(("answering_in_ten", "is_named"), [(7, False), (0, True)])
def test_a_recursive_resolver_is_no_sweep_however_many_questions_are_lost(tmp_path, answering_in_ten, is_named):
    lines = []
    for number in range(4000):
        server = number % 1000
        ends = f"{1_700_000_000 + number * 20} C{number} 10.0.0.5 {20000 + number} 198.{server // 9}.{server % 9}.53 53"
        is_answered = server % 10 < answering_in_ten and number < 2000
        outcome = "0.1 45 300 SF Dd 1 73 1 328" if is_answered else "0 45 0 S0 D 1 73 0 0"
        lines.append(f"{ends} udp dns {outcome}")
    assert ("host_sweep" in kinds_in_log(tmp_path, lines)) == is_named


def test_a_few_bytes_on_a_timer_to_a_web_port_are_a_beacon():
    alerts = alerts_of(needs.shared("data/cases/rotated"))
    assert [(alert.kind, alert.src, alert.dst) for alert in alerts] == [("beacon", "10.1.0.1", "203.0.113.1")]


@pytest.mark.parametrize(("rate", "is_named"), [(5, False), (500, True)])
def test_the_internets_trickle_of_syns_is_no_flood(tmp_path, rate, is_named):
    site, traffic = new_site(7000, HOUR)
    dice, victim, sources = traffic.dice, traffic.local(), [traffic.remote() for _ in range(400)]
    for time in dice.arrivals(site.start, site.start + 1500 / rate, 1500):
        traffic.knock(time, dice.choice(sources), victim, dice.choice([22, 23, 80, 445]), "drop", 1)
    assert ("flood" in {alert.kind for alert in alerts_of(written(site, tmp_path), withheld=OTHER_KINDS)}) == is_named
