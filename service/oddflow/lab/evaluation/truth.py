"""Ground truth in UNSW-NB15's published form, joined to flows by 5-tuple, either way round, and time."""

from pathlib import Path

import numpy as np
import polars as pl

from oddflow.common.alerts import rfc3339
from oddflow.common.errors import OddflowError
from oddflow.common.flows import ICMP, ICMPV6, TCP, UDP
from oddflow.common.tables import Table
from oddflow.inputs.logs.cells import OTHER_PROTOCOL, PROTOCOLS, Cells
from oddflow.lab.evaluation.ended import address_ids
from oddflow.lab.tables.reader import read_cells, with_plain_names

COLUMNS = (
    *("Start time", "Last time", "Attack category", "Protocol"),
    *("Source IP", "Source Port", "Destination IP", "Destination Port"),
)
MOST_UNREADABLE = 0.01  # share of the rows; with more, the labels cannot be trusted and the file is refused
SLACKS = (0, 2)  # seconds; a row that truly overlaps a flow wins over one that is only near it
TIME_BITS = 33  # the low bits of a sort key hold epoch seconds, and the rest the 5-tuple's number

# Ground truth names its protocols. Those whose name is unknown here cannot be told apart.
_NAMED = [number for name, number in PROTOCOLS.items() if not name.isdigit()]
_PROTOCOL_KEYS = np.where(np.isin(np.arange(256), _NAMED), np.arange(256), OTHER_PROTOCOL).astype(np.uint64)
_PROTOCOL_KEYS[ICMPV6] = ICMP


class Truth:
    """Each row is an attack. A flow that matches no row is benign."""

    def __init__(self, path: Path) -> None:
        self._name = str(path)
        rows, self._skipped = _read(path)
        src, dst = (
            address_ids(rows[f"{end}_high"].to_numpy(), rows[f"{end}_low"].to_numpy()) for end in ("src", "dst")
        )
        keys = _keys(src, dst, *(rows[name].to_numpy() for name in ("src_port", "dst_port", "protocol")))
        self._keys, numbers = np.unique(keys, return_inverse=True)
        order = np.lexsort((rows["start"].to_numpy(), numbers))
        self._start, self._last = rows["start"].to_numpy()[order], rows["last"].to_numpy()[order]
        # With the 5-tuple's number above the seconds, one binary search finds both.
        self._starts = (numbers[order] << TIME_BITS) + self._start
        self._reach = np.maximum.accumulate((numbers[order] << TIME_BITS) + self._last)
        self.categories = rows["category"].unique(maintain_order=True).to_list()
        self._category = rows["category"].cast(pl.Enum(self.categories)).to_physical().to_numpy()[order]
        self._met = np.zeros(len(rows) + 1, np.int64)  # as differences: its running sum counts each row's flows
        self._seen_from, self._seen_until = 1 << TIME_BITS, 0

    def match(self, flows: Table) -> Table:
        """For each ENDED flow, the place of its category among `categories`, or -1."""
        found = np.full(len(flows), -1)
        if not len(flows):
            return found
        start, last = flows["start"] // 1000, flows["last"] // 1000
        self._seen_from, self._seen_until = min(self._seen_from, start.min()), max(self._seen_until, last.max())
        if not len(self._keys):
            return found
        keys = _keys(*(flows[name] for name in ("src", "dst", "src_port", "dst_port", "protocol")))
        numbers = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        waiting = np.flatnonzero(self._keys[numbers] == keys)
        for slack in SLACKS:
            base = numbers[waiting] << TIME_BITS
            first_row = np.searchsorted(self._reach, base + start[waiting] - slack)
            past_rows = np.searchsorted(self._starts, base + last[waiting] + slack, "right")
            hit = first_row < past_rows
            found[waiting[hit]] = self._category[first_row[hit]]
            np.add.at(self._met, first_row[hit], 1)
            np.add.at(self._met, past_rows[hit], -1)
            waiting = waiting[~hit]
        return found

    def notes(self) -> list[str]:
        """What a reader should know about how the rows fitted the flows matched so far."""
        is_due = (self._start <= self._seen_until) & (self._last >= self._seen_from)
        unmet = int((is_due & (self._met.cumsum()[:-1] == 0)).sum())
        if len(is_due) and not is_due.any():
            first, last = (rfc3339(1000 * int(time))[:19] for time in (self._start.min(), self._last.max()))
            return [
                *self._skipped,
                f"{self._name} runs from {first}Z to {last}Z, and has no row in the traffic's time.",
            ]
        text = f"{unmet:,} of the {is_due.sum():,} rows of {self._name} in the traffic's time match no flow."
        return self._skipped + [text] * bool(unmet)


def _keys(src: Table, dst: Table, src_port: Table, dst_port: Table, protocol: Table) -> Table:
    has_ports = (protocol == TCP) | (protocol == UDP)
    ends = [
        pl.Series(pl.Series(address).hash().to_numpy() + (port * has_ports).astype(np.uint64)).hash().to_numpy()
        for address, port in ((src, src_port), (dst, dst_port))
    ]
    return np.asarray(ends[0] + ends[1] + _PROTOCOL_KEYS[protocol])


def _read(path: Path) -> tuple[pl.DataFrame, list[str]]:
    table = with_plain_names(read_cells(path))
    if missing := [name for name in COLUMNS if name.lower().replace(" ", "_") not in table.columns]:
        raise OddflowError(f"{path} has no column {missing[0]!r}; ground truth needs {', '.join(COLUMNS)}")
    cells = Cells(table, str(path))
    protocol = cells.protocol("protocol")
    start, last = (cells.required(cells.time(name)) // 1000 for name in ("start_time", "last_time"))
    cells.reject(last < start, lambda _: "it ends before it starts")
    has_ports = protocol.is_in([TCP, UDP])
    ports = {
        key: cells.required(cells.count_of(cells.text(name).set(~has_ports, "0"), 0xFFFF))
        for key, name in (("src_port", "source_port"), ("dst_port", "destination_port"))
    }
    rows = pl.DataFrame(
        {
            "start": start.cast(pl.Int64),
            "last": last.cast(pl.Int64),
            "protocol": protocol,
            "category": cells.text("attack_category").fill_null("attack"),
            **ports,
            **cells.endpoints(cells.text("source_ip"), cells.text("destination_ip")),
        }
    ).filter(~cells.faulty)
    if not cells.first_fault:
        return rows, []
    fault, unreadable = (
        f"row {cells.first_fault[0] + 1:,} is unreadable: {cells.first_fault[1]}",
        len(table) - len(rows),
    )
    if unreadable > MOST_UNREADABLE * len(table):
        raise OddflowError(f"{path}: {fault}")
    return rows, [f"{unreadable:,} of the {len(table):,} rows of {path} were left out; {fault}."]
