"""From batches to the rows of the stored tables. A batch costs only compiled loops, and frames are made of many."""

from collections import defaultdict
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
        self._marks = 0

    def recall(self, stored: pl.DataFrame) -> None:
        """What stored flows say of their channels, which a meter that runs on will not say again."""
        self._naming.remember(self._to_flows(stored))

    def take(self, batch: FlowBatch) -> Table:
        """Gives the place of each row's flow, which it keeps until the next `sweep`."""
        before = self._open.flows.nbytes
        places, seconds = self._open.add(batch.rows)
        flows = self._open.flows
        self._seconds.append(seconds)
        self.held_bytes += flows.nbytes - before + seconds.nbytes
        for rows, names in self._naming.name_servers(batch, flows, places):
            self._hold("names", names.view(NAME), batch.rows, rows, places)
        if len(batch.applications):
            self._naming.name_applications(batch.applications, flows, places)
        signals = {name: batch.tables[name] for name in ("tls", "http") if name in batch.tables}
        # A log's are on rows that are no flows. Its flows have their names from the input.
        signals = {name: own[~are_carriers(batch.rows["state"][own["row"]])] for name, own in signals.items()}
        for table, records in (signals | {"dns": self._naming.look_up(batch, flows, places)}).items():
            self._hold(table, records, batch.rows, records["row"], places)
        return places

    def give_up(self, silent_since: int) -> None:
        """On flows whose end never came, as when their sensor died."""
        self._open.give_up(silent_since)

    def flows(self, places: Table) -> pl.DataFrame:
        flows = self._marked().take(places)
        self._naming.complete(flows)
        return self._frame(flows, tables.SCHEMAS["flows"].names())

    def harvest(self) -> tuple[list[Part], pl.DataFrame]:
        """All that is complete, and the flows that are still open."""
        flows = self._open.flows
        order = tables.stored_order(flows["src_low"], flows["dst_low"])
        # A cluster's second sensor can report the end of a flow whose packets all counted as the first's.
        is_logged = flows["state"] & LOGGED_FLOW == LOGGED_FLOW
        order = order[((flows["up_packets"] + flows["down_packets"] > 0) | is_logged)[order]]
        is_over, is_surplus = flows["is_over"].copy(), flows["is_surplus"].copy()
        parts = [
            Part("flows", kind, self.flows(order[(is_over & (is_surplus == kind))[order]])) for kind in (False, True)
        ]
        still_open = self.flows(order[~is_over[order]])
        if self._seconds:
            seconds = chained(self._seconds)
            seconds = seconds.take(tables.grouped(seconds["place"]))
            frame = self._frame(seconds, ["time", *tables.SECOND_COUNTS]).with_columns(self._links(seconds["place"]))
            parts += _apart("seconds", frame, is_surplus[seconds["place"]])
        parts += [part for table in self._details for part in _apart(table, *self.details(table))]
        self.sweep()
        return [part for part in parts if len(part.frame)], still_open

    def details(self, table: str) -> tuple[pl.DataFrame, Table]:
        """The rows that are held for a table, and which of them are a flood's surplus."""
        if table not in self._details:
            return tables.SCHEMAS[table].to_frame(), np.zeros(0, bool)
        details, records = (chained(each) for each in zip(*self._details[table], strict=True))
        wanted = tables.SCHEMAS[table].names()
        of_flows = [name for name in wanted if name in ("src", "dst", "src_port", "dst_port")]
        frame = self._frame(records, [name for name in wanted if name not in ("flow", "time", *of_flows)])
        ends = (
            self._frame(self._open.flows.take(details["place"]), of_flows)
            if of_flows
            else [self._links(details["place"])]
        )
        if table == "dns":
            frame = frame.with_columns(pl.when(pl.col("address") != "::").then("address"))
        return frame.hstack(ends).with_columns(time=columns.times(details["time"].copy())), details["is_surplus"]

    def sweep(self) -> None:
        """Let go of all but the open flows."""
        self._marked()
        self._open.sweep()
        self._marks = len(self._open.flows)
        self._naming.forget_unused(self._open.flows)
        self._seconds, self._details, self.held_bytes = [], defaultdict(list), 0

    def _hold(self, table: str, records: Table, rows: Table, at: Table, places: Table) -> None:
        if len(records):
            details = np.empty(len(records), DETAIL)
            details["place"], details["time"] = places[at], rows["first"][at]
            fairness.mark_records(self._open.flows, details)
            self._details[table].append((details, records))
            self.held_bytes += details.nbytes + records.nbytes

    def _links(self, places: Table) -> pl.Series:
        return self._frame(self._marked(), tables.LINKED_BY).select(tables.LINK).to_series().gather(places)

    def _marked(self) -> Table:
        """The flows, each with the first byte of its Community ID."""
        flows = self._open.flows
        flows["community_prefix"][self._marks :] = digests(flows[self._marks :])[:, 0] >> 24
        self._marks = len(flows)
        return flows

    def _frame(self, records: Table, names: list[str]) -> pl.DataFrame:
        def column(name: str) -> pl.Series:
            if name in ("src", "dst", "address"):
                return columns.addresses(records[f"{name}_high"], records[f"{name}_low"])
            values = records[tables.SOURCES.get(name, name)]
            if values.dtype.kind == "S":
                return columns.texts(records, name)
            if name in (*TEXTS, "name"):
                return self._naming.vocabulary.texts(values.copy())
            return columns.times(values.copy()) if name in (*tables.SOURCES, "time") else pl.Series(values.copy())

        return pl.DataFrame({name: column(name) for name in names})

    def _to_flows(self, frame: pl.DataFrame) -> Table:
        flows = tables.to_flows(frame)
        for name in set(TEXTS) & set(frame.columns):
            flows[name] = self._naming.vocabulary.numbers(
                frame[name].fill_null("").cast(pl.Binary).to_numpy().astype("S")
            )
        return flows


def _apart(table: str, frame: pl.DataFrame, is_surplus: Table) -> list[Part]:
    frame, mask = frame.select(tables.SCHEMAS[table].names()), pl.Series(is_surplus.copy())
    if not is_surplus.any():
        return [Part(table, False, frame)]
    return [Part(table, False, frame.filter(~mask)), Part(table, True, frame.filter(mask))]
