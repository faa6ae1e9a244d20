"""A history's flows in the order of their ends. Its files overlap in time, and each is sorted by address."""

from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from oddflow.common import flows
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.inputs.contract import Input, Options, Unseen
from oddflow.inputs.files import File
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs import NOT_IN_ANY_LOG
from oddflow.inputs.logs.records import RECORD, column
from oddflow.inputs.logs.ticks import Ticks
from oddflow.inputs.own.export import COUNTS, PAYLOADS
from oddflow.inputs.streams import is_pipe

SLICE_FLOWS = 500_000  # about so many are held at once
KEY = [name for name, _ in flows.FLOW_KEY if name != "start"]
NEEDED = ("first_seen", "last_seen", "state", "sampling", "application", *KEY, *COUNTS, *PAYLOADS)
OF_ITS_SITE = flows.LOCAL_CLIENT | flows.LOCAL_SERVER  # which the new run's settings decide
WHOLE = flows.FIRST | flows.FINAL | flows.SUMMARISED
END = column("last_seen").cast(pl.Int64)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def objection(path: Path) -> str | None:
    if is_pipe(path):
        return "Parquet cannot be read from a pipe; name its file"
    try:
        names = _scan(path).collect_schema().names()
    except (pl.exceptions.PolarsError, OSError):
        return "this Parquet file is damaged, or compressed as a whole"
    return None if set(NEEDED) <= set(names) else "of Parquet, only the `flows` of oddflow's history are read"


class History(Input):
    def __init__(self, files: Sequence[File], ledger: Ledger, options: Options) -> None:
        super().__init__(ledger)
        self._paths, self._batch_rows = [file.path for file in files], options.batch_rows

    @property
    def cannot_see(self) -> frozenset[Unseen]:
        return NOT_IN_ANY_LOG

    def batches(self) -> Generator[FlowBatch, None, None]:
        ledger, ticks = self.ledger, Ticks(self.ledger, self._batch_rows)
        tick = (END // flows.TICK_MS + 1) * flows.TICK_MS
        counts = {path: _collect(path, _scan(path).group_by(tick.alias("tick")).len()) for path in self._paths}
        spans = {path: own["tick"].to_numpy() for path, own in counts.items() if len(own)}
        spans = {path: np.array([own.min(), own.max()]) for path, own in spans.items()}
        slices = pl.concat(counts.values()).group_by("tick").agg(column("len").cast(pl.Int64).sum()).sort("tick")
        for until in slices.filter((column("len").cum_sum() // SLICE_FLOWS).is_last_distinct())["tick"]:
            is_due = END.is_between(ticks.until, until, closed="left")
            paths = [path for path, (first, last) in spans.items() if first <= until and last > ticks.until]
            stored = pl.concat([_collect(path, _scan(path).filter(is_due).select(NEEDED)) for path in paths])
            if ledger.stopping:
                return
            ledger.read += len(stored)
            ledger.used += len(stored)
            yield from ticks.batches(_records(stored), until)


def _collect(path: Path, query: pl.LazyFrame) -> pl.DataFrame:
    try:
        return query.collect()
    except FileNotFoundError:
        raise OddflowError(f"{path} has been merged away; replay a copy of a history that is in use") from None
    except (pl.exceptions.PolarsError, OSError) as error:
        raise OddflowError(f"{path} is damaged; move it away to use the rest of the history") from error


def _records(stored: pl.DataFrame) -> pl.DataFrame:
    table = stored.with_columns(
        column("sampling").fill_null(0),
        column("application").replace("Unknown", None),
        start=column("first_seen").cast(pl.Int64),
        end=END,
        state=column("state") & (0xFFFF ^ OF_ITS_SITE) | WHOLE,
    )
    absent = (pl.lit(None, kind).alias(name) for name, kind in RECORD.items() if name not in table.columns)
    return table.with_columns(absent).sort("end", "start", *KEY)
