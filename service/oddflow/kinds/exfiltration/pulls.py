"""Follows how much each outsider takes from each local server, against the most that any took before."""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common import flows, keyed
from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.durations import DAY_MS
from oddflow.common.hashing import mix, mix_address
from oddflow.common.tables import Record, Table
from oddflow.kinds.detecting import duration, row_finding
from oddflow.kinds.exfiltration import KIND
from oddflow.kinds.tracking import Tracker, bounded, numbers
from oddflow_detectors.compiled import inlined, lean_kernel

PULL_MS = 3_600_000  # over which an outsider's takings add up
LEAST_BYTES = 500_000_000  # more than a page, a mailbox or an installer
LEAST_MIDWAY_BYTES = 50_000_000  # where no handshake and no low port says who the server is, it may be an upload
EXCESS = 10  # times the most that one outsider has taken from that server
WATCHED_MS = 900_000  # before that, "more than ever" would be a guess
LONGEST_SILENCE_MS = 600_000  # counted as time watched; in a longer one the sensor was away
HABIT_DAYS = 4  # so much on this many days, as for a backup, is accepted
GROWTH = 1.1  # after which a pull is reported again
QUIET_MS = 660_000
ENDS = flows.LOCAL_CLIENT | flows.LOCAL_SERVER

PULL = numbers("first", "bytes", "usual", "is_judged", "reported", "reported_at")
SERVER = numbers("most", "taker", "odd_days", "odd_day")
REPORT = numbers("row", "first", "bytes", "usual")


class Tables(NamedTuple):
    pulls: keyed.Keyed
    servers: keyed.Keyed
    clock: keyed.Keyed  # of one record


class Pulls(Tracker):
    loss = "outsiders' large downloads from local servers"
    needed_ms = (("pulls", 0),)

    def __init__(self) -> None:
        clock = keyed.new_table(keyed.WAYS, numbers("tick", "watched"))
        tables = Tables(keyed.new_table(1 << 15, PULL), keyed.new_table(1 << 14, SERVER), clock)
        super().__init__(tables, lasting=("servers", "clock"))

    def examine(self, batch: FlowBatch) -> list[Finding]:
        reports = np.empty(len(batch.rows), REPORT)
        reports = reports[: _follow(self.tables, batch.rows, batch.shares["side"].copy(), reports)]
        return [_finding(batch, *report) for report in bounded(batch, reports, reports["row"]).tolist()]


def _finding(batch: FlowBatch, place: int, first: int, taken: int, usual: int) -> Finding:
    row = batch.rows[place]
    server, outsider = to_text(row["dst_high"], row["dst_low"]), to_text(row["src_high"], row["src_low"])
    return row_finding(
        batch,
        place,
        kind=KIND.name,
        severity="medium",
        first=first,
        src=server,
        dst=outsider,
        dst_port=None,
        from_outside=False,
        to_local=False,
        scores={"served": round(taken / max(EXCESS * usual, LEAST_MIDWAY_BYTES), 2)},
        measures=[Measure("served", "bytes that one outsider took, beyond what it sent", taken, usual)],
        summary=f"{server} sent {taken / 1e6:,.0f} MB out to {outsider} from its port {row['dst_port']} in "
        f"{duration((row['last'] - first) / 1000)}; no outsider had taken more than {usual / 1e6:,.1f} MB in an hour.",
        weight=taken / LEAST_BYTES,
        quiet_ms=QUIET_MS,
    )


@lean_kernel
def _follow(tables: Tables, rows: Table, sides: Table, reports: Table) -> int:
    clock, count = keyed.used(tables.clock, 1, 0), 0
    for index in range(len(rows)):
        row = rows[index]
        clock["watched"] += min(max(row["tick"] - clock["tick"], 0), LONGEST_SILENCE_MS) * (clock["tick"] > 0)
        clock["tick"] = row["tick"]
        if not _is_served(row) or (len(sides) and sides[index] != flows.DESTINATION_SIDE):
            continue
        server_key = mix_address(0, row["dst_high"], row["dst_low"])
        # An IPv6 outsider has its whole /64 to choose from.
        key = np.int64(mix(server_key, row["src_high"] if row["src_high"] else row["src_low"]))
        server, place = keyed.used(tables.servers, server_key, clock["watched"]), keyed.claim(tables.pulls, key)
        pull, is_judged = tables.pulls.records[place], clock["watched"] >= WATCHED_MS
        if not pull["bytes"] or row["last"] - pull["first"] > PULL_MS or pull["is_judged"] != is_judged:
            pull["first"], pull["bytes"], pull["reported"] = row["first"], 0, 0
            pull["usual"], pull["is_judged"] = server["most"], is_judged
        pull["bytes"] += row["down_payload"] - row["up_payload"]
        tables.pulls.worths[place] = row["tick"] + min(pull["bytes"] // 1000, PULL_MS)  # visitors go before takers
        if _is_odd(server, pull, row, key) and _is_due(pull, row):
            report = reports[count]
            report["row"], report["first"], report["bytes"] = index, pull["first"], pull["bytes"]
            report["usual"] = pull["usual"]
            count += 1
    return count


@inlined
def _is_served(row: Record) -> bool:
    is_conversation = row["state"] & (flows.ESTABLISHED | flows.CONVERSED)
    is_inbound = row["state"] & ENDS == flows.LOCAL_SERVER
    return bool(is_inbound and is_conversation and row["down_payload"] > row["up_payload"])


@inlined
def _is_odd(server: Record, pull: Record, row: Record, key: Any) -> bool:
    """What is not odd is learned, and the start of what is odd is unlearned."""
    is_midway = row["protocol"] == flows.TCP and not row["state"] & (flows.OPENED | flows.SUMMARISED)
    least = LEAST_MIDWAY_BYTES if is_midway and row["dst_port"] >= 1024 else LEAST_BYTES
    is_odd = pull["is_judged"] and pull["bytes"] >= max(least, EXCESS * pull["usual"])
    if is_odd and row["tick"] // DAY_MS > server["odd_day"]:
        server["odd_days"], server["odd_day"] = server["odd_days"] + 1, row["tick"] // DAY_MS
    if is_odd and server["odd_days"] < HABIT_DAYS:
        if server["taker"] == key:
            server["most"], server["taker"] = pull["usual"], 0
        return True
    if pull["bytes"] > server["most"]:
        server["most"], server["taker"] = pull["bytes"], key
    if is_odd:
        server["odd_days"], pull["usual"] = 0, 1 << 50  # the rest of this pull is learned too
    return False


@inlined
def _is_due(pull: Record, row: Record) -> bool:
    is_stale = row["state"] & flows.FINAL or row["tick"] - pull["reported_at"] > QUIET_MS // 2
    if pull["bytes"] < pull["reported"] * GROWTH and not (is_stale and row["tick"] > pull["reported_at"]):
        return False
    pull["reported"], pull["reported_at"] = pull["bytes"], row["tick"]
    return True
