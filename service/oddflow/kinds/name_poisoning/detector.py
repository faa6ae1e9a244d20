"""What is said of a host that answers for names that are not its own."""

from collections.abc import Iterator

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.tables import Record, with_bytes
from oddflow.kinds.detecting import Detector, duration, row_finding
from oddflow.kinds.name_poisoning import KIND, answers
from oddflow.kinds.tracking import Tracker, bounded, in_time_order
from oddflow.signals import names
from oddflow.signals.names.reader import LLMNR, MDNS, NBNS

SIGNALS = (names.SIGNAL,)
PROTOCOLS = {LLMNR: "LLMNR", NBNS: "NBNS", MDNS: "mDNS"}
QUIET_MS = 1_800_000  # a poisoner is silent for as long as nobody asks


class NamePoisoning(Tracker):
    loss = "name poisoning"
    needed_ms = (("askers", answers.ANSWER_MS), ("pointers", answers.WINDOW_MS))

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        if len(mentions := batch.table(names.SIGNAL.name, names.SIGNAL.table)):
            mentions = in_time_order(mentions, batch.rows, mentions["time"])
            is_bait, verdicts = np.isin(mentions["name"], answers.BAITS), np.empty(len(mentions), answers.VERDICT)
            count = answers.follow(
                self.tables, batch.rows, mentions.view(with_bytes(mentions.dtype)), is_bait, verdicts
            )
            for verdict in bounded(batch, verdicts[:count], mentions["row"][verdicts["mention"][:count]]):
                yield _finding(batch, verdict, mentions[verdict["mention"]])


def detector() -> Detector:
    return NamePoisoning(answers.new_tables(), lasting=("own_names",))


def _finding(batch: FlowBatch, verdict: Record, mention: Record) -> Finding:
    source, given = to_text(verdict["high"], verdict["low"]), to_text(mention["address_high"], mention["address_low"])
    victim = None if verdict["has_many_victims"] else to_text(verdict["victim_high"], verdict["victim_low"])
    count, protocol = int(verdict["names"]), PROTOCOLS.get(int(batch.rows["dst_port"][mention["row"]]), "multicast")
    name = f'"{mention["name"].decode("ascii", "replace")}"'
    sentence = f"{source} told {victim or 'several hosts'} that "
    place = "its own address" if given == source else given
    if verdict["has_many_names"]:
        span = duration((mention["time"] - verdict["first"]) / 1000)
        sentence += f"{count:,} different names are at {place} in {span}, such as {name} by {protocol}."
    else:
        sentence += f"{name} is at {place}, by {protocol}. Windows sends its traffic to whoever has that name."
    return row_finding(
        batch,
        mention["row"],
        kind=KIND.name,
        severity="high" if verdict["has_many_names"] else "medium",
        summary=sentence,
        measures=[Measure("answered_names", "names answered with one address", count, None)],
        scores={"rule": 1.0},
        weight=count,
        quiet_ms=QUIET_MS,
        first=int(verdict["first"]),
        src=source,
        dst=victim,
        dst_port=None,
    )
