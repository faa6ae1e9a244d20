"""A sweep by ARP: one host asks for much of its LAN's addresses, most of which nobody has."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX, to_text
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.hashing import mix, mix_address
from oddflow.common.keyed import NONE, Keyed, claim, find, new_table, used
from oddflow.common.raw import int64
from oddflow.common.tables import Record, Table
from oddflow.kinds.detecting import duration, row_finding
from oddflow.kinds.host_sweep import KIND
from oddflow.kinds.tracking import Tracker, bounded, in_time_order, numbers
from oddflow.signals import arp
from oddflow_detectors.compiled import helper, lean_kernel

WINDOW_MS = 300_000
LEAST_ADDRESSES = 100  # asked for in a window; routers and devices that look for old peers ask for a few dozen
LEAST_VACANT_SHARE = 0.5  # of those; monitors and servers ask for hosts that exist
MEMORY_MS = 4 * 3_600_000  # for which a host that was heard is taken to exist: as long as routers keep ARP entries
# A router asks on behalf of others, and many poll their LAN for a list of devices. It is known by either of these.
ROUTERS_ASKERS = 3  # hosts that asked for it before the window
ROUTERS_LAST_BYTES = (1, 254)
REPORT_MS, REPORT_GROWTH = 10_000, 1.1  # a finding is due after this time, or with this many times the addresses

HOST = numbers("heard", "askers", "first", "asked", "vacant", "is_router", "reported", "reported_asked")
QUESTION = numbers("asked", "is_vacant", "is_credited")  # by asker and wanted address
VERDICT = numbers("row", "first", "asked", "vacant", "is_router")


class Tables(NamedTuple):
    hosts: Keyed
    questions: Keyed


class ArpSweeps(Tracker):
    loss = "sweeps by ARP"
    needed_ms = (("hosts", WINDOW_MS), ("questions", WINDOW_MS))

    def __init__(self) -> None:
        super().__init__(Tables(new_table(1 << 15, HOST), new_table(1 << 16, QUESTION)))

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        if len(records := batch.table(arp.SIGNAL.name, arp.SIGNAL.table)):
            records = in_time_order(records, batch.rows, batch.rows["first"][records["row"]])
            verdicts = np.empty(len(records), VERDICT)
            verdicts = verdicts[: _follow(self.tables, batch.rows, records, verdicts)]
            for verdict in bounded(batch, verdicts, verdicts["row"]):
                yield _finding(batch, verdict)


@lean_kernel
def _follow(tables: Tables, rows: Table, records: Table, verdicts: Table) -> int:
    count = 0
    for record in records:
        row = rows[record["row"]]
        time, sender, target = row["first"], int64(row["src_low"]), int64(row["dst_low"])
        if sender in (target, IPV4_PREFIX):  # an announcement, or a probe for an address to take
            continue
        place = claim(tables.hosts, mix(0, sender))
        host = tables.hosts.records[place]
        host["heard"] = time
        tables.hosts.worths[place] = time + WINDOW_MS * min(host["vacant"], LEAST_ADDRESSES) // LEAST_ADDRESSES
        if record["is_reply"]:
            _note_answer(tables, target, sender)
        elif _note_question(tables, host, sender, target, time):
            verdict = verdicts[count]
            verdict["row"], verdict["first"], verdict["is_router"] = record["row"], host["first"], host["is_router"]
            verdict["asked"], verdict["vacant"] = host["asked"], host["vacant"]
            count += 1
    return count


@helper
def _note_answer(tables: Tables, asker: int, wanted: int) -> None:
    host, place = find(tables.hosts, mix(0, asker)), find(tables.questions, mix_address(0, asker, wanted))
    if host != NONE and place != NONE:
        question = tables.questions.records[place]
        if question["asked"] >= tables.hosts.records[host]["first"]:
            tables.hosts.records[host]["vacant"] -= question["is_vacant"]
        question["is_vacant"] = False


@helper
def _note_question(tables: Tables, host: Record, asker: int, wanted: int, time: int) -> bool:
    """Says whether a finding is due."""
    if time - host["first"] > WINDOW_MS:
        if not host["reported"]:  # those whom a sweep finds ask for the sweeper in turn
            host["is_router"] = host["askers"] >= ROUTERS_ASKERS or asker & 0xFF in ROUTERS_LAST_BYTES
        host["first"], host["asked"], host["vacant"], host["reported_asked"] = time, 0, 0, 0
    question = used(tables.questions, mix_address(0, asker, wanted), time)
    place = find(tables.hosts, mix(0, wanted))
    if place != NONE and not question["is_credited"]:
        tables.hosts.records[place]["askers"] += 1
        question["is_credited"] = True
    if question["asked"] >= host["first"]:
        return False
    question["asked"] = time
    question["is_vacant"] = place == NONE or time - tables.hosts.records[place]["heard"] > MEMORY_MS
    host["asked"] += 1
    host["vacant"] += question["is_vacant"]
    if host["asked"] < LEAST_ADDRESSES or host["vacant"] < LEAST_VACANT_SHARE * host["asked"]:
        return False
    if time - host["reported"] < REPORT_MS and host["asked"] < REPORT_GROWTH * host["reported_asked"]:
        return False
    host["reported"], host["reported_asked"] = time, host["asked"]
    return True


def _finding(batch: FlowBatch, verdict: Record) -> Finding:
    row, asked = batch.rows[verdict["row"]], int(verdict["asked"])
    sentence = (
        f"{to_text(0, row['src_low'])} asked by ARP for at least {asked:,} addresses, most of them vacant, "
        f"in {duration((row['last'] - verdict['first']) / 1000)}"
    )
    return row_finding(
        batch,
        verdict["row"],
        kind=KIND.name,
        severity="low" if verdict["is_router"] else "medium",
        summary=sentence + ("; it seems to be a router." if verdict["is_router"] else "."),
        measures=[
            Measure("asked_addresses", "addresses asked for by ARP", asked, None),
            Measure(
                "vacant_addresses", "of those, addresses that nobody was heard to have", int(verdict["vacant"]), None
            ),
        ],
        scores={"rule": 1.0},
        weight=asked,
        first=int(verdict["first"]),
        flows=[],
        dst=None,
    )
