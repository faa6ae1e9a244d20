"""Builds packets, and writes them in every form that intake reads. A packet is (microseconds, IP bytes)."""

import bz2
import gzip
import lzma
import socket
import struct

from oddflow.inputs.streams import zstd

START = 1_700_000_000_000_000
MACS = bytes.fromhex("020000000001 020000000002")


def ip(src, dst, protocol, payload, identity=1, fragment=0, ttl=64):
    if ":" in src:
        addresses = socket.inet_pton(socket.AF_INET6, src) + socket.inet_pton(socket.AF_INET6, dst)
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, ttl) + addresses + payload
    header = struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(payload), identity & 0xFFFF, fragment, ttl, protocol, 0)
    return header + socket.inet_aton(src) + socket.inet_aton(dst) + payload


def tcp(src_port, dst_port, flags, payload=b"", sequence=1):
    return struct.pack("!HHIIBBHHH", src_port, dst_port, sequence, 0, 0x50, flags, 8192, 0, 0) + payload


def udp(src_port, dst_port, payload=b""):
    return struct.pack("!HHHH", src_port, dst_port, 8 + len(payload), 0) + payload


def fragments(packet, size, identity=7):
    """An IP packet cut into pieces of `size` bytes."""
    header = 20 if packet[0] >> 4 == 4 else 40
    payload = packet[header:]
    for offset in range(0, len(payload), size):
        piece, more = payload[offset : offset + size], offset + size < len(payload)
        if header == 20:
            fields = struct.pack("!HHH", 20 + len(piece), identity & 0xFFFF, more << 13 | offset // 8)
            yield packet[:2] + fields + packet[8:20] + piece
        else:
            extension = struct.pack("!BBHI", packet[6], 0, offset | more, identity)
            yield packet[:4] + struct.pack("!HB", 8 + len(piece), 44) + packet[7:40] + extension + piece


def conversations():
    """TCP, UDP and ICMP over both IP versions, a tenth of a second apart."""
    packets = []
    for client, server, echo in (("10.0.0.1", "10.0.0.2", (1, 8, 0)), ("2001:db8::1", "2001:db8::2", (58, 128, 129))):
        up, down = (client, server), (server, client)
        exchange = [
            (up, 6, tcp(40000, 80, 0x02)),
            (down, 6, tcp(80, 40000, 0x12)),
            (up, 6, tcp(40000, 80, 0x10)),
            (up, 6, tcp(40000, 80, 0x18, b"GET / HTTP/1.1\r\n\r\n")),
            (down, 6, tcp(80, 40000, 0x18, b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * 900)),
            (up, 17, udp(40001, 123, b"q" * 48)),
            (down, 17, udp(123, 40001, b"a" * 48)),
            (up, echo[0], bytes([echo[1]]) + bytes(7) + b"ping" * 8),
            (down, echo[0], bytes([echo[2]]) + bytes(7) + b"ping" * 8),
        ]
        packets += [ip(*ends, protocol, body, identity) for identity, (ends, protocol, body) in enumerate(exchange)]
    return [(START + 100_000 * place, packet) for place, packet in enumerate(packets)]


def ethertype(packet):
    return b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"


def ethernet(packet, tags=b""):
    return (MACS + tags + ethertype(packet) + packet).ljust(60, b"\0")


def ppp(packet):
    return (b"\x00\x21" if packet[0] >> 4 == 4 else b"\x00\x57") + packet


def pppoe(packet):
    return b"\x11\x00\x00\x01" + struct.pack("!H", len(packet) + 2) + ppp(packet)


def wifi(packet, control=b"\x08\x01", extra=b""):
    return control + bytes(2) + MACS + MACS[:6] + bytes(2) + extra + b"\xaa\xaa\x03\0\0\0" + ethertype(packet) + packet


def tunnel(protocol, payload, ends=("192.0.2.1", "192.0.2.2")):
    return ethernet(ip(*ends, protocol, payload))


VLAN, SERVICE_VLAN = b"\x81\x00\x00\x05", b"\x88\xa8\x00\x07"
RADIOTAP = struct.pack("<BBHI", 0, 0, 8, 0)
PADDED_RADIOTAP = struct.pack("<BBHIQB", 0, 0, 17, 3, 0, 0x20)
VXLAN = b"\x08\0\0\0\0\0\x01\0"

# Name: link type, and the frame around an IP packet.
WRAPPINGS = {
    "ethernet": (1, ethernet),
    "vlan": (1, lambda p: ethernet(p, VLAN)),
    "vlan one way": (1, lambda p: ethernet(p, VLAN if p[15 if p[0] >> 4 == 4 else 23] & 1 else b"")),
    "qinq 8100": (1, lambda p: ethernet(p, VLAN + VLAN)),
    "qinq 88a8": (1, lambda p: ethernet(p, SERVICE_VLAN + VLAN)),
    "mpls": (1, lambda p: MACS + b"\x88\x47" + b"\x00\x10\x00\x40" + b"\x00\x20\x01\x40" + p),
    "mpls pseudowire": (1, lambda p: MACS + b"\x88\x47" + b"\x00\x20\x01\x40" + bytes(4) + ethernet(p)),
    "pppoe": (1, lambda p: MACS + VLAN + b"\x88\x64" + pppoe(p)),
    "pppoe link": (51, pppoe),
    "ppp": (9, lambda p: b"\xff\x03" + ppp(p)),
    "cisco hdlc": (104, lambda p: b"\x0f\x00" + ethertype(p) + p),
    "cooked v1": (113, lambda p: struct.pack("!HHH8s", 0, 1, 6, MACS[:6]) + ethertype(p) + p),
    "cooked v2": (276, lambda p: ethertype(p) + struct.pack("!HIHBB8s", 0, 2, 1, 0, 6, MACS[:6]) + p),
    "raw ip": (101, lambda p: p),
    "loopback": (0, lambda p: struct.pack("<I", 2 if p[0] >> 4 == 4 else 30) + p),
    "openbsd loopback": (108, lambda p: struct.pack("!I", 2 if p[0] >> 4 == 4 else 24) + p),
    "wifi": (105, wifi),
    "radiotap": (127, lambda p: RADIOTAP + wifi(p)),
    "radiotap qos padded": (127, lambda p: PADDED_RADIOTAP + wifi(p, b"\x88\x01", bytes(4))),
    "ip in ip": (1, lambda p: tunnel(4 if p[0] >> 4 == 4 else 41, p)),
    "gre": (1, lambda p: tunnel(47, b"\0\0" + ethertype(p) + p)),
    "gre keyed over ipv6": (
        1,
        lambda p: tunnel(47, b"\x20\0\x65\x58" + bytes(4) + ethernet(p), ("fd00::1", "fd00::2")),
    ),
    "erspan 1": (1, lambda p: tunnel(47, b"\0\0\x88\xbe" + ethernet(p))),
    "erspan 2": (1, lambda p: tunnel(47, b"\x10\0\x88\xbe" + bytes(4) + b"\x10" + bytes(7) + ethernet(p, VLAN))),
    "erspan 3": (1, lambda p: tunnel(47, b"\x10\0\x22\xeb" + bytes(4) + b"\x20" + bytes(11) + ethernet(p))),
    "vxlan": (1, lambda p: tunnel(17, udp(50000, 4789, VXLAN + ethernet(p)))),
    "geneve": (1, lambda p: tunnel(17, udp(50000, 6081, b"\x01\0" + ethertype(p) + bytes(8) + p))),
    "tzsp": (1, lambda p: tunnel(17, udp(50000, 37008, b"\x01\0\0\x01" + b"\x0a\x01\x07\x01" + ethernet(p)))),
}


def pcap(frames, link=1, order="<", nano=False, snap=262144):
    records = [struct.pack(order + "IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, snap, link)]
    for time, frame in frames:
        fields = time // 10**6, time % 10**6 * (1000 if nano else 1), min(len(frame), snap), len(frame)
        records.append(struct.pack(order + "IIII", *fields) + frame[:snap])
    return b"".join(records)


def block(kind, body, order="<"):
    size = struct.pack(order + "I", 12 + len(body) + -len(body) % 4)
    return struct.pack(order + "I", kind) + size + body + bytes(-len(body) % 4) + size


def pcapng(packets, wrappings=("ethernet",), order="<", digits=6, offset_seconds=0):
    """One section. The packets take turns over an interface for each wrapping."""
    options = struct.pack(order + "HHB3xHHqI", 9, 1, digits, 14, 8, offset_seconds, 0)
    blocks = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)]
    blocks += [block(1, struct.pack(order + "HHI", WRAPPINGS[name][0], 0, 0) + options, order) for name in wrappings]
    blocks.append(block(4, bytes(4), order))  # names, of no interest
    for place, (time, packet) in enumerate(packets):
        interface = place % len(wrappings)
        frame = WRAPPINGS[wrappings[interface]][1](packet)
        ticks = divmod((time - offset_seconds * 10**6) * 10 ** (digits - 6), 1 << 32)
        blocks.append(block(6, struct.pack(order + "5I", interface, *ticks, len(frame), len(frame)) + frame, order))
    return b"".join(blocks)


def wrapped(packets, name="ethernet", **options):
    link, wrap = WRAPPINGS[name]
    return pcap([(time, wrap(packet)) for time, packet in packets], link, **options)


def _halves(packets):
    return packets[: len(packets) // 2], packets[len(packets) // 2 :]


def _offloaded(packet):
    return packet[:2] + b"\0\0" + packet[4:] if packet[0] >> 4 == 4 and len(packet) >= 46 else packet


def _routed_twice(packets):
    for time, packet in packets:
        hops = 8 if packet[0] >> 4 == 4 else 7
        yield time, ethernet(packet)
        yield time, ethernet(packet[:hops] + bytes([packet[hops] - 1 & 0xFF]) + packet[hops + 1 :], VLAN)


def _in_fragmented_tunnel(packets):
    for identity, (time, packet) in enumerate(packets):
        outer = ip("192.0.2.1", "192.0.2.2", 47, b"\0\0\x88\xbe" + ethernet(packet))
        yield from ((time, ethernet(piece)) for piece in fragments(outer, 512, identity))


# Name: the bytes of a file, from packets. Each must give the same flows.
FORMS = {
    **{name: lambda packets, name=name: wrapped(packets, name) for name in WRAPPINGS},
    "big-endian": lambda packets: wrapped(packets, order=">"),
    "nanoseconds": lambda packets: wrapped(packets, nano=True),
    "joined with cat": lambda packets: b"".join(map(wrapped, _halves(packets), ("ethernet", "cooked v2"))),
    "pcapng": pcapng,
    "pcapng big-endian": lambda packets: pcapng(packets, order=">", digits=9, offset_seconds=10**9),
    "pcapng mixed links": lambda packets: pcapng(packets, ("ethernet", "raw ip", "cooked v2")),
    "pcapng sections": lambda packets: pcapng(_halves(packets)[0]) + pcapng(_halves(packets)[1], ("raw ip",), ">"),
    "gzip": lambda packets: gzip.compress(wrapped(packets), 1),
    "gzip members": lambda packets: b"".join(map(gzip.compress, _halves(wrapped(packets)))),
    "zstd": lambda packets: zstd.compress(pcapng(packets)),
    "xz": lambda packets: lzma.compress(wrapped(packets), preset=0),
    "bzip2": lambda packets: bz2.compress(wrapped(packets)),
    "snap length 74": lambda packets: wrapped(packets, snap=74),
    "segmentation offload": lambda packets: wrapped([(time, _offloaded(packet)) for time, packet in packets]),
    "each packet twice": lambda packets: wrapped([(time + lag, packet) for time, packet in packets for lag in (0, 1)]),
    "seen at two hops": lambda packets: pcap(_routed_twice(packets)),
    "fragmented tunnel": lambda packets: pcap(_in_fragmented_tunnel(packets)),
}
