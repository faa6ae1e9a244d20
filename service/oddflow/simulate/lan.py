"""How neighbours on a LAN find each other: addresses by DHCP and ARP, and names by LLMNR, NBNS and mDNS."""

import struct
from ipaddress import ip_address

from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import dns_encode

from oddflow.common.flows import UDP
from oddflow.signals.names.reader import AAAA, ANY, LLMNR, MDNS, NB, NBNS, A
from oddflow.simulate import wire
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address, Packet

__all__ = ["LLMNR", "MDNS", "NBNS", "Lan", "in_ipv4"]

GROUPS = {(LLMNR, 4): "224.0.0.252", (LLMNR, 16): "ff02::1:3", (MDNS, 4): "224.0.0.251", (MDNS, 16): "ff02::fb"}
ANSWER_FLAGS = {LLMNR: 0x8000, NBNS: 0x8500, MDNS: 0x8400}
NBNS_BROADCAST, NBNS_REGISTRATION = 0x0110, 0x2910


def in_ipv4(address: Address) -> Address:
    """ARP knows no other, so a host of an IPv6 site gets one too."""
    return address if len(address) == 4 else b"\x0a\x00" + address[-2:]


def _entry(port: int, name: str, kind: int) -> bytes:
    if port == NBNS:
        name = "".join(chr(65 + int(half, 16)) for half in name[:15].upper().ljust(16).encode().hex())
    return bytes(dns_encode((name + ".local" * (port == MDNS)).encode())) + struct.pack("!HH", kind, 1)


def _kind(port: int, address: Address) -> int:
    return NB if port == NBNS else A if len(address) == 4 else AAAA


class Lan:
    def __init__(self, traffic: Traffic) -> None:
        self._traffic, self._macs = traffic, dict[Address, bytes]()

    def mac_of(self, host: Address) -> bytes:
        return self._macs.setdefault(host, b"\x02" + self._traffic.dice.randbytes(5))

    def lease(self, time: float, host: Address, name: str, mac: bytes = b"") -> None:
        """A machine asks for its address by name, and the resolver grants it without."""
        header, everyone = BOOTP(chaddr=mac or self.mac_of(host)), b"\xff" * 4
        request = header / DHCP(options=[("message-type", "request"), ("hostname", name.encode()), "end"])
        self._traffic.send(time, bytes(4), everyone, UDP, (68, 67), bytes(request))
        header.op, header.yiaddr = 2, str(ip_address(host))
        grant = header / DHCP(options=[("message-type", "ack"), "end"])
        self._traffic.send(time + 0.002, self._traffic.resolver, host, UDP, (67, 68), bytes(grant))

    def say(self, time: float, mac: bytes, address: Address, target: Address, is_reply: bool = True) -> None:
        self._traffic.packets.append(wire.arp(time, mac, address, target, is_reply))

    def resolve(self, time: float, asker: Address, wanted: Address, mac: bytes | None = b"") -> None:
        """An ARP request, answered by the address's owner, by another MAC, or not at all."""
        self.say(time, self.mac_of(asker), asker, wanted, is_reply=False)
        if mac is not None:
            self.say(time + 0.001, mac or self.mac_of(wanted), wanted, asker)

    def ask(
        self, time: float, asker: Address, port: int, name: str, server: Address = b"", claims: bool = False
    ) -> Packet:
        """Ask everyone for a name, or one server. Or claim it, as a host does when it starts."""
        dice = self._traffic.dice
        flags = 0 if port != NBNS else NBNS_REGISTRATION if claims else NBNS_BROADCAST
        kind = ANY if claims and port != NBNS else _kind(port, asker)
        message = struct.pack("!6H", dice.getrandbits(16) * (port != MDNS), flags, 1, 0, 0, 0) + _entry(
            port, name, kind
        )
        everyone = asker[:3] + b"\xff" if port == NBNS else ip_address(GROUPS[port, len(asker)]).packed
        ports = (dice.high_port() if port == LLMNR else port, port)
        return self._traffic.send(time, asker, server or everyone, UDP, ports, message)

    def answer(self, question: Packet, answerer: Address, name: str, address: Address, delay: float = 0.003) -> None:
        """mDNS answers go to the group, and the others to the asker. Only LLMNR repeats the question."""
        port = question.dst_port
        entry, data = _entry(port, name, _kind(port, address)), bytes(2 * (port == NBNS)) + address
        header = question.data[:2] + struct.pack("!5H", ANSWER_FLAGS[port], port == LLMNR, 1, 0, 0)
        message = header + entry * (1 + (port == LLMNR)) + struct.pack("!IH", 30, len(data)) + data
        to = question.dst if port == MDNS else question.src
        self._traffic.send(question.time + delay, answerer, to, UDP, (port, question.src_port), message)
