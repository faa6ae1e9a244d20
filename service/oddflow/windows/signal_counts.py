"""Turns the signals' records into counts: added to their rows' own, and for the domain scope kept apart."""

from typing import NamedTuple

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import DETAILED, LOGGED_FLOW
from oddflow.common.hashing import mix
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.signals.contract import Signal
from oddflow.windows import keys
from oddflow.windows.layout import Layout
from oddflow.windows.scopes import LONG, PANES_MS, SOURCE
from oddflow.windows.state import NAME_SIZE, NONE
from oddflow_detectors.compiled import lean_kernel

DESKTOP_NAMES = (b"RDP", b"RFB", b"VNC")
RECORDS_AHEAD = 8  # whose sightings are fetched from memory meanwhile


class DomainRecords(NamedTuple):
    """In tick order."""

    rows: Table
    hashes: Table
    names: Table
    counts: Table


def signalled_rows(layout: Layout, batch: FlowBatch) -> Table:
    """Which rows have a record that counts in the fan-out scope."""
    is_signalled = np.zeros(len(batch.rows), bool)
    for signal in layout.signals:
        if any(Scope.fan_out in count.scopes for count in signal.counts):
            is_signalled[batch.table(signal.name, signal.table)["row"]] = True
    return is_signalled


def count_named_desktops(layout: Layout, batch: FlowBatch, row_counts: Table) -> None:
    """What a log calls RDP or VNC is so on any port, as first bytes would tell."""
    is_logged = batch.rows["state"] & LOGGED_FLOW == LOGGED_FLOW
    if "desktop_sessions" in layout.features and is_logged.any():
        sessions = row_counts[:, layout.place("desktop_sessions")]
        named = batch.applications["row"][np.isin(batch.applications["application"], DESKTOP_NAMES)]
        sessions[is_logged] = 0
        sessions[named[is_logged[named]]] = 1


def count_signals(
    layout: Layout, batch: FlowBatch, row_keys: Table, row_counts: Table, seen_items: dict[str, Table]
) -> DomainRecords:
    parts = [(np.zeros(0, np.int64), np.zeros(0, np.uint64), np.zeros(0, f"S{NAME_SIZE}"), row_counts[:0])]
    detailed = batch.table("detailed", DETAILED)["row"]
    for signal in layout.signals:
        if signal.is_in_logs and len(detailed):  # its records count on rows of their own
            row_counts[detailed[:, None], [layout.place(count.name) for count in signal.counts]] = 0
        records = batch.table(signal.name, signal.table)
        if not (signal.counts and len(records)):
            continue
        rows, amounts = np.ascontiguousarray(records["row"]), _amounts(signal, records, batch)
        if signal.item:
            only_new = np.array([count.only_new for count in signal.counts])
            items = records[signal.item].astype(np.uint64)
            _drop_repeats(seen_items[signal.name], batch.rows, row_keys, rows, items, only_new, amounts)
        places = np.array([layout.place(count.name) for count in signal.counts])
        _add_to(row_counts, rows, places, amounts)
        if signal.in_domain:
            chosen = np.flatnonzero(signal.in_domain(records))
            counts = np.zeros((len(chosen), layout.count_width), np.float32)
            _add_to(counts, np.arange(len(chosen)), places, amounts[chosen])
            parts.append((rows[chosen], records["domain_hash"][chosen], records["zone"][chosen], counts))
    rows, hashes, names, counts = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(batch.rows["tick"][rows], kind="stable") if len(parts) > 2 else slice(None)
    name_bytes = names[order].astype(f"S{NAME_SIZE}").view(np.uint8).reshape(-1, NAME_SIZE)
    return DomainRecords(rows[order], hashes[order], name_bytes, counts[order])


def _amounts(signal: Signal, records: Table, batch: FlowBatch) -> Table:
    given, amounts = signal.amounts(records, batch.rows), np.empty((len(records), len(signal.counts)), np.float32)
    for place, count in enumerate(signal.counts):
        amounts[:, place] = given[count.name] if count.name in given else records[count.name]
    return amounts


@lean_kernel
def _drop_repeats(
    seen: Table, all_rows: Table, row_keys: Table, rows: Table, items: Table, only_new: Table, amounts: Table
) -> None:
    for index in range(len(rows)):
        ahead = min(index + RECORDS_AHEAD, len(rows) - 1)
        keys.prefetch_sighting(seen, mix(row_keys[rows[ahead], SOURCE], items[ahead]))
        client, time = row_keys[rows[index], SOURCE], all_rows[rows[index]]["tick"] - 1
        before = keys.sight(seen, mix(client, items[index]), time) if client else time
        if before != NONE and time - before <= PANES_MS[LONG]:
            for place in range(len(only_new)):
                amounts[index, place] *= not only_new[place]


@lean_kernel
def _add_to(counts: Table, rows: Table, places: Table, amounts: Table) -> None:
    for index in range(len(rows)):
        for column in range(len(places)):
            counts[rows[index], places[column]] += amounts[index, column]
