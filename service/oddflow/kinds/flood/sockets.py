"""SYNs from one port, which a log sums up in one record. To the forest that is a download's acknowledgements."""

from collections.abc import Callable

import numpy as np

from oddflow.common import flows
from oddflow.common.alerts import Finding, Measure, Severity
from oddflow.common.batch import FlowBatch
from oddflow.kinds.detecting import Detector, duration, row_finding
from oddflow.kinds.flood import KIND
from oddflow.kinds.marking import parties
from oddflow.kinds.tracking import bounded

ONLY_OPENED = flows.LOGGED_FLOW | flows.OPENED
TELLING_BITS = ONLY_OPENED | flows.ESTABLISHED | flows.HALF_SEEN | flows.SERVER_SPOKE


class LoggedSockets(Detector):
    def __init__(
        self, least_packets: float, least_rate: float, severity_of: Callable[[float, float], Severity]
    ) -> None:
        self._least_packets, self._least_rate, self._severity_of = least_packets, least_rate, severity_of

    def examine(self, batch: FlowBatch) -> list[Finding]:
        places = np.flatnonzero(batch.rows["up_packets"] >= self._least_packets)
        if not len(places):
            return []
        rows = batch.rows.take(places)
        is_flood = (rows["state"] & TELLING_BITS == ONLY_OPENED) & (rows["sampling"] == 0)
        is_flood &= rows["up_bytes"] % rows["up_packets"] == 0  # a client's SYN is larger than its acknowledgements
        is_flood &= 1000 * rows["up_packets"] >= self._least_rate * (rows["last"] - rows["first"])
        if len(batch.shares):
            is_flood &= batch.shares["side"][places] & flows.DESTINATION_SIDE != 0
        return [self._finding(batch, place) for place in bounded(batch, places[is_flood], places[is_flood]).tolist()]

    def _finding(self, batch: FlowBatch, place: int) -> Finding:
        row = batch.rows[place]
        packets, seconds = int(row["up_packets"]), max(int(row["last"] - row["first"]) / 1000, 1)
        ends = parties(row, is_turned=False)
        return row_finding(
            batch,
            place,
            kind=KIND.name,
            severity=self._severity_of(packets / seconds, int(row["up_bytes"]) / seconds),
            summary=f"{ends['dst']} was flooded with {packets:,} SYNs from {ends['src']} in {duration(seconds)}.",
            measures=[Measure("bare_packets", "packets outside any conversation", packets, None)],
            scores={},
            weight=packets,
        )
