"""Notices when replies cannot be seen, says so, and keeps their absence from being read as silence.

One side of a TCP connection proves the other. Datagrams prove nothing, so they take after their client's connections.
"""

from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np

from oddflow.common import flows, keyed
from oddflow.common.batch import FlowBatch
from oddflow.common.conversation import FEWEST_OF_A_STREAM, LOPSIDED
from oddflow.common.hashing import mix_address
from oddflow.common.ports import DNS_PORT, HOUSEKEEPING, PORT_ROLES
from oddflow.common.tables import Record, Table
from oddflow.inputs.contract import Input
from oddflow.inputs.ledger import Ledger
from oddflow_detectors.compiled import inlined, lean_kernel

LEAST_SHARE = 0.1  # of the connections' rows; captures that begin in mid-connection or lose packets have fewer
RECENT_ROWS = 20_000  # over about so many the share is taken
MOST_CLIENTS = 1 << 16
TRUST_PER_PROOF, MOST_TRUST = 3, 30  # a two-way connection takes 1 off, so a quarter of one-way connections is enough
PROOF_LASTS_MS = 3_600_000
MOST_PRESUMED = 50  # flows of one client in a second; more are a flood, whatever became of them
STREAM_PORTS = (443, 1194, 5060, 51820)  # beside housekeeping, what is commonly served over UDP
AMPLIFIER_PORTS = (0, 19, 111, 123, 137, 161, 389, 1900, 3702, 11211)  # 0 for the later fragments of large replies
AMPLIFIED_SIZE, AMPLIFIED_DNS_SIZE = 300, 1000  # bytes a packet, which few ordinary replies from those ports reach
ECHOES = (0, 8, 128, 129)
INFERRED = (flows.PRESUMED | flows.ESTABLISHED) & ~flows.CLIENT_SPOKE

LINK = np.dtype([(name, "i8") for name in ("rows", "half_seen_rows", "sampling")])
CLIENT = np.dtype(
    [
        *[(name, "i8") for name in ("trust", "proved_at", "tick", "presumed")],
        *[(name, "u8") for name in ("last_high", "last_low")],  # whom its last flow went to
        ("last_port", "u2"),
    ],
    align=True,
)


def batches_with_replies(opened: Input) -> Generator[FlowBatch, None, None]:
    """Each input is judged once, and by itself: one exporter's blindness says nothing of another's."""
    if opened.wraps_others:
        yield from opened.batches()
        return
    one_way = OneWay(opened.ledger)
    with closing(opened.batches()) as batches:
        for batch in batches:
            one_way.presume_replies(batch.rows)
            yield batch


class OneWay:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._link, self._clients = ledger, np.zeros(1, LINK), keyed.new_table(MOST_CLIENTS, CLIENT)

    def presume_replies(self, rows: Table) -> None:
        _follow(self._link, self._clients, PORT_ROLES, rows)
        count, half_seen, sampling = self._link[0].item()
        one_way = half_seen > LEAST_SHARE * count and (
            f"only one direction of {half_seen / count:.0%} of recent TCP traffic is visible, so replies are inferred. "
            "Check the mirror and the routing, or run Zeek with -C if its histories hold C."
        )
        self._ledger.note_limit("one way", one_way or None)
        if sampling:
            self._ledger.note_limit(
                "sampled",
                f"flows are sampled{f', up to 1 in {sampling:,}' * (sampling > 1)}. "
                "Large floods, scans and uploads show; beacons and guessing do not.",
            )


@lean_kernel
def _follow(links: Table, clients: keyed.Keyed, port_roles: Table, rows: Table) -> None:
    link = links[0]
    for row in rows:
        state, packets = row["state"], row["up_packets"] + row["down_packets"]
        link["sampling"] = max(link["sampling"], row["sampling"])
        if state & flows.ESTABLISHED:
            if packets and not row["sampling"]:
                if _could_be_forged(row) and _is_one_too_many(clients, row):
                    row["state"] &= ~INFERRED
                    row["events"] &= ~INFERRED
                else:
                    _note_connection(link, clients, row)
        elif packets and not state & (flows.ANSWERED | flows.REFUSED | flows.OPENED | flows.HALF_SEEN):
            place = keyed.NONE
            if row["sampling"]:
                if _is_ordinary_sample(row, port_roles):
                    place = keyed.claim(clients, _client_key(row))
                    clients.worths[place] = row["tick"]
            elif link["half_seen_rows"] > LEAST_SHARE * link["rows"] and _could_be_talk(row):
                place = _one_way_client(clients, row)
            if place != keyed.NONE and _behaves(clients.records[place], row):
                presumed = flows.PRESUMED | (flows.ESTABLISHED if row["protocol"] == flows.TCP else 0)
                row["state"] |= presumed
                row["events"] |= presumed if row["events"] & flows.FIRST else 0


@inlined
def _client_key(row: Record) -> Any:
    return mix_address(0, row["src_high"], row["src_low"])


@inlined
def _could_be_forged(row: Record) -> bool:
    """A log's new connection with no handshake and no reply, whose packets may all be of one size."""
    wanted = flows.SUMMARISED | flows.HALF_SEEN | flows.FIRST
    if row["events"] & (wanted | flows.OPENED | flows.REVERSED) != wanted or not row["up_packets"]:
        return False
    return bool(row["up_bytes"] % row["up_packets"] == 0)


@inlined
def _is_one_too_many(clients: keyed.Keyed, row: Record) -> bool:
    """Of those between its two hosts."""
    pair = keyed.used(clients, mix_address(_client_key(row), row["dst_high"], row["dst_low"]), row["tick"])
    return _presumed_with(pair, row) > MOST_PRESUMED


@inlined
def _presumed_with(client: Record, row: Record) -> int:
    """Count the row among those of its second."""
    if client["tick"] != row["tick"]:
        client["tick"], client["presumed"] = row["tick"], 0
    client["presumed"] += 1
    return int(client["presumed"])


@inlined
def _note_connection(link: Record, clients: keyed.Keyed, row: Record) -> None:
    if link["rows"] == RECENT_ROWS:
        link["rows"], link["half_seen_rows"] = link["rows"] // 2, link["half_seen_rows"] // 2
    link["rows"] += 1
    if row["state"] & flows.HALF_SEEN:
        link["half_seen_rows"] += 1
        client = keyed.used(clients, _client_key(row), row["tick"] + PROOF_LASTS_MS)
        client["trust"], client["proved_at"] = min(client["trust"] + TRUST_PER_PROOF, MOST_TRUST), row["tick"]
    elif link["half_seen_rows"] > LEAST_SHARE * link["rows"]:
        place = _one_way_client(clients, row)
        if place != keyed.NONE:
            clients.records[place]["trust"] -= 1


@inlined
def _one_way_client(clients: keyed.Keyed, row: Record) -> int:
    place = keyed.find(clients, _client_key(row))
    if place == keyed.NONE:
        return place
    client = clients.records[place]
    return place if client["trust"] and row["tick"] - client["proved_at"] < PROOF_LASTS_MS else keyed.NONE


@inlined
def _could_be_talk(row: Record) -> bool:
    if row["protocol"] == flows.TCP:  # only a log leaves an old connection's acknowledgements unproved
        return bool(row["state"] & flows.SUMMARISED and row["up_packets"] + row["down_packets"] >= FEWEST_OF_A_STREAM)
    if row["protocol"] in (flows.ICMP, flows.ICMPV6):
        return row["src_port"] in ECHOES
    return bool(row["protocol"] != flows.ARP and row["up_payload"] + row["down_payload"] > 0)


@inlined
def _is_ordinary_sample(row: Record, port_roles: Table) -> bool:
    """A datagram of a stream, or of a service that is much used, unless it has the size of an amplified reply."""
    port, packets = row["dst_port"], row["up_packets"] + row["down_packets"]
    if row["protocol"] != flows.UDP:
        return row["protocol"] not in (flows.TCP, flows.ICMP, flows.ICMPV6)  # a tunnel
    size = (row["up_bytes"] + row["down_bytes"]) / packets
    if (row["state"] & flows.REVERSED or port == 0) and (
        (port in AMPLIFIER_PORTS and size >= AMPLIFIED_SIZE) or (port == DNS_PORT and size >= AMPLIFIED_DNS_SIZE)
    ):
        return False
    is_stream = FEWEST_OF_A_STREAM <= packets // row["sampling"] <= LOPSIDED  # among more, a reply would be picked too
    return bool(port in STREAM_PORTS or port_roles[port] & HOUSEKEEPING or is_stream)


@inlined
def _behaves(client: Record, row: Record) -> bool:
    """Whether the client neither floods, nor goes from port to port or from door to door."""
    presumed, is_probe = _presumed_with(client, row), False
    if row["events"] & flows.FIRST:
        apart = row["dst_low"] ^ client["last_low"]
        if row["dst_high"] == client["last_high"] and apart < 256:
            is_probe = apart != 0 or row["dst_port"] != client["last_port"]
        client["last_high"], client["last_low"], client["last_port"] = row["dst_high"], row["dst_low"], row["dst_port"]
    return bool(presumed <= MOST_PRESUMED and not is_probe)
