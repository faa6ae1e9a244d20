"""Argus flows as `ra -c ,` prints them, also known as binetflow."""

import socket

import polars as pl

from oddflow.common.flows import ICMP, ICMPV6
from oddflow.inputs.logs.cells import Cells, by_distinct
from oddflow.inputs.logs.layouts import first_names
from oddflow.inputs.logs.records import Columns, Format, flags_from_letters, labels, without_ethernet

NOT_IP = ["man", "arp", "rarp", "llc", "ipx/spx", "decnet", "loop", "lldp", "stp", "pppoe", "eapol", "ether"]
ENDED_STATES = ["FIN", "RST", "CLO", "TIM"]
ANSWERED_STATES = ["CON", "EST", "ACC", "FIN", "RST", "CLO", "ECO"]
ACK_FRAME_BYTES, REQUEST_BYTES = 66, 1000  # what a client is taken to have sent: acknowledgements, and one request
COMMAND = "ra -r FILE -c , -n -u -Z b -s stime dur proto saddr sport dir daddr dport state pkts bytes spkts sbytes"
COLUMNS = ("StartTime", "SrcAddr", "DstAddr", "Sport", "Dport", "Proto", "TotPkts", "TotBytes")


def _convert(cells: Cells) -> Columns:
    is_undated = cells.text("starttime").str.contains(r"^\d\d:\d\d:[\d.]+$")
    absent = [name for name in ("Dur", "SrcBytes") if not cells.text(name.lower()).count()]
    others = f", and it has no {' or '.join(absent)}" * bool(absent)
    cells.reject(is_undated, lambda _: f"the date is missing from its StartTime{others}; run `{COMMAND}`")
    start, protocol = cells.required(cells.time("starttime", local=True)), cells.protocol("proto")
    all_bytes, all_packets = cells.required(cells.count("totbytes")), cells.required(cells.count("totpkts"))
    up_bytes = cells.count("srcbytes").fill_null((all_bytes - cells.count("dstbytes")).clip(lower_bound=0))
    if up_bytes.has_nulls():
        up_bytes = up_bytes.fill_null(_likely_up_bytes(cells, all_packets, all_bytes))
    down_bytes = (all_bytes - up_bytes).clip(lower_bound=0)
    # Where packets are not told by direction, the sides that sent bytes share them.
    share = ((all_packets + 1) // 2).zip_with(down_bytes > 0, all_packets) * (up_bytes > 0)
    up_packets = cells.count("srcpkts").fill_null(share)
    down_packets = (all_packets - up_packets).clip(lower_bound=0)
    flags = cells.text("state").str.split_exact("_", 1).struct.unnest()
    src_port = _ports(cells, "sport")  # for ICMP, code * 256 + type
    is_icmp = protocol.is_in([ICMP, ICMPV6])
    return {
        "start": start,
        "end": (start + cells.milliseconds("dur")).fill_null(cells.time("lasttime", local=True)),
        **cells.endpoints(cells.text("srcaddr"), cells.text("dstaddr")),
        "src_port": (src_port % 256).zip_with(is_icmp, src_port),
        "dst_port": (src_port // 256).zip_with(is_icmp, _ports(cells, "dport")),
        "protocol": protocol,
        "up_packets": up_packets,
        "down_packets": down_packets,
        "up_bytes": without_ethernet(up_bytes, up_packets),
        "down_bytes": without_ethernet(down_bytes, down_packets),
        # Without `-Z b`, the state is a word such as CON and tells no flags.
        "up_flags": flags_from_letters(flags[:, 0].set(flags[:, 1].is_null(), None)),
        "down_flags": flags_from_letters(flags[:, 1]),
        "may_go_on": ~cells.text("state").is_in(ENDED_STATES).fill_null(False),
        "label": labels(cells),
    }


def _likely_up_bytes(cells: Cells, packets: pl.Series, size: pl.Series) -> pl.Series:
    """The bulk of an answered flow is taken for a download. Shared evenly, each download would be an upload too."""
    state = cells.text("state")
    is_answered = (cells.text("dir") == "<->") | state.is_in(ANSWERED_STATES) | state.str.contains("_[A-Z]")
    is_answered = (cells.count("srcpkts") < packets).fill_null(is_answered & (packets > 1)).fill_null(False)
    half, modest = (size + 1) // 2, (packets + 1) // 2 * ACK_FRAME_BYTES + REQUEST_BYTES
    return half.zip_with(half < modest, modest).zip_with(is_answered, size)


def _advice(name: str, head: bytes) -> str | None:
    names = first_names(head)
    missing = [each for each in COLUMNS if each.lower() not in names]
    if names & {"starttime", "totpkts"} and len(missing) <= len(COLUMNS) // 2:
        return f"this Argus file lacks {' and '.join(missing)}; run `{COMMAND}`"
    if {b"StartTime", b"SrcAddr"} <= set(head.partition(b"\n")[0].split()):
        return f"this output of ra has no commas between its columns; run `{COMMAND}`"
    return None


def _service_port(name: str) -> str:
    """Without `-n`, ra prints the names of services."""
    try:
        return str(socket.getservbyname(name.lower()))
    except (OSError, ValueError):
        return name


def _ports(cells: Cells, name: str) -> pl.Series:
    text = cells.text(name)
    named = by_distinct(text.set(~text.str.contains("^[A-Za-z]").fill_null(False), None), _service_port, pl.String)
    return cells.count_of(named.fill_null(text), 0xFFFF)


def _not_ip(cells: Cells) -> pl.Series:
    by_hardware_address = cells.text("srcaddr").str.contains("^([0-9A-Fa-f]{1,2}:){5}[0-9A-Fa-f]{1,2}$")
    return (cells.text("proto").str.to_lowercase().is_in(NOT_IP) | by_hardware_address).fill_null(False)


FORMAT = Format(
    "Argus",
    tuple(name.lower() for name in COLUMNS),
    ("dur", "lasttime", "state", "dir", "srcpkts", "srcbytes", "dstbytes", "label"),
    _convert,
    _not_ip,
    "not_ip",
    advice=_advice,
)
