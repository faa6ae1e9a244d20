import csv
import io
import json
import socket
from itertools import islice

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings

from oddflow.common.alerts import rfc3339
from oddflow.common.identity import Sighting
from oddflow.console.store import sightings
from oddflow.console.web import stream
from tests.serving import eventually, metric, served
from tests.stored import START, alert, new_database, save


@pytest.fixture
def client(database):
    save(database, alert("scan"), alert("flood", 60, kind="flood", severity="high", src=None, dst="2001:db8::1"))
    with served(database) as client:
        yield client


def listed(client, query=""):
    return [item["id"] for item in client.get(f"/alerts?{query}").json()["items"]]


def test_filters_are_read_as_users_type_them(client):
    assert listed(client) == listed(client, "severity=HIGH,medium") == ["flood", "scan"]
    assert listed(client, "address=2001:DB8::/32") == listed(client, "since=2015-01-22T12:50:30%2B01:00") == ["flood"]
    assert listed(client, "src=10.0.0.77/24") == listed(client, "src=::ffff:10.0.0.5") == ["scan"]
    assert listed(client, "until=2015-01-22 11:50:30") == listed(client, "kind=beacon&kind=port_scan") == ["scan"]
    first = client.get("/alerts?limit=1").json()
    assert client.get(f"/alerts?limit=1&cursor={first['next']}").json() == {
        "items": [client.get("/alerts/scan").json()],
        "next": None,
    }
    assert client.get("/alerts/nothing").status_code == 404


def test_a_bad_filter_is_a_422_that_names_the_field(client):
    bad = {
        "src": "10.0.0.300",
        "severity": "grave",
        "since": "yesterday",
        "cursor": "x",
        "limit": "0",
        "kinds": "flood",
    }
    for field, value in [
        *bad.items(),
        ("until", "0001-01-01T00:00:00+05:00"),
        ("dst_port", "70000"),
        ("since", "20150122"),
    ]:
        answer = client.get("/alerts", params={field: value})
        assert (answer.status_code, answer.json()["detail"][0]["loc"][1]) == (422, field)


def test_a_suppression_acts_at_once_counts_its_hits_and_is_undone(client, database):
    made = client.post("/suppressions", json={"dst": "2001:db8::/48", "reason": "load test"})
    assert (made.status_code, made.json()["hits"]) == (201, 1)
    save(database, alert("again", kind="flood", dst="2001:db8::2"))
    assert (listed(client), listed(client, "suppressed=only")) == (["scan"], ["flood", "again"])
    assert client.get("/suppressions").json()["items"][0]["hits"] == 2
    assert client.delete(f"/suppressions/{made.json()['id']}").status_code == 204
    assert len(listed(client)) == 3
    for refused in ({"reason": "all"}, {"kind": "flood"}, {"kind": "flood", "reason": "x", "expires": "2020-01-01"}):
        assert client.post("/suppressions", json=refused).status_code == 422


def test_exports_hold_every_match_and_no_formula(client, database):
    save(database, *(alert(str(number), domain="=cmd|'/c calc'!A1\x1b") for number in range(1100)))
    lines = client.get("/alerts/export?kind=port_scan").text.splitlines()
    assert len({json.loads(line)["id"] for line in lines}) == 1101
    rows = list(csv.DictReader(io.StringIO(client.get("/alerts/export?format=csv&limit=1050").text)))
    assert (len(rows), rows[1]["domain"]) == (1050, "'=cmd|'/c calc'!A1\\x1b")


def events(lines):
    number = None
    for line in lines:
        number = line.removeprefix("id: ") if line.startswith("id: ") else number
        if line.startswith("data: "):
            yield number, json.loads(line.removeprefix("data: "))["id"]


def test_the_stream_starts_from_now_and_resumes_from_the_last_id(client, database):
    with client.stream("GET", "/alerts/stream") as answer:
        save(database, alert("one"))
        ((last, name),) = islice(events(answer.iter_lines()), 1)
    save(database, alert("two"), alert("one", seconds=50))
    resumed = client.get("/alerts/stream?follow=false", headers={"Last-Event-ID": last})
    assert [name, *(name for _, name in events(resumed.iter_lines()))] == ["one", "two", "one"]


def test_a_stalled_stream_client_is_dropped_and_counted(client, database, monkeypatch):
    monkeypatch.setattr(stream, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(stream, "ALERTS_PER_READ", 10)
    save(database, *(alert(str(number), summary="x" * 100_000) for number in range(150)))
    with socket.create_connection((client.base_url.host, client.base_url.port)) as stalled:
        stalled.sendall(b"GET /alerts/stream?after=0 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        eventually(lambda: metric(client, "oddflow_shed_total", table="event_stream_clients") == 1)
    assert metric(client, "oddflow_event_stream_clients") == 0


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer():
    checks = schemathesis.checks
    with new_database() as database, served(database) as client:
        save(database, alert("0"))
        schema = schemathesis.openapi.from_url(f"{client.base_url}/openapi.json")
        for operation in (each.ok() for each in schema.get_all_operations()):
            modes = schemathesis.GenerationMode

            @settings(
                max_examples=15, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
            )
            @given(
                operation.as_strategy(generation_mode=modes.POSITIVE)
                | operation.as_strategy(generation_mode=modes.NEGATIVE)
            )
            def probe(case):
                if case.path == "/alerts/stream":
                    case.query = {**(case.query or {}), "follow": "false"}
                wanted = [checks.not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
                case.call_and_validate(checks=wanted)

            probe()


def test_a_note_leaves_the_verdict_alone_and_keeps_what_a_colleague_wrote_meanwhile(client):
    def write(note, **more):
        return client.put("/alerts/scan/note", json={"note": note, **more})

    write("Asked IT.")
    client.put("/alerts/scan/verdict", json={"verdict": "false"})
    write("Asked IT. It is theirs.", was="Asked IT.")
    for _ in range(2):  # an answer can get lost
        merged = write("Asked IT. No answer.", was="Asked IT.").json()
        assert (merged["note"], merged["verdict"]) == ("Asked IT. It is theirs.\nNo answer.", "false")
    assert [rule["reason"] for rule in client.get("/suppressions").json()["items"]] == [merged["note"]]
    assert write("x" * 2000, was="").status_code == 409
    assert write("", was=merged["note"]).json()["note"] is None


def test_removing_a_verdicts_rule_takes_the_verdict_back_and_counts_what_returns(client, database):
    save(database, alert("again"), alert("elsewhere", dst="10.0.0.77"))
    judged = client.put("/alerts/scan/verdict", json={"verdict": "false"}).json()
    assert judged["also_hidden"] == 2
    assert len(listed(client, f"suppressed_by={judged['suppressed_by']}")) == 3
    client.post("/suppressions", json={"dst": "10.0.0.77", "reason": "honeypot"})
    removal = client.delete(f"/suppressions/{judged['suppressed_by']}?report=true").json()
    assert removal == {"back": 2, "still_hidden": 1, "verdict_taken_back": True}
    assert set(listed(client, "verdict=none")) == {"scan", "again", "flood"}


def test_a_rule_that_cannot_match_is_refused_and_one_sent_twice_is_made_once(client, database):
    def post(**parts):
        return client.post("/suppressions", json={"reason": "x", **parts})

    domains = ("https://example.com/", "example.com:443", "a b.example", "bücher.example", "10.0.0.1", "ex*.com")
    dead = [{"kind": "Port scan"}, {"kind": "Worms"}, {"src": "10.0.0.5", "dst": "::1"}]
    for parts in dead + [{"domain": each} for each in domains]:
        answer = post(**parts)
        assert (answer.status_code, answer.json()["detail"][0]["loc"][1]) == (422, list(parts)[-1])
    assert "try port_scan" in post(kind="Port scan").text
    save(database, alert("own", kind="Worms", domain="a b.example"))
    for parts in ({"kind": "Worms"}, {"domain": "a b.example"}, {"kind": "FLOOD"}, {"domain": "*._x.Example.com."}):
        assert post(**parts).json()["id"] == post(**parts).json()["id"]
    assert len(client.get("/suppressions").json()["items"]) == 4


def test_names_are_those_of_each_addresss_own_time(client, database):
    leases = [("desk", "02:00:00:00:00:01", START), ("laptop", "02:00:00:00:00:02", START + 60_000)]
    with database.writing() as connection:
        sightings.save(
            connection,
            [Sighting("10.0.0.5", "dhcp", name=name, mac=mac, user="", first=at, last=at) for name, mac, at in leases],
        )
    asked = {"address": ["10.0.0.5", "::1", "10.0.0.5"], "at": [rfc3339(START + each) for each in (1, 1, 61_000)]}
    assert client.get("/names", params=asked).json() == {"items": ["desk", None, "laptop"]}
    mapped = {"address": "::ffff:10.0.0.5", "at": rfc3339(START + 1)}
    assert client.get("/names", params=mapped).json() == {"items": ["desk"]}
    assert client.get("/names?address=10.0.0.5").status_code == 422
