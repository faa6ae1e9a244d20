import subprocess

import numpy as np
import pytest

from oddflow.common.flows import UDP
from oddflow.signals import dns, http
from oddflow.signals.http import probes
from oddflow.signals.reading import CLIENT, SERVER
from tests import needs
from tests.replaying import batches_of
from tests.signals.fuzzing import Sample, read_flow, records_of
from tests.signals.test_dns_answers import QUERY

REQUEST = (
    b"POST /shop/17/Cart.PHP?token=secret HTTP/1.1\r\nhOST:  WWW.Example.co.uk:8080\r\nUser-Agent: Tool/1.0 (a b)\r\n"
    b"Referer: http://a/\r\nCookie: id=secret\r\nAccept-Language: en\r\nContent-Length: 15\r\n\r\npassword=secret"
)
HEAD = b"HTTP/1.1 200 OK\r\nUpgrade: h2\r\nContent-Length: 4096\r\n\r\n"
BY_PARTS = ["shape_hash", "folder_hash", "leaf_length", "extension"]  # which a split within the path may change
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
WINDOWS = b"MZ\x90".ljust(60, b"\0") + b"\x80\0\0\0"


def get(target, *headers, method="GET"):
    return "\r\n".join([f"{method} {target} HTTP/1.1", *headers, "", ""]).encode()


def flow(*payloads, side=CLIENT, **fields):
    return Sample(http.SIGNAL, [payload and (side, payload) for payload in payloads], 4444, fields=fields)


SAMPLES = [
    Sample(http.SIGNAL, [(CLIENT, REQUEST), (SERVER, HEAD), (SERVER, WINDOWS)]),
    flow(CHUNKED + b"40\r\n" + WINDOWS, side=SERVER),
    flow(get("http://me:secret@[2001:db8::1]:81/a?b=%2527/**/or+1=1", "Upgrade: websocket") * 3),
    flow(get("example.org:443", f"Host: {'a' * 90}.org.", method="CONNECT")),
]


def test_a_request_and_its_response():
    request, response = records = records_of(SAMPLES[0])
    said = {"status": 0, "method": b"POST", "host": b"www.example.co.uk", "agent": b"Tool/1.0 (a b)", "probes": 0}
    said |= {"path_length": 17, "query_length": 12, "header_count": 6, "body_length": 15, "extension": b"php"}
    assert {name: request[name] for name in said} == said
    assert all(request[["has_referrer", "has_cookie", "has_accept_language", "is_complete"]].item())
    assert response[["status", "body_length", "is_program", "is_upgrade"]].item() == (200, 4096, True, False)
    assert response["path_hash"] == request["path_hash"] == records_of(flow(get("/shop/17/Cart.PHP")))["path_hash"]
    [question] = records_of(Sample(dns.SIGNAL, [(CLIENT, QUERY)], 53, UDP))
    assert request[["name_hash", "domain_hash"]].item() == question[["name_hash", "domain_hash"]].item()
    assert b"secret" not in records.tobytes() + records_of(SAMPLES[2]).tobytes()


def test_a_request_reads_the_same_wherever_packets_split_it():
    whole = records_of(flow(REQUEST))
    for at in range(len("POST /"), len(REQUEST)):
        split = records_of(flow(REQUEST[:at], REQUEST[at:]))
        if at <= REQUEST.index(b"?"):
            split[BY_PARTS] = whole[BY_PARTS]
        assert split.tolist() == whole.tolist(), at


def test_a_cut_request_is_incomplete_and_has_no_half_of_a_host():
    packets = [(CLIENT, REQUEST[:62], len(REQUEST)), (CLIENT, b"Cookie: a\r\n\r\n"), (CLIENT, get("/"))]
    records = records_of(Sample(http.SIGNAL, packets))
    assert records[["host", "has_cookie", "is_complete"]].tolist() == [(b"", False, False), (b"", False, True)]


@pytest.mark.parametrize(
    ("request_", "host", "is_address"),
    [
        (get("/", "Host: 192.0.2.1:81"), b"192.0.2.1", True),
        (get("/", "Host: [2001:DB8::1]:81"), b"2001:db8::1", True),
        (get("/", "Host: 1.example"), b"1.example", False),
        (get("http://me:pw@a.example/", "Host: b.example"), b"a.example", False),
        (get("a.example:443", method="CONNECT"), b"a.example", False),
        (get("/", f"Host: {'a' * 90}\x1b.org"), b"a" * 75 + b"?.org", False),
        (get("/"), b"", False),
    ],
)
def test_hosts(request_, host, is_address):
    assert records_of(flow(request_))[["host", "host_is_address", "agent_hash"]].tolist() == [(host, is_address, 0)]


@pytest.mark.parametrize(
    ("payloads", "programs"),
    [
        ([HEAD + b"\x7fELF\2\1\1\0"], [True]),
        ([HEAD, b"\xcf\xfa\xed\xfe\7\0\0\1"], [True]),
        ([HEAD, None, WINDOWS], [False, True]),
        ([CHUNKED, b"40\r\n", WINDOWS], [True]),
        ([CHUNKED + b"40\r\n" + WINDOWS], [True]),
        ([HEAD + b"\xca\xfe\xba\xbe\0\0\0\x34"], [False]),
        ([HEAD + b"MZ is Mozambique. " * 5], [False]),
        ([HEAD + b"text", WINDOWS], [False]),
    ],
)
def test_programs(payloads, programs):
    assert records_of(flow(*payloads, side=SERVER))["is_program"].tolist() == programs


@pytest.mark.parametrize(
    ("target", "found"),
    [
        ("/a?f=%252e%252e%5c..%2fx", probes.TRAVERSAL),
        ("/a?id=1%27/**/UnIoN/**/SELECT+1", probes.SQL),
        ("/a?id=1' or  'a'='a", probes.SQL | probes.BLATANT),
        ("/a?id=1+AND+4821=4821", probes.SQL | probes.BLATANT),
        ("/a?q=%3CScript%3E", probes.SCRIPT),
        ("/a?ip=1;wget+x", probes.COMMAND | probes.BLATANT),
        ("/a?q=${jndi:x}", probes.TEMPLATE | probes.BLATANT),
        ("/search?q=rock+and+roll+or+o%27brien&select=union&off=100%", 0),
    ],
)
def test_probes_are_found_in_targets_headers_and_bodies(target, found):
    posted = flow(get("/", f"Content-Length: {len(target)}", method="POST"), target.encode())
    in_headers = [flow(get("/", f"{name}: {target}")) for name in ("User-Agent", "Cookie", "Referer")]
    assert [records_of(each)["probes"].item() for each in (flow(get(target)), posted, *in_headers)] == [found] * 5


def test_probes_differ_by_their_own_field_alone():
    targets = [f"/a?n={other}&id=1 and x({own}) and 1=1&m={other}" for own, other in ((1, 1), (1, 2), (2, 1))]
    first, same, another = records_of(flow(*map(get, targets)))["probe_hash"]
    assert first == same != another


def test_pipelined_requests_each_count_and_numbered_paths_share_a_shape():
    records = records_of(flow(get("/items/17") + REQUEST + get("/items/a9f") + get("/items/.new")))
    assert (len(set(records["path_hash"])), len(set(records["shape_hash"]))) == (4, 3)
    assert records["is_hidden"].tolist() == [False, False, False, True]


def test_a_repeated_packet_counts_once():
    sample = flow(REQUEST, REQUEST)
    assert [len(records_of(sample._replace(fields=fields))) for fields in ({}, {"sequence": 7})] == [2, 1]


def test_reading_stops_at_other_protocols_but_waits_in_a_flow_joined_midway():
    for payload in (b"\x16\3\1\2\0", b"OPTIONS * RTSP/1.0\r\n\r\n", b"RETR /file\r\n"):
        records, wants_more = read_flow(flow(payload))
        assert not len(records) and not wants_more
    records, wants_more = read_flow(flow(b"HTTP/1.1 101 Switching\r\n\r\n", side=SERVER))
    assert records["is_upgrade"].tolist() == [True] and not wants_more
    assert len(records_of(flow(b"the end of a body", REQUEST, state=0))) == 1
    assert not read_flow(flow(*[b"noise"] * 40, state=0))[1]


def test_real_requests_are_read_as_tshark_reads_them():
    capture = needs.shared("data/captures/alexa-app.pcap")
    fields = [f"-ehttp.{name}" for name in ("request.method", "host", "user_agent")]
    command = [needs.program("tshark"), "-r", capture, "-Y", "http.request && tcp", "-Tfields", *fields]
    lines = [line.split(b"\t") for line in subprocess.check_output(command).splitlines()]
    records = np.concatenate([batch.table("http", http.MESSAGE) for batch in batches_of(capture)])
    assert len(lines) > 20
    assert sorted(records[records["status"] == 0][["method", "host", "agent"]].tolist()) == sorted(
        (method, host.partition(b":")[0], agent[:96]) for method, host, agent in lines
    )


def test_a_body_that_comes_out_of_order_is_not_kept_as_a_header():
    packets = flow(b"POST / HTTP/1.1\r\nUser-Agent: Tool", b"password=secret", sequence=7)
    assert records_of(packets)["agent"].tolist() == [b"Tool"]


def test_a_body_in_capitals_is_no_request():
    packets = flow(get("/", "Content-Length: 11", method="POST"), b"SECRET word", b"PUT /cut")
    assert records_of(packets)["method"].tolist() == [b"POST", b"PUT"]


def test_a_password_that_looks_a_little_like_a_probe_is_not_hashed():
    first, second = records_of(flow(get("/?password=a${bc"), get("/?password=x${yz")))
    assert first["probe_hash"] == second["probe_hash"] and first["probes"] == probes.TEMPLATE
