import subprocess

import pytest
from scapy.layers.dns import DNS, DNSQR, DNSRR, dns_compress
from scapy.layers.netbios import NBNS_ADD_ENTRY, NBNSHeader, NBNSQueryRequest, NBNSQueryResponse

from oddflow.common.addresses import to_text
from oddflow.common.flows import UDP
from oddflow.signals import names
from oddflow.signals.names.reader import ANSWER, CLAIM, LLMNR, MDNS, NBNS, QUESTION
from tests import needs
from tests.inputs.reading import read
from tests.signals.fuzzing import Sample, records_of


def answer(name, *more):
    records = [DNSRR(rrname=name, rdata="10.0.0.6"), DNSRR(rrname=name, type="AAAA", rdata="fe80::6"), *more]
    return bytes(dns_compress(DNS(qr=1, qd=[DNSQR(qname=name)], an=records)))


def netbios_answer(suffix=0x4341, **entry):
    entries = [NBNS_ADD_ENTRY(NB_ADDRESS="10.0.0.6", **entry)]
    return bytes(NBNSHeader() / NBNSQueryResponse(RR_NAME="FILES", SUFFIX=suffix, ADDR_ENTRY=entries))


SAMPLES = [
    Sample(names.SIGNAL, packets, port, UDP)
    for port, packets in (
        (LLMNR, [(1, answer("Files")), (0, bytes(DNS(qd=[DNSQR(qname="files", qtype=255)])))]),
        (MDNS, [(0, answer("files.local", DNSRR(rrname="_smb._tcp.local", type="PTR", rdata="files.local")))]),
        (NBNS, [(0, bytes(NBNSHeader() / NBNSQueryRequest(QUESTION_NAME="FILES"))), (1, netbios_answer())]),
    )
]


def told(records):
    return [(each["act"], to_text(each["address_high"], each["address_low"]), each["was_asked"]) for each in records]


def test_a_name_is_the_same_in_all_three():
    llmnr, mdns, nbns = map(records_of, SAMPLES)
    answers = [(ANSWER, "10.0.0.6", False), (ANSWER, "fe80::6", False)]
    assert told(mdns) == answers and told(llmnr) == [*answers, (CLAIM, "::", False)]
    assert told(nbns) == [(QUESTION, "::", False), (ANSWER, "10.0.0.6", True)]
    [(name, _)] = {(each["name"], each["name_hash"]) for records in (llmnr, mdns, nbns) for each in records}
    assert name == b"files"


@pytest.mark.parametrize("message", [netbios_answer(G=1), netbios_answer(suffix=0x424E), netbios_answer()[:-1]])
def test_groups_roles_and_cut_answers_are_passed_over(message):
    assert not len(records_of(Sample(names.SIGNAL, [(1, message)], NBNS, UDP)))


def test_text_from_the_wire_is_made_printable():
    [first, _] = records_of(
        Sample(names.SIGNAL, [(1, answer("abcdef").replace(b"abcdef", b"a\x1b[2J\xff"))], LLMNR, UDP)
    )
    assert first["name"] == b"a?[2j?"


def test_a_real_captures_questions_read_as_in_wireshark():
    capture = needs.shared("data/captures/p2p-gnutella-ndpi.pcap")
    wanted = "(llmnr and dns.flags.response == 0) or (nbns.flags.response == 0 and nbns.type == 32)"
    command = [needs.program("tshark"), "-r", capture, "-Y", f"({wanted}) and not icmp", "-T", "fields"]
    command += ["-E", "occurrence=f", "-e", "dns.qry.name", "-e", "nbns.name"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.lower().split("\n")
    hosts = (line.strip() for line in lines if "<" not in line or "<00>" in line or "<20>" in line)
    expected = sorted(host.partition("<")[0].partition(".")[0][:15] for host in hosts if host)
    found = [
        each["name"].decode()
        for batch in read(capture).batches
        for each in batch.table("names", names.SIGNAL.table)
        if each["act"] != ANSWER and batch.rows[each["row"]]["dst_port"] != MDNS
    ]
    assert len(expected) > 10 and sorted(found) == expected
