"""Finds the innermost IP packet of a frame, under link headers, tags and tunnels.

Each step takes the place of a header and gives the kind and the place of the next. A kind is an EtherType.
"""

from oddflow.common.flows import UDP
from oddflow.common.raw import be16, be32, byte, le16, le32
from oddflow.inputs.capture.frames import Bytes
from oddflow_detectors.compiled import helper

IPV4, IPV6, ETHER_ARP, ETHERNET, PPP, PPPOE = 0x0800, 0x86DD, 0x0806, 0x6558, 0x880B, 0x8864
VLAN, QINQ, OLD_QINQ, MPLS, MPLS_MULTICAST, ERSPAN_2, ERSPAN_3 = 0x8100, 0x88A8, 0x9100, 0x8847, 0x8848, 0x88BE, 0x22EB
LONGEST_LLC = 1500  # a smaller EtherType is a length, before an LLC header
ANY_IP = 0x10000  # told apart by its first four bits
NOT_IP, MALFORMED, ENCRYPTED, UNKNOWN_LINK = -1, -2, -3, -4
FOUND_ARP = -7  # no IP packet either, but an ARP message
ARP_SIZE = 28

LINK_NULL, LINK_ETHERNET, LINK_PPP, LINK_PPP_HDLC, LINK_PPPOE, LINK_RAW = 0, 1, 9, 50, 51, 101
LINK_CISCO_HDLC, LINK_WIFI, LINK_LOOP, LINK_COOKED, LINK_RADIOTAP, LINK_COOKED_2 = 104, 105, 108, 113, 127, 276
RAW_LINKS = (LINK_RAW, 12, 14, 228, 229)
LINKS = (
    *(LINK_NULL, LINK_ETHERNET, LINK_PPP, LINK_PPP_HDLC, LINK_PPPOE, LINK_CISCO_HDLC),
    *(LINK_WIFI, LINK_LOOP, LINK_COOKED, LINK_RADIOTAP, LINK_COOKED_2, *RAW_LINKS),
)

IP_IN_IP, IPV6_IN_IP, GRE = 4, 41, 47
HOP_OPTIONS, ROUTING, FRAGMENT, DESTINATION_OPTIONS = 0, 43, 44, 60
VXLAN_PORT, LINUX_VXLAN_PORT, GENEVE_PORT, TZSP_PORT = 4789, 8472, 6081, 37008
MAX_LAYERS = 32  # of tags, and of tunnels; real traffic has a few, and a crafted packet must not cost more


@helper
def _under_wifi(data: Bytes, at: int, end: int, padded: bool) -> tuple[int, int]:
    if at + 24 > end:
        return NOT_IP, at
    control, flags = byte(data, at), byte(data, at + 1)
    if control & 0x4C != 0x08:  # not a data frame, or one without a body
        return NOT_IP, at
    if flags & 0x40:
        return ENCRYPTED, at
    size = 30 if flags & 3 == 3 else 24
    aggregate = 0
    if control & 0x80 and at + size < end:  # quality of service
        aggregate = 14 if byte(data, at + size) & 0x80 else 0
        size += 6 if flags & 0x80 else 2
    return LONGEST_LLC, at + ((size + 3) & ~3 if padded else size) + aggregate


@helper
def _under_radiotap(data: Bytes, start: int, end: int) -> tuple[int, int]:
    present, at = le32(data, start + 4), start + 8
    while at + 4 <= end and byte(data, at - 1) & 0x80:
        at += 4
    if present & 1:  # a timer comes before the flags
        at += (start - at) % 8 + 8
    flags = byte(data, at) if present & 2 and at < end else 0
    if flags & 0x40:  # failed its checksum
        return MALFORMED, at
    return _under_wifi(data, start + le16(data, start + 2), end, flags & 0x20 != 0)


@helper
def under_link(data: Bytes, at: int, end: int, link: int) -> tuple[int, int]:
    if at + 20 > end:  # too short for any IP packet
        return NOT_IP, at
    if link == LINK_ETHERNET:
        return be16(data, at + 12), at + 14
    if link == LINK_COOKED:
        return be16(data, at + 14), at + 16
    if link == LINK_COOKED_2:
        return be16(data, at), at + 20
    if link in RAW_LINKS:
        return ANY_IP, at
    if link in (LINK_NULL, LINK_LOOP):
        return ANY_IP, at + 4
    if link in (LINK_PPP, LINK_PPP_HDLC, LINK_CISCO_HDLC):
        return (be16(data, at + 2), at + 4) if byte(data, at) & 0x7F == 0x0F else (PPP, at)
    if link == LINK_PPPOE:
        return PPPOE, at
    if link == LINK_RADIOTAP:
        return _under_radiotap(data, at, end)
    if link == LINK_WIFI:
        return _under_wifi(data, at, end, link != LINK_WIFI)
    return UNKNOWN_LINK, at


@helper
def down_to_ip(data: Bytes, at: int, end: int, kind: int) -> tuple[int, int]:
    """Step over tags and shims until an IP header with its fixed part captured, or a reason why there is none."""
    for _ in range(MAX_LAYERS):
        if kind < 0:
            return kind, at
        if at + 20 > end:
            return MALFORMED if kind in (IPV4, IPV6) else NOT_IP, at
        first = byte(data, at)
        if kind in (IPV4, IPV6, ANY_IP):
            if 0x45 <= first <= 0x4F:
                return IPV4, at
            if first >> 4 == 6 and at + 40 <= end:
                return IPV6, at
            return NOT_IP if kind == ANY_IP else MALFORMED, at
        if kind in (VLAN, QINQ, OLD_QINQ):
            kind, at = be16(data, at + 2), at + 4
        elif kind == ETHERNET:
            kind, at = be16(data, at + 12), at + 14
        elif kind in (MPLS, MPLS_MULTICAST):
            at += 4
            if byte(data, at - 2) & 1:  # the last label; zeros after it are a pseudowire's control word
                kind, at = (ETHERNET, at + 4) if byte(data, at) >> 4 == 0 else (ANY_IP, at)
        elif kind == PPPOE:
            kind, at = PPP, at + 6
        elif kind == PPP:
            at += 2 if first == 0xFF else 0
            at += 0 if byte(data, at) else 1  # the protocol's leading zero is optional
            kind, at = ANY_IP if byte(data, at) in (0x21, 0x57) else NOT_IP, at + 1
        elif kind == ERSPAN_2:
            kind, at = ETHERNET, at + 8
        elif kind == ERSPAN_3:
            holds_ip = byte(data, at + 10) >> 2 & 0x1F == 2
            kind, at = ANY_IP if holds_ip else ETHERNET, at + (20 if byte(data, at + 11) & 1 else 12)
        elif kind == ETHER_ARP and at + ARP_SIZE <= end:
            # For IPv4 over six-byte addresses. Linux takes hardware type 6, IEEE 802, as well as Ethernet.
            is_sound = be16(data, at) in (1, 6) and be32(data, at + 2) == IPV4 << 16 | 0x0604
            return FOUND_ARP if is_sound and be16(data, at + 6) in (1, 2) else NOT_IP, at
        elif kind <= LONGEST_LLC and be32(data, at) >> 8 == 0xAAAA03:
            kind, at = be16(data, at + 6), at + 8
        else:
            break
    return NOT_IP, at


@helper
def ip_layout(data: Bytes, ip: int, end: int, wire_end: int, kind: int) -> tuple[int, int, int, int, int, int]:
    """A packet's length, protocol, header length, fragment offset, whether it is a fragment, and its fragment id."""
    offloaded_length = min(wire_end - ip, 0xFFFF)  # segmentation offload leaves the length field 0
    if kind == IPV4:
        fragment = be16(data, ip + 6)
        length, header = be16(data, ip + 2) or offloaded_length, (byte(data, ip) & 0xF) * 4
        return length, byte(data, ip + 9), header, (fragment & 0x1FFF) * 8, fragment & 0x3FFF, be16(data, ip + 4)
    length = min(be16(data, ip + 4) + 40, 0xFFFF) if be16(data, ip + 4) else offloaded_length
    protocol, at, fragment, identity = byte(data, ip + 6), ip + 40, 0, 0
    while protocol in (HOP_OPTIONS, ROUTING, FRAGMENT, DESTINATION_OPTIONS) and at + 8 <= end and fragment < 8:
        size = 8 + 8 * byte(data, at + 1)
        if protocol == FRAGMENT:
            size, fragment, identity = 8, be16(data, at + 2) & 0xFFF9, be32(data, at + 4)
        protocol, at = byte(data, at), at + size
    return length, protocol, at - ip, fragment & 0xFFF8, fragment, identity


@helper
def under_tunnel(data: Bytes, at: int, end: int, protocol: int) -> tuple[int, int]:
    """What an IP packet's payload at `at` carries, if it is a tunnel."""
    if at + 20 > end:
        return NOT_IP, at
    if protocol == UDP:
        port, first = be16(data, at + 2), byte(data, at + 8)
        if port in (VXLAN_PORT, LINUX_VXLAN_PORT) and first & 0x08:
            return ETHERNET, at + 16
        if port == GENEVE_PORT and first < 0x40:
            return be16(data, at + 10), at + 16 + 4 * first
        if port == TZSP_PORT and be32(data, at + 8) == 0x01000001:
            at += 12
            while at + 2 <= end and byte(data, at) != 1:  # tags, up to the one that ends them
                at += 2 + byte(data, at + 1) if byte(data, at) else 1
            return ETHERNET, at + 1
    elif protocol == GRE:
        flags, kind = be16(data, at), be16(data, at + 2)
        if kind == ERSPAN_2 and not flags & 0x1000:  # type I has neither a sequence number nor a header
            kind = ETHERNET
        checksum, key, sequence, acknowledgement = flags >> 15, flags >> 13 & 1, flags >> 12 & 1, flags >> 7 & 1
        return kind, at + 4 * (1 + checksum + key + sequence + acknowledgement)
    elif protocol in (IP_IN_IP, IPV6_IN_IP):
        return ANY_IP, at
    return NOT_IP, at
