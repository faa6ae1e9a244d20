"""The meter's memory, all allocated at the start."""

import secrets
from typing import NamedTuple

import numpy as np

from oddflow.common.flows import APPLICATION, FLOW_KEY, ROW, TOTAL
from oddflow.common.ports import PORT_ROLES
from oddflow.common.tables import Table, reserved, with_bytes
from oddflow.meter.native import PACKET
from oddflow.meter.readers import Readers
from oddflow.signals.reading import MOST_RECORDS_A_PACKET, OUTPUT

MAX_FLOWS = 1 << 17  # open at once; with nfstream's own records, about 200 MB at worst
MAX_TICK_RECORDS = 1 << 15  # a busier tick is closed early, so that a flood cannot grow a batch
BLOCK = 48  # packets decoded ahead, so that their flows can be fetched from memory meanwhile
NONE = -1

# Each flow waits in one queue, least recently active first, and ends after that queue's silence.
CLOSED, UNANSWERED, LOOKUP, DATAGRAM, STREAM = range(5)
TIMEOUTS_MS = np.array([3, 30, 5, 120, 600]) * 1000
QUEUE_COUNT = len(TIMEOUTS_MS)

UNASKED, NAMELESS, DISSECTING, NAMED = range(4)  # how far nDPI has come with a flow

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
        ("nfstream_flow", "i8"),  # nfstream's flow for statistics; 0 until a side sends a second packet, as few do
        ("dissection", "i8"),  # and for nDPI, while that runs
        ("packets", "i8", 2),  # up, then down
        ("bytes", "i8", 2),
        ("up_payload", "i8"),
        ("down_payload", "i8"),
        ("client_spoke_at", "i8"),
        ("readers", "i4"),  # a bit for each signal that wants its packets
        ("noted", "i4"),  # and for each that has begun a note on it
        ("notes", "i4"),  # their place
        ("turns", "u4"),
        ("handshake_ms", "f4"),
        ("next_sequence", "u4"),  # while only one side has been seen: where its data has got to,
        ("acknowledged", "i8"),  # where it says that the other's has, or NONE,
        ("steps", "u1"),  # and its packets in a row that moved either on
        ("speaker", "i1"),  # who sent payload last: 0 the client, 1 the server
        ("finished", "u1"),  # a bit for each side that sent FIN
        ("held", "u1"),  # first packets that wait for nfstream's flow: one from each side at most
        ("naming", "u1"),
    ],
    align=True,
)
LINK = np.dtype([("older", "i4"), ("newer", "i4")])
QUEUE = np.dtype([("oldest", "i4"), ("newest", "i4"), ("length", "i4")])

ROWS, TOTALS, APPLICATIONS = range(3)  # the places of the meter's own outputs

METER = np.dtype(
    [
        *[(name, "i8") for name in ("used", "undecodable", "flows", "open_flows", "evicted_flows", "unnamed_flows")],
        *[(name, "i8") for name in ("clock", "tick_end", "until", "batch_rows", "dissector", "dissections_left")],
        ("most_closed", "i8"),  # records of closed ticks, in the table that has most
        *[(name, "i8") for name in ("capture", "record", "decoded", "next_packet")],
        ("open_dissections", "i8"),
        ("free", "i8"),
        ("slots_touched", "i8"),
        ("seed", "u8"),
        ("flushing", "?"),
        ("name_all", "?"),
        ("statistics", "?"),
    ],
    align=True,
)


class State(NamedTuple):
    meter: Table
    packets: Table
    packet_buckets: Table
    slots: Table
    arp_slot: Table  # stands in for the flow that an ARP message lacks
    first_packets: Table
    buckets: Table
    links: Table
    queues: Table
    named_channels: Table
    names: Table  # for each slot, nDPI's word on its flow
    port_roles: Table
    outputs: Table
    rows: Table
    totals: Table
    applications: Table
    readers: Readers


def room_for(batch_rows: int) -> int:
    """The most records that a table holds at once. One packet adds a few after the last check."""
    return batch_rows + MAX_TICK_RECORDS + MOST_RECORDS_A_PACKET


def new_state(batch_rows: int, max_flows: int, readers: Readers) -> State:
    meter = np.zeros(1, METER)
    meter["batch_rows"], meter["free"] = batch_rows, NONE
    meter["seed"] = secrets.randbits(64)  # so that nobody can aim flows at one chain; it changes no output
    queues = np.zeros(QUEUE_COUNT, QUEUE)
    queues["oldest"] = queues["newest"] = NONE
    room = room_for(batch_rows)
    return State(
        meter=meter,
        packets=np.zeros(BLOCK, PACKET),
        packet_buckets=np.zeros(BLOCK, np.int64),
        slots=reserved(max_flows, SLOT),
        arp_slot=np.zeros(1, SLOT),
        first_packets=reserved(2 * max_flows, PACKET),
        buckets=np.full(2 << max_flows.bit_length(), NONE, np.int32),
        links=reserved(max_flows, LINK),
        queues=queues,
        named_channels=np.zeros(1 << 18, np.uint32),
        names=reserved(max_flows, with_bytes(APPLICATION)),
        port_roles=PORT_ROLES,
        outputs=np.zeros(3, OUTPUT),
        rows=reserved(room, ROW),
        totals=reserved(room, TOTAL),
        applications=reserved(2 * room, with_bytes(APPLICATION)),
        readers=readers,
    )
