"""Community IDs (version 1, seed 0), which Zeek, Suricata and Wireshark give the same flow, for whole tables."""

import base64
from typing import Any

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.flows import FLOW_KEY, ICMP, ICMPV6, TCP, UDP
from oddflow.common.tables import Record, Table
from oddflow_detectors.compiled import helper, inlined, kernel

KEY = np.dtype(FLOW_KEY, align=True)
SCTP = 132
LANES = 128  # flows that are hashed side by side, which the compiler turns into vector instructions
# For ICMP and for ICMPv6, each type's counterpart: a request's reply, and a reply's request. -1 if it has none.
COUNTERPARTS = np.full((2, 256), -1)
for _version, _pairs in enumerate(
    [
        [(8, 0), (13, 14), (15, 16), (10, 9), (17, 18)],
        [(128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)],
    ]
):
    for _request, _reply in _pairs:
        COUNTERPARTS[_version, _request], COUNTERPARTS[_version, _reply] = _reply, _request
# SHA-1's five words at the start, last first, with three of them turned back as `_round` will turn them forward.
START = np.array([0x0F4B87C3, 0x40C951D8, 0x62EB73FA, 0xEFCDAB89, 0x67452301], np.uint32)


def digests(flows: Table) -> Table:
    """Five words for each record of a table that has the columns of FLOW_KEY."""
    keys = np.empty(len(flows), KEY)
    for name, _ in FLOW_KEY:
        keys[name] = flows[name]
    return _digests(keys)


def community_ids(flows: Table) -> Table:
    """As ASCII."""
    padded = np.zeros((len(flows), 21), np.uint8)  # whole groups of three bytes, so that one call encodes all
    padded[:, :20] = digests(flows).astype(">u4").view(np.uint8)
    texts = np.empty((len(flows), 30), np.uint8)
    texts[:, 2:] = np.frombuffer(base64.b64encode(padded.tobytes()), np.uint8).reshape(-1, 28)
    texts[:, [0, 1, -1]] = tuple(b"1:=")
    return texts.view("S30")[:, 0]


@kernel
def _digests(keys: Table) -> Table:
    found = np.empty((len(keys), 5), np.uint32)
    words, states = np.zeros((80, LANES), np.uint32), np.empty((85, LANES), np.uint32)
    for start in range(0, len(keys), LANES):
        count = min(LANES, len(keys) - start)
        for lane in range(count):
            _write_block(keys[start + lane], words[:, lane])
        for at in range(16, 80):
            _extend(words[at], words[at - 3], words[at - 8], words[at - 14], words[at - 16])
        for at in range(5):
            for lane in range(LANES):
                states[at, lane] = START[at]
        for at in range(80):
            _round(at // 20, words[at], states[at : at + 6])
        for lane in range(count):
            for at in range(5):
                turn = 30 if at >= 2 else 0
                found[start + lane, at] = _turned(states[84 - at, lane], turn) + _turned(START[4 - at], turn)
    return found


@inlined
def _turned(word: int, bits: int) -> np.uint32:
    return np.uint32(np.uint32(word) << np.uint32(bits) | np.uint32(word) >> np.uint32(32 - bits))


@helper
def _extend(word: Table, one: Table, two: Table, three: Table, four: Table) -> None:
    for lane in range(len(word)):
        word[lane] = _turned(one[lane] ^ two[lane] ^ three[lane] ^ four[lane], 1)


@helper
def _round(stage: int, word: Table, states: Table) -> None:
    constant = (0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xCA62C1D6)[stage]
    for lane in range(len(word)):
        b, c, d = states[3, lane], _turned(states[2, lane], 30), _turned(states[1, lane], 30)
        mixed = d ^ (b & (c ^ d)) if stage == 0 else (b & c) | (d & (b | c)) if stage == 2 else b ^ c ^ d
        states[5, lane] = (
            _turned(states[4, lane], 5) + mixed + _turned(states[0, lane], 30) + word[lane] + np.uint32(constant)
        )


@helper
def _write_block(key: Record, block: Table) -> None:
    """The seed, the ends in order, the protocol and the ports, with SHA-1's padding."""
    protocol, src_port, dst_port = np.int64(key["protocol"]), np.int64(key["src_port"]), np.int64(key["dst_port"])
    is_icmp, is_ordered = protocol in (ICMP, ICMPV6), True
    if is_icmp:
        if src_port == (0 if protocol == ICMP else 129):  # a flow first seen by its reply still runs from the asker
            src_port = np.int64(8 if protocol == ICMP else 128)
        dst_port = COUNTERPARTS[int(protocol == ICMPV6), src_port & 255]
        if dst_port < 0:
            dst_port, is_ordered = np.int64(key["icmp_code"]), False
    one, other = (key["src_high"], key["src_low"], src_port), (key["dst_high"], key["dst_low"], dst_port)
    if is_ordered and other < one:
        one, other = other, one
    for at in range(16):
        block[at] = 0
    is_ipv4, at = one[0] == 0 and np.int64(one[1]) >> 32 == IPV4_PREFIX >> 32, 1
    for end in (one, other):
        for piece in range(6 if is_ipv4 else 0, 8):
            at = _put(block, at, np.int64(end[0] if piece < 4 else end[1]) >> (48 - 16 * (piece & 3)))
    at = _put(block, at, protocol << 8)
    if is_icmp or protocol in (TCP, UDP, SCTP):
        at = _put(block, _put(block, at, one[2]), other[2])
    _put(block, at, 0x8000)
    block[15] = 16 * at


@inlined
def _put(block: Table, at: int, value: Any) -> int:
    """Two bytes."""
    block[at >> 1] |= (value & 0xFFFF) << (0 if at & 1 else 16)
    return at + 1
