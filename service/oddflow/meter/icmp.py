"""What ICMP messages say: whether an echo carries fresh data, and which flow an error is about."""

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.flows import ICMP, TCP, UDP, Record, Table
from oddflow.meter.table import Key
from oddflow_detectors.compiled import helper

HEADER_SIZE = 8
TIMESTAMP_SIZE = 16  # ping starts its data with the time
DIGESTED_BYTES = 256


@helper
def is_echo_reply(protocol: int, kind: int) -> bool:
    return kind == (0 if protocol == ICMP else 129)


@helper
def is_echo(protocol: int, kind: int) -> bool:
    return kind == (8 if protocol == ICMP else 128) or is_echo_reply(protocol, kind)


@helper
def is_error(protocol: int, kind: int) -> bool:
    return kind in (3, 5, 11) if protocol == ICMP else 1 <= kind <= 3


@helper
def is_odd_echo(slot: Record, data: Table, size: int) -> bool:
    """A ping repeats its data, and the reply mirrors it. The latest few digests let pings run side by side."""
    digest = 0
    for place in range(TIMESTAMP_SIZE, min(len(data), DIGESTED_BYTES)):
        digest = (digest * 16777619 + data[place]) & 0x7FFFFFFF
    if digest == 0 and size > TIMESTAMP_SIZE:
        return False  # zeros, or a later fragment
    digest, known = (digest + size) % 0xFFFF + 1, slot["echo_digests"]  # a 0 ends the list
    count = 0
    while count < len(known) and known[count]:
        if known[count] == digest:
            return False
        count += 1
    if count + 1 < len(known):
        known[count + 1] = 0
    for place in range(min(count, len(known) - 1), 0, -1):
        known[place] = known[place - 1]
    known[0] = digest
    return count > 0


@helper
def quoted_key(protocol: int, quote: Table) -> Key:
    """The 5-tuple of the packet that an error quotes. Its protocol is 0 if the quote is too short."""
    zero = np.uint64(0)
    header = 40 if protocol != ICMP or len(quote) == 0 else (quote[0] & 15) * 4
    if len(quote) < max(header, 20) + 4:
        return Key(zero, zero, zero, zero, 0, 0, 0)
    inner = _number(quote, 9 if protocol == ICMP else 6, 1)
    has_ports = inner in (TCP, UDP)
    src_port, dst_port = has_ports * _number(quote, header, 2), has_ports * _number(quote, header + 2, 2)
    if protocol == ICMP:
        src, dst = IPV4_PREFIX | _number(quote, 12, 4), IPV4_PREFIX | _number(quote, 16, 4)
        return Key(zero, np.uint64(src), zero, np.uint64(dst), src_port, dst_port, inner)
    src_high, src_low = np.uint64(_number(quote, 8, 8)), np.uint64(_number(quote, 16, 8))
    dst_high, dst_low = np.uint64(_number(quote, 24, 8)), np.uint64(_number(quote, 32, 8))
    return Key(src_high, src_low, dst_high, dst_low, src_port, dst_port, inner)


@helper
def _number(data: Table, start: int, length: int) -> int:
    number = 0
    for place in range(start, start + length):
        number = number << 8 | data[place]
    return number
