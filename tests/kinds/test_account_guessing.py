from itertools import product

import pytest

from oddflow.cluster.privacy import Disguise
from oddflow.engine.engine import Engine
from oddflow.simulate import smb
from oddflow.simulate.protocols import alternating
from tests.directory import error, login_request, ticket
from tests.replaying import alerts_of, batches_of, final_alerts, is_loud, new_site, text, written

UNKNOWN, WRONG, NEEDS_PROOF, GRANTED = 6, 24, 25, 0


def kerberos(account, *outcomes):
    replies = (error(code) if code else ticket(account) for code in outcomes)
    return [(88, alternating(smb.framed(login_request(account)), smb.framed(reply))) for reply in replies]


def ntlm(account, is_refused=True):
    return [(445, smb.Smb2(account, smb.LOGON_FAILURE * is_refused).script)]


def service_ticket(service, cipher):
    return [(88, alternating(1400, smb.framed(ticket("ann", service, cipher))))]


def people(count):
    return [f"person{number}" for number in range(count)]


def loud_alerts(folder, pause, tries):
    site, traffic = new_site(seconds=86_400)
    client, server = traffic.local(), traffic.local()
    for number, connections in enumerate(tries):
        for port, script in connections:
            traffic.connect(site.start + number * pause, client, server, port, script)
    alerts = [alert for alert in alerts_of(written(site, folder)) if is_loud(alert)]
    assert all((each.kind, each.src, each.dst) == ("password_guessing", text(client), text(server)) for each in alerts)
    return alerts


ATTACKS = {
    "spray": (0.5, lambda: [kerberos(name, NEEDS_PROOF, WRONG) for name in people(5)], "refused 5 accounts"),
    "slow spray": (1200, lambda: [kerberos(name, WRONG) for name in people(20)], "accounts over Kerberos"),
    "one account": (0.2, lambda: [kerberos("ann", NEEDS_PROOF, WRONG)] * 20, "gave 20 wrong passwords"),
    "guessed names": (0.01, lambda: [kerberos(name, UNKNOWN) for name in people(30)], "refused 30 accounts"),
    "known names": (0.1, lambda: [kerberos(name, NEEDS_PROOF) for name in people(15)], "tested 15 account names"),
    "NTLM spray": (0.5, lambda: [ntlm(name) for name in people(5)], "refused 5 accounts over NTLM"),
    "NTLM on one account": (1, lambda: [ntlm("ann")] * 40, "40"),
    "weak tickets": (0.1, lambda: [service_ticket(f"http/{name}", 23) for name in people(6)], "guess 6 services'"),
}
LOOK_ALIKES = {
    "typing errors": (4, lambda: [kerberos("anm", UNKNOWN), *[kerberos("ann", NEEDS_PROOF, WRONG)] * 4, ntlm("ann")]),
    "stale password": (5, lambda: [kerberos("ann", NEEDS_PROOF, WRONG)] * 200),
    "stale password for a share": (30, lambda: [ntlm("ann")] * 100),
    "first rounds": (0.05, lambda: [kerberos(name, NEEDS_PROOF, GRANTED) for name in people(40)]),
    "gateway": (0.5, lambda: [kerberos(name, *[WRONG] * (name[-1] in "147"), GRANTED) for name in people(40)]),
    "old domain": (0.1, lambda: [service_ticket(f"cifs/{name}", 23) for name in people(20)]),
    "many applications": (0.1, lambda: [service_ticket(f"http/{name}", 18) for name in people(20)]),
}


@pytest.mark.parametrize("name", ATTACKS)
def test_guessing(tmp_path, name):
    pause, tries, words = ATTACKS[name]
    (alert,) = loud_alerts(tmp_path, pause, tries())
    assert words in alert.summary


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes(tmp_path, name):
    pause, tries = LOOK_ALIKES[name]
    assert loud_alerts(tmp_path, pause, tries()) == []


def test_a_sensor_sends_no_hash_that_a_guess_would_match_and_workers_still_count_the_accounts(tmp_path):
    site, traffic = new_site()
    client, server = traffic.local(), traffic.local()
    for number, name in enumerate(people(5) * 2):
        for port, script in [*kerberos(name, WRONG), *ntlm(name)]:
            traffic.connect(site.start + number / 2, client, server, port, script)
    plain = batches_of(written(site, tmp_path))
    sent = [list(map(Disguise(), plain)) for _ in range(2)]
    for table, column in product(("kerberos", "ntlm"), ("account", "item")):
        hashes = [
            {each for batch in run if table in batch.tables for each in batch.tables[table][column]}
            for run in (plain, *sent)
        ]
        assert [len(each) for each in hashes] == [5, 5, 5] and len(set.union(*hashes)) == 15
    assert final_alerts(Engine(), sent[0]) == final_alerts(Engine(), plain) != []
