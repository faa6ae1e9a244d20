"""Words the gravest match of each host in each second. It is always `low`, so no rule set can page by itself."""

from collections.abc import Iterator

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import LOCAL_CLIENT, LOCAL_SERVER
from oddflow.common.tables import Record
from oddflow.kinds.detecting import Detector, row_finding
from oddflow.kinds.ids_alert import KIND
from oddflow.kinds.tracking import bounded, in_row_order
from oddflow.signals import ids_alerts

SIGNALS = (ids_alerts.SIGNAL,)
GRAVE = 1  # the priority of trojans, exploits and the like. An outsider's lesser matches are the Internet's noise.
QUIET_MS = 3_600_000


class Matches(Detector):
    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        if not len(matches := batch.table(ids_alerts.SIGNAL.name, ids_alerts.MATCH)):
            return
        matches = matches.take(in_row_order(batch, matches))
        is_outsiders = batch.rows["state"][matches["row"]] & (LOCAL_CLIENT | LOCAL_SERVER) == LOCAL_SERVER
        matches = matches[~is_outsiders | (matches["priority"] == GRAVE)]
        rows = batch.rows.take(matches["row"])
        # Where a second has too many, local hosts and grave rules go first.
        order = np.lexsort((matches["priority"], rows["state"] & LOCAL_CLIENT == 0, rows["tick"]))
        _, firsts = np.unique(rows[["tick", "src_high", "src_low"]][order], return_index=True)
        matches = matches.take(order[np.sort(firsts)])
        yield from (_finding(batch, match) for match in bounded(batch, matches, matches["row"]))


detector = Matches


def _finding(batch: FlowBatch, match: Record) -> Finding:
    row, priority = batch.rows[match["row"]], int(match["priority"])
    client, server = to_text(row["src_high"], row["src_low"]), to_text(row["dst_high"], row["dst_low"])
    signature = match["signature"].decode(errors="replace")
    return row_finding(
        batch,
        match["row"],
        kind=KIND.name,
        severity="low",
        summary=f'Traffic from {client} to {server} matched Suricata\'s rule {match["rule"]}, "{signature}".',
        measures=[Measure("rule_gravity", "1 over the rule's priority", round(1 / priority, 3), None)],
        scores={"suricata": 1.0},
        weight=round(1 / priority, 3),
        quiet_ms=QUIET_MS,
        is_suspect=priority == GRAVE,
        stands_out=priority == GRAVE and bool(row["state"] & LOCAL_CLIENT),
    )
