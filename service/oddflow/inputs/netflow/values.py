"""What any exporter's records say, before it is given a meaning: a matrix with a column for each record."""

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.flows import ICMP, ICMPV6, TCP, UDP
from oddflow.common.raw import be16, be32, byte
from oddflow.common.tables import Table
from oddflow.inputs.capture import layers
from oddflow.inputs.capture.frames import Bytes
from oddflow_detectors.compiled import helper

ABSENT = -1
# The rows. An address takes two, for its halves.
SRC, DST, TRANSLATED_DST = range(0, 6, 2)
SRC_PORT, DST_PORT, TRANSLATED_PORT, PROTOCOL, FLAGS, FLAGS_BACK, ICMP_TYPE, ICMP_CODE = range(6, 14)
PACKETS, PACKETS_BACK, BYTES, BYTES_BACK, PAYLOAD, PAYLOAD_BACK = range(14, 20)
TOTAL_PACKETS, TOTAL_PACKETS_BACK, TOTAL_BYTES, TOTAL_BYTES_BACK, OUT_PACKETS, OUT_BYTES = range(20, 26)
START, END, EVENT_TIME, START_UPTIME, END_UPTIME, START_AGE, END_AGE, DURATION, BOOT = range(26, 35)  # milliseconds
RATE, PICKED, SKIPPED, POPULATION, SAMPLER = range(35, 40)
INTERFACE, DIRECTION, INITIATOR, EVENT = range(40, 44)
ICMP_TYPE_BACK, ICMP_CODE_BACK = range(44, 46)
FAULT = 46  # why a sampled packet gave no addresses: one of the two below
NOT_IP, MALFORMED = 1, 2
ROWS = 47


def new_values(records: int) -> Table:
    return np.full((ROWS, records), ABSENT, np.int64)


@helper
def read_address(data: Bytes, at: int, size: int, values: Table, row: int) -> None:
    """Into one record's column. Some templates have an address in both versions, and zeros for the unused one."""
    if size == 4:
        high, low = 0, IPV4_PREFIX | be32(data, at)
    elif size == 16:
        high, low = be32(data, at) << 32 | be32(data, at + 4), be32(data, at + 8) << 32 | be32(data, at + 12)
    else:
        return
    if high != 0 or low & ~IPV4_PREFIX != 0 or values[row] == ABSENT:
        values[row], values[row + 1] = high, low


@helper
def read_packet(data: Bytes, at: int, end: int, link: int, values: Table) -> None:
    """From the first bytes of a sampled packet."""
    kind, at = layers.under_link(data, at, end, link)
    kind, ip = layers.down_to_ip(data, at, end, kind)
    if kind < 0:
        values[FAULT] = MALFORMED if kind == layers.MALFORMED else NOT_IP
        return
    length, protocol, header, fragment_offset, _, _ = layers.ip_layout(data, ip, end, end, kind)
    size, src = (4, ip + 12) if kind == layers.IPV4 else (16, ip + 8)
    read_address(data, src, size, values, SRC)
    read_address(data, src + size, size, values, DST)
    values[PROTOCOL], values[PACKETS], values[BYTES], at = protocol, 1, length, ip + header
    if fragment_offset or at + 4 > end:
        return
    if protocol in (ICMP, ICMPV6):
        values[ICMP_TYPE], values[ICMP_CODE] = byte(data, at), byte(data, at + 1)
    elif protocol in (TCP, UDP):
        values[SRC_PORT], values[DST_PORT] = be16(data, at), be16(data, at + 2)
    if protocol == TCP and at + 14 <= end:
        values[FLAGS] = byte(data, at + 13)
