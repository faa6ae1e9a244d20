"""What `oddflow flows`, `oddflow history` and /flows/export write, as CSV or JSON lines."""

import polars as pl

from oddflow.common.flows import ACK, PSH, RST, SYN
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.records import SIDES, Columns, Format, column, labels
from oddflow.inputs.logs.states import HALF_OPEN_PACKETS

COUNTS = [f"{side}_{count}" for side in SIDES for count in ("packets", "bytes")]
PAYLOADS = [f"{side}_payload" for side in SIDES]


def _convert(cells: Cells) -> Columns:
    application, outcome = cells.text("application"), pl.lit(cells.text("outcome"))
    up_push, down_push = (pl.when(column(name) > 0).then(PSH).otherwise(0) for name in PAYLOADS)
    is_bare = up_push + down_push == 0
    is_half_open = is_bare & (column("up_packets") <= HALF_OPEN_PACKETS) & (column("down_packets") <= 1)
    return {
        "start": cells.required(cells.time("first_seen")),
        "end": cells.time("last_seen"),
        **cells.endpoints(cells.text("src"), cells.text("dst")),
        **{name: cells.count(name, most=0xFFFF) for name in ("src_port", "dst_port")},
        "protocol": cells.protocol("protocol"),
        **{name: cells.required(cells.count(name)) for name in COUNTS},
        **{name: cells.count(name) for name in PAYLOADS},
        # The flags that lead to the outcome. An export without that column has them estimated.
        "up_flags": pl.when(outcome == "answered")
        .then(pl.when(is_half_open).then(SYN | RST).otherwise(up_push | (SYN | ACK)))
        .when(outcome.is_not_null() & is_bare)
        .then(SYN),
        "down_flags": pl.when(outcome == "answered")
        .then(down_push | (SYN | ACK))
        .when(outcome == "refused")
        .then(RST | ACK),
        "application": application.set(application.eq_missing("Unknown"), None),
        "label": labels(cells),
    }


FORMAT = Format(
    "oddflow export",
    ("first_seen", "src", "dst", "src_port", "dst_port", "protocol", *COUNTS),
    ("last_seen", *PAYLOADS, "outcome", "application", "label"),
    _convert,
)
