"""Google Cloud's VPC flow logs: entries one a line, as a sink writes them, or indented, as gcloud prints them."""

import polars as pl

from oddflow.common.flows import SYN
from oddflow.inputs.cloud.common import FIRST_CLIENT_PORT, ends
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.layouts import Json, Layout, json_record_end
from oddflow.inputs.logs.records import IP_HEADER, Columns, Format, column
from oddflow.inputs.logs.states import USUAL_TRANSPORT_HEADER

# They are found at any depth, whatever the entry is wrapped in.
KEYS = {"start": "start_time", "end": "end_time", "srcaddr": "src_ip", "dstaddr": "dest_ip", "protocol": "protocol"}
KEYS |= {"srcport": "src_port", "dstport": "dest_port", "payload": "bytes_sent", "packets": "packets_sent"}
KEYS["reporter"] = "reporter"
MARKS = (b'"connection"', b'"src_ip"', b'"start_time"', b'"reporter"')
PROBE_MS = 4000  # a SYN and two retries take three seconds
WEB_PORTS = [80, 443]  # an empty packet to these is most likely the ACK of a download whose data was not sampled


def _convert(cells: Cells) -> Columns:
    """Google counts payload alone, and scales its samples up at a rate that it does not give."""
    header = IP_HEADER + USUAL_TRANSPORT_HEADER
    is_probe = (column("end") - column("start") <= PROBE_MS) & (column("up_payload") == 0)
    is_probe &= ~column("dst_port").is_in(WEB_PORTS)  # or its reply. Other samples are taken for a connection's.
    return {
        "start": cells.required(cells.time("start")),
        "end": cells.time("end"),
        **ends(cells, cells.protocol("protocol"), cells.text("reporter")),
        "up_packets": cells.count("packets").fill_null(1).clip(lower_bound=1),
        "up_payload": cells.count("payload").fill_null(0),
        "up_bytes": column("up_payload") + column("up_packets") * header,
        "up_flags": pl.when(is_probe).then(pl.when(column("src_port") >= FIRST_CLIENT_PORT).then(SYN).otherwise(0)),
        "one_way": pl.lit(True),
        "may_go_on": pl.lit(True),
        "sampled": pl.lit(True),
    }


def _find_layout(head: bytes) -> Layout | None:
    return Json(FORMAT, json_record_end(head), {}, at_any_depth=True) if all(mark in head for mark in MARKS) else None


FORMAT = Format(
    "Google Cloud VPC",
    ("start", "srcaddr", "reporter"),
    tuple(KEYS),
    _convert,
    lambda cells: cells.text("start").is_null() & cells.text("reporter").is_null(),
    "other_event",
    find_layout=_find_layout,
    json_keys=lambda name: (KEYS[name],),
)
