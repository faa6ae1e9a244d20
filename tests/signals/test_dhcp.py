from scapy.layers import dhcp6
from scapy.layers.dhcp import BOOTP, DHCP

from oddflow.common.addresses import to_text
from oddflow.common.flows import UDP
from oddflow.signals.dhcp import SIGNAL
from tests.signals import dissected
from tests.signals.fuzzing import Sample, records_of

MAC = 0x020000AABBCC


def message(kind, *options, **fields):
    header = BOOTP(chaddr=MAC.to_bytes(6), **fields)
    return bytes(header / DHCP(options=[("message-type", kind), "pad", *options, "end"]))


def message_v6(header, *options):
    packet = header / dhcp6.DHCP6OptClientId(duid=dhcp6.DUID_LLT(lladdr=MAC.to_bytes(6).hex(":")))
    return bytes(packet) + b"".join(map(bytes, options))


def association(lifetime):
    return dhcp6.DHCP6OptIA_NA(ianaopts=[dhcp6.DHCP6OptIAAddress(addr="fd00::7", validlft=lifetime)])


WANTED, NAME = ("requested_addr", "10.0.0.7"), ("hostname", "Zoë's".encode())
EXCHANGE = [
    (0, message("discover", NAME, WANTED)),
    (1, message("offer", yiaddr="10.0.0.7")),
    (0, message("request", NAME, WANTED)),  # after a reboot, perhaps on another network
    (0, message("request", ("client_FQDN", b"\4\0\0\3ann\4site\0"), WANTED, ("server_id", "10.0.0.1"))),
    (1, message("ack", yiaddr="10.0.0.7")),
    (0, message("request", NAME, ciaddr="10.0.0.7")),
    (1, message("nak")),
]
EXCHANGE_V6 = [
    (0, message_v6(dhcp6.DHCP6_Request(), association(60), dhcp6.DHCP6OptClientFQDN(fqdn="ann.site.test"))),
    (1, message_v6(dhcp6.DHCP6_Reply(), association(60))),
    (1, message_v6(dhcp6.DHCP6_Reply(), association(0))),
]
SAMPLES = [Sample(SIGNAL, EXCHANGE, 67, UDP), Sample(SIGNAL, EXCHANGE_V6, 547, UDP)]


def told(leases):
    return [(to_text(each["address_high"], each["address_low"]), each["host_name"].decode()) for each in leases]


def test_an_address_is_told_only_once_the_machine_has_it():
    leases, leases_v6 = map(records_of, SAMPLES)
    assert told(leases) == [
        ("::", "Zoë's"),
        ("::", "Zoë's"),
        ("10.0.0.7", "ann"),
        ("10.0.0.7", ""),
        ("10.0.0.7", "Zoë's"),
    ]
    assert told(leases_v6) == [("::", "ann"), ("fd00::7", ""), ("::", "")]
    assert {*leases["mac"], *leases_v6["mac"]} == {MAC}


def test_against_tshark():
    capture, names = "data/captures/week-schlage-lock.pcap", ("dhcp.hw.mac_addr", "dhcp.option.hostname")
    leases = dissected.records(capture, SIGNAL)
    found = [[mac.to_bytes(6).hex(":"), name.decode()] for mac, name in leases[["mac", "host_name"]].tolist()]
    expected = dissected.fields(capture, "dhcp.option.dhcp in {1, 3, 5, 8} && !icmp", *names)
    assert sorted(found) == sorted(expected) and any(name for _, name in expected)
