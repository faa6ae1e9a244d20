"""Suricata's EVE log: its `flow` events, or else its one-way `netflow` events."""

import polars as pl

from oddflow.common.flows import ACK, UDP
from oddflow.inputs.eve.protocols import EVENTS, INNER_OBJECTS, TELLINGS
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.records import Columns, Format, labels, without_ethernet

LEAST_QUIC_BYTES = 1200  # a client pads its first datagram to this size


def _convert(cells: Cells) -> Columns:
    up_packets = cells.required(cells.count("flow_pkts_toserver", "netflow_pkts"))
    protocol = cells.protocol("proto")
    # Suricata counts an ICMP error as a reply to the datagram that it quotes, but only a true one ends the state "new".
    is_unanswered = ((protocol == UDP) & (cells.text("flow_state") == "new")).fill_null(False)
    down_packets, down_bytes = (
        cells.count(f"flow_{each}_toclient").set(is_unanswered, 0) for each in ("pkts", "bytes")
    )
    one_way = cells.text("event_type") == "netflow"
    application = cells.text("app_proto").str.to_uppercase()
    up_bytes = without_ethernet(cells.count("flow_bytes_toserver", "netflow_bytes"), up_packets)
    # Suricata takes datagrams of other kinds to port 443 for QUIC too.
    is_misnamed = (application == "QUIC") & is_unanswered & (up_bytes < LEAST_QUIC_BYTES)
    up_flags = cells.text("tcp_tcp_flags").zip_with(one_way, cells.text("tcp_tcp_flags_ts"))
    return {
        "start": cells.required(cells.time("flow_start", "netflow_start")),
        "end": cells.time("flow_end", "netflow_end"),
        **cells.endpoints(cells.text("src_ip"), cells.text("dest_ip")),
        "src_port": cells.count("icmp_type", "src_port", most=0xFFFF),
        "dst_port": cells.count("icmp_code", "dest_port", most=0xFFFF),
        "protocol": protocol,
        "up_packets": up_packets,
        "down_packets": down_packets,
        "up_bytes": up_bytes,
        "down_bytes": without_ethernet(down_bytes, down_packets),
        "up_flags": _flags(up_flags).replace(0, ACK),
        "down_flags": _flags(cells.text("tcp_tcp_flags_tc")).replace(0, None),
        "one_way": one_way,
        "application": application.set((application.is_in(["FAILED", "UNKNOWN"]) | is_misnamed).fill_null(False), None),
        "label": labels(cells),
    }


def _flags(hexadecimal: pl.Series) -> pl.Series:
    """Suricata writes 00 for streams that it did not track, since they began without a SYN."""
    return hexadecimal.str.to_integer(base=16, strict=False)


def _other_events(cells: Cells) -> pl.Series:
    """With both kinds switched on, each flow's `netflow` events stand right beside its `flow` event."""
    events = cells.text("event_type")
    return (events != ("flow" if (events == "flow").any() else "netflow")).fill_null(False)


def _json_keys(name: str) -> tuple[str, ...]:
    for outer in (*INNER_OBJECTS, *EVENTS, "flow", "netflow", "tcp", "oddflow"):
        if name.startswith(f"{outer}_"):
            return *outer.split("_"), name.removeprefix(f"{outer}_")
    return (name,)


FORMAT = Format(
    "Suricata EVE",
    ("timestamp", "event_type"),
    (
        *("src_ip", "dest_ip", "src_port", "dest_port", "proto", "icmp_type", "icmp_code", "app_proto", "label"),
        *("flow_start", "flow_end", "flow_state", "flow_pkts_toserver", "flow_pkts_toclient"),
        *("flow_bytes_toserver", "flow_bytes_toclient", "tcp_tcp_flags", "tcp_tcp_flags_ts", "tcp_tcp_flags_tc"),
        *("netflow_start", "netflow_end", "netflow_pkts", "netflow_bytes"),
    ),
    _convert,
    _other_events,
    "other_event",
    json_keys=_json_keys,
    tellings=TELLINGS,
    if_useless="switch on `flow`, `dns`, `http` and `tls` under eve-log's `types` in suricata.yaml",
)
