import json
import time
from collections import Counter

import pytest

from oddflow.cli import run
from oddflow.common.addresses import to_text
from oddflow.common.batch import FlowBatch
from oddflow.engine.engine import Engine
from oddflow.inputs.logs import interleaving, ordering, reading
from oddflow.inputs.opening import open_inputs
from tests.inputs.logs import zeek_site
from tests.inputs.logs.zeek_site import ATTACKS, as_json, as_text, between, look_up, write_folder, write_stream
from tests.inputs.reading import read, read_bytes
from tests.replaying import final_alerts, is_loud

FORMS = {
    "text": lambda place: write_folder(place, as_text),
    "json": lambda place: write_folder(place, as_json),
    "stream": lambda place: write_stream(place, tagged=True),
    "stream without _path": lambda place: write_stream(place, tagged=False),
}


def whole(result):
    return FlowBatch.joined(result.batches, 0)


def contents(result):
    batch = whole(result)
    tables = {name: table.tolist() for name, table in batch.tables.items() if len(table) and name != "totals"}
    return batch.rows.tolist(), tables


def in_any_order(result):
    """Records of the same millisecond have none."""
    batch, ends = whole(result), ["tick", "src_low", "src_port", "dst_low", "dst_port", "protocol", "state"]
    return {
        name: Counter(zip(batch.rows[ends][table["row"]].tolist(), (each[1:] for each in table.tolist()), strict=True))
        for name, table in batch.tables.items()
        if name != "totals"
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return FORMS["text"](tmp_path_factory.mktemp("zeek") / "logs")


def test_each_protocols_attack_is_named_and_so_is_its_host(folder):
    alerts = list(filter(is_loud, final_alerts(Engine(), read(folder).batches)))
    assert sorted((alert.kind, alert.src, alert.dst or "") for alert in alerts) == sorted(
        (kind, src, dst or "") for kind, src, dst in ATTACKS
    )
    by_source = {alert.src: alert for alert in alerts}
    assert (by_source["10.0.0.11"].src_name, by_source["10.0.0.11"].domain) == ("reception", "t.example.net")
    assert by_source["10.0.0.13"].domain == "calls.example.org" and "self-signed" in by_source["10.0.0.13"].summary
    assert "run.exe" in by_source["10.0.0.14"].summary


@pytest.mark.parametrize("form", list(FORMS)[1:])
def test_every_form_gives_the_same_records(form, folder, tmp_path):
    result, expected = read(FORMS[form](tmp_path / "logs")), read(folder)
    assert in_any_order(result) == in_any_order(expected)
    assert result.stats.ignored == ({"other_event": 3} if "stream" in form else {}) and not result.stats.problems


def test_the_sizes_of_blocks_and_batches_change_nothing(folder, monkeypatch):
    for name, value in {"STEP": 40, "FEWEST_HELD": 30, "MOST_HELD": 60}.items():  # so that the order of reading tells
        monkeypatch.setattr(ordering, name, value)
    monkeypatch.setattr(interleaving, "RUN", 20)
    monkeypatch.setattr(reading, "GLANCE_BYTES", 5000)
    logs = [folder / name for name in ("conn.log", "dns.log", "ssl.log")]
    expected = contents(read(*logs))
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1)
    assert contents(read(*logs, batch_rows=7)) == expected


def test_only_connections_are_flows_and_they_have_their_servers_names(folder, capsys):
    assert run(["flows", "--json", str(folder)]) == 0
    flows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert len(flows) == len(zeek_site.logs()["conn"])
    assert {flow["server_name"] for flow in flows if flow["dst_port"] == 4433} == {"calls.example.org"}


def test_answers_certificates_and_escapes(folder, tmp_path):
    tables = whole(read(folder)).tables
    answers = tables["dns_answers"][tables["dns_answers"]["name"] == b"calls.example.org"]
    assert [to_text(*each) for each in answers[["address_high", "address_low"]].tolist()] == [
        "93.184.1.13",
        "2001:db8::1",
    ]
    certificates = tables["tls"][tables["tls"]["is_certificate"]]
    assert certificates[["subject", "validity_days", "is_expired"]].tolist() == [(b"localhost", 10, False)] * 20
    odd = [look_up(1, "10.0.0.1", "\\xfe\\x00\0" + "a" * 5000), look_up(2, "10.0.0.1", "\\xfeA.example.com", code=None)]
    tables = whole(read_bytes(tmp_path, as_json("dns", odd))).tables
    assert tables["dns"]["longest_label"].tolist() == [255, 7] and len(tables["dns_answers"]) == 1


@pytest.mark.parametrize(
    ("port", "told", "refusals"),
    [
        (80, {"method": "GET", "uri": "/", "status_code": 401, "username": "admin"}, 40),
        (80, {"method": "GET", "uri": "/", "status_code": 401, "username": None}, 0),
        (80, {"method": "GET", "uri": "/", "status_code": 403, "username": "admin"}, 0),
        (5060, {"method": "REGISTER", "uri": "sip:a", "call_id": "1", "status_code": 403}, 40),
        (5060, {"method": "REGISTER", "uri": "sip:a", "call_id": "1", "status_code": 401}, 0),
    ],
)
def test_a_refused_login_is_counted_and_a_request_for_one_is_not(port, told, refusals, tmp_path):
    records = [between(at * at / 20, "10.0.0.1", "10.0.0.2", port, **told) for at in range(40)]
    brief = {"duration": 0.05, "orig_bytes": 250, "resp_bytes": 600, "proto": "tcp" if port == 80 else "udp"}
    connections = [zeek_site.connection(each, **brief) for each in records]
    batches = read_bytes(tmp_path, as_json("", sorted(records + connections, key=lambda each: each["ts"]))).batches
    assert sum(batch.tables["logins"]["denials"].sum() for batch in batches if "logins" in batch.tables) == refusals
    assert any(alert.kind == "password_guessing" for alert in final_alerts(Engine(), batches)) == bool(refusals)


def test_an_unreadable_record_costs_only_itself(tmp_path):
    good = between(1, "10.0.0.1", "10.0.0.2", 80, method="GET", uri="/")
    stats = read_bytes(tmp_path, as_text("http", [good, good | {"id.resp_h": "there"}, good])).stats
    assert (stats.used, stats.ignored) == (2, {"malformed": 1}) and "record 2 is unreadable" in stats.problems[0]


def test_a_followed_log_alerts_though_no_connection_has_been_logged(tmp_path, monkeypatch):
    monkeypatch.setattr(ordering, "LIVE_LATENESS_MS", 0)
    records = [each | {"ts": time.time() - 1} for each in zeek_site.logs()["dce_rpc"]]
    (tmp_path / "conn.log").write_text(as_text("conn", [zeek_site.connection(records[0])]))
    (tmp_path / "dce_rpc.log").write_text(as_text("dce_rpc", [records[0] | {"operation": "OpenSCManagerW"}]))
    engine, waited = Engine(), 0
    with open_inputs([tmp_path], follow=True) as source:
        for batch in source:
            if not waited:
                with (tmp_path / "dce_rpc.log").open("a") as log:
                    log.write(as_text("dce_rpc", records))
            waited += 1
            if (alerts := engine.step(batch)) or waited > 30:
                break
    assert [alert.kind for alert in alerts] == ["lateral_movement"]


def test_quic_has_a_history_too_but_is_no_connection(tmp_path):
    quic = between(1, "10.0.0.1", "10.0.0.2", 443, version="1", history="ISisH")
    stats = read_bytes(tmp_path, as_json("conn", [zeek_site.connection(quic)]) + as_json("quic", [quic])).stats
    assert (stats.used, stats.ignored, stats.problems) == (1, {"other_event": 1}, [])
