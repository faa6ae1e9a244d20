"""The one table that every log format fills, and the FlowBatch rows that follow from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from oddflow.common import flows
from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import ACK, FIN, ICMP, ICMPV6, PSH, RST, SYN, TCP, UDP
from oddflow.common.tables import Table
from oddflow.inputs.logs.cells import Cells, by_distinct
from oddflow.inputs.logs.telling import Telling

if TYPE_CHECKING:
    from oddflow.inputs.logs.layouts import Layout

BENIGN, BACKGROUND = "benign", "background"
ETHERNET_HEADER = 14  # bytes; formats that count whole frames are taken to have seen plain Ethernet
USUAL_PAYLOAD = 1400  # bytes in a full segment, from which packets are estimated where a log lacks their count

SIDES = ("up", "down")
RECORD = pl.Schema(
    {
        **dict.fromkeys(("start", "end"), pl.Int64),  # milliseconds
        **dict.fromkeys(("src_high", "src_low", "dst_high", "dst_low"), pl.UInt64),
        **dict.fromkeys(("src_port", "dst_port"), pl.UInt16),  # for ICMP, the type and 0
        **dict.fromkeys(("protocol", "icmp_code"), pl.UInt8),
        **{f"{side}_{count}": pl.Int64 for side in SIDES for count in ("packets", "bytes")},  # IP bytes
        # From here on, null where a format does not tell.
        **{f"{side}_payload": pl.Int64 for side in SIDES},
        **{f"{side}_flags": pl.UInt8 for side in SIDES},  # every TCP flag that the side sent
        **{f"{side}_mean_gap_ms": pl.Float32 for side in SIDES},
        "handshake_ms": pl.Float32,
        "greeted": pl.Boolean,
        "one_way": pl.Boolean,  # the other direction, if any, has a record of its own
        "half_lost": pl.Boolean,  # the log's writer threw one side's packets away
        "may_go_on": pl.Boolean,  # where a long flow has many records: false if this one is known to be the last
        "sampled": pl.Boolean,
        "exporter": pl.UInt16,
        "vantage": pl.Int64,  # in a cloud, a hash of who logged it. Clouds leave out ACK, PSH and ICMP's type.
        "application": pl.String,
        "label": pl.String,
    }
)
NO_RECORDS = RECORD.to_frame()
_OPPOSITES = {"src": "dst", "dst": "src", "up": "down", "down": "up"}

Columns = dict[str, pl.Series | pl.Expr]
column = pl.col
IS_TCP, IS_ICMP = column("protocol") == TCP, column("protocol").is_in([ICMP, ICMPV6])
IS_IPV4 = (column("src_high") == 0) & (column("src_low") // (1 << 32) == IPV4_PREFIX >> 32)
IN_CLOUD = column("vantage").is_not_null()
IP_HEADER = pl.when(IS_IPV4).then(20).otherwise(40)


@dataclass(frozen=True)
class Format:
    """Columns go by their plain names: lower case, with `_` for punctuation."""

    name: str
    needs: tuple[str | tuple[str, ...], ...]  # a tuple is a choice; the first two are the time and the source address
    wants: tuple[str, ...]
    convert: Callable[[Cells], Columns]
    # The rows that are sound but no IP flows, and the reason that they are counted under.
    others: Callable[[Cells], pl.Series] | None = None
    others_reason: str = ""
    # For a file that no format fits, from its name and first bytes: what to do, if it is a near miss of this one.
    advice: Callable[[str, bytes], str | None] = lambda name, head: None
    without_summary: Callable[[bytes], bytes] = lambda text: text  # drops the totals that follow the records
    implied_header: Callable[[list[str]], list[str] | None] = lambda cells: None  # if a line is a headless record
    find_layout: Callable[[bytes], "Layout | None"] = lambda head: None  # one of its own, from the first bytes
    aligned_text: tuple[bytes, str] | None = None  # patterns of a header, and of a line with a group for each column
    json_keys: Callable[[str], tuple[str, ...]] = lambda name: (name,)  # a column's path, if the first object lacks it
    tellings: tuple[Telling, ...] = ()  # its protocol records, which are among the `others`
    if_useless: str = ""  # what to do about a log in which nothing is of use

    @property
    def choices(self) -> list[tuple[str, ...]]:
        return [(need,) if isinstance(need, str) else need for need in self.needs]

    @property
    def columns(self) -> set[str]:
        return {*self.wants, *(name for names in self.choices for name in names)}

    @property
    def all_columns(self) -> set[str]:
        return self.columns.union(*(telling.columns for telling in self.tellings))

    def lacking(self, names: set[str]) -> str:
        return ", ".join(choices[0] for choices in self.choices if not names.intersection(choices))

    def fits(self, names: set[str]) -> bool:
        has_flows = all(names.intersection(choices) for choices in self.choices)
        return has_flows or any(telling.fits(names) for telling in self.tellings)


def joined(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Messages have a few columns more than flows, which a log without any is spared."""
    tables = [table for table in tables if len(table)]
    return pl.concat(tables, how="diagonal") if len(tables) > 1 else tables[0] if tables else NO_RECORDS


def to_records(columns: Columns) -> pl.DataFrame:
    """Expressions among the columns may use those that are Series. For ICMP, `dst_port` ends in the code."""
    table = pl.DataFrame({name: values for name, values in columns.items() if isinstance(values, pl.Series)})
    table = table.with_columns(**{name: values for name, values in columns.items() if isinstance(values, pl.Expr)})
    has_ports = column("protocol").is_in([TCP, UDP])
    table = table.with_columns(
        *(pl.lit(None).alias(name) for name in RECORD if name not in (*columns, "icmp_code")),
        end=pl.max_horizontal("start", "end"),
        src_port=pl.when(has_ports | IS_ICMP).then("src_port").otherwise(0).fill_null(0),
        icmp_code=pl.when(IS_ICMP).then(column("dst_port") % 256).otherwise(0).fill_null(0),
        dst_port=pl.when(has_ports).then("dst_port").otherwise(0).fill_null(0),
        protocol=pl.when(IS_ICMP & ~IS_IPV4).then(ICMPV6).otherwise("protocol"),
    )
    counts = [f"{side}_{count}" for side in SIDES for count in ("packets", "bytes")]
    return table.with_columns(column(counts).fill_null(0)).select(RECORD.names()).cast(RECORD, strict=False)


def without_ethernet(frame_bytes: pl.Series, packets: pl.Series) -> pl.Series:
    return (frame_bytes - ETHERNET_HEADER * packets).clip(lower_bound=0)


def packets_for(size: pl.Series) -> pl.Series:
    return (size + USUAL_PAYLOAD - 1) // USUAL_PAYLOAD


def flags_from_letters(text: pl.Series) -> pl.Series:
    letters = {"F": FIN, "S": SYN, "R": RST, "P": PSH, "A": ACK}
    return by_distinct(text, lambda flags: sum(bit for key, bit in letters.items() if key in flags.upper()), pl.UInt8)


def labels(cells: Cells) -> pl.Series:
    """BENIGN, BACKGROUND (traffic of unknown nature), or the most exact name given to an attack."""
    verdicts = by_distinct(cells.text("label"), _verdict, pl.String)
    details = cells.text("detailed_label", "detailedlabel").fill_null(verdicts)
    return details.zip_with(~verdicts.is_in([BENIGN, BACKGROUND]).fill_null(True), verdicts)


def _verdict(label: str) -> str:
    words = label.lower().removeprefix("flow=").split("-")
    known = {BENIGN: BENIGN, "normal": BENIGN, BACKGROUND: BACKGROUND, "botnet": "botnet", "malware": "malware"}
    plain = BACKGROUND if label.lower().startswith("flow=") else label  # Argus: the rest only describes the flow
    return next((known[word] for word in words[:2] if word in known), plain)


def opposite(name: str) -> str:
    side, _, rest = name.partition("_")
    return f"{_OPPOSITES[side]}_{rest}" if side in _OPPOSITES else name


def turned(table: pl.DataFrame, where: pl.Expr) -> pl.DataFrame:
    """With client and server swapped in some rows."""
    swapped = [name for name in RECORD if opposite(name) != name]
    return table.with_columns(turned=where.fill_null(False)).with_columns(
        pl.when("turned").then(opposite(name)).otherwise(name).alias(name) for name in swapped
    )


def sent(side: str, flags: int) -> pl.Expr:
    return column(f"{side}_flags") & flags != 0


def to_batch(table: pl.DataFrame, until: int, first_flow_id: int) -> FlowBatch:
    """From records that have their `state`, `events`, `sampling` and `tick`."""
    rows, totals = np.zeros(len(table), flows.ROW), np.zeros(len(table), flows.TOTAL)
    sources = {"first": "start", "last": "end"}
    for target in (rows, totals):
        for name in target.dtype.names or ():
            if sources.get(name, name) in table.columns:
                target[name] = table[sources.get(name, name)].to_numpy()
    totals["row"] = np.arange(len(table))
    rows["flow_id"] = first_flow_id + totals["row"]
    totals["turns"] = totals["statistics"] = np.nan
    for place, side in enumerate(SIDES):
        mean_size = totals[f"{side}_bytes"] / np.maximum(totals[f"{side}_packets"], 1)
        totals["statistics"][:, place, flows.STATISTICS.index("mean_size")] = mean_size
        totals["statistics"][:, place, flows.STATISTICS.index("mean_gap_ms")] = table[f"{side}_mean_gap_ms"].to_numpy()

    tables = {"totals": totals}
    names, places = _encoded(table["application"])
    if names:
        named = np.flatnonzero(places >= 0)
        applications = tables["applications"] = np.zeros(len(named), flows.APPLICATION)
        applications["row"], applications["application"] = named, np.char.encode(names)[places[named]]
    names, places = _encoded(table["label"])
    if names:
        tables["labels"] = np.zeros(len(table), flows.LABEL)
        tables["labels"]["row"], tables["labels"]["label"] = totals["row"], np.char.encode([*names, ""])[places]
    return FlowBatch(until, rows, tables)


def _encoded(text: pl.Series) -> tuple[list[str], Table]:
    """The distinct values, and each cell's place among them, or -1."""
    if text.null_count() == len(text):
        return [], np.full(len(text), -1)
    distinct = text.drop_nulls().unique(maintain_order=True)
    places = text.replace_strict(distinct, range(len(distinct)), default=-1, return_dtype=pl.Int32)
    return distinct.to_list(), places.to_numpy()
