"""Which flow an ICMP error is about."""

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.flows import ICMP, TCP, UDP
from oddflow.common.tables import Table
from oddflow.meter.table import Key
from oddflow_detectors.compiled import helper


@helper
def is_error(protocol: int, kind: int) -> bool:
    return kind in (3, 5, 11) if protocol == ICMP else 1 <= kind <= 3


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
