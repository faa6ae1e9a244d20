import struct

import pytest
from scapy.layers import netbios as nb
from scapy.layers.dns import DNS, DNSRR, dns_compress

from oddflow.common.addresses import to_text
from oddflow.common.flows import UDP
from oddflow.signals.announcements import SIGNAL
from oddflow.signals.announcements.reader import DATAGRAMS
from oddflow.signals.names.reader import MDNS, NBNS
from tests.signals import dissected
from tests.signals.fuzzing import Sample, records_of
from tests.signals.test_names import netbios_answer


def mdns(**fields):
    given = {"rrname": "Anns-MacBook-Pro-2019.local", "cacheflush": 1, "ttl": 120} | fields
    answers = {"an": [DNSRR(rdata="10.0.0.6", **given)], "ar": [DNSRR(type="AAAA", rdata="fe80::6", **given)]}
    return bytes(dns_compress(DNS(qr=1, qd=[], **answers)))


def registration(**fields):
    request = nb.NBNSRegistrationRequest(QUESTION_NAME="FILES", NB_ADDRESS="10.0.0.6", **{"SUFFIX": 0x4141} | fields)
    return bytes(nb.NBNSHeader(OPCODE=5, QDCOUNT=1, ARCOUNT=1) / request)


def node_status():
    listed = b"\2" + b"WORKGROUP".ljust(15) + b"\0\x84\0" + b"FILES".ljust(15) + b"\0\4\0" + bytes(46)
    header = struct.pack("!6H", 1, 0x8400, 0, 1, 0, 0) + b" CK" + b"A" * 30 + b"\0"
    return header + struct.pack("!HHIH", 0x21, 1, 0, len(listed)) + listed


DATAGRAM = bytes(nb.NBTDatagram(Type=0x11, SourceIP="10.0.0.6", SourceName="FILES", SUFFIX1=0x4341))
SAMPLES = [
    Sample(SIGNAL, [(0, mdns())], MDNS, UDP),
    Sample(SIGNAL, [(0, registration()), (1, node_status())], NBNS, UDP),
    Sample(SIGNAL, [(0, DATAGRAM)], DATAGRAMS, UDP),
]


def told(records):
    return [(to_text(each["address_high"], each["address_low"]), each["host_name"].decode()) for each in records]


def test_hosts_name_themselves():
    by_mdns, by_nbns, by_datagram = map(records_of, SAMPLES)
    assert told(by_mdns) == [("10.0.0.6", "Anns-MacBook-Pro-2019"), ("fe80::6", "Anns-MacBook-Pro-2019")]
    assert told(by_nbns) == [("10.0.0.6", "FILES"), ("::", "FILES")] and by_nbns["is_servers"].tolist() == [False, True]
    assert told(by_datagram) == [("10.0.0.6", "FILES")]


@pytest.mark.parametrize(
    ("port", "message"),
    [
        (MDNS, mdns(cacheflush=0)),
        (MDNS, mdns(ttl=0)),
        (NBNS, netbios_answer()),
        (NBNS, registration(G=1)),
        (NBNS, registration(SUFFIX=0x424E)),
    ],
    ids=["shared", "goodbye", "answer", "group", "role"],
)
def test_what_is_no_hosts_own_name_is_passed_over(port, message):
    assert not len(records_of(Sample(SIGNAL, [(1, message)], port, UDP)))


def test_mdns_against_tshark():
    capture = "data/captures/smarthome-all-lan.pcap"
    found = dict(told(each for each in dissected.records(capture, SIGNAL) if not each["is_netbios"]))
    chosen = "mdns && dns.flags.response == 1 && dns.a && dns.srv.target"
    expected = {
        address: name.partition(".")[0]
        for address, name in dissected.fields(capture, chosen, "dns.a", "dns.srv.target")
    }
    assert expected and expected.items() <= found.items()


def test_netbios_against_tshark():
    capture = "data/captures/p2p-gnutella-ndpi.pcap"
    found = told(each for each in dissected.records(capture, SIGNAL) if each["is_netbios"])
    expected = dissected.fields(capture, "nbdgm && !icmp", "nbdgm.src.ip", "nbdgm.source_name")
    expected += dissected.fields(
        capture, "nbns.flags.opcode == 5 && nbns.nb_flags.group == 0", "nbns.addr", "nbns.name"
    )
    assert sorted(found) == sorted((address, name.partition("<")[0]) for address, name in expected) != []
