"""The tools of a signal's reader: the packet that it is given, its note on the flow, and the records that it writes."""

from typing import Any

import numpy as np

from oddflow.common.pointers import view
from oddflow.common.raw import clear
from oddflow.common.tables import Record, Table
from oddflow_detectors.compiled import expanded, inlined

CLIENT, SERVER = 0, 1
MOST_RECORDS_A_PACKET = 32  # the meter keeps this much room in each table; any more overwrite each other

PACKET = np.dtype(
    [
        ("side", "i8"),  # who sent it: CLIENT or SERVER
        ("size", "i8"),  # of its payload on the wire, of which the capture may hold less
        ("protocol", "i8"),
        ("client_port", "i8"),
        ("server_port", "i8"),
        ("icmp_type", "i8"),
        ("state", "i8"),  # the flow's, with this packet
        ("time", "i8"),
        ("sequence", "i8"),  # TCP's number for the payload's first byte, which tells repeats and gaps
        # The rest is for the functions below.
        *[(name, "i8") for name in ("payload", "captured", "row", "notes", "noted", "output", "most_open")],
    ]
)
# One table that the meter fills. Records are numbered from the stream's start; the buffer holds those from `taken` on.
OUTPUT = np.dtype(
    [
        *[(name, "i8") for name in ("taken", "closed", "written")],  # records from `closed` on are of the open tick
        *[(name, "i8") for name in ("buffer", "room", "record_size")],
        *[(name, "i8") for name in ("read", "bit", "note_offset", "note_size", "lookup", "lookup_length")],
    ]
)


@inlined
def _output(packet: Record) -> Record:
    return view(packet["output"], 1, OUTPUT)[0]


@expanded
def payload_of(packet: Record) -> Table:
    """The captured bytes above the transport header."""
    payload: Table = view(packet["payload"], packet["captured"], np.uint8)
    return payload


@expanded
def lookup_of(packet: Record, dtype: Any) -> Table:
    lookup: Table = view(_output(packet)["lookup"], _output(packet)["lookup_length"], dtype)
    return lookup


@inlined
def note_of(packet: Record, dtype: Any) -> Record:
    """This reader's note on the packet's flow. It starts as zeros."""
    output = _output(packet)
    address = packet["notes"] + output["note_offset"]
    if not packet["noted"] & output["bit"]:
        packet["noted"] |= output["bit"]
        clear(view(address, output["note_size"], np.uint8), 0, output["note_size"])
    return view(address, 1, dtype)[0]


@inlined
def new_record(packet: Record, dtype: Any) -> Record:
    """One more record for the packet's row, all zeros. `dtype` is `with_bytes` of the signal's table."""
    output = _output(packet)
    output["written"] = min(output["written"] + 1, output["taken"] + output["room"])
    packet["most_open"] = max(packet["most_open"], output["written"] - output["closed"])
    address = output["buffer"] + (output["written"] - 1 - output["taken"]) * output["record_size"]
    clear(view(address, output["record_size"], np.uint8), 0, output["record_size"])
    record = view(address, 1, dtype)[0]
    record["row"] = packet["row"]
    return record


@inlined
def has_open_record(packet: Record, note: Record) -> bool:
    """Whether the record that `row_record` last gave is of this tick, and so can still be added to."""
    return bool(note["record"] > _output(packet)["closed"])


@inlined
def row_record(packet: Record, note: Record, dtype: Any) -> Record:
    """The one record of the packet's row, for counts that many packets add to. The note needs ('record', 'i8')."""
    output = _output(packet)
    if has_open_record(packet, note):
        return view(output["buffer"] + (note["record"] - 1 - output["taken"]) * output["record_size"], 1, dtype)[0]
    record = new_record(packet, dtype)
    note["record"] = output["written"]
    return record


@inlined
def report_counts(packet: Record, note: Record, dtype: Any) -> None:
    """Make the note's `counts`, which are of the whole flow so far, the record of the packet's row."""
    note["counts"]["row"] = packet["row"]
    row_record(packet, note, dtype)
    output = _output(packet)
    view(output["buffer"], output["room"], dtype)[note["record"] - 1 - output["taken"]] = note["counts"]


@inlined
def is_repeat(packet: Record, note: Record) -> bool:
    """Whether TCP or a mirror has sent its side's last packet again. The note needs ('sequences', 'u4', 2)."""
    end = (packet["sequence"] + packet["size"]) & 0xFFFFFFFF
    is_same = end == note["sequences"][packet["side"]]
    note["sequences"][packet["side"]] = end
    return bool(is_same)
