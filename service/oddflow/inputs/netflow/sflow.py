"""The samples of sFlow version 5. They and their records each begin with a format and a length."""

from oddflow.common.flows import ICMP, ICMPV6
from oddflow.common.raw import be32
from oddflow.common.tables import Table
from oddflow.inputs.capture.frames import Bytes
from oddflow.inputs.capture.layers import LINK_ETHERNET, LINK_PPP, LINK_RAW, LINK_WIFI
from oddflow.inputs.netflow import values as v
from oddflow_detectors.compiled import helper

FLOW_SAMPLE, EXPANDED_FLOW_SAMPLE = 1, 3
SAMPLED_HEADER, SAMPLED_IPV4, SAMPLED_IPV6 = 1, 3, 4
ETHERNET, PPP, IPV4, IPV6, WIFI = 1, 7, 11, 12, 15  # what a sampled header starts with


@helper
def _item_end(data: Bytes, at: int, end: int) -> int:
    """Beyond `end` if it is cut short."""
    return int(at + 8 + (be32(data, at + 4) + 3 & ~3 if at + 8 <= end else 0))


@helper
def read_sample(data: Bytes, at: int, end: int, values: Table) -> int:
    """Returns where the next begins. Counters and other enterprises' samples fill nothing."""
    after = _item_end(data, at, end)
    if after > end:
        values[v.FAULT] = v.MALFORMED
        return end
    kind = be32(data, at)
    if kind not in (FLOW_SAMPLE, EXPANDED_FLOW_SAMPLE):
        return after
    rate, records = (at + 16, at + 40) if kind == FLOW_SAMPLE else (at + 20, at + 52)
    if records > after:
        values[v.FAULT] = v.MALFORMED
        return after
    values[v.RATE], values[v.INTERFACE], values[v.FAULT] = be32(data, rate), be32(data, rate - 4), v.NOT_IP
    at = records
    for _ in range(be32(data, records - 4)):
        record_end = _item_end(data, at, after)
        if record_end > after:
            values[v.FAULT] = v.MALFORMED
            break
        if values[v.SRC] == v.ABSENT:
            _read_record(data, be32(data, at), at + 8, record_end, values)
        at = record_end
    return after


@helper
def _read_record(data: Bytes, kind: int, at: int, end: int, values: Table) -> None:
    size = 4 if kind == SAMPLED_IPV4 else 16
    ports = at + 8 + 2 * size
    if kind == SAMPLED_HEADER and at + 16 <= end:
        v.read_packet(data, at + 16, min(at + 16 + be32(data, at + 12), end), _link(be32(data, at)), values)
    elif kind in (SAMPLED_IPV4, SAMPLED_IPV6) and ports + 12 <= end:
        v.read_address(data, at + 8, size, values, v.SRC)
        v.read_address(data, at + 8 + size, size, values, v.DST)
        values[v.PACKETS], values[v.BYTES], values[v.PROTOCOL] = 1, be32(data, at), be32(data, at + 4)
        values[v.SRC_PORT], values[v.DST_PORT] = be32(data, ports), be32(data, ports + 4)
        values[v.FLAGS] = be32(data, ports + 8)
        if values[v.PROTOCOL] in (ICMP, ICMPV6):
            values[v.ICMP_TYPE] = values[v.SRC_PORT]


@helper
def _link(header: int) -> int:
    if header in (IPV4, IPV6):
        return LINK_RAW
    return LINK_ETHERNET if header == ETHERNET else LINK_PPP if header == PPP else LINK_WIFI if header == WIFI else -1
