"""Rewrites frames into the one form that nfstream's C code always decodes: a pcap image of plain IP packets.

ARP goes along in an IP header, from its sender's address to its target's, and the meter keeps it out of the flows.
"""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from oddflow.common.flows import ACK, ARP, ARP_MARK, SYN, TCP
from oddflow.common.pcap import FILE_HEADER_BYTES, RECORD_HEADER_BYTES
from oddflow.common.raw import be16, byte, clear, copy, int64, le32, le64, put_be16, put_byte, put_le32
from oddflow.common.tables import Table
from oddflow.inputs.capture.frames import MILLISECOND, SECOND, Bytes, Frames
from oddflow.inputs.capture.layers import (
    FOUND_ARP,
    IP_IN_IP,
    IPV4,
    IPV6_IN_IP,
    LINK_RAW,
    MALFORMED,
    MAX_LAYERS,
    VLAN,
    down_to_ip,
    ip_layout,
    under_link,
    under_tunnel,
)
from oddflow.inputs.capture.pcap import MICRO_MAGIC
from oddflow_detectors.compiled import helper, lean_kernel

IMAGE_BYTES = 1 << 21  # of rewritten packets, handed to the meter at a time
FILE_HEADER = struct.pack("<IHHiIII", MICRO_MAGIC, 2, 4, 0, 0, 1 << 18, LINK_RAW)
LARGEST_RECORD = 2 * RECORD_HEADER_BYTES + 0xFFFF + 90  # with the ARP message that a tunnel may carry
EMPTY_TCP_HEADER, OPEN_WINDOW = 0x5000, 0xFFFF
SHORTEST_PACKET = 28  # nfstream drops anything shorter

# Why a frame is left out, by the negative number that stands for it. The first four come from `layers`.
REASONS = ("not_ip", "malformed", "encrypted_wifi", "unknown_link_type", "duplicate")
DUPLICATE = -5
TUNNEL_FRAGMENT = -6  # left out, yet used: the inner packet's length covers it

ARP_PACKET_SIZE = 30  # an IP header, the VLAN, and the operation and sender's MAC

COPY_WINDOW = 5 * MILLISECOND  # a mirror's copy comes within this, and a retransmission later
MOST_HOPS = 4  # places at which one packet may be seen; further copies are the sender's own repeats
DOUBLING_CREDIT, FULL_CREDIT = 32, 256  # credit grows while over a quarter of the packets come twice
RECENT_BITS, FIRSTS_BITS = 12, 14  # the tables of recent packets and of first fragments have 2**bits entries
RECENT = np.dtype([("time", "i8"), ("path", "i8"), ("copies", "i8")])
FRAGMENT_WINDOW = 60 * SECOND  # how long a first fragment lends its ports; as long as IPv6 waits to reassemble
FIRST_FRAGMENT = np.dtype([("key", "i8"), ("time", "i8"), ("ports", "i8"), ("flags", "i8")])
IN_TUNNEL = -1  # in place of the ports


@helper
def _mix(key: int, word: int) -> int:
    key = (key ^ word) * 0x2545F4914F6CDD1D
    return key ^ (key >> 29 & 0x7FFFFFFFF)


@helper
def _slot(key: int, bits: int) -> int:
    return key * 0x2545F4914F6CDD1D >> (64 - bits) & ((1 << bits) - 1)


@helper
def _hash_addresses(data: Bytes, ip: int, kind: int, key: int) -> int:
    if kind == IPV4:
        return _mix(key, le64(data, ip + 12))
    for at in range(ip + 8, ip + 40, 8):
        key = _mix(key, le64(data, at))
    return key


@helper
def _is_copy(recent_keys: Table, recent: Table, credit: NDArray[np.int64], key: int, path: int, time: int) -> bool:
    """Whether a mirror made this packet, as opposed to a sender who repeats itself.

    The same packet under another link header, or from another tap, was seen at another hop. Otherwise it is a copy
    only while packets at large come in twos: floods repeat some of their packets, or one packet many times.
    """
    slot = _slot(key, RECENT_BITS)
    entry, copies, other_hop = recent[slot], 1, False
    if recent_keys[slot] == key and time - entry.time <= COPY_WINDOW:  # the keys lie apart, to stay in the cache
        copies, other_hop = entry.copies + 1, path != entry.path
    recent_keys[slot], entry.time, entry.path, entry.copies = key, time, path, copies
    if other_hop and copies <= MOST_HOPS:
        return True
    credit[0] = min(max(credit[0] + (4 if copies == 2 else -1 if copies == 1 else -4), 0), FULL_CREDIT)
    return bool(copies == 2 and credit[0] >= DOUBLING_CREDIT)


@helper
def _put_record_header(image: Bytes, at: int, time: int, written: int, length: int) -> None:
    put_le32(image, at, time // SECOND)
    put_le32(image, at + 4, time % SECOND // 1000)
    put_le32(image, at + 8, written)
    put_le32(image, at + 12, length)


@helper
def _put_arp(image: Bytes, out: int, data: Bytes, start: int, arp: int) -> None:
    clear(image, out, ARP_PACKET_SIZE)
    put_byte(image, out, 0x45)
    put_be16(image, out + 2, ARP_PACKET_SIZE)
    put_byte(image, out + 9, ARP)
    put_be16(image, out + 10, ARP_MARK)
    copy(image, out + 12, data, arp + 14, 4)
    copy(image, out + 16, data, arp + 24, 4)
    if arp - start >= 18 and be16(data, arp - 6) == VLAN:
        put_be16(image, out + 20, be16(data, arp - 4) & 0xFFF)
    copy(image, out + 22, data, arp + 6, 8)


@lean_kernel
def _rewrite(
    data: Bytes,
    frames: Table,
    image: Bytes,
    places: NDArray[np.int64],
    recent_keys: Table,
    recent: Table,
    credit: NDArray[np.int64],
    firsts: Table,
    arp_frames: NDArray[np.int64],
    keep_copies: bool,
) -> tuple[int, int]:
    """Write frames until the image is full, and note the place of each, or why it has none.

    Returns the frames done and the image's size.
    """
    size = int64(FILE_HEADER_BYTES)
    for index in range(len(frames)):
        if size + LARGEST_RECORD > len(image):
            return index, size
        frame = frames[index]
        start, time = frame.offset, frame.time
        end, wire_end = start + frame.captured, start + max(int64(frame.length), frame.captured)

        # Go inwards for as long as there is a sound IP packet.
        inner_kind, inner = under_link(data, start, end, int64(frame.link))
        kind = ip = length = protocol = header = offset = fragment = datagram = 0
        for _ in range(MAX_LAYERS):
            inner_kind, inner = down_to_ip(data, inner, end, inner_kind)
            if inner_kind < 0:
                break
            layout = ip_layout(data, inner, end, wire_end, inner_kind)
            if layout[2] > min(layout[0], end - inner):
                inner_kind = MALFORMED
                break
            if fragment:
                first = firsts[_slot(datagram, FIRSTS_BITS)]
                first.key, first.time, first.ports = datagram, time, IN_TUNNEL
            kind, ip = inner_kind, inner
            length, protocol, header, offset, fragment, identity = layout
            if fragment:
                datagram = _hash_addresses(data, ip, kind, _mix(identity, protocol << 32))
            if offset:
                break
            inner_kind, inner = under_tunnel(data, ip + header, end, protocol)
            if inner_kind < 0:
                break
        if inner_kind == FOUND_ARP:
            _put_record_header(image, size, time, int64(ARP_PACKET_SIZE), int64(ARP_PACKET_SIZE))
            _put_arp(image, size + RECORD_HEADER_BYTES, data, start, inner)
            places[index] = size
            size += RECORD_HEADER_BYTES + ARP_PACKET_SIZE
            if kind == 0:
                arp_frames[0] += 1
                continue
        if kind == 0:
            places[index] = inner_kind
            continue
        captured = min(length, end - ip)
        transport, stop = ip + header, ip + captured

        # Routers change the hop limit, the checksum and the traffic class, so those stay out of the key.
        key = _hash_addresses(data, ip, kind, _mix(le32(data, ip + 4) if kind == IPV4 else datagram, length << 32))
        key = _mix(_mix(key, protocol | offset << 8), le64(data, stop - 8) if stop - 8 >= transport else 0)
        for at in range(transport, min(stop, transport + 32) - 7, 8):
            key = _mix(key, le64(data, at))
        path = _mix(le64(data, start) + ip - start, le64(data, start + 8) + frame.tap)
        if not keep_copies and _is_copy(recent_keys, recent, credit, key, path, time):
            places[index] = DUPLICATE
            continue

        first = firsts[_slot(datagram, FIRSTS_BITS)]
        has_first = offset > 0 and first.key == datagram and time - first.time <= FRAGMENT_WINDOW
        if has_first and first.ports == IN_TUNNEL:
            places[index] = TUNNEL_FRAGMENT
            continue
        if protocol in (IP_IN_IP, IPV6_IN_IP):  # with no packet inside, which nfstream would look for unchecked
            places[index] = MALFORMED
            continue

        # nfstream reads the transport header whether or not it was captured, and wants all of an IPv6 packet.
        if offset and kind != IPV4:
            header = 40  # without the fragment header
        needed = header + (20 if protocol == TCP else 8)
        if fragment:
            length = min(max(length, needed), 0xFFFF)
        if offset:
            captured = header
        elif protocol == TCP and captured > header + 12:
            needed = max(needed, header + (byte(data, transport + 12) >> 4) * 4)
        written = max(captured if kind == IPV4 else length, needed, SHORTEST_PACKET)
        if written > 0xFFFF:
            places[index] = MALFORMED
            continue
        out = size + RECORD_HEADER_BYTES
        copy(image, out, data, ip, captured)
        if written > captured:
            clear(image, out + captured, written - captured)
        if kind == IPV4:
            put_be16(image, out + 2, length)
            if protocol == ARP:
                put_be16(image, out + 10, 0)  # so that no real packet passes for ARP
        else:
            put_be16(image, out + 4, length - 40)

        if offset:  # give it the first fragment's ports, and no payload that could be taken for a message
            if kind == IPV4:
                put_be16(image, out + 6, 0)
            else:
                put_byte(image, out + 6, protocol)
            if has_first:
                put_le32(image, out + header, first.ports)
        if protocol == TCP and captured < header + 14:
            # Only scanners cut a first fragment before its flags.
            flags = first.flags & ACK if has_first else SYN if fragment and not offset else ACK
            put_be16(image, out + header + 12, EMPTY_TCP_HEADER | flags)
            put_be16(image, out + header + 14, OPEN_WINDOW)
        if fragment and not offset:
            first.key, first.time, first.ports = datagram, time, le32(image, out + header)
            first.flags = byte(image, out + header + 13) if protocol == TCP else 0

        _put_record_header(image, size, time, written, max(length, written))
        places[index] = size
        size = out + written
    return len(frames), size


class Normaliser:
    """One for a whole stream, since copies and fragments reach across blocks and files."""

    def __init__(self, *, keep_copies: bool = False) -> None:
        self._left_out = np.zeros(-TUNNEL_FRAGMENT, np.int64)
        self._keep_copies = keep_copies
        self._image = np.empty(IMAGE_BYTES, np.uint8)
        self._image[:FILE_HEADER_BYTES] = np.frombuffer(FILE_HEADER, np.uint8)
        recent, firsts = np.zeros(1 << RECENT_BITS, RECENT), np.zeros(1 << FIRSTS_BITS, FIRST_FRAGMENT)
        self._arp_frames = np.zeros(1, np.int64)
        self._memory = (
            np.zeros(len(recent), np.int64),
            recent,
            np.array([2 * DOUBLING_CREDIT]),
            firsts,
            self._arp_frames,
        )

    @property
    def ignored(self) -> dict[str, int]:
        """ARP is among them, as it is part of no flow."""
        ignored = dict(zip(REASONS, self._left_out[:-1].tolist(), strict=True))
        return ignored | {"not_ip": ignored["not_ip"] + self.arp_frames}

    @property
    def arp_frames(self) -> int:
        return int(self._arp_frames[0])

    @property
    def tunnel_fragments(self) -> int:
        return int(self._left_out[-1])

    def images(self, frames: Frames) -> Iterator[tuple[Bytes, NDArray[np.int64]]]:
        """At least one image, each valid until the next, with the place in it of each frame that it covers.

        A frame that was left out has a negative place.
        """
        while True:
            places = np.empty(len(frames), np.int64)
            done, size = _rewrite(frames.data, frames.table, self._image, places, *self._memory, self._keep_copies)
            places = places[:done]
            self._left_out += np.bincount(-1 - places[places < 0], minlength=len(self._left_out))
            yield self._image[:size], places
            frames = frames[done:]
            if not len(frames):
                return
