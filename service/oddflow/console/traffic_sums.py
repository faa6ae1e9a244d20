"""Sums the traffic in batches: by protocol for the metrics, and by time and host for the page."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddflow.common.addresses import IPV4_PREFIX, to_halves
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FIRST, ICMP, ICMPV6, TCP, UDP
from oddflow.common.health import PROTOCOLS, UNITS
from oddflow.common.tables import Table
from oddflow.console.store.runs import Span
from oddflow.console.store.traffic import HOST_STEPS, LINK, LINK_STEPS, Counts, Slot

BUSIEST_HOSTS = 100  # kept from each batch in each fine step, beside those in alerts
MOST_WATCHED = 1000  # hosts in alerts whose traffic is kept however little it is; the oldest go first
_PROTOCOL_INDEX = np.full(256, 3)
_PROTOCOL_INDEX[[TCP, UDP, ICMP, ICMPV6]] = 0, 1, 2, 2
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
Columns = list[NDArray[Any]]


def _counts(rows: Table) -> Columns:
    return [rows["up_bytes"], rows["down_bytes"], rows["up_packets"] + rows["down_packets"], rows["events"] & FIRST]


def _summed(groups: NDArray[Any], columns: Columns, size: int = 0) -> NDArray[np.int64]:
    return np.stack([np.bincount(groups, column, size) for column in columns], axis=1).astype(np.int64)


def by_protocol(rows: Table) -> dict[tuple[str, str], int]:
    """Keyed by unit and protocol."""
    up, down, packets, flows = _counts(rows)
    sums = _summed(_PROTOCOL_INDEX[rows["protocol"]], [up + down, packets, flows], len(PROTOCOLS)).tolist()
    return {(unit, name): sums[at][place] for at, name in enumerate(PROTOCOLS) for place, unit in enumerate(UNITS)}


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
        moments, counts = rows["tick"] - 1, _counts(rows)
        for steps, sums in (
            (LINK_STEPS, _link_sums(moments, counts)),
            (HOST_STEPS, self._host_sums(rows, moments, counts)),
        ):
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

    def _host_sums(self, rows: Table, moments: NDArray[Any], counts: Columns) -> Iterator[tuple[bytes, int, list[int]]]:
        up, down, packets, flows = counts
        high, low = (np.concatenate([rows[f"src_{half}"], rows[f"dst_{half}"]]) for half in ("high", "low"))
        periods = np.tile(moments // HOST_STEPS[0], 2)
        keys, groups = np.unique(
            (high * _HASH_MULTIPLIER + low) * _HASH_MULTIPLIER + periods.astype(np.uint64), return_inverse=True
        )
        example = np.empty(len(keys), np.intp)
        example[groups] = np.arange(len(groups))
        sides = ([up, down], [down, up], [packets, packets], [flows, flows])
        sums = _summed(groups, [np.concatenate(pair) for pair in sides])
        order = np.lexsort((-(sums[:, 0] + sums[:, 1]), periods[example]))
        sorted_periods = periods[example[order]]
        rank = np.arange(len(order)) - np.searchsorted(sorted_periods, sorted_periods)
        watched = np.isin(low[example[order]], np.fromiter(self._watched, np.uint64))
        kept = order[(rank < BUSIEST_HOSTS) | watched]
        at = example[kept]
        hosts = map(_address_key, high[at].tolist(), low[at].tolist())
        return zip(hosts, (periods[at] * HOST_STEPS[0]).tolist(), sums[kept].tolist(), strict=True)


def _link_sums(moments: NDArray[Any], counts: Columns) -> Iterator[tuple[bytes, int, list[int]]]:
    distinct, groups = np.unique(moments, return_inverse=True)
    return ((LINK, *each) for each in zip(distinct.tolist(), _summed(groups, counts).tolist(), strict=True))


def _address_key(high: int, low: int) -> bytes:
    """As `store.keys.address`, without the detour through text."""
    if high == 0 and low >> 32 << 32 == IPV4_PREFIX:
        return b"\x04" + (low - IPV4_PREFIX).to_bytes(4)
    return b"\x06" + (high << 64 | low).to_bytes(16)
