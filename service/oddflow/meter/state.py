"""The meter's memory, all allocated at the start."""

import secrets
from typing import NamedTuple

import numpy as np

from oddflow.common.flows import FLOW_KEY, NAME, QUERY_BYTES, ROW, TOTAL, Table
from oddflow.common.ports import PORT_ROLES
from oddflow.meter.native import PACKET

MAX_FLOWS = 1 << 17
MAX_TICK_RECORDS = 1 << 15  # a busier tick is closed early, so that a flood cannot grow a batch
BLOCK = 48  # packets decoded ahead, so that their flows can be fetched from memory meanwhile
NONE = -1

# Each flow waits in one queue, least recently active first, and ends after that queue's silence.
CLOSED, UNANSWERED, LOOKUP, DATAGRAM, STREAM = range(5)
TIMEOUTS_MS = np.array([3, 30, 5, 120, 600]) * 1000
QUEUE_COUNT = len(TIMEOUTS_MS)

SLOT = np.dtype(
    [
        *FLOW_KEY,
        ("icmp_type", "u1"),
        ("queue", "u1"),
        ("state", "u2"),
        ("next", "i4"),  # in its hash chain, or in the free list
        ("bucket", "i4"),
        ("flow_id", "i8"),
        ("last", "i8"),
        ("row", "i8"),  # the number of its newest row
        ("engine_flow", "i8"),  # nfstream's own flow; 0 until a side sends a second packet, as few flows do
        ("up_payload", "i8"),
        ("down_payload", "i8"),
        ("client_spoke_at", "i8"),
        ("echo_digests", "u2", 8),
        ("turns", "u4"),
        ("handshake_ms", "f4"),
        ("speaker", "i1"),  # who sent payload last: 0 the client, 1 the server
        ("finished", "u1"),  # a bit for each side that sent FIN
        ("authorized", "?"),  # its last request carried credentials
        ("held", "u1"),  # first packets that wait for the engine's flow: one from each side at most
        ("dissecting", "?"),
        ("dissected", "?"),
    ],
    align=True,
)
LINK = np.dtype([("older", "i4"), ("newer", "i4")])
QUEUE = np.dtype([("oldest", "i4"), ("newest", "i4"), ("length", "i4")])

# Records are numbered from the start of the stream; a buffer holds those from `taken` on.
ROWS, TOTALS, QUERIES, NAMES = range(4)
OUTPUT = np.dtype([("taken", "i8"), ("closed", "i8"), ("written", "i8")])
FOUND_NAME = np.dtype([("row", "i8"), ("text", "u1", NAME.itemsize)])

METER = np.dtype(
    [
        *[(name, "i8") for name in ("used", "undecodable", "flows", "open_flows", "evicted_flows")],
        *[(name, "i8") for name in ("clock", "tick_end", "until", "batch_rows", "dissector", "dissections_left")],
        *[(name, "i8") for name in ("capture", "record", "decoded", "next_packet")],
        ("free", "i8"),
        ("slots_touched", "i8"),
        ("seed", "u8"),
        ("flushing", "?"),
        ("name_all", "?"),
    ],
    align=True,
)


class State(NamedTuple):
    meter: Table
    packets: Table
    packet_buckets: Table
    slots: Table
    first_packets: Table
    buckets: Table
    links: Table
    queues: Table
    named_channels: Table
    port_roles: Table
    outputs: Table
    rows: Table
    totals: Table
    queries: Table
    names: Table


def new_state(batch_rows: int, max_flows: int) -> State:
    meter = np.zeros(1, METER)
    meter["batch_rows"], meter["free"] = batch_rows, NONE
    meter["seed"] = secrets.randbits(64)  # so that nobody can aim flows at one chain; it changes no output
    queues = np.zeros(QUEUE_COUNT, QUEUE)
    queues["oldest"] = queues["newest"] = NONE
    room = batch_rows + MAX_TICK_RECORDS + 8  # one packet adds a few records after the last check
    return State(
        meter=meter,
        packets=np.zeros(BLOCK, PACKET),
        packet_buckets=np.zeros(BLOCK, np.int64),
        slots=np.zeros(max_flows, SLOT),
        first_packets=np.zeros(2 * max_flows, PACKET),
        buckets=np.full(2 << max_flows.bit_length(), NONE, np.int32),
        links=np.zeros(max_flows, LINK),
        queues=queues,
        named_channels=np.zeros(1 << 16, np.uint32),
        port_roles=PORT_ROLES,
        outputs=np.zeros(4, OUTPUT),
        rows=np.zeros(room, ROW),
        totals=np.zeros(room, TOTAL),
        queries=np.zeros(room, QUERY_BYTES),
        names=np.zeros(2 * room, FOUND_NAME),
    )
