"""The flow table: a chained hash to find a flow, and queues that say which one ends next."""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common.flows import TICK_MS
from oddflow.common.hashing import mix, mix_address
from oddflow.common.pointers import address_of, prefetch
from oddflow.common.tables import Record, Table
from oddflow.meter.state import CLOSED, NONE, QUEUE_COUNT, TIMEOUTS_MS, UNANSWERED
from oddflow_detectors.compiled import inlined

NEVER = 1 << 62


class Key(NamedTuple):
    """A packet's 5-tuple, from its sender to its receiver. ICMP has no ports here."""

    src_high: Any
    src_low: Any
    dst_high: Any
    dst_low: Any
    src_port: int
    dst_port: int
    protocol: int


@inlined
def bucket_of(key: Key, seed: Any, buckets: Table) -> int:
    sender = mix_address(mix(seed, key.src_port), key.src_high, key.src_low)
    receiver = mix_address(mix(seed, key.dst_port), key.dst_high, key.dst_low)
    return int(np.int64(sender + receiver) & (len(buckets) - 1))  # a sum is the same in both directions


@inlined
def find(slots: Table, buckets: Table, bucket: int, key: Key) -> tuple[int, int]:
    """The flow's slot or NONE, and the sender's side: 0 client, 1 server."""
    index = int(np.int64(buckets[bucket]))
    while index != NONE:
        slot = slots[index]
        if slot["protocol"] == key.protocol:
            if _same(slot, key.src_high, key.src_low, key.src_port, key.dst_high, key.dst_low, key.dst_port):
                return index, 0
            if _same(slot, key.dst_high, key.dst_low, key.dst_port, key.src_high, key.src_low, key.src_port):
                return index, 1
        index = slot["next"]
    return NONE, 0


@inlined
def _same(slot: Record, high: Any, low: Any, port: int, peer_high: Any, peer_low: Any, peer_port: int) -> Any:
    addresses = (slot["src_low"] ^ low) | (slot["dst_low"] ^ peer_low)
    addresses |= (slot["src_high"] ^ high) | (slot["dst_high"] ^ peer_high)
    return addresses == 0 and slot["src_port"] == port and slot["dst_port"] == peer_port


@inlined
def claim(meter: Record, slots: Table, buckets: Table, bucket: int) -> int:
    index: int = meter["free"]
    if index == NONE:
        index = meter["slots_touched"]
        meter["slots_touched"] += 1
    else:
        meter["free"] = slots[index]["next"]
        prefetch(address_of(slots, meter["free"]), slots.itemsize + 1)
    slots[index]["bucket"] = bucket
    slots[index]["next"] = buckets[bucket]
    buckets[bucket] = index
    meter["open_flows"] += 1
    return index


@inlined
def release(meter: Record, slots: Table, buckets: Table, index: int) -> None:
    slot = slots[index]
    before = buckets[slot["bucket"]]
    if before == index:
        buckets[slot["bucket"]] = slot["next"]
    else:
        while slots[before]["next"] != index:
            before = slots[before]["next"]
        slots[before]["next"] = slot["next"]
    slot["next"] = meter["free"]
    meter["free"] = index
    meter["open_flows"] -= 1


@inlined
def enqueue(queue: Record, links: Table, index: int) -> None:
    links[index]["older"] = queue["newest"]
    links[index]["newer"] = NONE
    if queue["newest"] == NONE:
        queue["oldest"] = index
    else:
        links[queue["newest"]]["newer"] = index
    queue["newest"] = index
    queue["length"] += 1


@inlined
def dequeue(queue: Record, links: Table, index: int) -> None:
    older, newer = links[index]["older"], links[index]["newer"]
    if older == NONE:
        queue["oldest"] = newer
    else:
        links[older]["newer"] = newer
    if newer == NONE:
        queue["newest"] = older
    else:
        links[newer]["older"] = older
    queue["length"] -= 1


@inlined
def next_to_expire(queues: Table, slots: Table) -> tuple[int, int]:
    """The flow whose silence runs out first, and the start of the tick in which it does."""
    first, deadline = NONE, NEVER
    for queue in range(QUEUE_COUNT):
        index = queues[queue]["oldest"]
        if index != NONE:
            due = slots[index]["last"] // TICK_MS * TICK_MS + TIMEOUTS_MS[queue]
            if due < deadline:
                first, deadline = index, due
    return first, deadline


@inlined
def next_to_evict(queues: Table, slots: Table) -> int:
    """In a full table, a flood of unanswered flows gives way before any conversation does."""
    if queues[CLOSED]["length"]:
        return int(queues[CLOSED]["oldest"])
    if queues[UNANSWERED]["length"] > len(slots) // 4:
        return int(queues[UNANSWERED]["oldest"])
    stalest = NONE
    for queue in range(QUEUE_COUNT):
        index = queues[queue]["oldest"]
        if index != NONE and (stalest == NONE or slots[index]["last"] < slots[stalest]["last"]):
            stalest = index
    return stalest
