"""Words a flood that shows in sampled flows by its shape."""

from collections.abc import Callable

import numpy as np

from oddflow.common import flows
from oddflow.common.alerts import Finding, Measure, Severity
from oddflow.common.batch import FlowBatch
from oddflow.common.tables import Record
from oddflow.kinds.detecting import duration, row_finding
from oddflow.kinds.flood import KIND, samples
from oddflow.kinds.flood.samples import ALIKE, MIXED, REFLECTED, SYNS, TALLY
from oddflow.kinds.marking import parties
from oddflow.kinds.tracking import Tracker, bounded
from oddflow.windows.columns import FACTS

WORDS = {SYNS: "SYNs", REFLECTED: "UDP reflected replies", ALIKE: "TCP packets of one size"}


class Sampled(Tracker):
    loss = "floods in sampled flows"
    needed_ms = (("hosts", -samples.HELD_MS * samples.FEW_SAMPLES // 2),)

    def __init__(self, severity_of: Callable[[float, float], Severity]) -> None:
        super().__init__(samples.new_tables())
        self._severity_of = severity_of

    def examine(self, batch: FlowBatch) -> list[Finding]:
        if not (sampled := np.count_nonzero(batch.rows["sampling"])):
            return []
        shares = batch.shares
        if not len(shares):
            shares = flows.whole_shares(1)
            shares["side"] = flows.SOURCE_SIDE | flows.DESTINATION_SIDE
        verdicts = np.zeros(2 * sampled, TALLY)  # a row has two ends
        verdicts = verdicts[: samples.follow(self.tables, batch.rows, shares, verdicts)]
        return [self._finding(batch, verdict) for verdict in bounded(batch, verdicts, verdicts["row"])]

    def _finding(self, batch: FlowBatch, verdict: Record) -> Finding:
        said = {name: verdict[name].item() for name in TALLY.names or ()}
        ends = parties(batch.rows[said["row"]], is_turned=bool(said["is_to_client"]))
        ends |= {"first": said["first"], "dst_port": said["port"] if said["port"] > 0 else None}
        ends |= {"src": None} if said["sender"] == MIXED else {}
        packets, seconds = said["packets"], max((said["last"] - said["first"]) / 1000, 1)
        return row_finding(
            batch,
            said["row"],
            kind=KIND.name,
            severity=self._severity_of(packets / seconds, said["bytes"] / seconds),
            last=said["last"],
            scores={"samples": round(said["telling"] / said["samples"], 3)},
            measures=[
                Measure("bare_estimate", FACTS["bare_estimate"], packets, None),
                Measure("bare_rate", "packets a second outside any conversation", round(packets / seconds, 3), None),
            ],
            summary=f"{ends['dst']} was flooded with {packets:,} {WORDS[said['shape']]} from "
            f"{ends['src'] or 'several sources'} in {duration(seconds)}, going by {said['telling']:,} samples.",
            weight=packets,
            **ends,
        )
