"""Azure's NSG and virtual network flow logs. Their JSON is only a wrapping for tuples of values between commas."""

import re
from collections.abc import Iterator

import polars as pl

from oddflow.common.flows import SYN
from oddflow.inputs.cloud.common import ends, found_in
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.json_cells import BROKEN
from oddflow.inputs.logs.layouts import Layout
from oddflow.inputs.logs.records import IP_HEADER, Columns, Format, column, without_ethernet
from oddflow.inputs.logs.states import SMALLEST_TCP_HEADER

TUPLE = r'\b\d{10,13},[^"]*"'
GROUP = r'(?i)/NETWORKSECURITYGROUPS/[^"]*"'  # a subnet's group and an interface's both log a flow
IS_LOG = re.compile(rb'"flowTuples"|FlowLogFlowEvent|NetworkSecurityGroupFlowEvent')
FLOW = ("srcaddr", "dstaddr", "srcport", "dstport", "protocol", "vantage")
COUNTS = ("up_packets", "up_frame_bytes", "down_packets", "down_frame_bytes")
FIELDS = ("end", *FLOW, "verdict", "detail", *COUNTS)
VERSION_1_FIELDS = 8
BEGUN, CONTINUING, ENDED, DENIED = "BCED"
MOST_OPEN = 100_000  # flows whose start is remembered until their counts come; the oldest give way


def _convert(cells: Cells) -> Columns:
    is_denied = cells.text("state") == DENIED
    up_packets, down_packets = (cells.count(f"{side}_packets").fill_null(0) for side in ("up", "down"))
    up_bytes = without_ethernet(cells.count("up_frame_bytes").fill_null(0), up_packets)
    is_uncounted = up_packets + down_packets == 0  # as a denied flow is, though it was a packet at least
    return {
        "start": cells.required(cells.time("start", "end")),
        "end": cells.time("end"),
        **ends(cells, cells.protocol("protocol"), cells.text("vantage")),
        "up_packets": up_packets + is_uncounted.cast(pl.Int64),
        "down_packets": down_packets,
        "up_bytes": pl.when(pl.lit(is_uncounted)).then(IP_HEADER + SMALLEST_TCP_HEADER).otherwise(pl.lit(up_bytes)),
        "down_bytes": without_ethernet(cells.count("down_frame_bytes"), down_packets),
        "up_flags": (is_denied.cast(pl.UInt8) * SYN).replace(0, None),
        "may_go_on": cells.text("state") == CONTINUING,
    }


def _counts_nothing(cells: Cells) -> pl.Series:
    is_idle = (cells.count("up_packets").fill_null(0) + cells.count("down_packets").fill_null(0)) == 0
    return (is_idle & cells.text("state").is_in([BEGUN, CONTINUING, ENDED])).fill_null(False)


class Tuples(Layout):
    """A tuple counts what came since the flow's last one, which therefore gives its start."""

    record_end = b'"'  # a blob is one line, however long

    def __init__(self) -> None:
        self.format, self._group = FORMAT, ""
        self._open = pl.DataFrame(schema=dict.fromkeys((*FLOW, "end", "state"), pl.String))

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        found = found_in(text, f"{TUPLE}|{GROUP}").str.strip_suffix('"').to_frame("text")
        is_group = column("text").str.starts_with("/")
        found = found.with_columns(group=pl.when(is_group).then("text").forward_fill().fill_null(pl.lit(self._group)))
        self._group = found["group"][-1] if len(found) else self._group
        table = found.filter(~is_group).select(
            "group",
            column("text").str.split_exact(",", len(FIELDS) - 1).struct.rename_fields(FIELDS).struct.unnest(),
            ~(column("text").str.count_matches(",") + 1).is_in([VERSION_1_FIELDS, len(FIELDS)]).alias(BROKEN),
        )
        # An NSG gives a verdict and then, from version 2 on, a state. A virtual network's verdict is its state.
        table = table.with_columns(
            column("protocol").replace({"T": "tcp", "U": "udp"}),
            vantage=column("vantage") + column("group"),
            state=pl.when(column("verdict") == "A").then(column("detail").fill_null(BEGUN)).otherwise("verdict"),
        )
        yield self._with_starts(table)

    def _with_starts(self, table: pl.DataFrame) -> pl.DataFrame:
        known, goes_on = len(self._open), column("state").is_in([BEGUN, CONTINUING])
        table = pl.concat([self._open, table], how="diagonal").with_columns(key=pl.struct(FLOW).hash())
        by_flow = table.select("key", last=pl.when(goes_on).then("end")).with_row_index().sort("key", "index")
        before = pl.when(column("key") == column("key").shift()).then(column("last").shift())  # `over` is far slower
        last_time = by_flow.select(before.sort_by("index")).to_series()
        table = table.with_columns(start=pl.when(column("state").is_in([CONTINUING, ENDED])).then(last_time))
        self._open = table.filter(column("key").is_last_distinct() & goes_on).select(self._open.columns).tail(MOST_OPEN)
        return table[known:]


def _find_layout(head: bytes) -> Layout | None:
    return Tuples() if head.lstrip().startswith((b"{", b"[")) and IS_LOG.search(head) else None


FORMAT = Format(
    "Azure", ("end", "srcaddr", "vantage"), (), _convert, _counts_nothing, "no_data", find_layout=_find_layout
)
