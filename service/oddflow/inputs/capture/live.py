"""Frames from a network interface, through libpcap's ring."""

import ctypes
import fcntl
import select
import socket
import struct
import sys
import time
from collections.abc import Generator

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddflow.common.errors import OddflowError
from oddflow.common.pointers import view
from oddflow.common.raw import copy, int64
from oddflow.common.tables import Table
from oddflow.inputs.capture import libpcap
from oddflow.inputs.capture.frames import FRAME, MILLISECOND, SECOND, Bytes, Frames
from oddflow.inputs.capture.layers import LINK_COOKED_2, LINKS
from oddflow.inputs.capture.metering import Metered
from oddflow.inputs.capture.promiscuity import ALL_INTERFACES, Promiscuity
from oddflow.inputs.contract import Options
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.wall_clock import WallClock
from oddflow.meter.native import bind
from oddflow_detectors.compiled import lean_kernel

SNAP_BYTES = 65_535 + 256  # the largest IP packet, with room for the headers around it
RING_BYTES = 1 << 27  # the kernel's buffer: a second of a full gigabit link
BLOCK_BYTES = 1 << 21  # copied out of the ring at a time
HANDOVER_MS = 50  # the kernel passes on a part-filled block of the ring after one or two of these
TRANSIT = 300 * MILLISECOND  # by when a packet has surely been passed on
IDLE_MS = 250  # the longest wait for a packet, so that time runs on a silent link
CHECK_SECONDS = 1.0  # between looks at the interface's state and the kernel's drops
WORST_LEAD = 1800 * SECOND  # over a wall clock that was set back; waiting this out would take over an hour

PERMISSION_DENIED, NOT_UP, PROMISCUOUS_DENIED = -8, -9, -11
GET_FLAGS, FLAG_UP, FLAG_RUNNING = 0x8913, 0x1, 0x40
PACKET_HEADER = np.dtype([("seconds", "i8"), ("microseconds", "i8"), ("captured", "u4"), ("length", "u4")])
BYTE = np.dtype(np.uint8)

_next_packet = bind("pcap_next_ex", types.intc, types.intp, types.intp, types.intp)


@lean_kernel
def _drain(handle: int, link: int, pointers: NDArray[np.int64], data: Bytes, frames: Table) -> tuple[int, int]:
    """Copy packets out of the ring. Returns how many, and 1 if there may be more, 0 if not, or libpcap's error."""
    size = 0
    for count in range(len(frames)):
        if size + SNAP_BYTES > len(data):
            return count, 1
        status = _next_packet(handle, pointers.ctypes.data, pointers.ctypes.data + 8)
        if status != 1:
            return count, status
        header = view(pointers[0], 1, PACKET_HEADER)[0]
        captured = min(int64(header.captured), SNAP_BYTES)
        copy(data, size, view(pointers[1], captured, BYTE), 0, captured)
        frame = frames[count]
        frame.offset, frame.captured, frame.length, frame.link = size, captured, header.length, link
        frame.tap, frame.stamp = 0, header.seconds * SECOND + header.microseconds * 1000
        size += captured
    return len(frames), 1


class SteadyClock(WallClock):
    _settled = 0

    def settle(self, frames: Table, drained: bool) -> int:
        """Set the frames' times. Returns a time that no later frame will be before."""
        if len(frames):
            frames["time"] = np.maximum.accumulate(np.clip(frames["stamp"] + self.lead, self._settled, self.now))
            self._settled = int(frames["time"][-1])
        if drained:
            self._settled = max(self._settled, self.now - TRANSIT)
        return self._settled


class Interface(Metered):
    """A capture that outlives its interface going down, or being deleted and made again."""

    live = True

    def __init__(self, name: str, bpf: str | None, ledger: Ledger, options: Options) -> None:
        super().__init__(ledger, options)
        self._name, self._bpf = name, bpf
        self._handle = self._link = self._drops_counted = 0
        self._promiscuity: Promiscuity | None = None
        self._open()

    def _open(self) -> None:
        reason = ctypes.create_string_buffer(256)
        self._handle = libpcap.create(self._name.encode(errors="replace"), reason) or 0
        if not self._handle:
            raise OddflowError(f"cannot capture on {self._name}: {reason.value.decode(errors='replace')}")
        try:
            self._activate()
            libpcap.setnonblock(self._handle, 1, reason)
        except OddflowError:
            self.close()
            raise
        self._drops_counted = 0
        if self._name == ALL_INTERFACES:
            self._promiscuity = Promiscuity(self.ledger)

    def _activate(self) -> None:
        handle, names = self._handle, [name for _, name in socket.if_nameindex()]
        if self._name not in (*names, ALL_INTERFACES):
            raise OddflowError(f"no interface named {self._name!r}; there are: {', '.join([*names, ALL_INTERFACES])}")
        libpcap.set_snaplen(handle, SNAP_BYTES)
        libpcap.set_promisc(handle, self._name != ALL_INTERFACES)
        libpcap.set_timeout(handle, HANDOVER_MS)
        libpcap.set_buffer_size(handle, RING_BYTES)
        status = libpcap.activate(handle)
        if status in (PERMISSION_DENIED, PROMISCUOUS_DENIED):
            raise OddflowError(
                f"no permission to capture on {self._name}: run as root, or grant CAP_NET_RAW, as in `sudo setpriv "
                f"--reuid=$(id -u) --regid=$(id -g) --init-groups --inh-caps=+net_raw --ambient-caps=+net_raw "
                f"$(which oddflow) watch {self._name}` or with AmbientCapabilities=CAP_NET_RAW under systemd"
            )
        if status == NOT_UP:
            raise OddflowError(f"interface {self._name} is down; bring it up with `ip link set {self._name} up`")
        if status < 0:
            raise OddflowError(f"cannot capture on {self._name}: {libpcap.last_error(handle)}")
        if self._name == ALL_INTERFACES:  # version 2 names the interface, which tells a forwarded copy from a repeat
            libpcap.set_datalink(handle, LINK_COOKED_2)
        self._link = libpcap.datalink(handle)
        if self._link not in LINKS:
            raise libpcap.unreadable_link(self._name, self._link)
        if self._bpf:
            program = libpcap.compile_filter(handle, self._bpf)
            failed = libpcap.setfilter(handle, ctypes.byref(program))
            libpcap.freecode(ctypes.byref(program))
            if failed:
                raise OddflowError(f"bad BPF filter {self._bpf!r}: {libpcap.last_error(handle)}")

    def close(self) -> None:
        if self._promiscuity:
            self._promiscuity.close()
            self._promiscuity = None
        if self._handle:
            libpcap.close(self._handle)
            self._handle = 0

    def frames(self) -> Generator[tuple[Frames, int], None, None]:
        """Frames, maybe none, several times a second, each with the millisecond up to which all have been given."""
        data, table = np.empty(BLOCK_BYTES, np.uint8), np.empty(BLOCK_BYTES // 64, FRAME)
        pointers, clock = np.zeros(2, np.int64), SteadyClock()
        next_check, deadline = 0.0, float("inf")
        while time.monotonic() < deadline:
            count, status = _drain(self._handle, self._link, pointers, data, table) if self._handle else (0, 0)
            clock.advance(time.time_ns(), time.monotonic_ns())
            frames, settled = Frames(data, table[:count]), clock.settle(table[:count], drained=status != 1)
            if self._options.keep:
                self._options.keep(frames)
            yield frames, settled // MILLISECOND
            if status < 0:
                self._count_drops()
                self.close()
            if time.monotonic() >= next_check:
                self._check(clock.lead)
                next_check = time.monotonic() + CHECK_SECONDS
            if self.ledger.stopping:  # after the packets that are still on their way
                deadline = min(deadline, time.monotonic() + TRANSIT / SECOND)
            if status != 1:
                self._wait()
        self._count_drops()

    def _wait(self) -> None:
        poll = select.poll()
        if self._handle:
            poll.register(libpcap.selectable_fd(self._handle), select.POLLIN)
        poll.poll(IDLE_MS)

    def _count_drops(self) -> None:
        counts = (ctypes.c_uint * 3)()  # received, dropped for want of room, dropped by the interface
        if self._handle and libpcap.stats(self._handle, counts) == 0:
            self.ledger.dropped += (counts[1] - self._drops_counted) % (1 << 32)
            self._drops_counted = counts[1]

    def _check(self, lead: int) -> None:
        self._count_drops()
        if self._promiscuity:
            self._promiscuity.spread()
        problem = _fault_of(self._name)
        if problem is None and not self._handle:
            try:
                self._open()
            except OddflowError as error:
                problem = str(error)
        if problem is None and lead > WORST_LEAD:
            problem = "the machine's clock was set back, and alerts are dated over half an hour ahead; restart oddflow"
        if problem is None:
            self.ledger.outages.pop(self._name, None)
        else:
            self.ledger.outages[self._name] = problem


def _fault_of(name: str) -> str | None:
    if name == ALL_INTERFACES or sys.platform != "linux":
        return None
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
            (flags,) = struct.unpack_from("H", fcntl.ioctl(probe, GET_FLAGS, struct.pack("40s", name.encode())), 16)
    except OSError:
        return f"interface {name} is gone; capture resumes when it is back"
    if not flags & FLAG_UP:
        return f"interface {name} is down; capture resumes when it is up"
    return None if flags & FLAG_RUNNING else f"interface {name} has no link"
