"""The UDP socket. It is emptied by compiled code, since a thread that waits for the GIL would let it overflow."""

import select
import socket
import struct
import sys
import time
from collections.abc import Generator
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

import numpy as np
from numba import types

from oddflow.common.errors import OddflowError
from oddflow.common.pointers import address_of
from oddflow.common.raw import be16, le32, put_le32
from oddflow.common.tables import Table
from oddflow.inputs.capture.frames import Bytes
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.netflow.values import ABSENT, read_address
from oddflow.inputs.wall_clock import WallClock
from oddflow_detectors.compiled import helper, lean_kernel

CHUNK_MS = 100  # datagrams that come within this time are taken to have come together
CHUNK_BYTES, CHUNK_DATAGRAMS, LARGEST_DATAGRAM = 1 << 22, 1 << 13, 1 << 16
KERNEL_BUFFER_BYTES = 1 << 25  # asked for: three seconds of 200,000 records a second
SO_RCVBUFFORCE, SO_MEMINFO = 33, 55  # Linux's: a buffer beyond net.core.rmem_max, and the counts that end in drops
IPV4_SENDER_SIZE, SENDER_SIZE = 16, 28  # of sockaddr_in and sockaddr_in6
MONOTONIC = time.CLOCK_MONOTONIC

_int, _pointer = types.int32, types.intp
_recvfrom = types.ExternalFunction("recvfrom", types.intp(_int, _pointer, types.intp, _int, _pointer, _pointer))
_poll = types.ExternalFunction("poll", _int(_pointer, types.intp, _int))
_clock_gettime = types.ExternalFunction("clock_gettime", _int(_int, _pointer))


class Chunk(NamedTuple):
    time: int
    data: bytes
    datagrams: Table  # for each: the halves of its sender's address, its port, and its end in `data`

    @property
    def weight(self) -> int:
        return len(self.data) + self.datagrams.nbytes + 1000


class Receiver:
    def __init__(self, host: str, port: int, ledger: Ledger) -> None:
        self._ledger = ledger
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
            self._socket = socket.socket(family, socket.SOCK_DGRAM)
        except (OSError, UnicodeError) as error:
            raise OddflowError(f"cannot listen on {host}: {getattr(error, 'strerror', error)}") from None
        try:
            if family == socket.AF_INET6:
                self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
            self._enlarge_buffer()
            self._socket.bind(address)
        except OSError as error:
            self.close()
            raise OddflowError(f"cannot listen on UDP port {port} of {host}: {error.strerror}") from None
        self._socket.setblocking(False)
        host, port = self._socket.getsockname()[:2]
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.is_loopback = ip_address(host).is_loopback

    def _enlarge_buffer(self) -> None:
        for option in (socket.SO_RCVBUF, *([SO_RCVBUFFORCE] if sys.platform == "linux" else [])):
            with suppress(OSError):
                self._socket.setsockopt(socket.SOL_SOCKET, option, KERNEL_BUFFER_BYTES)

    def chunks(self) -> Generator[Chunk, None, None]:
        """At least one every CHUNK_MS. After a stop, what the kernel holds is still read."""
        clock, data, datagrams = WallClock(), np.empty(CHUNK_BYTES, np.uint8), np.empty((CHUNK_DATAGRAMS, 4), np.int64)
        wanted = np.frombuffer(bytearray(struct.pack("ihh", self._socket.fileno(), select.POLLIN, 0)), np.uint8)
        sender, timespec = np.zeros(SENDER_SIZE + 4, np.uint8), np.zeros(2, np.int64)
        left_after_stop = 2 * KERNEL_BUFFER_BYTES
        while left_after_stop > 0:
            is_stopping = self._ledger.stopping
            count = _receive(wanted, data, datagrams, sender, timespec, 0 if is_stopping else CHUNK_MS)
            size = int(datagrams[count - 1, 3]) if count else 0
            self._count_drops()
            yield (chunk := Chunk(clock.read_ms(), data[:size].tobytes(), datagrams[:count].view(np.uint64).copy()))
            if is_stopping:
                is_full = count == CHUNK_DATAGRAMS or size > CHUNK_BYTES - LARGEST_DATAGRAM
                left_after_stop = left_after_stop - chunk.weight if is_full else 0

    def _count_drops(self) -> None:
        if sys.platform == "linux":
            with suppress(OSError, struct.error):
                self._ledger.dropped = struct.unpack("9I", self._socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))[
                    8
                ]

    def close(self) -> None:
        self._socket.close()


@helper
def _milliseconds(timespec: Table) -> int:
    _clock_gettime(MONOTONIC, address_of(timespec, 0))
    return int(timespec[0] * 1000 + timespec[1] // 1_000_000)


@lean_kernel
def _receive(wanted: Bytes, data: Bytes, datagrams: Table, sender: Bytes, timespec: Table, patience: int) -> int:
    """`wanted` is a pollfd. `sender` has room for a sockaddr, and after it for its length."""
    count, end, deadline = 0, 0, _milliseconds(timespec) + patience
    while count < len(datagrams) and end + LARGEST_DATAGRAM <= len(data):
        put_le32(sender, SENDER_SIZE, SENDER_SIZE)
        size = _recvfrom(
            le32(wanted, 0),
            address_of(data, end),
            LARGEST_DATAGRAM,
            0,
            address_of(sender, 0),
            address_of(sender, SENDER_SIZE),
        )
        if size < 0:
            left = deadline - _milliseconds(timespec)
            if left <= 0:
                break
            _poll(address_of(wanted, 0), 1, left)
            continue
        datagram, end, count = datagrams[count], end + size, count + 1
        datagram[0], datagram[2], datagram[3] = ABSENT, be16(sender, 2), end
        at, address_size = (4, 4) if le32(sender, SENDER_SIZE) == IPV4_SENDER_SIZE else (8, 16)
        read_address(sender, at, address_size, datagram, 0)
    return count
