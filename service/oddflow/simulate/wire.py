"""Writes simulated packets as a capture. scapy builds each kind of header once, and packets are stamped from those."""

import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from scapy.data import DLT_EN10MB, DLT_LINUX_SLL, ETH_P_ARP
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, CookedLinux, Ether
from scapy.utils import RawPcapWriter

from oddflow.common import flows

Link = Literal["ethernet", "cooked"]
Address = bytes  # packed: 4 or 16 bytes
SNAP_LENGTH = 512


class Packet(NamedTuple):
    time: float
    src: Address
    dst: Address
    protocol: int
    src_port: int  # for ICMP, type << 8 | code
    dst_port: int
    size: int  # of the payload; zeros fill what `data` leaves
    data: bytes = b""
    flags: int = 0
    seq: int = 0
    ack: int = 0
    window: int = 64240


@cache
def _template(link: Link, is_ipv6: bool, protocol: int) -> tuple[bytes, bytes, bytes]:
    frame = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") if link == "ethernet" else CookedLinux(lladdrtype=1)
    network = IPv6(src="::", dst="::", nh=protocol) if is_ipv6 else IP(src="0.0.0.0", dst="0.0.0.0", proto=protocol)
    transport = {flows.TCP: TCP, flows.UDP: UDP}.get(protocol, ICMP)(chksum=0)
    return bytes(frame / network)[: len(frame)], bytes(network), bytes(transport)


def arp(time: float, mac: bytes, address: Address, target: Address, is_reply: bool) -> Packet:
    """The sender says that `address` is at `mac`."""
    message = _arp_template()[:6] + (1 + is_reply).to_bytes(2) + mac + address + bytes(6) + target
    return Packet(time, address, target, flows.ARP, 0, 0, len(message), message)


@cache
def _arp_template() -> bytes:
    return bytes(ARP(hwsrc="00:00:00:00:00:00", psrc="0.0.0.0"))


def _frame(packet: Packet, link: Link) -> bytes:
    if packet.protocol != flows.ARP:
        return _template(link, len(packet.src) == 16, packet.protocol)[0] + datagram(packet, link)
    header, mac = _template(link, False, flows.UDP)[0], packet.data[8:14]
    return header[:6] + mac + header[12:-2] + ETH_P_ARP.to_bytes(2) + packet.data  # both links have the sender there


def _checksum(data: bytes | bytearray, more: int = 0, zero: int = 0) -> bytes:
    # Ones' complement addition is addition modulo 0xFFFF.
    return (-(int.from_bytes(data + b"\0" * (len(data) & 1)) + more) % 0xFFFF or zero).to_bytes(2)


def datagram(packet: Packet, link: Link = "ethernet") -> bytes:
    """The packet from its IP header on, without the zeros that fill it."""
    is_ipv6, protocol = len(packet.src) == 16, packet.protocol
    _, network, transport = map(bytearray, _template(link, is_ipv6, protocol))
    length = len(transport) + packet.size
    addresses = packet.src + packet.dst
    if is_ipv6:
        network[4:6], network[8:] = length.to_bytes(2), addresses
    else:
        network[2:4], network[10:] = (len(network) + length).to_bytes(2), b"\0\0" + addresses
        network[10:12] = _checksum(network)
    if protocol == flows.TCP:
        struct.pack_into("!HHII", transport, 0, packet.src_port, packet.dst_port, packet.seq, packet.ack)
        struct.pack_into("!BH", transport, 13, packet.flags, packet.window)
    elif protocol == flows.UDP:
        struct.pack_into("!HHH", transport, 0, packet.src_port, packet.dst_port, length)
    else:
        struct.pack_into("!HxxHH", transport, 0, packet.src_port, packet.dst_port, packet.seq & 0xFFFF)
    transport += packet.data
    place = {flows.TCP: 16, flows.UDP: 6}.get(protocol, 2)
    pseudo_header = 0 if protocol == flows.ICMP else int.from_bytes(addresses) + protocol + length
    transport[place : place + 2] = _checksum(transport, pseudo_header, 0xFFFF * (protocol == flows.UDP))
    return bytes(network + transport)


def write_capture(path: Path, packets: Iterable[Packet], link: Link = "ethernet") -> None:
    link_type = DLT_EN10MB if link == "ethernet" else DLT_LINUX_SLL
    with RawPcapWriter(str(path), linktype=link_type, snaplen=SNAP_LENGTH, bufsz=1 << 20) as writer:
        writer.write_header(None)
        for packet in sorted(packets, key=lambda packet: packet.time):
            frame = _frame(packet, link)
            length = len(frame) + packet.size - len(packet.data)
            seconds, micros = divmod(round(packet.time * 1e6), 1_000_000)
            captured = frame.ljust(min(length, SNAP_LENGTH), b"\0")[:SNAP_LENGTH]
            writer.write_packet(captured, sec=seconds, usec=micros, wirelen=length)
