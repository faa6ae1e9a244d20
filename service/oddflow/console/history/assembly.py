"""From batches to the rows of the stored tables. A batch costs only compiled loops, and frames are made of many."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.community import digests
from oddflow.common.conversation import are_carriers
from oddflow.common.flows import LOGGED_FLOW
from oddflow.common.tables import Table, chained
from oddflow.console.history import columns, fairness, tables
from oddflow.console.history.naming import Naming
from oddflow.console.history.open_flows import TEXTS, OpenFlows

DETAIL = np.dtype([("place", "i8"), ("time", "i8"), ("is_surplus", "?")], align=True)
NAME = np.dtype([("name", "u4")])
ENDS = ("src", "dst", "src_port", "dst_port")
PART_FLOWS = 100_000  # at most in one frame, which takes 250 bytes for each
BLOCK_ROWS = 1 << 12  # few enough to stay in the processor's cache while their columns are copied out
Amend = Callable[[Table], None] | None


class Part(NamedTuple):
    table: str
    is_surplus: bool
    frame: pl.DataFrame


class Assembly:
    def __init__(self, still_open: pl.DataFrame | None = None) -> None:
        self._naming = Naming()
        self._open = OpenFlows(self._to_flows(tables.SCHEMAS["flows"].to_frame() if still_open is None else still_open))
        self._seconds: list[Table] = []
        self._details: dict[str, list[tuple[Table, Table]]] = defaultdict(list)  # DETAILs with their records, by table
        self.held_bytes = 0  # since the last sweep

    def recall(self, stored: pl.DataFrame) -> None:
        """What stored flows say of their channels, which a meter that runs on will not say again."""
        self._naming.remember(self._to_flows(stored))

    def take(self, batch: FlowBatch) -> Table:
        """Gives the place of each row's flow, which it keeps until the next `sweep`."""
        known = len(self._open.flows)
        places, seconds = self._open.add(batch.rows)
        flows = self._open.flows
        flows["community_prefix"][known:] = digests(flows[known:])[:, 0] >> 24
        self._seconds.append(chained([seconds]))  # or else the room for every row would be kept
        self.held_bytes += flows[known:].nbytes + seconds.nbytes
        for rows, names in self._naming.name_servers(batch, flows, places):
            self._hold("names", names.view(NAME), batch.rows, rows, places)
        if len(batch.applications):
            self._naming.name_applications(batch.applications, flows, places)
        signals = {name: batch.tables[name] for name in ("tls", "http") if name in batch.tables}
        # A log's are on rows that are no flows. Its flows have their names from the input.
        for name, own in signals.items():
            signals[name] = own.take(np.flatnonzero(~are_carriers(batch.rows["state"][own["row"]])))
        for table, records in (signals | {"dns": self._naming.look_up(batch, flows, places)}).items():
            self._hold(table, records, batch.rows, records["row"], places)
        return places

    def give_up(self, silent_since: int) -> None:
        """On flows whose end never came, as when their sensor died."""
        self._open.give_up(silent_since)

    def flows(self, places: Table) -> pl.DataFrame:
        return self._frame(self._open.flows, places, tables.SCHEMAS["flows"].names(), self._naming.complete)

    def complete(self) -> Iterator[Part]:
        """All that the next `sweep` lets go of, a frame at a time."""
        flows = self._open.flows
        for is_surplus, places in _apart(self._stored(is_over=True), flows["is_surplus"]):
            yield from (Part("flows", is_surplus, self.flows(each)) for each in _in_parts(places))
        if self._seconds:
            self._seconds = [seconds := chained(self._seconds)]
            owners = seconds["place"].copy()
            for is_surplus, places in _apart(tables.grouped(owners), flows["is_surplus"].copy()[owners]):
                frame = self._frame(seconds, places, ["time", *tables.SECOND_COUNTS])
                yield Part("seconds", is_surplus, frame.insert_column(0, self._links(owners[places])))
        for table in self._details:
            yield from self.details(table)

    def still_open(self) -> Iterator[pl.DataFrame]:
        """At least one frame."""
        return map(self.flows, _in_parts(self._stored(is_over=False)))

    def details(self, table: str) -> Iterator[Part]:
        """The rows that are held for a table."""
        if table not in self._details:
            return
        details, records = (chained(each) for each in zip(*self._details[table], strict=True))
        self._details[table] = [(details, records)]
        wanted = tables.SCHEMAS[table].names()
        for is_surplus, places in _apart(np.arange(len(details)), details["is_surplus"]):
            frame = self._frame(records, places, [name for name in wanted if name not in ("flow", "time", *ENDS)])
            owners, ends = details["place"][places], [name for name in wanted if name in ENDS]
            frame = frame.hstack(self._frame(self._open.flows, owners, ends) if ends else [self._links(owners)])
            frame = frame.hstack(self._frame(details, places, ["time"]))
            if table == "dns":
                frame = frame.with_columns(pl.when(pl.col("address") != "::").then("address"))
            yield Part(table, is_surplus, frame[wanted])

    def sweep(self) -> int:
        """Let go of all but the open flows. Gives the number of flows that went."""
        before = len(self._open.flows)
        self._open.sweep()
        self._naming.forget_unused(self._open.flows)
        self._seconds, self._details, self.held_bytes = [], defaultdict(list), 0
        return before - len(self._open.flows)

    def _stored(self, is_over: bool) -> Table:
        """The places of the ended or of the open flows, in the order in which they are stored."""
        places = np.flatnonzero(self._open.flows["is_over"] == is_over)
        flows = _columns(self._open.flows, places, ["src_low", "dst_low", "up_packets", "down_packets", "state"])
        # A cluster's second sensor can report the end of a flow whose packets all counted as the first's.
        is_stored = (flows["up_packets"] + flows["down_packets"] > 0) | (flows["state"] & LOGGED_FLOW == LOGGED_FLOW)
        order = tables.stored_order(flows["src_low"], flows["dst_low"])
        stored: Table = places[order[is_stored[order]]]
        return stored

    def _hold(self, table: str, records: Table, rows: Table, at: Table, places: Table) -> None:
        if len(records):
            details = np.empty(len(records), DETAIL)
            details["place"], details["time"] = places[at], rows["first"][at]
            fairness.mark_records(self._open.flows, details)
            self._details[table].append((details, records))
            self.held_bytes += details.nbytes + records.nbytes

    def _links(self, places: Table) -> pl.Series:
        return self._frame(self._open.flows, places, tables.LINKED_BY).select(tables.LINK).to_series()

    def _frame(self, records: Table, places: Table, names: Sequence[str], amend: Amend = None) -> pl.DataFrame:
        fields = {
            name: (f"{name}_high", f"{name}_low")
            if name in ("src", "dst", "address")
            else (tables.SOURCES.get(name, name),)
            for name in names
        }
        found = _columns(records, places, [field for each in fields.values() for field in each], amend)

        def column(name: str, values: Table, low: Table | None = None) -> pl.Series:
            if low is not None:
                return columns.addresses(values, low)
            if values.dtype.kind == "S":
                return columns.texts(values)
            if name in (*TEXTS, "name"):
                return self._naming.vocabulary.texts(values)
            return columns.times(values) if name in (*tables.SOURCES, "time") else pl.Series(values)

        return pl.DataFrame({name: column(name, *(found[field] for field in fields[name])) for name in names})

    def _to_flows(self, frame: pl.DataFrame) -> Table:
        flows = tables.to_flows(frame)
        for name in set(TEXTS) & set(frame.columns):
            flows[name] = self._naming.vocabulary.numbers(
                frame[name].fill_null("").cast(pl.Binary).to_numpy().astype("S")
            )
        return flows


def _columns(records: Table, places: Table, names: Sequence[str], amend: Amend = None) -> dict[str, Table]:
    """Of the records at these places. `amend` changes a copy of them first."""
    found = {name: np.empty(len(places), records.dtype[name]) for name in names}
    for start in range(0, len(places), BLOCK_ROWS):
        block = records.take(places[start : start + BLOCK_ROWS])
        if amend:
            amend(block)
        for name, column in found.items():
            column[start : start + BLOCK_ROWS] = block[name]
    return found


def _apart(places: Table, is_surplus: Table) -> list[tuple[bool, Table]]:
    """The ordinary ones and a flood's surplus, where there are any."""
    marks = is_surplus.copy()[places]
    return [(kind, chosen) for kind in (False, True) if len(chosen := places[marks == kind])]


def _in_parts(places: Table) -> list[Table]:
    return np.array_split(places, max(len(places) - 1, 0) // PART_FLOWS + 1)
