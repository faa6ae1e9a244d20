"""What is said of a MAC that forges claims."""

from collections.abc import Iterator

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.tables import Record
from oddflow.kinds.arp_spoofing import KIND, claims
from oddflow.kinds.detecting import Detector, duration, row_finding
from oddflow.kinds.tracking import Tracker, bounded, in_time_order
from oddflow.signals import arp

SIGNALS = (arp.SIGNAL,)
WAYS = {claims.REPLY: "ARP replies that nobody asked for", claims.REQUEST: "ARP requests"}


class ArpSpoofing(Tracker):
    loss = "ARP spoofing"
    needed_ms = (("addresses", claims.MEMORY_MS), ("runs", claims.LONGEST_PAUSE_MS))

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        if len(records := batch.table(arp.SIGNAL.name, arp.SIGNAL.table)):
            records = in_time_order(records, batch.rows, batch.rows["first"][records["row"]])
            verdicts = np.empty(len(records), claims.VERDICT)
            verdicts = verdicts[: claims.follow(self.tables, batch.rows, records, verdicts)]
            for verdict in bounded(batch, verdicts, verdicts["row"]):
                yield _finding(batch, verdict)


def detector() -> Detector:
    return ArpSpoofing(claims.new_tables())


def _mac(number: int) -> str:
    return int(number).to_bytes(6).hex(":")


def _finding(batch: FlowBatch, verdict: Record) -> Finding:
    own, address = to_text(0, verdict["own"]) if verdict["own"] else None, to_text(0, verdict["address"])
    forged, addresses = int(verdict["forged"]), int(verdict["addresses"])
    actor = f"{own} (MAC {_mac(verdict['mac'])})" if own else f"MAC {_mac(verdict['mac'])}"
    others = f" and {addresses - 1:,} other address{'es' * (addresses > 2)}" * (addresses > 1)
    owner = f"; {_mac(verdict['rival'])} has that address" if verdict["rival"] and not others else ""
    span = duration((batch.rows["last"][verdict["row"]] - verdict["first"]) / 1000)
    way = WAYS.get(int(verdict["way"]), "gratuitous ARP")
    return row_finding(
        batch,
        verdict["row"],
        kind=KIND.name,
        severity="high" if own or verdict["rival"] or others else "medium",
        summary=f"{actor} claimed to be {address}{others} {forged:,} times in {span}, by {way}{owner}.",
        measures=[
            Measure("forged_claims", "ARP claims to another's address", forged, None),
            Measure("claimed_addresses", "addresses claimed", addresses, None),
        ],
        scores={"rule": 1.0},
        weight=forged,
        first=int(verdict["first"]),
        flows=[],
        src=own,
        dst=None if own and others else address,  # with no source, the first address holds the incident together
    )
