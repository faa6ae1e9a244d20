import json
from functools import partial

import pytest

from oddflow.kinds.cryptomining.simulation import dialects, session
from oddflow.simulate import protocols
from oddflow.simulate.dice import Dice
from oddflow.simulate.protocols import alternating
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests.kinds import sessions
from tests.kinds.sessions import from_the_middle, severities
from tests.replaying import alerts_of, new_site, written

alerts_for = partial(sessions.alerts_for, "cryptomining")
DIALECTS = dialects(Dice(1))


def miners(**options):
    return [session(Dice(2), dialect, 1200, **options) for dialect in DIALECTS.values()]


def line(**members):
    return json.dumps(members).encode() + b"\n"


def test_it_is_named_from_a_cold_start(tmp_path):
    assert all(sessions.named_from_a_cold_start("cryptomining", tmp_path, range(6)))


@pytest.mark.parametrize("change", [list, from_the_middle, lambda all: [p for p in all if p.dst_port == 8123]])
def test_each_dialect_on_any_port_and_however_it_is_seen(tmp_path, change):
    assert severities(alerts_for(tmp_path, miners(), 8123, change)) == ["high"] * 3


def test_the_sentence_counts_each_job_and_share_once(tmp_path):
    dialect = DIALECTS["ethereum"]
    script = [*alternating(*dialect.opening), Say(SERVER, dialect.job(), 2), Say(SERVER, dialect.job(), 2)]
    [[alert]] = alerts_for(tmp_path, [[*script, Say(CLIENT, dialect.share())]], change=lambda packets: packets * 2)
    assert alert.summary.endswith("it took 2 jobs and sent 1 result.")


def test_a_pool_s_jobs_in_a_websocket(tmp_path):
    job = DIALECTS["monero"].job().strip()
    upgrade = alternating(b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 101 Switching Protocols\r\n\r\n", 90)
    assert severities(alerts_for(tmp_path, [[*upgrade, Say(SERVER, b"\x81\x7e" + len(job).to_bytes(2) + job)]])) == [
        "high"
    ]


@pytest.mark.parametrize(("inbound", "severity"), [(False, "medium"), (True, "")])
def test_a_refused_login_counts_only_from_the_site(tmp_path, inbound, severity):
    scripts = [alternating(each.opening[0], line(result=None, error="unknown")) for each in DIALECTS.values()]
    assert severities(alerts_for(tmp_path, scripts, inbound=inbound)) == [severity] * 3


@pytest.mark.parametrize(
    ("name", "port", "severity"),
    [("eu.pool.example", 443, "medium"), ("", 3333, "medium"), ("cdn.example", 443, "low")],
)
def test_under_tls_the_shape_needs_a_hint_to_notify(tmp_path, name, port, severity):
    assert severities(alerts_for(tmp_path, miners(is_sealed=True), port, name=name)) == [severity] * 3


def test_look_alikes_raise_nothing_even_with_a_pool_s_name_and_port(tmp_path):
    dice, hashes = Dice(3), ["0x" + "ab" * 32] * 3
    pause, tls = partial(dice.uniform, 2, 40), protocols.tls(3000)
    scripts = {
        "an Ethereum node": alternating(line(method="eth_getFilterChanges", id=1), line(id=1, result=hashes)) * 9,
        "a Bitcoin node": alternating(line(method="getblocktemplate"), line(result={"target": "00", "nonce": 1})) * 9,
        "a wallet": alternating(line(method="blockchain.headers.subscribe"), line(result={"height": 1})) * 9,
        "a login": alternating(line(method="login", params={"login": "me", "pass": "x"}), line(result=True)) * 9,
        "a backup's order": alternating(line(status="ready"), line(job_id=1, blob="a.tar", target="cold")),
        "a job queue": alternating(line(method="submit", job_id=1), line(method="job", job_id=1, blob="ab")) * 9,
        "shipped logs": [Say(CLIENT, line(message=DIALECTS["bitcoin"].share().decode(), rule="mining.submit"))] * 9,
        "the pool's web site": tls + alternating(400, 30_000) * 9,
        "a feed with pings": tls + [Say(SERVER, 300, 5), Say(CLIENT, 120, 5), Say(SERVER, 40)] * 40,
        "chat": tls
        + [
            say
            for _ in range(40)
            for say in (
                Say(SERVER, dice.count(80, 2000), pause()),
                Say(CLIENT, dice.count(60, 900), pause()),
                Say(SERVER, 50),
            )
        ],
    }
    found = alerts_for(tmp_path, list(scripts.values()), 3333, name="pool.example")
    assert [name for name, alerts in zip(scripts, found, strict=True) if alerts] == []


def test_a_pool_s_name_outlasts_batches_and_a_restart(tmp_path):
    site, traffic = new_site(seconds=1300)
    traffic.connect(site.start, traffic.local(), traffic.remote(), 443, miners(is_sealed=True)[1], name="pool.example")
    whole, early, late = sessions.with_restart("cryptomining", written(site, tmp_path))
    assert whole == late != early == []


@pytest.mark.parametrize(
    ("port", "service", "down", "expected"),
    [
        (8123, "stratum", 90_000, ["high"]),
        (3333, "ssl", 90_000, ["low"]),
        (3333, "ssl", 9e7, []),
        (443, "ssl", 90_000, []),
    ],
)
def test_from_a_log(tmp_path, port, service, down, expected):
    ends = {"id.orig_h": "10.0.0.5", "id.orig_p": 50000, "id.resp_h": "203.0.113.9", "id.resp_p": port}
    sizes = {"orig_bytes": 20_000, "resp_bytes": int(down), "orig_pkts": 400, "resp_pkts": 400}
    told = {"proto": "tcp", "service": service, "duration": 3600, "conn_state": "SF", "history": "ShADadFf"}
    (tmp_path / "conn.log").write_bytes(line(ts=1767607200.0, uid="C1", **ends, **sizes, **told))
    assert [alert.severity for alert in alerts_of(tmp_path / "conn.log") if alert.kind == "cryptomining"] == expected
