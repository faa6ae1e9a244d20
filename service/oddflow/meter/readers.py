"""Hands packets to the signals' readers. They are called by address, so the meter's own code is the same for any."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from oddflow.common.flows import ICMP, ICMPV6, TCP
from oddflow.common.pointers import address_of, call
from oddflow.common.raw import be32
from oddflow.common.tables import Record, Table, reserved
from oddflow.signals.contract import Signal
from oddflow.signals.reading import OUTPUT, PACKET
from oddflow_detectors.compiled import callback, inlined

MOST_READERS = 31  # each has a bit in a flow's slot


class Readers(NamedTuple):
    packet: Table  # the one that is being read
    outputs: Table
    by_protocol: Table  # a bit for each reader that wants such flows
    by_port: Table
    notes: Table  # every reader's note on one flow. Most flows need none, so they are lent out, and few take memory.
    spare_notes: Table  # a stack of places in `notes`, after its height


@cache
def _compiled(read: Callable[[Record], bool]) -> Any:
    return callback(read, numba.boolean(numba.from_dtype(PACKET)))


@cache
def _kept(lookup: Callable[[], Table]) -> Table:
    """Compiled code holds only the array's address, so it must never be freed."""
    return np.ascontiguousarray(lookup())


def new_readers(signals: Sequence[Signal], buffers: Sequence[Table], max_flows: int) -> Readers:
    """The caller keeps the buffers alive."""
    if len(signals) > MOST_READERS:
        raise ValueError(f"the meter takes at most {MOST_READERS} signals")
    outputs, note_bytes = np.zeros(len(signals), OUTPUT), 0
    by_protocol, by_port = np.zeros(256, np.int32), np.zeros(65536, np.int32)
    for number, (signal, output, buffer) in enumerate(zip(signals, outputs, buffers, strict=True)):
        output["buffer"], output["room"], output["record_size"] = buffer.ctypes.data, len(buffer), buffer.itemsize
        if not (reader := signal.reader):
            continue
        output["read"], output["bit"] = _compiled(reader.read).address, 1 << number
        by_protocol[list(reader.protocols)] |= 1 << number
        by_port[slice(None) if reader.ports is None else list(reader.ports)] |= 1 << number
        if reader.note is not None:
            output["note_offset"], output["note_size"] = note_bytes, reader.note.itemsize
            note_bytes += reader.note.itemsize + -reader.note.itemsize % 8
        if reader.lookup:
            output["lookup"], output["lookup_length"] = _kept(reader.lookup).ctypes.data, len(_kept(reader.lookup))
    notes = reserved((max_flows + 1, note_bytes), np.uint8)
    return Readers(
        np.zeros(1, PACKET), outputs, by_protocol, by_port, notes, np.arange(len(notes), -1, -1, dtype=np.int32)
    )


@inlined
def subscribe(readers: Readers, slot: Record) -> None:
    slot["readers"], slot["noted"] = readers.by_protocol[slot["protocol"]] & readers.by_port[slot["dst_port"]], 0


@inlined
def read(readers: Readers, slot: Record, side: int, payload: Table, size: int, transport: Table) -> None:
    packet = readers.packet[0]
    packet["side"], packet["size"] = side, size
    packet["icmp_type"] = transport[0] if slot["protocol"] in (ICMP, ICMPV6) else 0
    packet["sequence"] = be32(transport, 4) if slot["protocol"] == TCP and len(transport) >= 8 else 0
    packet["protocol"], packet["state"], packet["time"] = slot["protocol"], slot["state"], slot["last"]
    packet["client_port"], packet["server_port"] = slot["src_port"], slot["dst_port"]
    packet["payload"], packet["captured"] = address_of(payload, 0), len(payload)
    spare = readers.spare_notes
    if not slot["noted"]:
        slot["notes"] = spare[spare[0]]
    packet["row"], packet["notes"], packet["noted"] = (
        slot["row"],
        address_of(readers.notes, slot["notes"]),
        slot["noted"],
    )
    for number in range(len(readers.outputs)):
        if slot["readers"] >> number & 1:
            packet["output"] = address_of(readers.outputs, number)
            if not call(readers.outputs[number]["read"], address_of(readers.packet, 0)):
                slot["readers"] ^= 1 << number
    spare[0] -= packet["noted"] != 0 and not slot["noted"]
    slot["noted"] = packet["noted"]
    if not slot["readers"]:
        return_notes(readers, slot)


@inlined
def return_notes(readers: Readers, slot: Record) -> None:
    if slot["noted"]:
        readers.spare_notes[0] += 1
        readers.spare_notes[readers.spare_notes[0]], slot["noted"] = slot["notes"], 0
