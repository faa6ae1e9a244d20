"""Zeek's conn log."""

import re

import polars as pl

from oddflow.common.flows import ACK, FIN, PSH, RST, SYN, TCP
from oddflow.inputs.logs.cells import Cells, by_distinct
from oddflow.inputs.logs.records import IP_HEADER, Columns, Format, labels, packets_for
from oddflow.inputs.logs.states import SMALLEST_TRANSPORT_HEADER
from oddflow.inputs.logs.telling import filled
from oddflow.inputs.zeek.protocols import TELLINGS

LOGS = "conn, dns, ssl, x509, http, smb_mapping, smb_files, dce_rpc, kerberos, ntlm and dhcp"
# Capital letters are the originator's.
FLAGS = {"s": SYN, "h": SYN | ACK, "a": ACK, "d": PSH | ACK, "f": FIN, "r": RST, "q": SYN, "i": FIN | RST}
# For logs without a history: the shortest one that each state implies.
HISTORIES = {
    "S0": "S",
    "S1": "ShA",
    "SF": "ShAFf",
    "REJ": "Sr",
    "S2": "ShAF",
    "S3": "ShAf",
    "RSTO": "ShAR",
    "RSTR": "ShAr",
    "RSTOS0": "SR",
    "RSTRH": "hr",
    "SH": "SF",
    "SHR": "hf",
    "OTH": "A",
}


def _convert(cells: Cells) -> Columns:
    start = cells.required(cells.time("ts"))
    states = cells.required(cells.text("conn_state")).str.to_uppercase()
    protocol = cells.count("ip_proto").clip(upper_bound=255).fill_null(cells.protocol("proto"))
    told, responses = cells.text("history"), cells.count("resp_pkts")
    # A history that lacks a side which sent packets has had its case changed.
    lacks_a_side = (told == told.str.to_uppercase()) & (responses > 0)
    lacks_a_side |= (told == told.str.to_lowercase()) & (cells.count("orig_pkts") > 0)
    told = told.set(lacks_a_side.fill_null(False), None)
    history = told.fill_null(states.replace_strict(HISTORIES, default=None))
    columns: Columns = {
        "start": start,
        "end": start + cells.milliseconds("duration").fill_null(0),
        **cells.endpoints(cells.text("id_orig_h"), cells.text("id_resp_h")),
        "src_port": cells.required(cells.count("id_orig_p", most=0xFFFF)),
        "dst_port": cells.required(cells.count("id_resp_p", most=0xFFFF)),
        "protocol": protocol,
        "greeted": told.str.contains("^[^D]*d"),
        "half_lost": _lost_a_side(told),
        "application": by_distinct(cells.text("service"), _application, pl.String),
        "label": labels(cells),
    }
    for side, party, letters in (("up", "orig", "[A-Z]"), ("down", "resp", "[a-z]")):
        own = by_distinct(history, _originator_flags if side == "up" else _flags, pl.UInt8)
        payload, packets = cells.count(f"{party}_bytes", most=1 << 62), cells.count(f"{party}_pkts")
        # Zeek notes a packet with a bad checksum in the history, but does not count it.
        implied = (own > 0) & ((protocol == TCP) | (side == "up")) & packets.is_null()
        seen = told.str.contains(letters).fill_null(implied)
        guessed = packets_for(payload.fill_null(0))
        columns[f"{side}_packets"] = packets.fill_null(guessed).clip(lower_bound=seen.fill_null(False).cast(pl.Int64))
        columns[f"{side}_flags"], columns[f"{side}_payload"] = own, payload
        ip_bytes = cells.count(f"{party}_ip_bytes")
        header = IP_HEADER + SMALLEST_TRANSPORT_HEADER
        least = pl.col(f"{side}_packets") * header + payload.fill_null(0) * ip_bytes.is_null()
        columns[f"{side}_bytes"] = pl.when(ip_bytes > 0).then(ip_bytes).otherwise(least)
    return columns


def _lost_a_side(history: pl.Series) -> pl.Series:
    """With checksum offload, Zeek drops what its own host sends, notes a C, and sees at most that host's resets."""
    return history.str.contains("^[^ADF]*C[^ADF]*$|^[^adf]*c[^adf]*$")


def _flags(letters: str) -> int:
    flags = 0
    for letter in letters:
        flags |= FLAGS.get(letter, 0)
    return flags


def _originator_flags(history: str) -> int:
    return _flags(history.swapcase())


def _application(services: str) -> str:
    return services.strip('["]').replace('"', ",").split(",")[0].upper().replace("SSL", "TLS")


def _other_logs(cells: Cells) -> pl.Series:
    """One JSON stream may hold all of Zeek's logs. The quic log has a history too, but no `proto`."""
    if not (lacks_state := cells.text("conn_state").is_null()).any():
        return lacks_state
    return lacks_state & ~(filled(cells, "orig_pkts") | (filled(cells, "history") & filled(cells, "proto")))


def _json_keys(name: str) -> tuple[str, ...]:
    return (name.replace("_", ".", 1) if name.startswith(("id_", "certificate_")) else name,)


def _advice(_: str, head: bytes) -> str | None:
    if found := re.search(rb"^#path\t([a-z0-9_]{1,40})$", head, re.M):
        return f"this is Zeek's {found[1].decode()} log; oddflow reads {LOGS}, with their usual fields"
    return None


FORMAT = Format(
    "Zeek",
    ("ts", "id_orig_h", "id_resp_h", "id_orig_p", "id_resp_p", "proto", "conn_state"),
    (
        *("ip_proto", "duration", "service", "history", "label", "detailed_label", "detailedlabel"),
        *(f"{party}_{count}" for party in ("orig", "resp") for count in ("bytes", "pkts", "ip_bytes")),
    ),
    _convert,
    _other_logs,
    "other_event",
    advice=_advice,
    json_keys=_json_keys,
    tellings=TELLINGS,
)
