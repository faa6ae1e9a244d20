"""The base of a detector that judges a flow's counts by what nDPI said of its channel, perhaps long before."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddflow.common import keyed
from oddflow.common.addresses import to_text
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import SOURCE_SIDE, TCP
from oddflow.common.hashing import mix_address
from oddflow.common.tables import Record, Table
from oddflow.kinds.detecting import Detector
from oddflow_detectors.compiled import lean_kernel

MARKED_CHANNELS = 1 << 15  # the one that was longest out of use gives way
MOST_FINDINGS_A_TICK = 64  # each costs Python's time; the rest get their turn with their next message
MARK = np.dtype([("unused", "u1")])


class MarkingDetector(Detector):
    def __init__(self) -> None:
        self._channels = keyed.new_table(MARKED_CHANNELS, MARK)

    def marked(self, batch: FlowBatch, marks: Table, records: Table) -> Table:
        """For each record, whether its TCP channel had been marked by its tick. `marks` picks from `applications`."""
        marking = batch.applications["row"][marks]
        marking = marking[batch.rows["protocol"][marking] == TCP]
        places = np.concatenate([marking, records["row"]])
        is_marked = np.arange(len(places)) < len(marking)
        if len(places):
            _mark(self._channels, batch.rows, places, np.argsort(batch.rows["tick"][places], kind="stable"), is_marked)
        return is_marked[len(marking) :]

    def snapshot(self) -> dict[str, Table]:
        return keyed.saved(self._channels)

    def restore(self, saved: Mapping[str, Table]) -> None:
        keyed.restore(self._channels, saved)


def to_report(batch: FlowBatch, records: Table, is_found: Table) -> list[int]:
    """The places of the records to word. In a cluster, a row is judged in its source's partition."""
    if len(batch.shares):
        is_found = is_found & (batch.shares["side"][records["row"]] == SOURCE_SIDE)
    places = np.flatnonzero(is_found)
    ticks = batch.rows["tick"][records["row"][places]]
    kept: list[int] = places[np.arange(len(places)) - np.searchsorted(ticks, ticks) < MOST_FINDINGS_A_TICK].tolist()
    return kept


def parties(row: Record, is_turned: bool) -> dict[str, Any]:
    """A finding's fields for the row's whole flow. If it is turned, its server is truly the client."""
    client, server = ("dst", "src") if is_turned else ("src", "dst")
    return {
        "src": to_text(row[f"{client}_high"], row[f"{client}_low"]),
        "dst": to_text(row[f"{server}_high"], row[f"{server}_low"]),
        "dst_port": int(row[f"{server}_port"]),
        "first": int(row["start"]),
    }


@lean_kernel
def _mark(channels: keyed.Keyed, rows: Table, places: Table, order: Table, is_marked: Table) -> None:
    for at in order:
        row = rows[places[at]]
        key = mix_address(
            mix_address(row["dst_port"], row["src_high"], row["src_low"]), row["dst_high"], row["dst_low"]
        )
        place = keyed.claim(channels, key) if is_marked[at] else keyed.find(channels, key)
        if place != keyed.NONE:
            is_marked[at], channels.worths[place] = True, row["tick"]
