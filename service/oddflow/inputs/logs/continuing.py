"""Tells a long flow's later records from new flows. Argus and NetFlow report one every few seconds or minutes."""

from typing import Any

import numpy as np
import polars as pl

from oddflow.common import flows, keyed
from oddflow.common.conversation import reached_by_payload
from oddflow.common.hashing import mix, mix_address
from oddflow.common.tables import Record, Table
from oddflow.inputs.logs.records import column, sent, turned
from oddflow_detectors.compiled import inlined, lean_kernel

MOST_FLOWS = 1 << 18  # remembered; those that may go on for the shortest time give way
AT_ONCE_MS = 5000  # a record that follows so soon is of the same flow, whatever that was
IDLE_CONNECTION_MS = 3_600_000  # an open connection may be silent for long, and its ports are not used again meanwhile
IDLE_DATAGRAMS_MS = 120_000  # as in the meter
PAUSE_PER_LENGTH = 4  # datagrams that pause for longer than this many times their record's length are separate contacts

FLOW = np.dtype([("client", "u8"), ("end", "i8"), ("longest_pause", "i8"), ("state", "u2")], align=True)
PART = np.dtype(
    [
        *flows.FLOW_KEY,
        *[(name, "i8") for name in ("end", "up_payload", "down_payload")],
        *[(name, "u2") for name in ("state", "events")],
        *[(name, "?") for name in ("is_part", "has_syn", "is_last", "is_turned")],
    ],
    align=True,
)


class LongFlows:
    def __init__(self) -> None:
        self._flows = keyed.new_table(MOST_FLOWS, FLOW)

    def with_events(self, records: pl.DataFrame) -> pl.DataFrame:
        """Adds `events`. A later record takes its flow's client and state, and has as events only what is new."""
        if records["may_go_on"].null_count() == len(records):
            return records.with_columns(events="state")
        closes = sent("up", flows.FIN | flows.RST) | sent("down", flows.FIN | flows.RST)
        table = records.with_columns(
            is_part=column("may_go_on").is_not_null(), is_last=~column("may_go_on").fill_null(False) | closes
        )
        parts = np.zeros(len(table), PART)
        for name in set(PART.names or ()).intersection(table.columns):
            parts[name] = table[name].to_numpy()
        _follow(self._flows, parts)
        records = records.with_columns(state=parts["state"].copy(), events=parts["events"].copy())
        is_turned = parts["is_turned"].copy()
        return turned(records, pl.lit(pl.Series(is_turned))) if is_turned.any() else records


@lean_kernel
def _follow(known: keyed.Keyed, parts: Table) -> None:
    for part in parts:
        part["events"] = part["state"]
        if not part["is_part"] or part["protocol"] in (flows.ICMP, flows.ICMPV6):
            continue
        src = _end(part["protocol"], part["src_high"], part["src_low"], part["src_port"])
        key = src + _end(part["protocol"], part["dst_high"], part["dst_low"], part["dst_port"])
        place = keyed.find(known, key)
        if place != keyed.NONE and _goes_on(known.records[place], part):
            _continue(known.records[place], part, known.records[place]["client"] != src)
        elif part["protocol"] != flows.TCP or part["state"] & flows.ESTABLISHED:
            place = keyed.claim(known, key)
            known.records[place]["client"], known.records[place]["end"] = src, part["end"]
        else:
            continue
        flow = known.records[place]
        flow["state"], flow["end"], flow["longest_pause"] = part["state"], max(flow["end"], part["end"]), _pause(part)
        known.worths[place] = flow["end"] + flow["longest_pause"]


@inlined
def _end(protocol: int, high: Any, low: Any, port: int) -> Any:
    return mix(mix_address(protocol, high, low), port)


@inlined
def _pause(part: Record) -> int:
    """The longest silence after which this record's flow may go on."""
    if part["protocol"] == flows.TCP:
        return 0 if part["is_last"] else IDLE_CONNECTION_MS
    return int(min(max(PAUSE_PER_LENGTH * (part["end"] - part["start"]), AT_ONCE_MS), IDLE_DATAGRAMS_MS))


@inlined
def _goes_on(flow: Record, part: Record) -> bool:
    pause = part["start"] - flow["end"]
    if part["protocol"] != flows.TCP:
        return bool(pause <= max(flow["longest_pause"], _pause(part)))
    if part["has_syn"]:  # which some exporters repeat in every record
        return bool(pause < min(flow["longest_pause"], AT_ONCE_MS))
    return bool(pause <= flow["longest_pause"])


@inlined
def _continue(flow: Record, part: Record, is_turned: bool) -> None:
    state = flow["state"] | part["state"] & (flows.ANSWERED | flows.ESTABLISHED)
    if part["state"] & (flows.ANSWERED | flows.HALF_SEEN) == flows.ANSWERED:
        state &= ~flows.HALF_SEEN
    if part["up_payload"]:
        state |= reached_by_payload(state, int(is_turned), False)
    if part["down_payload"]:
        state |= reached_by_payload(state, 1 - int(is_turned), False)
    if state & flows.CONVERSED:
        state |= flows.ANSWERED
    part["state"], part["events"], part["is_turned"] = state, state & ~flow["state"] | flows.FINAL, is_turned
