"""Sums the traffic in batches: by protocol for the metrics, and by time and host for the page."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddflow.common.addresses import IPV4_PREFIX, to_halves
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FIRST, ICMP, ICMPV6, TCP, UDP
from oddflow.common.hashing import mix, mix_address
from oddflow.common.health import PROTOCOLS, UNITS
from oddflow.common.tables import Record, Table
from oddflow.console.store.runs import Span
from oddflow.console.store.traffic import HOST_STEPS, LINK, LINK_STEPS, Counts, Slot
from oddflow_detectors.compiled import inlined, lean_kernel

BUSIEST_HOSTS = 100  # kept from each batch in each fine step, beside those in alerts
MOST_WATCHED = 1000  # hosts in alerts whose traffic is kept however little it is; the oldest go first
_PROTOCOL_INDEX = np.full(256, 3)
_PROTOCOL_INDEX[[TCP, UDP, ICMP, ICMPV6]] = 0, 1, 2, 2
HOST_SUM = np.dtype([("high", "u8"), ("low", "u8"), ("time", "i8"), ("counts", "i8", 4)])


@inlined
def _count(counts: Table, row: Record, is_sender: bool) -> None:
    counts[0 if is_sender else 1] += row["up_bytes"]
    counts[1 if is_sender else 0] += row["down_bytes"]
    counts[2] += row["up_packets"] + row["down_packets"]
    counts[3] += row["events"] & FIRST


@lean_kernel
def _sum_by(rows: Table, groups: Table, sums: Table) -> None:
    for index in range(len(rows)):
        _count(sums[groups[index]], rows[index], True)


@lean_kernel
def _sum_by_host(rows: Table, step: int, places: Table, sums: Table) -> int:
    """Gives the number of sums. `places` is an empty hash table, with a power of two entries."""
    count = 0
    for row in rows:
        time = (row["tick"] - 1) // step * step
        for is_sender in (True, False):
            high, low = (row["src_high"], row["src_low"]) if is_sender else (row["dst_high"], row["dst_low"])
            at = np.int64(mix(mix_address(0, high, low), time)) & (len(places) - 1)
            while places[at]:
                held = sums[places[at] - 1]
                if held["low"] == low and held["high"] == high and held["time"] == time:
                    break
                at = (at + 1) & (len(places) - 1)
            if not places[at]:
                sums[count]["high"], sums[count]["low"], sums[count]["time"] = high, low, time
                sums[count]["counts"][:] = 0
                places[at] = count = count + 1
            _count(sums[places[at] - 1]["counts"], row, is_sender)
    return count


def _summed(rows: Table, groups: NDArray[Any], size: int) -> list[list[int]]:
    _sum_by(rows, groups, sums := np.zeros((size, 4), np.int64))
    listed: list[list[int]] = sums.tolist()
    return listed


def by_protocol(rows: Table) -> dict[tuple[str, str], int]:
    """Keyed by unit and protocol."""
    sums = _summed(rows, _PROTOCOL_INDEX[rows["protocol"]], len(PROTOCOLS))
    return {
        (unit, name): count
        for name, (up, down, packets, flows) in zip(PROTOCOLS, sums, strict=True)
        for unit, count in zip(UNITS, (up + down, packets, flows), strict=True)
    }


def summed(before: Counts | None, more: Counts) -> Counts:
    return (before[0] + more[0], before[1] + more[1], before[2] + more[2], before[3] + more[3]) if before else more


class Timeline:
    """A run's traffic by slot. What lies within the spans of earlier runs is kept apart, as it may be the same."""

    def __init__(self, earlier: NDArray[np.int64] | None = None) -> None:
        self._earlier = np.zeros((0, 4), np.int64) if earlier is None else earlier
        self.span: Span | None = None
        self._repeated: dict[Slot, Counts] = {}  # of the slots that still grow
        self._watched: dict[int, None] = {}  # the low halves of addresses, oldest first
        self._swept = 0

    def watch(self, address: str) -> None:
        """Keep this host's traffic however little it is."""
        self._watched[to_halves(address)[1]] = None
        if len(self._watched) > MOST_WATCHED:
            del self._watched[next(iter(self._watched))]

    def add(self, batch: FlowBatch) -> tuple[dict[Slot, Counts], dict[Slot, Counts]]:
        """What the batch adds in new time, and the whole counts so far of the slots that it changed in earlier time."""
        rows = batch.rows
        if not len(rows):
            return {}, {}
        is_repeated = self._within_earlier_runs(rows)
        if not is_repeated.any():
            return self.sums(rows), {}
        again = {slot: summed(self._repeated.get(slot), more) for slot, more in self.sums(rows[is_repeated]).items()}
        self._repeated |= again
        if abs(batch.until - self._swept) >= HOST_STEPS[0]:
            self._repeated = {slot: total for slot, total in self._repeated.items() if slot[2] + slot[1] > batch.until}
            self._swept = batch.until
        return self.sums(rows[~is_repeated]), again

    def sums(self, rows: Table) -> dict[Slot, Counts]:
        slots: dict[Slot, Counts] = {}
        if not len(rows):
            return slots
        for steps, sums in ((LINK_STEPS, _link_sums(rows)), (HOST_STEPS, self._host_sums(rows))):
            for host, moment, (sent, received, packets, flows) in sums:
                for step in steps if packets else ():
                    slot = (host, step, moment - moment % step)
                    slots[slot] = summed(slots.get(slot), (sent, received, packets, flows))
        return slots

    def _within_earlier_runs(self, rows: Table) -> NDArray[np.bool_]:
        """By both ends: logs that are cut into files by their records' starts overlap in their ends, and conversely."""
        within, has_packets = np.zeros(len(rows), bool), (rows["up_packets"] + rows["down_packets"]) > 0
        if not has_packets.any():
            return within
        first, last = rows["first"][has_packets], rows["last"][has_packets]
        span = (int(first.min()), int(first.max()), int(last.min()), int(last.max()))
        self.span = tuple(pick(*pair) for pick, *pair in zip((min, max) * 2, span, self.span or span, strict=True))
        near = self._earlier[(self._earlier[:, 2] <= span[3]) & (self._earlier[:, 3] >= span[2])]
        for first_from, first_to, last_from, last_to in near.tolist():
            within[has_packets] |= (first_from <= first) & (first <= first_to) & (last_from <= last) & (last <= last_to)
        return within

    def _host_sums(self, rows: Table) -> Iterator[tuple[bytes, int, list[int]]]:
        places, sums = np.zeros(4 << len(rows).bit_length(), np.int32), np.empty(2 * len(rows), HOST_SUM)
        sums = sums[: _sum_by_host(rows, HOST_STEPS[0], places, sums)]
        order = np.lexsort((-(sums["counts"][:, 0] + sums["counts"][:, 1]), sums["time"]))
        times = sums["time"][order]
        rank = np.arange(len(order)) - np.searchsorted(times, times)
        watched = np.isin(sums["low"][order], np.fromiter(self._watched, np.uint64))
        kept = sums.take(order[(rank < BUSIEST_HOSTS) | watched])
        hosts = map(_address_key, kept["high"].tolist(), kept["low"].tolist())
        return zip(hosts, kept["time"].tolist(), kept["counts"].tolist(), strict=True)


def _link_sums(rows: Table) -> Iterator[tuple[bytes, int, list[int]]]:
    moments = rows["tick"] - 1
    is_new = np.diff(moments, prepend=-1) != 0
    sums = _summed(rows, np.cumsum(is_new) - 1, int(is_new.sum()))
    return ((LINK, *each) for each in zip(moments[is_new].tolist(), sums, strict=True))


def _address_key(high: int, low: int) -> bytes:
    """As `store.keys.address`, without the detour through text."""
    if high == 0 and low >> 32 << 32 == IPV4_PREFIX:
        return b"\x04" + (low - IPV4_PREFIX).to_bytes(4)
    return b"\x06" + (high << 64 | low).to_bytes(16)
