"""Tells a flood's surplus from ordinary traffic. The surplus has files of its own, which are the first to go."""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common.durations import MINUTE_MS
from oddflow.common.flows import CONVERSED
from oddflow.common.hashing import mix, mix_address
from oddflow.common.tables import Record, Table
from oddflow_detectors.compiled import helper, inlined, lean_kernel

# What is ordinary in a minute. The default 10 GB hold about 8,000 flows a minute for 30 days.
FLOWS_A_HOST = 2000  # as a client or as a server, for conversations and for other flows apart
LONE_FLOWS = 4000  # without a conversation, among all hosts: a flood may forge its sources and spread its targets
RECORDS_A_FLOW = 600  # such as DNS answers or HTTP requests
COUNTERS = 1 << 16  # shared by hash, and enough for the hosts that a minute's ordinary flows have


class Allowance(NamedTuple):
    counts: Table  # the last is of all lone flows
    minute: Table


def new_allowance() -> Allowance:
    return Allowance(np.zeros(COUNTERS + 1, np.int32), np.zeros(1, np.int64))


@inlined
def _turn_to(allowance: Allowance, time: int) -> None:
    if time // MINUTE_MS != allowance.minute[0]:
        allowance.minute[0] = time // MINUTE_MS
        for at in range(len(allowance.counts)):
            allowance.counts[at] = 0


@inlined
def _counter(key: Any) -> int:
    return int(np.int64(key) & (COUNTERS - 1))


@helper
def is_surplus(allowance: Allowance, row: Record) -> bool:
    """Only what is admitted counts, so one client's flood leaves its victim room for the others."""
    _turn_to(allowance, row["tick"])
    counts, is_lone = allowance.counts, row["state"] & CONVERSED == 0
    client = _counter(mix_address(mix(is_lone, 2), row["src_high"], row["src_low"]))
    server = _counter(mix_address(mix(is_lone, 4), row["dst_high"], row["dst_low"]))
    if max(counts[client], counts[server]) >= FLOWS_A_HOST or (is_lone and counts[COUNTERS] >= LONE_FLOWS):
        return True
    counts[client] += 1
    counts[server] += 1
    counts[COUNTERS] += is_lone
    return False


@lean_kernel
def mark_records(flows: Table, records: Table) -> None:
    """Each has its flow's `place` and a `time`."""
    for record in records:
        flow, minute = flows[record["place"]], record["time"] // MINUTE_MS
        flow["records"] = flow["records"] + 1 if flow["minute"] == minute else 1
        flow["minute"] = minute
        record["is_surplus"] = flow["is_surplus"] or flow["records"] > RECORDS_A_FLOW
