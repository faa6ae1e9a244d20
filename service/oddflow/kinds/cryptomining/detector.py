"""How many signs make a miner, and what is said of one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oddflow.common.alerts import SEVERITIES, Finding, Measure, Severity
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import CONVERSED, LOCAL_CLIENT, LOCAL_SERVER, OPENED, SUMMARISED, TCP
from oddflow.common.tables import Record, Table
from oddflow.kinds.cryptomining import KIND
from oddflow.kinds.cryptomining.reader import COUNTS, SIGNAL
from oddflow.kinds.detecting import duration, row_finding
from oddflow.kinds.marking import MarkingDetector, parties, to_report

SIGNALS = (SIGNAL,)

POOL_PORTS = (3333, 3334, 4444, 5555, 7777, 14433, 14444)  # by custom only
POOL_WORDS = (b"pool", b"stratum", b"xmr", b"monero", b"mining", b"miner")  # in a server's name
LOGGED_NAMES = (b"STRATUM", b"MINING")
# Of pushes and of submissions. Devices that report and are told things have this shape too, for a while.
LEAST_MESSAGES, LEAST_MESSAGES_TO_A_POOL = 8, 4
# What a log shows of a miner: a lasting trickle, in bytes a second, with more coming than going.
LEAST_LOGGED_MS, LOGGED_DOWN_RATES, LOGGED_UP_RATES = 600_000, (2, 300), (0.3, 100)
SEVERITY_WEIGHT = 1e9  # more than any count
QUIET_MS = 900_000  # a slow chain's jobs come minutes apart


class Miners(MarkingDetector):
    loss = "encrypted mining"

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        counts = batch.table(SIGNAL.name, COUNTS)
        is_pool = self.marked(batch, _is_pool(batch.applications), counts)
        if len(counts):
            yield from _from_packets(batch, counts, is_pool)
        if (batch.rows["state"] & SUMMARISED).any():
            yield from _from_logs(batch)


detector = Miners


def _is_pool(applications: Table) -> Table:
    """No proof: nDPI says so of some other JSON-RPC, and of a visit to a pool's web site."""
    is_pool: Table = applications["category"] == b"Mining"
    named = np.flatnonzero(applications["ja4"] != b"")
    for word in POOL_WORDS:
        is_pool[named] |= np.strings.find(applications["server_name"][named], word) >= 0
    return is_pool


def _from_packets(batch: FlowBatch, counts: Table, is_pool: Table) -> Iterator[Finding]:
    rows = batch.rows.take(counts["row"])
    is_working = counts["jobs"] + counts["shares"] > 0
    # Scanners send logins to every port, and get errors, so a single one counts only from the site's own hosts.
    is_outbound = rows["state"] & (LOCAL_CLIENT | LOCAL_SERVER) == LOCAL_CLIENT
    is_plain = (
        is_working | (np.minimum(counts["logins"], counts["results"]) > 1) | ((counts["logins"] > 0) & is_outbound)
    )
    is_plain &= ~counts["is_turned"] | (rows["state"] & OPENED == 0)  # a server that sends shares only quotes them
    fitting = np.minimum(counts["pushes"], counts["submissions"])
    is_lucky = 2 * counts["lucky_submissions"] > counts["submissions"]
    has_shape = is_lucky & (fitting >= np.where(is_pool, LEAST_MESSAGES_TO_A_POOL, LEAST_MESSAGES))
    for place in to_report(batch, counts, is_plain | has_shape):
        each, seen = counts[place], parties(rows[place], counts[place]["is_turned"])
        if is_plain[place]:
            yield _in_the_clear(batch, each, seen)
        else:
            yield _by_shape(batch, each, seen, is_pool[place])


def _in_the_clear(batch: FlowBatch, counts: Record, seen: dict[str, Any]) -> Finding:
    jobs, shares = int(counts["jobs"]), int(counts["shares"])
    measures = [
        Measure("mining_jobs", "jobs that the pool sent", jobs, None),
        Measure("mining_shares", "results that the miner sent", shares, None),
    ]
    if not jobs + shares:
        sentence = f"{seen['src']} asked for mining work from {_pool(seen)}; no job has been seen."
        return _finding(batch, counts["row"], seen, "medium", sentence, measures)
    work = f"took {jobs:,} job{'s' * (jobs != 1)} and sent {shares:,} result{'s' * (shares != 1)}"
    sentence = f"{seen['src']} mines cryptocurrency for {_pool(seen)}: over one Stratum connection it {work}."
    return _finding(batch, counts["row"], seen, "high", sentence, measures)


def _by_shape(batch: FlowBatch, counts: Record, seen: dict[str, Any], is_pool: bool) -> Finding:
    pushes, submissions = int(counts["pushes"]), int(counts["submissions"])
    measures = [
        Measure("mining_jobs", "messages sized as a pool's jobs", pushes, None),
        Measure("mining_shares", "messages sized and timed as a miner's results", submissions, None),
    ]
    hint = (
        ", which looks like a mining pool" if is_pool else ", a port that pools use" * (seen["dst_port"] in POOL_PORTS)
    )
    sentence = (
        f"{seen['src']} behaves as a miner towards {_pool(seen)}{hint}: it was sent {pushes:,} messages "
        f"like jobs, and sent {submissions:,} like results. What they say could not be read."
    )
    return _finding(batch, counts["row"], seen, "medium" if hint else "low", sentence, measures)


def _from_logs(batch: FlowBatch) -> Iterator[Finding]:
    rows, totals = batch.rows, batch.totals
    is_named = np.zeros(len(rows), bool)
    is_named[batch.applications["row"][np.isin(batch.applications["application"], LOGGED_NAMES)]] = True
    totals = totals[(is_named | np.isin(rows["dst_port"], POOL_PORTS))[totals["row"]]]
    rows, is_named = rows.take(totals["row"]), is_named[totals["row"]]
    lasted = np.maximum(rows["last"] - rows["start"], 1)
    up, down = (totals[f"{side}_payload"] * 1000 / lasted for side in ("up", "down"))
    has_shape = (lasted >= LEAST_LOGGED_MS) & (down > up) & (rows["state"] & LOCAL_SERVER == 0)
    has_shape &= (up == up.clip(*LOGGED_UP_RATES)) & (down == down.clip(*LOGGED_DOWN_RATES))
    is_talk = (rows["protocol"] == TCP) & (rows["state"] & (SUMMARISED | CONVERSED) == SUMMARISED | CONVERSED)
    for place in to_report(batch, totals, is_talk & (is_named | has_shape)):
        seen, seconds = parties(rows[place], False), int(lasted[place]) / 1000
        why = "which the log names as mining" if is_named[place] else "on a pool's port and at a miner's trickle"
        sentence = f"{seen['src']} held a connection to {_pool(seen)} for {duration(seconds)}, {why}."
        measures = [Measure("connection_seconds", "seconds that the connection lasted", seconds, None)]
        severity: Severity = "high" if is_named[place] else "low"
        yield _finding(batch, totals["row"][place], seen, severity, sentence, measures)


def _pool(seen: dict[str, Any]) -> str:
    return f"{seen['dst']} on TCP port {seen['dst_port']}"


def _finding(
    batch: FlowBatch, row: int, seen: dict[str, Any], severity: Severity, sentence: str, measures: list[Measure]
) -> Finding:
    # The surest finding describes the incident, and of those the busiest.
    weight = sum(each.observed for each in measures) + SEVERITY_WEIGHT * SEVERITIES.index(severity)
    judged = {"severity": severity, "summary": sentence, "measures": measures, "weight": weight}
    return row_finding(batch, row, kind=KIND.name, scores={"rule": 1.0}, quiet_ms=QUIET_MS, **judged, **seen)
