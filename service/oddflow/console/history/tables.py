"""The stored tables and their columns, and a flow as users see it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from oddflow.common.community import community_ids
from oddflow.common.errors import OddflowError
from oddflow.common.flows import ANSWERED, FLOW_KEY, REFUSED
from oddflow.common.tables import Table
from oddflow.common.text import for_spreadsheet
from oddflow.console.history import columns
from oddflow.console.history.columns import TIME
from oddflow.console.history.folder import File, Folder
from oddflow.console.history.open_flows import COUNTS, FLOW

NAMES = ("application", "server_name", "dns_name")
HALVES = ("src_high", "src_low", "dst_high", "dst_low")
SECOND_COUNTS = COUNTS[:4]


def _schema(*groups: tuple[str, pl.DataType | type[pl.DataType]]) -> pl.Schema:
    return pl.Schema({name: kind for names, kind in groups for name in names.split()})


_ENDS = (("time", TIME), ("src dst", pl.String), ("src_port dst_port", pl.UInt16))
# Columns go by name. One that an older file lacks is null.
SCHEMAS = {
    "flows": _schema(
        ("first_seen last_seen", TIME),
        *_ENDS[1:],
        ("protocol icmp_code community_prefix", pl.UInt8),
        (" ".join(COUNTS), pl.Int64),
        ("application server_name dns_name ja4", pl.String),
        ("state", pl.UInt16),
        ("sampling turns stalls", pl.UInt32),
        ("risks src_high src_low dst_high dst_low", pl.UInt64),
    ),
    # What a flow did in each second after its first, and the names that it carried beside its `server_name`.
    "seconds": _schema(("flow", pl.UInt64), ("time", TIME), (" ".join(SECOND_COUNTS), pl.Int64)),
    "names": _schema(("flow", pl.UInt64), ("time", TIME), ("name", pl.String)),
    "dns": _schema(("time", TIME), ("dst name address", pl.String), ("type", pl.UInt16), ("code", pl.UInt8)),
    "tls": _schema(
        *_ENDS,
        ("server_name subject issuer", pl.String),
        ("fingerprint", pl.UInt64),
        ("validity_days", pl.Int32),
        ("version", pl.UInt16),
        ("is_certificate is_whole has_alpn has_grease is_self_signed is_expired", pl.Boolean),
    ),
    "http": _schema(
        *_ENDS,
        ("method host extension agent", pl.String),
        ("status", pl.UInt16),
        ("body_length", pl.Int64),
        ("path_length query_length", pl.UInt32),
        ("probes", pl.UInt8),
        ("is_program", pl.Boolean),
    ),
}
LATEST = 1 << 48  # a time after all others
KEY = [name for name, _ in FLOW_KEY if name != "start"]  # what a Community ID is made of
IDENTITY = ["first_seen", "src_port", "dst_port", "protocol", *HALVES]  # of a flow
FIELDS = [
    *("first_seen", "last_seen", "src", "dst", "src_port", "dst_port", "protocol", "packets", "bytes", *COUNTS),
    *("duration_ms", "application", "server_name"),
]
LATER_FIELDS = ["dns_name", "outcome", "community_id"]  # in a CSV they come after all else

FIRST_MS, LAST_MS = (pl.col(name).cast(pl.Int64) for name in ("first_seen", "last_seen"))
PACKETS, BYTES = (pl.col(f"up_{count}") + pl.col(f"down_{count}") for count in ("packets", "bytes"))
_IS_ANSWERED, _IS_REFUSED = (pl.col("state") & bit != 0 for bit in (ANSWERED, REFUSED))
OUTCOMES = {
    "answered": _IS_ANSWERED,
    "refused": _IS_REFUSED & ~_IS_ANSWERED,
    "unanswered": ~_IS_ANSWERED & ~_IS_REFUSED,
}
# What `seconds` and `names` call a flow: the millisecond of its start, and 22 bits that tell it from the others of it.
LINK = (
    FIRST_MS.cast(pl.UInt64) * (1 << 22)
    + pl.col("community_prefix").cast(pl.UInt64) * (1 << 14)
    + (pl.col("src_port") ^ pl.col("dst_port")) % (1 << 14)
).alias("flow")
LINKED_BY = ["first_seen", "community_prefix", "src_port", "dst_port"]
SOURCES = {"first_seen": "start", "last_seen": "last"}  # the columns that a FLOW calls otherwise


def times_of(table: str, rows: pl.DataFrame, edge: Literal["first_seen", "last_seen"]) -> Table:
    """When each row begins or ends, in milliseconds."""
    return rows[edge if table == "flows" else "time"].to_physical().to_numpy()


def between(column: str, since: int | None, until: int | None) -> pl.Expr:
    """In the form that lets polars skip row groups."""
    return pl.col(column).is_between(pl.lit(since or 0, TIME), pl.lit(LATEST if until is None else until, TIME))


def read(table: str, files: Sequence[File], with_paths: bool = False) -> pl.LazyFrame:
    """`with_paths` adds the column `file`."""
    if not files:
        return pl.LazyFrame(schema={**SCHEMAS[table], **({"file": pl.String} if with_paths else {})})
    return pl.scan_parquet(
        [file.path for file in files],
        schema=SCHEMAS[table],
        glob=False,
        hive_partitioning=False,
        include_file_paths="file" if with_paths else None,
        missing_columns="insert",
        extra_columns="ignore",
    )


@contextmanager
def naming_damage(files: Sequence[File]) -> Iterator[None]:
    """polars does not say which of the files it could not read."""
    try:
        yield
    except pl.exceptions.PolarsError:
        for file in files:
            try:
                read(file.table, [file]).collect()
            except pl.exceptions.PolarsError as error:
                raise OddflowError(f"{file.path} is damaged; move it away to use the rest of the history") from error
        raise


def scan(folder: Path, table: str, since: int | None = None, until: int | None = None) -> pl.LazyFrame:
    """The files of a table that reach into a time range."""
    return read(table, [file for file in Folder(folder).files(table) if file.overlaps(since, until)])


def stored_order(src_low: Table, dst_low: Table) -> Table:
    """Flows between the same hosts lie side by side, which halves a file. Addresses' ends are enough for that."""
    return grouped((src_low & 0xFFFFF) << 20 | dst_low & 0xFFFFF)


def in_stored_order(table: str, rows: pl.LazyFrame) -> pl.DataFrame:
    """Reads a column at a time, so that the rows are never held twice."""
    if table == "flows":
        order = pl.Series(stored_order(*map(pl.Series.to_numpy, rows.select("src_low", "dst_low").collect())))
    elif "flow" in SCHEMAS[table]:
        order = rows.select(pl.arg_sort_by("flow", "time")).collect().to_series()
    else:
        return rows.collect()
    order = order.cast(pl.UInt32)
    return pl.DataFrame([rows.select(name).collect().to_series()[order] for name in SCHEMAS[table]])


def grouped(keys: Table) -> Table:
    """A stable argsort of keys of 40 bits, several times as fast as numpy's."""
    return np.sort(keys.astype(np.uint64) << 24 | np.arange(len(keys), dtype=np.uint64)).view(np.int64) & 0xFFFFFF


def to_flows(frame: pl.DataFrame) -> Table:
    """Of the stored columns that the frame has, less the texts."""
    flows = np.zeros(len(frame), FLOW)
    for column in frame.select(pl.exclude(pl.String)):
        flows[SOURCES.get(column.name, column.name)] = column.to_physical().fill_null(0).to_numpy()
    return flows


def community_id(frame: pl.DataFrame) -> pl.Series:
    return columns.texts(community_ids(to_flows(frame.select(KEY))))


def shown(frame: pl.DataFrame) -> pl.DataFrame:
    """With FIELDS, LATER_FIELDS and any columns that are not stored ones."""
    outcome = pl.coalesce(pl.when(condition).then(pl.lit(name)) for name, condition in OUTCOMES.items())
    return frame.with_columns(
        *(rfc3339(frame[name]) for name in SOURCES),
        packets=PACKETS,
        bytes=BYTES,
        duration_ms=LAST_MS - FIRST_MS,
        outcome=outcome,
        community_id=community_id(frame),
    ).select(*FIELDS, *(name for name in frame.columns if name not in SCHEMAS["flows"]), *LATER_FIELDS)


def rfc3339(times: pl.Series) -> pl.Series:
    """Formatting is slow, and many flows share each second."""
    milliseconds = times.to_physical().to_numpy()
    seconds, places = np.unique(milliseconds // 1000, return_inverse=True)
    whole = pl.Series(times.name, seconds * 1000).cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S.")
    return whole.gather(places) + pl.Series(milliseconds % 1000).cast(pl.String).str.zfill(3) + "Z"


def as_text(flows: pl.DataFrame, as_csv: bool, header: bool) -> bytes:
    """Flows that are `shown`, as CSV or JSON lines."""
    if not as_csv:
        return flows.write_ndjson().encode()
    inert = {name: {text: for_spreadsheet(text) for text in flows[name].drop_nulls().unique()} for name in NAMES}
    flows = flows.with_columns(pl.col(name).replace(texts) for name, texts in inert.items())
    return flows.write_csv(include_header=header).encode()
