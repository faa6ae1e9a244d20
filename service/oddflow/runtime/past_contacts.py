"""Finds contacts with listed parties among stored flows, by giving those to the detector that judges live ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from oddflow.common.alerts import Finding
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import APPLICATION, ROW, TICK_MS
from oddflow.common.tables import Table, conformed
from oddflow.console.history import tables
from oddflow.console.history.filters import Filter
from oddflow.console.history.folder import File, Folder, settled
from oddflow.console.history.search import Search, in_groups
from oddflow.kinds.indicator.detector import Contacts
from oddflow.kinds.indicator.listing import Listing

COLUMNS = list(dict.fromkeys([*tables.KEY, *tables.LINKED_BY, "last_seen", "state", "server_name"]))
PAIR = [*tables.HALVES, "server_name"]
MOST_OF_A_PAIR = 50  # the first and the last flows of two parties, so that a busy pair takes no other's room
MOST_FLOWS = 200_000  # of one search; the newest count
ROWS_AT_ONCE = 1 << 17


def past_contacts(history: Path, lists: Sequence[Listing], since: int | None) -> list[Finding]:
    flows = settled(lambda: _listed_flows(history, lists, since)).sort("first_seen", *PAIR, "src_port")
    names = np.zeros(len(flows), APPLICATION)
    names["row"], names["server_name"] = np.arange(len(flows)), _as_bytes(flows["server_name"])
    detector = Contacts()
    detector.consult(lambda: lists)
    findings = detector.examine(FlowBatch(0, _as_rows(flows), {"applications": names}))
    return [replace(each, summary=f"Found in the history: {each.summary}") for each in findings]


def _listed_flows(history: Path, lists: Sequence[Listing], since: int | None) -> pl.DataFrame:
    def files(table: str) -> list[File]:
        return sorted((each for each in Folder(history).files(table) if each.overlaps(since, None)), key=_newest_first)

    further, found = _further_names(files("names"), lists), tables.read("flows", []).select(COLUMNS).collect()
    for frame in Search(history, Filter()).frames(COLUMNS, files=files("flows")):
        is_listed = frame["server_name"].is_in(_listed(frame["server_name"], lists).implode()).fill_null(False)
        parts = [found, frame.filter(is_listed), *_by_address(frame, lists)]
        if len(further):
            named = frame.with_columns(tables.LINK).join(further, on="flow")
            parts.append(named.with_columns(server_name="name").select(COLUMNS))
        rank, count = pl.int_range(pl.len()).over(PAIR), pl.len().over(PAIR)
        found = pl.concat(parts).unique().sort("first_seen", "src_port")
        found = found.filter((rank < MOST_OF_A_PAIR) | (rank >= count - MOST_OF_A_PAIR))
        if len(found) >= MOST_FLOWS:
            break
    return found.tail(MOST_FLOWS)


def _newest_first(file: File) -> int:
    return -file.last


def _further_names(files: Sequence[File], lists: Sequence[Listing]) -> pl.DataFrame:
    """The later questions and requests of flows."""
    found = tables.read("names", []).select("flow", "name").collect()
    for group in in_groups(files if any(each.has_names for each in lists) else []):
        names = tables.read("names", group).select("flow", "name").collect()
        found = pl.concat([found, names.filter(pl.col("name").is_in(_listed(names["name"], lists).implode()))])
        found = found.unique(maintain_order=True).head(MOST_FLOWS)
    return found


def _listed(names: pl.Series, lists: Sequence[Listing]) -> pl.Series:
    names = names.drop_nulls().unique()
    letters = _as_bytes(names)
    return names.gather(np.concatenate([each.names(letters)["place"] for each in lists]))


def _by_address(frame: pl.DataFrame, lists: Sequence[Listing]) -> Iterator[pl.DataFrame]:
    for part in frame.iter_slices(ROWS_AT_ONCE):
        rows = _as_rows(part)
        yield part[np.concatenate([each.parties(rows)["place"] for each in lists])]


def _as_rows(flows: pl.DataFrame) -> Table:
    rows = conformed(tables.to_flows(flows), ROW)
    rows["first"], rows["tick"] = rows["start"], (rows["start"] // TICK_MS + 1) * TICK_MS
    return rows


def _as_bytes(names: pl.Series) -> Table:
    return np.array(names.fill_null("").cast(pl.Binary).to_list(), APPLICATION["server_name"])
