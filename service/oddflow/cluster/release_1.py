"""Rewrites messages and checkpoints of format 1, which release 2650508 wrote, in today's format.

Anything else passes through untouched, and what is rewritten is then checked like the rest.
"""

import io
import json
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from oddflow.cluster import checkpoints, flow_messages, wire
from oddflow.cluster.columns import describe, dtype_of
from oddflow.cluster.watermarks import HeldBatch, PartitionProgress
from oddflow.common.batch import FlowBatch
from oddflow.common.tables import Table, conformed
from oddflow.engine import release_1 as engine_release_1
from oddflow.engine.snapshots import refusing_damage
from oddflow.incidents.incident import Incident
from oddflow.incidents.relations import Key

Fields = dict[str, Any]
PREFIX = wire.MARK + b"\x01"
# Format 1 named no tables or columns: they were these, in this order.
TABLES = {
    "rows": dtype_of(
        "src_high:u8 src_low:u8 dst_high:u8 dst_low:u8 start:i8 src_port:u2 dst_port:u2 protocol:u1 state:u2 events:u2"
        " name:i4 flow_id:i8 tick:i8 first:i8 last:i8 up_bytes:i8 down_bytes:i8 up_payload:i8 down_payload:i8"
        " up_packets:i8 down_packets:i8 up_messages:u4 down_messages:u4 turns:u4 logins:u4 denials:u4 stalls:u4"
        " echoes:u4 odd_echoes:u4"
    ),
    "shares": dtype_of("sensors:u8 side:u4 weight:f4 peers:f4 ports:f4"),
    "totals": dtype_of(
        "row:i8 up_packets:i8 up_bytes:i8 up_payload:i8 down_packets:i8 down_bytes:i8 down_payload:i8 turns:f4"
        " handshake_ms:f4 statistics:f4:2:13"
    ),
    "queries": dtype_of(
        "row:i8 name_hash:u8 domain_hash:u8 domain:S64 prefix_length:u2 longest_label:u2 prefix_symbols:u2 type:u2"
    ),
    "names": dtype_of("application:S40 server_name:S80"),
}
SIGNALS_IN_ROWS = {"logins": ["logins", "denials"], "echo": ["echoes", "odd_echoes"]}
RENAMED = {
    "era": "newest_sensor_start",
    "stamp": "broker_time",
    "clock": "waiting_clock",
    "released": "released_until",
    "voices": "sensors",
    "names": "names_by_bit",
}


def _only_for_format_1(largest: int) -> Callable[[Callable[[Fields, memoryview], bytes]], Callable[[bytes], bytes]]:
    def decorate(rewrite: Callable[[Fields, memoryview], bytes]) -> Callable[[bytes], bytes]:
        @wraps(rewrite)
        def upgraded(packed: bytes) -> bytes:
            if not packed.startswith(PREFIX):
                return packed
            text, arrays = wire.contents(packed, 1, largest)
            try:
                return rewrite(json.loads(text), arrays)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise wire.Unreadable("malformed", "it is damaged") from error

        return upgraded

    return decorate


@_only_for_format_1(wire.LARGEST_CONTENT)
def flows(fields: Fields, arrays: memoryview) -> bytes:
    header = wire.FlowsHeader.model_validate(fields)
    lengths = TypeAdapter(list[wire.Count]).validate_python(fields["lengths"])
    shapes = {name: (length, TABLES[name]) for name, length in zip(TABLES, lengths, strict=True)}
    return flow_messages.pack(header, _batch(flow_messages.read_tables(arrays, shapes), header.until))


@_only_for_format_1(wire.LARGEST_CONTENT)
def to_keeper(fields: Fields, _: memoryview) -> bytes:
    return wire.enclose(json.dumps({"content": _renamed(fields["content"])}).encode())


@_only_for_format_1(wire.LARGEST_CHECKPOINT)
def keeper_checkpoint(fields: Fields, _: memoryview) -> bytes:
    positions = {number: _renamed(position) for number, position in fields["positions"].items()}
    return wire.enclose(json.dumps(fields | {"positions": positions}).encode())


@_only_for_format_1(wire.LARGEST_CHECKPOINT)
def partition_checkpoint(fields: Fields, archive: memoryview) -> bytes:
    incidents = TypeAdapter(list[tuple[Key, Incident]]).validate_python(fields["incidents"])
    with refusing_damage(), np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
        held = []
        for place, (sensor, arrived) in enumerate(fields["arrivals"]):
            tables = {name: arrays[f"held_{name}_{place}"].view(dtype) for name, dtype in TABLES.items()}
            held.append(HeldBatch(sensor, arrived, _batch(tables, until=0)))
        checkpoint = checkpoints.Checkpoint(
            engine=engine_release_1.upgraded(arrays["baselines"].tobytes(), arrays, incidents),
            progress=PartitionProgress.model_validate(_renamed(fields["marks"])),
            held=held,
            claims=arrays["claims"],
            counts=fields["counts"],
            verdicts_until=fields["verdicts_until"],
        )
    return checkpoints.pack(checkpoint)


def _renamed(fields: Fields) -> Fields:
    return {RENAMED.get(name, name): value for name, value in fields.items()}


def _batch(old: Mapping[str, Table], until: int) -> FlowBatch:
    rows = old["rows"]
    named = np.flatnonzero(rows["name"] >= 0)
    tables = {
        "rows": rows,
        "shares": _with_rows(old["shares"], np.arange(len(old["shares"]))),
        "totals": old["totals"],
        "applications": _with_rows(old["names"][rows["name"][named]], named),
        "dns": old["queries"],
    }
    for signal, (one, other) in SIGNALS_IN_ROWS.items():
        counted = np.flatnonzero(rows[one] | rows[other])
        tables[signal] = _with_rows(rows[[one, other]][counted], counted)
    return flow_messages.batch_of(tables, until)


def _with_rows(table: Table, rows: Table) -> Table:
    table = conformed(table, dtype_of(f"row:i8 {describe(table.dtype)}"))
    table["row"] = rows
    return table
