"""Adds a flow's rows up, one for each second in which it was active, until it ends."""

import secrets

import numpy as np

from oddflow.common.conversation import is_carrier
from oddflow.common.flows import (
    ARP,
    ARP_PORT,
    CONVERSED,
    FINAL,
    FLOW_KEY,
    LOCAL_CLIENT,
    LOCAL_SERVER,
    SUMMARISED,
    TICK_MS,
)
from oddflow.common.hashing import mix, mix_address
from oddflow.common.pointers import address_of, prefetch, view
from oddflow.common.raw import clear
from oddflow.common.tables import Record, Table, reserved
from oddflow.console.history import fairness
from oddflow_detectors.compiled import inlined, lean_kernel

COUNTS = [f"{side}_{count}" for count in ("packets", "bytes", "payload") for side in ("up", "down")]
TEXTS = ("application", "server_name", "dns_name", "ja4")  # each is a word's number in a Vocabulary
FLOW = np.dtype(
    [
        *FLOW_KEY,
        ("state", "u2"),
        ("last", "i8"),
        *[(name, "i8") for name in COUNTS],
        *[(name, "u4") for name in ("sampling", "turns", "stalls")],
        ("community_prefix", "u1"),
        ("is_surplus", "?"),
        ("is_over", "?"),
        *[(name, "u4") for name in (*TEXTS, "minute", "records")],
        ("risks", "u8"),
    ],
    align=True,
)
# What a flow did in a second after its first row.
SECOND = np.dtype([(name, "i8") for name in ("place", "time", *COUNTS[:4])])
MOST_OPEN = 1 << 18  # twice a meter's own; past it, those that have been silent the longest are taken to have ended
LEAST_ROOM = 1 << 15
NO_FLOW = -1
LOCAL = LOCAL_CLIENT | LOCAL_SERVER  # in a cluster, only the rows that the engine took have these bits
FLOW_SIZE = FLOW.itemsize
AHEAD = 8  # rows whose flows are fetched from memory before they are needed


class OpenFlows:
    """Flows keep their places, also once they are over, until the next `sweep`."""

    _used: int
    _index: Table

    def __init__(self, flows: Table) -> None:
        self._seed = secrets.randbits(63)  # so that nobody can aim flows at one place; it changes no output
        self._allowance = fairness.new_allowance()
        self._move(flows, 0)

    @property
    def flows(self) -> Table:
        return self._room[: self._used]

    def add(self, rows: Table) -> tuple[Table, Table]:
        """Each row's flow's place, or NO_FLOW, and the rows as SECONDs."""
        if self._used + len(rows) > len(self._room):
            self._move(self.flows, len(rows))
        places, seconds = np.empty(len(rows), np.int64), np.empty(len(rows), SECOND)
        self._used, count = _add(
            rows, self._room, self._used, self._index, self._seed, self._allowance, places, seconds
        )
        return places, seconds[:count]

    def give_up(self, silent_since: int) -> None:
        """On the ends of these flows, and of any beyond MOST_OPEN."""
        places = np.flatnonzero(~self.flows["is_over"])
        last = self.flows["last"][places]
        self.flows["is_over"][places[last < silent_since]] = True
        if len(places) > MOST_OPEN:
            self.flows["is_over"][places[np.argpartition(last, -MOST_OPEN)[:-MOST_OPEN]]] = True

    def sweep(self) -> None:
        self._used = _keep_open(self.flows)
        self._index_anew()

    def _move(self, flows: Table, more: int) -> None:
        """Into room for all these and as many again, which takes memory only as it is used."""
        self._room, self._used = reserved(max(LEAST_ROOM, 2 << (len(flows) + more).bit_length()), FLOW), len(flows)
        self.flows.view(np.uint8)[:] = flows.view(np.uint8)
        self._index = np.empty(2 * len(self._room), np.int32)
        self._index_anew()

    def _index_anew(self) -> None:
        self._index[:] = NO_FLOW
        _index_all(self.flows, self._index, self._seed)


@inlined
def _home(key: Record, index: Table, seed: int) -> int:
    ends = mix_address(mix_address(seed, key["src_high"], key["src_low"]), key["dst_high"], key["dst_low"])
    ports = np.int64(key["src_port"]) << 16 | key["dst_port"]
    return int(np.int64(mix(ends, key["start"] << 24 ^ ports ^ np.int64(key["protocol"]) << 56)) & (len(index) - 1))


@inlined
def _entry(key: Record, flows: Table, index: Table, at: int) -> int:
    """Where the index has this flow, or has room for it."""
    while index[at] != NO_FLOW and not _is_same(flows[index[at]], key):
        at = (at + 1) & (len(index) - 1)
    return at


@inlined
def _is_same(flow: Record, key: Record) -> bool:
    return bool(
        (flow["start"], flow["src_port"], flow["dst_port"]) == (key["start"], key["src_port"], key["dst_port"])
        and (flow["src_low"], flow["dst_low"], flow["protocol"]) == (key["src_low"], key["dst_low"], key["protocol"])
        and (flow["src_high"], flow["dst_high"]) == (key["src_high"], key["dst_high"])
    )


@lean_kernel
def _keep_open(flows: Table) -> int:
    kept = 0
    for flow in flows:
        if not flow["is_over"]:
            flows[kept] = flow
            kept += 1
    return kept


@lean_kernel
def _index_all(flows: Table, index: Table, seed: int) -> None:
    for place in range(len(flows)):
        if not flows[place]["is_over"]:
            index[_entry(flows[place], flows, index, _home(flows[place], index, seed))] = place


@lean_kernel
def _add(
    rows: Table,
    flows: Table,
    used: int,
    index: Table,
    seed: int,
    allowance: fairness.Allowance,
    places: Table,
    seconds: Table,
) -> tuple[int, int]:
    for at in range(len(rows)):
        places[at] = _home(rows[at], index, seed)
    count = 0
    for at in range(len(rows)):
        if at + 2 * AHEAD < len(rows):
            prefetch(address_of(index, places[at + 2 * AHEAD]), 1)
            prefetch(address_of(flows, max(index[places[at + AHEAD]], 0)), FLOW_SIZE)
        row, place, entry = rows[at], NO_FLOW, NO_FLOW
        if row["protocol"] == ARP and row["dst_port"] == ARP_PORT:
            places[at] = NO_FLOW
            continue
        if not row["state"] & SUMMARISED:
            entry = _entry(row, flows, index, places[at])
            place = index[entry]
        if place == NO_FLOW or flows[place]["is_over"]:
            place, used = used, used + 1
            if entry != NO_FLOW:
                index[entry] = place
            clear(view(address_of(flows, place), FLOW_SIZE, np.uint8), 0, FLOW_SIZE)
            _open(flows[place], row)
            flows[place]["is_surplus"] = fairness.is_surplus(allowance, row)
        elif row["up_packets"] + row["down_packets"]:
            _note_second(seconds[count], row, place)
            count += 1
            if flows[place]["is_surplus"] and row["events"] & CONVERSED:
                flows[place]["is_surplus"] = fairness.is_surplus(allowance, row)
        places[at] = place
        _count(flows[place], row)
    return used, count


@inlined
def _open(flow: Record, row: Record) -> None:
    flow["src_high"], flow["src_low"], flow["src_port"] = row["src_high"], row["src_low"], row["src_port"]
    flow["dst_high"], flow["dst_low"], flow["dst_port"] = row["dst_high"], row["dst_low"], row["dst_port"]
    flow["start"], flow["protocol"], flow["icmp_code"] = row["start"], row["protocol"], row["icmp_code"]


@inlined
def _note_second(second: Record, row: Record, place: int) -> None:
    second["place"], second["time"] = place, row["last"] // TICK_MS * TICK_MS
    second["up_packets"], second["down_packets"] = row["up_packets"], row["down_packets"]
    second["up_bytes"], second["down_bytes"] = row["up_bytes"], row["down_bytes"]


@inlined
def _count(flow: Record, row: Record) -> None:
    flow["state"], flow["sampling"], flow["last"] = (
        row["state"] | flow["state"] & LOCAL,
        row["sampling"],
        max(flow["last"], row["last"]),
    )
    flow["is_over"] = row["events"] & FINAL != 0 or is_carrier(row)
    flow["up_packets"] += row["up_packets"]
    flow["down_packets"] += row["down_packets"]
    flow["up_bytes"] += row["up_bytes"]
    flow["down_bytes"] += row["down_bytes"]
    flow["up_payload"] += row["up_payload"]
    flow["down_payload"] += row["down_payload"]
    flow["turns"] += row["turns"]
    flow["stalls"] += row["stalls"]
