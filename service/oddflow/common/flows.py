"""The tables that every FlowBatch can have, whatever its signals. Times are milliseconds since the epoch.

`src` is the client and `dst` the server. `up` runs from client to server, and `down` back.
"""

import numpy as np

TICK_MS = 1000
ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
# A row with this protocol and `dst_port` is no flow: it counts nothing, never ends, and only carries an ARP record.
ARP, ARP_PORT = 255, 0x0806
ARP_MARK = 0xFFFF  # in place of the checksum, it tells the meter ARP from real packets of that reserved protocol
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16

# Bits of a row's `state` (true by now) and `events` (became true in this row).
FIRST = 1 << 0
FINAL = 1 << 1
REVERSED = 1 << 2  # the first packet seen came from the server
OPENED = 1 << 3  # the first packet seen was a SYN
ANSWERED = 1 << 4  # the other side replied with something other than a refusal
REFUSED = 1 << 5  # a reset or an ICMP error came instead of an answer
ESTABLISHED = 1 << 6  # TCP: the client acknowledged the server
CLIENT_SPOKE = 1 << 7  # sent payload
SERVER_SPOKE = 1 << 8
CONVERSED = 1 << 9  # both sent payload
GREETED = 1 << 10  # TCP: the server sent payload first, as login services do
SUMMARISED = 1 << 11  # from a flow log: one row for the whole flow, and the packet-level counts are missing
# Without FINAL, a SUMMARISED row is no flow. It counts nothing, and only carries one of a log's protocol records.
LOGGED_FLOW = SUMMARISED | FINAL
SOLICITED = 1 << 12  # ICMP errors about a flow that was seen
LOCAL_CLIENT, LOCAL_SERVER = 1 << 13, 1 << 14  # in `state` only, and set by the engine
# Only one side's packets have been seen, and what the state says of the other is inferred.
HALF_SEEN = 1 << 15
PRESUMED = HALF_SEEN | ANSWERED | CLIENT_SPOKE | SERVER_SPOKE | CONVERSED  # a conversation of which half shows

FLOW_KEY = [
    ("src_high", "u8"),
    ("src_low", "u8"),
    ("dst_high", "u8"),
    ("dst_low", "u8"),
    ("start", "i8"),  # the flow's first packet
    ("src_port", "u2"),  # for ICMP, the type of the first packet
    ("dst_port", "u2"),  # for ICMP, 0
    ("protocol", "u1"),
    ("icmp_code", "u1"),  # of the first packet
]

# What one flow did in one tick.
ROW = np.dtype(
    [
        *FLOW_KEY,
        ("state", "u2"),
        ("events", "u2"),
        ("sampling", "u4"),  # the packets that each sampled one stands for in the counts; 0 if all were seen
        ("flow_id", "i8"),
        ("tick", "i8"),  # the end of the tick that counts this row
        ("first", "i8"),  # the row's first and last packets; a final row with none repeats the flow's last
        ("last", "i8"),
        ("up_bytes", "i8"),  # IP bytes
        ("down_bytes", "i8"),
        ("up_payload", "i8"),  # bytes above the transport header
        ("down_payload", "i8"),
        ("up_packets", "i8"),
        ("down_packets", "i8"),
        # The packet-level counts.
        ("up_messages", "u4"),  # packets with payload
        ("down_messages", "u4"),
        ("turns", "u4"),  # times the speaker changed
        ("stalls", "u4"),  # client packets that hold a server up: a trickled request, or a closed window
    ],
    align=True,
)

# nfstream's statistics over a whole flow, under each prefix `up_` and `down_`. NaN where a source lacks one.
STATISTICS = (
    *("min_size", "mean_size", "stddev_size", "max_size"),
    *("min_gap_ms", "mean_gap_ms", "stddev_gap_ms", "max_gap_ms"),
    *("syn_packets", "ack_packets", "psh_packets", "rst_packets", "fin_packets"),
)

# A flow that has ended: one for each FINAL row.
TOTAL = np.dtype(
    [
        ("row", "i8"),  # index into FlowBatch.rows
        *[(f"{side}_{count}", "i8") for side in ("up", "down") for count in ("packets", "bytes", "payload")],
        ("turns", "f4"),
        ("handshake_ms", "f4"),  # from SYN to the client's ACK; 0 if there was none
        ("statistics", "f4", (2, len(STATISTICS))),  # up, then down
    ],
    align=True,
)

# What nDPI or a log made of a flow. Text from the wire.
# From packets, it is of the first flow with data in each channel, and comes when nDPI is done and when the flow ends.
APPLICATION = np.dtype(
    [
        ("row", "i8"),
        ("risks", "u8"),  # the bits of common.risks
        ("application", "S40"),  # "Unknown" if nDPI could not name it
        ("server_name", "S80"),
        ("category", "S24"),
        ("provider", "S24"),  # the large provider that owns the server's address, if one does
        ("ja4", "S36"),
        ("is_guessed", "?"),  # named only by its port or address, and not by its content
    ],
    align=True,
)

# From a labelled flow log, one for each ended flow: "benign", "background", an attack's name in UTF-8, or nothing.
LABEL = np.dtype([("row", "i8"), ("label", "S120")], align=True)

# The rows of a capture from its first VLAN tag on.
TAGGED = np.dtype([("row", "i8")])

# The flows of a log that also has protocol records, from the first of those on.
DETAILED = np.dtype([("row", "i8")])

# In a cluster, a row goes to the partition of its source and to that of its destination, each time with a share.
SOURCE_SIDE, DESTINATION_SIDE = 1, 2
HISTORY_SIDE = 4  # in place of SOURCE_SIDE, where the source's windows do not count the row and only a history wants it
SHARE = np.dtype(
    [
        ("row", "i8"),  # each row has one share, in the rows' order
        ("sensors", "u8"),  # a bit for each that saw the row
        ("side", "u4"),  # whose windows count it; 0 for nobody's
        ("weight", "f4"),  # the rows that it stands for: more than 1 in a thinned flood
        ("peers", "f4"),  # likewise the distinct peers, and ports
        ("ports", "f4"),
    ]
)


def whole_shares(rows: int) -> np.ndarray:
    """Each row stands for itself alone."""
    shares = np.zeros(rows, SHARE)
    shares["row"], shares["weight"], shares["peers"], shares["ports"] = np.arange(rows), 1, 1, 1
    return shares
