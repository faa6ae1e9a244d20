import subprocess
from ipaddress import ip_address
from itertools import pairwise

import numpy as np
import pytest

from oddflow.common.addresses import to_text
from oddflow.common.flows import TCP, UDP
from oddflow.signals import dns, dns_answers
from oddflow.signals.reading import CLIENT, SERVER
from tests import needs
from tests.replaying import batches_of
from tests.signals.fuzzing import Sample, records_of


def encoded(name):
    return b"".join(bytes([len(label)]) + label for label in name.encode().split(b".")) + b"\0"


def resource(kind, data, owner=b"\xc0\x0c"):
    return owner + kind.to_bytes(2) + b"\0\1\0\0\0\x3c" + len(data).to_bytes(2) + data


def address(text, **more):
    return resource(28 if ":" in text else 1, ip_address(text).packed, **more)


def reply(name, *resources, code=0, flags=0x81):
    head = bytes([0, 7, flags, 0x80 | code, 0, 1, 0, len(resources), 0, 0, 0, 0])
    return head + encoded(name) + b"\0\1\0\1" + b"".join(resources)


def framed(message):
    return len(message).to_bytes(2) + message


def flow(*payloads, protocol=UDP):
    return Sample(dns_answers.SIGNAL, [(SERVER, payload) for payload in payloads], 53, protocol)


def addresses(records):
    return [to_text(record["address_high"], record["address_low"]) for record in records]


ALIASED = reply(
    "WWW.Example.co.uk",
    resource(5, b"\3cdn\xc0\x10"),
    address("192.0.2.1", owner=b"\3cdn\xc0\x10"),
    address("2001:db8::ff00:1", owner=encoded("cdn.example.co.uk")),
)
MANY = reply("pool.example", *[address(f"192.0.2.{host}") for host in range(12)])
FAILED, QUERY = reply("gone.example", code=3), reply("www.example.co.uk", flags=1)
SAMPLES = [
    *(flow(message) for message in (ALIASED, MANY, FAILED)),
    flow(framed(MANY) * 5, len(ALIASED).to_bytes(2), ALIASED, protocol=TCP),
    Sample(dns.SIGNAL, [(CLIENT, QUERY)], 53, UDP),
    Sample(dns.SIGNAL, [(CLIENT, framed(QUERY))], 53),
]


def test_addresses_behind_an_alias_belong_to_the_name_that_was_asked():
    records, [question] = records_of(flow(ALIASED)), records_of(SAMPLES[-1])
    assert addresses(records) == ["192.0.2.1", "2001:db8::ff00:1"]
    assert records[["name", "place", "domain_length"]].tolist() == [(b"www.example.co.uk", at, 13) for at in (0, 1)]
    assert set(records[["name_hash", "domain_hash"]].tolist()) == {question[["name_hash", "domain_hash"]].item()}


def test_a_failure_is_one_record_and_a_long_list_is_eight():
    assert records_of(flow(FAILED))[["code", "type", "address_low"]].tolist() == [(3, 1, 0)]
    assert addresses(records_of(flow(MANY))) == [f"192.0.2.{host}" for host in range(8)]
    assert not len(records_of(flow(QUERY)))


def test_a_long_name_keeps_its_end_and_a_cut_address_is_left_out():
    name = f"{'a' * 60}.{'b' * 60}.example.org"
    [record] = records_of(flow(reply(name, address("192.0.2.1"))[:-1]))
    assert (record["name"].decode(), record["name_length"], record["address_low"]) == (name[-80:], len(name), 0)


@pytest.mark.parametrize(
    "payloads", [[framed(FAILED) + framed(ALIASED)], [framed(FAILED)[:2], FAILED, framed(ALIASED)]]
)
def test_tcp_joins_and_splits_messages(payloads):
    assert records_of(flow(*payloads, protocol=TCP))["code"].tolist() == [3, 0, 0]


@pytest.mark.parametrize("cuts", [(), (23,), (2, 23), (23, 25)])
def test_tcp_joins_and_splits_questions_too(cuts):
    stream = b"".join(framed(reply(name, flags=1)) for name in ("a.b", "c.d"))
    segments = [(CLIENT, stream[start:end]) for start, end in pairwise([0, *cuts, None])]
    assert records_of(Sample(dns.SIGNAL, segments, 53, TCP))["name"].tolist() == [b"a.b", b"c.d"]


def test_real_replies_are_read_as_tshark_reads_them():
    capture = needs.shared("data/captures/alexa-app.pcap")
    fields = [f"-e{name}" for name in ("dns.qry.name", "dns.flags.rcode", "dns.a", "dns.aaaa")]
    command = [needs.program("tshark"), "-r", capture, "-Y", "dns.flags.response == 1 && !icmp", "-Tfields", *fields]
    lines = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
    records = np.concatenate([batch.table("dns_answers", dns_answers.ANSWER) for batch in batches_of(capture)])
    firsts = records[records["place"] == 0]
    assert len(lines) > 20
    assert [(name.decode(), code) for name, code in firsts[["name", "code"]]] == [(a, int(b)) for a, b, *_ in lines]
    for found, (_, _, *listed) in zip(addresses(firsts), lines, strict=True):
        assert found in ",".join(listed).split(",") or (found, listed) == ("::", ["", ""])
