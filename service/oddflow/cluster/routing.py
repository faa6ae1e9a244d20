"""Which partitions get a row: that of its source, and that of its destination."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from oddflow.common import flows
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import DESTINATION_SIDE, HISTORY_SIDE, SOURCE_SIDE, whole_shares
from oddflow.common.hashing import mix, mix_address
from oddflow.common.ports import is_mail
from oddflow.common.scopes import Scope
from oddflow.common.tables import Record, Table
from oddflow.kinds.loading import signals_needed
from oddflow.windows.keys import source_key
from oddflow.windows.scopes import SOURCE
from oddflow.windows.summary import is_backwards, write_keys
from oddflow_detectors.compiled import helper, lean_kernel

LONE_PACKETS = 4  # a row with no conversation and at most this many packets is lone, as a spoofed flood's are
MOST_LONE_ROWS = 1024  # that a sensor sends for one destination in one tick, so that no flood swamps a partition


def route(batch: FlowBatch, partitions: int) -> Iterator[FlowBatch]:
    """One batch for each partition, empty or not."""
    keys = np.empty((len(batch.rows), len(Scope)), np.uint64)
    is_counted = np.empty(len(batch.rows), bool)
    _write_all_keys(batch.rows, keys, is_counted)
    sides = [_for_no_side(batch, partitions)]
    for side, scope, wanted in (
        (SOURCE_SIDE, Scope.source, tuple(batch.tables.keys() - _site_wide_tables())),
        (DESTINATION_SIDE, Scope.destination, _tables_for_destinations()),
    ):
        shares = whole_shares(len(batch.rows))
        shares["side"] = side * (keys[:, scope] != 0)
        if side == DESTINATION_SIDE:
            _thin_floods(batch.rows, keys[:, scope], shares)
        else:
            shares["side"][~is_counted] = HISTORY_SIDE * (batch.rows["protocol"][~is_counted] != flows.ARP)
        places, edges = _by_owner(np.flatnonzero(shares["side"]), _owners(keys[:, scope], partitions), partitions)
        tables = {name: table for name, table in batch.tables.items() if name in wanted and len(table)}
        sides.append((replace(batch, tables=tables | {"shares": shares}).select(places), edges))
    for number in range(partitions):
        yield FlowBatch.joined([side.cut(*edges[number : number + 2]) for side, edges in sides], batch.until)


def _for_no_side(batch: FlowBatch, partitions: int) -> tuple[FlowBatch, list[int]]:
    """Site-wide signals go to the first partition, and the mail that a host receives joins what it sends."""
    rows, tables = batch.rows, {name: batch.tables[name] for name in _site_wide_tables() if name in batch.tables}
    owners, mail = np.full(len(rows), -1, np.int16), np.flatnonzero(is_mail(rows))
    mail = mail[rows["state"][mail] & flows.CONVERSED != 0]
    turned, keys = rows.take(mail), np.empty((len(mail), len(Scope)), np.uint64)
    turned["src_high"], turned["src_low"] = turned["dst_high"], turned["dst_low"]
    _write_all_keys(turned, keys, np.empty(len(mail), bool))
    owners[mail] = _owners(keys[:, Scope.source], partitions)
    for table in tables.values():
        owners[table["row"]] = 0
    places, edges = _by_owner(np.flatnonzero(owners >= 0), owners, partitions)
    return replace(batch, tables=tables | {"shares": whole_shares(len(rows))}).select(places), edges


def _owners(keys: Table, partitions: int) -> Table:
    return ((keys >> np.uint64(40)) % np.uint64(partitions)).astype(np.int16)  # tables use the low bits


def _by_owner(places: Table, owners: Table, partitions: int) -> tuple[Table, list[int]]:
    """The places in their owners' order, and where each owner's begin."""
    places = places[np.argsort(owners[places], kind="stable")]
    return places, np.searchsorted(owners[places], np.arange(partitions + 1)).tolist()


@cache
def _site_wide_tables() -> tuple[str, ...]:
    return tuple(each.name for each in signals_needed() if each.is_site_wide)


@cache
def _tables_for_destinations() -> tuple[str, ...]:
    """A signal goes to the destination's partition only if the destination's window counts it."""
    counted = (each.name for each in signals_needed() if any(Scope.destination in n.scopes for n in each.counts))
    return "totals", "applications", "tagged", *counted


def _thin_floods(rows: Table, victims: Table, shares: Table) -> None:
    """Of a victim's lone flows in a tick, keep a sample whose weights stand for them all."""
    has_no_conversation = rows["state"] & (flows.ESTABLISHED | flows.CONVERSED) == 0
    lone = np.flatnonzero(
        has_no_conversation & (victims != 0) & (rows["up_packets"] + rows["down_packets"] <= LONE_PACKETS)
    )
    groups = victims[lone] + rows["tick"][lone].astype(np.uint64)
    order = np.argsort(groups)
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for start, size in zip(starts[sizes > MOST_LONE_ROWS], sizes[sizes > MOST_LONE_ROWS], strict=True):
        places = lone[order[start : start + size]]
        identities = np.empty((3, size), np.uint64)
        _identify(rows, places, identities)
        # By the flows' hashes, so that two sensors that see one flood keep the same flows.
        kept = np.argpartition(identities[0], MOST_LONE_ROWS)[:MOST_LONE_ROWS]
        peers, ports = (_distinct(each) / _distinct(each[kept]) for each in identities[1:])
        shares["side"][places] = 0
        sample = {"side": DESTINATION_SIDE, "weight": size / MOST_LONE_ROWS, "peers": peers, "ports": ports}
        for name, value in sample.items():
            shares[name][places[kept]] = value


def _distinct(values: Table) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))


@helper
def flow_hash(row: Record) -> Any:
    ends = mix_address(mix_address(row["protocol"], row["src_high"], row["src_low"]), row["dst_high"], row["dst_low"])
    return mix(ends, np.int64(row["src_port"]) << 16 | np.int64(row["dst_port"]))


@lean_kernel
def _write_all_keys(rows: Table, keys: Table, is_counted: Table) -> None:
    for index in range(len(rows)):
        write_keys(rows[index], keys[index])
        is_counted[index] = keys[index, SOURCE] != 0
        # By the whole address, since a sensor does not know which /64 is the site's.
        keys[index, SOURCE] = source_key(rows[index]["src_high"], rows[index]["src_low"])


@lean_kernel
def _identify(rows: Table, places: Table, identities: Table) -> None:
    """Each row's flow, and its peer and port as the victim sees them."""
    for at in range(len(places)):
        row = rows[places[at]]
        identities[0, at] = flow_hash(row)
        if is_backwards(row):
            identities[1, at], identities[2, at] = mix_address(0, row["dst_high"], row["dst_low"]), row["src_port"]
        else:
            identities[1, at], identities[2, at] = mix_address(0, row["src_high"], row["src_low"]), row["dst_port"]
