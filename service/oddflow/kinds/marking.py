"""The base of a detector that judges a flow's counts by what nDPI said of its channel, perhaps long before."""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common import keyed
from oddflow.common.addresses import to_text
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import LOCAL_CLIENT, LOCAL_SERVER, TCP
from oddflow.common.hashing import mix, mix_address
from oddflow.common.tables import Record, Table
from oddflow.kinds.tracking import Tracker, bounded, is_on_source_side, sided
from oddflow_detectors.compiled import lean_kernel

MARKED_CHANNELS = 1 << 16  # the one that was longest out of use gives way
IN_USE_MS = 600_000  # as long as the meter keeps a silent TCP flow
MARK = np.dtype([("unused", "u1")])


class Tables(NamedTuple):
    channels: keyed.Keyed


class MarkingDetector(Tracker):
    needed_ms = (("channels", IN_USE_MS),)

    def __init__(self) -> None:
        super().__init__(Tables(keyed.new_table(MARKED_CHANNELS, MARK)))

    def marked(self, batch: FlowBatch, marks: Table, records: Table) -> Table:
        """For each record, whether its TCP channel had been marked by its tick. `marks` picks from `applications`."""
        marking = batch.applications["row"][marks]
        marking = marking[batch.rows["protocol"][marking] == TCP]
        places = np.concatenate([marking, records["row"]])
        is_marked = np.arange(len(places)) < len(marking)
        if len(places):
            order = np.argsort(batch.rows["tick"][places], kind="stable")
            _mark(self.tables.channels, batch.rows, places, order, is_marked)
        return is_marked[len(marking) :]


def to_report(batch: FlowBatch, records: Table, is_found: Table) -> list[int]:
    """The places of the records to word."""
    places = np.flatnonzero(is_found & is_on_source_side(batch, records["row"]))
    kept: list[int] = bounded(batch, places, records["row"][places]).tolist()
    return kept


def parties(row: Record, is_turned: bool) -> dict[str, Any]:
    """A finding's fields for the row's whole flow. If it is turned, its server is truly the client."""
    client, server = ("dst", "src") if is_turned else ("src", "dst")
    local_client, local_server = (LOCAL_SERVER, LOCAL_CLIENT) if is_turned else (LOCAL_CLIENT, LOCAL_SERVER)
    return {
        "src": to_text(row[f"{client}_high"], row[f"{client}_low"]),
        "dst": to_text(row[f"{server}_high"], row[f"{server}_low"]),
        "dst_port": int(row[f"{server}_port"]),
        "first": int(row["start"]),
        "from_outside": not row["state"] & local_client,
        "to_local": bool(row["state"] & local_server),
    }


@lean_kernel
def _mark(channels: keyed.Keyed, rows: Table, places: Table, order: Table, is_marked: Table) -> None:
    for at in order:
        row = rows[places[at]]
        client = mix_address(0, row["src_high"], row["src_low"])
        key = sided(
            mix(mix_address(client, row["dst_high"], row["dst_low"]), row["dst_port"]), row["state"] & LOCAL_CLIENT
        )
        place = keyed.claim(channels, key) if is_marked[at] else keyed.find(channels, key)
        if place != keyed.NONE:
            is_marked[at], channels.worths[place] = True, row["tick"]
