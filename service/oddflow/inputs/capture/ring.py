"""The first packets of each recent flow, in memory.

A flood must not push the rest out. So a pair of hosts has an allowance, and all the pairs that have not yet talked both
ways, such as a spoofed flood's, share one. What is beyond an allowance goes to a smaller ring of its own.
"""

import threading
from collections import deque

import numpy as np

from oddflow.common.flows import ACK, SYN, TCP, UDP
from oddflow.common.raw import be16, byte, int64, le32, le64
from oddflow.common.tables import Record, Table
from oddflow.inputs.capture.frames import FRAME, SECOND, Bytes, Frames, joined, taken
from oddflow.inputs.capture.layers import (
    FOUND_ARP,
    IPV4,
    MAX_LAYERS,
    down_to_ip,
    ip_layout,
    under_link,
    under_tunnel,
)
from oddflow_detectors.compiled import helper, lean_kernel

FLOW_BYTES = 32_768  # kept of each flow: its handshakes, certificates, first requests and the start of their answers
IDLE = 120 * SECOND  # after this silence a flow starts anew
EXCESS_SHARE = 1 / 4  # of the size, for what is beyond an allowance
ALLOWANCE_SHARE = 1 / 8  # of the main ring
REFILL = 900 * SECOND  # of an allowance, so that one flood takes two hours to turn the main ring over
TALKING_TURNS = 2  # changes of the sender; a spoofer gets an answer, but never replies to it
TALLY_BITS = 18  # the tables of flows and of pairs have 2**bits entries
CHUNK_BYTES, CHUNK_PARTS = 1 << 18, 128  # small blocks are joined when they come to either
FRAME_BYTES = FRAME.itemsize
TALLY = np.dtype([("key", "i8"), ("time", "i8"), ("bytes", "f4"), ("turns", "u2"), ("sender", "u2")])
DROPPED, MAIN, EXCESS = range(3)


@helper
def _scrambled(word: int) -> int:
    word = (word ^ (word >> 32 & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D
    return (word ^ (word >> 29 & 0x7FFFFFFFF)) * 0x2545F4914F6CDD1D


@helper
def _ends(data: Bytes, frame: Record) -> tuple[int, int, int, bool]:
    """Of the innermost packet: hashes of its sender, its receiver and its flow, and whether it opens a connection."""
    end = frame.offset + frame.captured
    kind, at = under_link(data, frame.offset, end, int64(frame.link))
    sender, receiver, flow, opens = int64(0), int64(0), int64(0), False
    for _ in range(MAX_LAYERS):
        kind, at = down_to_ip(data, at, end, kind)
        if kind == FOUND_ARP:  # its flow is one second, since what matters is that it repeats
            sender, receiver = _scrambled(le32(data, at + 14)), _scrambled(le32(data, at + 24))
            return sender, receiver, _scrambled(sender + receiver + frame.time // SECOND), False
        if kind < 0:
            break
        if kind == IPV4:
            sender, receiver = _scrambled(le32(data, at + 12)), _scrambled(le32(data, at + 16))
        else:
            sender = _scrambled(_scrambled(le64(data, at + 8)) + le64(data, at + 16))
            receiver = _scrambled(_scrambled(le64(data, at + 24)) + le64(data, at + 32))
        _, protocol, header, offset, _, _ = ip_layout(data, at, end, end, kind)
        at += header
        has_ports = protocol in (TCP, UDP) and not offset and at + 4 <= end
        ports = (be16(data, at), be16(data, at + 2)) if has_ports else (int64(0), int64(0))
        flow = _scrambled(sender + ports[0]) + _scrambled(receiver + ports[1]) + protocol
        opens = has_ports and protocol == TCP and at + 14 <= end and byte(data, at + 13) & (SYN | ACK) == SYN
        if offset:
            break
        kind, at = under_tunnel(data, at, end, protocol)
    return sender, receiver, flow, opens


@helper
def _place_of(tallies: Table, key: int, time: int, lasts: int) -> int:
    """A key has two places. A new one takes that which is worth less, so one-off packets displace each other."""
    place = _scrambled(key) >> (64 - TALLY_BITS) & ((1 << TALLY_BITS) - 2)
    one, other = tallies[place], tallies[place + 1]
    if one.key == key or other.key == key:
        return int(place if one.key == key else place + 1)
    if time - one.time < lasts and (time - other.time >= lasts or (other.turns, other.bytes) < (one.turns, one.bytes)):
        place += 1
    new = tallies[place]
    new.key, new.time, new.bytes, new.turns, new.sender = key, time, 0, 0, 0
    return int(place)


@helper
def _spends(tally: Record, size: int, time: int, allowance: float) -> bool:
    tally.bytes, tally.time = max(0.0, tally.bytes - (time - tally.time) * allowance / REFILL), time
    if tally.bytes + size > allowance:
        return False
    tally.bytes += size
    return True


@lean_kernel
def _choose_rings(
    data: Bytes, frames: Table, flows: Table, pairs: Table, strangers: Table, allowance: float, rings: Bytes
) -> None:
    for index in range(len(frames)):
        frame = frames[index]
        sender, receiver, key, opens = _ends(data, frame)
        flow = flows[_place_of(flows, key, frame.time, IDLE)]
        if opens or frame.time - flow.time >= IDLE:
            flow.bytes = 0
        flow.time = frame.time
        if not key or flow.bytes >= FLOW_BYTES:
            rings[index] = DROPPED
            continue
        flow.bytes += frame.captured
        pair, side = pairs[_place_of(pairs, sender + receiver, frame.time, REFILL)], 1 + (sender < receiver)
        if sender == receiver:  # on loopback
            pair.turns = TALKING_TURNS
        elif pair.sender and pair.sender != side and pair.turns < TALKING_TURNS:
            pair.turns += 1
        pair.sender, size = side, frame.captured + FRAME_BYTES
        fits = _spends(pair, size, frame.time, allowance)
        fits = fits and (pair.turns == TALKING_TURNS or _spends(strangers[0], size, frame.time, allowance))
        rings[index] = MAIN if fits else EXCESS


def _weight(frames: Frames) -> int:
    return frames.data.nbytes + frames.table.nbytes


class _Chunks:
    """The newest frames that fit. A chunk never changes, so a reader needs no lock once it has the list."""

    def __init__(self, capacity: float) -> None:
        self._capacity, self._size = capacity, 0
        self._whole: deque[Frames] = deque()
        self._parts: list[Frames] = []
        self._parts_size = 0

    def add(self, frames: Frames) -> None:
        self._parts.append(frames)
        self._parts_size += _weight(frames)
        if self._parts_size >= CHUNK_BYTES or len(self._parts) == CHUNK_PARTS:
            self._whole.append(joined(self._parts) if len(self._parts) > 1 else frames)
            self._size, self._parts, self._parts_size = self._size + self._parts_size, [], 0
        while self._whole and self._size + self._parts_size > self._capacity:
            self._size -= _weight(self._whole.popleft())

    def listed(self) -> list[Frames]:
        return [*self._whole, *self._parts]


class Ring:
    """The capture's thread keeps, and any other reads."""

    def __init__(self, size: int) -> None:
        main = size * (1 - EXCESS_SHARE)
        self._rings = {MAIN: _Chunks(main), EXCESS: _Chunks(size - main)}
        self._allowance = main * ALLOWANCE_SHARE
        self._tallies = np.zeros(1 << TALLY_BITS, TALLY), np.zeros(1 << TALLY_BITS, TALLY), np.zeros(1, TALLY)
        self._newest = 0
        self._listing = threading.Lock()

    def keep(self, frames: Frames) -> None:
        """Times are nudged apart by nanoseconds, so that each names one packet."""
        if not len(frames):
            return
        frames, steps = Frames(frames.data, frames.table.copy()), np.arange(1, len(frames) + 1)
        times = np.maximum.accumulate(np.maximum(frames.table["time"] - steps, self._newest)) + steps
        frames.table["time"] = frames.table["stamp"] = times
        chosen = np.empty(len(frames), np.uint8)
        _choose_rings(frames.data, frames.table, *self._tallies, self._allowance, chosen)
        kept = {ring: taken(frames, np.flatnonzero(chosen == ring)) for ring in self._rings}
        with self._listing:
            for ring, own in kept.items():
                if len(own):
                    self._rings[ring].add(own)
            self._newest = int(times[-1])

    def contents(self) -> tuple[list[list[Frames]], int]:
        """Each ring's chunks in time order, and the time up to which packets have come."""
        with self._listing:
            return [ring.listed() for ring in self._rings.values()], self._newest
