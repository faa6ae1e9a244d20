"""`oddflow flows`: one line for each flow, written a column at a time."""

import sys
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from typing import Annotated

import numpy as np
import polars as pl
import typer

from oddflow.cli import terminal
from oddflow.cli.options import Inputs
from oddflow.common.addresses import IPV4_PREFIX, to_text
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import STATISTICS
from oddflow.common.tables import Table
from oddflow.common.text import for_spreadsheet, printable
from oddflow.runtime.stopping import stop_on_signals

SIDES = ("up", "down")
OCTETS = pl.Series([str(number) for number in range(256)])
FRACTIONS = pl.Series([f".{number:03}Z" for number in range(1000)])
_remembered_text = lru_cache(maxsize=1 << 16)(to_text)


def flows(
    inputs: Inputs,
    as_json: Annotated[bool, typer.Option("--json/--csv", help="JSON lines, or CSV.")] = False,
    statistics: Annotated[bool, typer.Option("--statistics", help="Add packet sizes, gaps and TCP flags.")] = False,
    names: Annotated[bool, typer.Option(help="Have nDPI name each flow's application, which is slower.")] = True,
) -> None:
    """Export flows as they end. `src` is the client; `up` runs from it, and bytes are IP bytes."""
    from oddflow.inputs.opening import open_inputs

    terminal.announce_compiling()
    output, shown = sys.stdout.buffer, str if as_json else for_spreadsheet
    with open_inputs(inputs, name_all=names) as source, stop_on_signals(source.stop) as stopping:
        header = not as_json
        for batch in chain(source, [FlowBatch(0)]):  # the empty one gives a header even where there is no flow
            table = flow_table(batch, statistics, shown)
            output.write((table.write_ndjson() if as_json else table.write_csv(include_header=header)).encode())
            output.flush()
            header = False
        stats = source.stats()
    print(terminal.accounts(stats.read, stats.used, stats.ignored, stats.flows), file=sys.stderr)
    for warning in (*stats.problems, *stats.limits, *(f"skipped {name}" for name in stats.skipped)):
        print("Warning:", printable(warning), file=sys.stderr)
    if stopping.is_set():
        raise typer.Exit(130)


def flow_table(batch: FlowBatch, statistics: bool, shown: Callable[[str], str]) -> pl.DataFrame:
    totals, rows = batch.totals, batch.rows.take(batch.totals["row"])
    named = batch.places_in(batch.applications)[totals["row"]]
    columns = {
        "first_seen": _times(rows["start"]),
        "last_seen": _times(rows["last"]),
        "src": _addresses(rows["src_high"], rows["src_low"]),
        "dst": _addresses(rows["dst_high"], rows["dst_low"]),
        **{name: rows[name] for name in ("src_port", "dst_port", "protocol")},
        **{count: totals[f"up_{count}"] + totals[f"down_{count}"] for count in ("packets", "bytes")},
        **{f"{side}_{count}": totals[f"{side}_{count}"] for count in ("packets", "bytes", "payload") for side in SIDES},
        "duration_ms": rows["last"] - rows["start"],
        **{name: _names(batch.applications[name], named, shown) for name in ("application", "server_name")},
    }
    for at, side in enumerate(SIDES if statistics else ()):
        columns |= {f"{side}_{name}": totals["statistics"][:, at, place] for place, name in enumerate(STATISTICS)}
    return pl.DataFrame(columns, nan_to_null=True)


def _times(milliseconds: Table) -> pl.Series:
    """Formatting is slow, and many flows share each second."""
    seconds, places = np.unique(milliseconds // 1000, return_inverse=True)
    whole = pl.Series(seconds * 1000).cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S")
    return whole.gather(places) + FRACTIONS.gather(milliseconds % 1000)


def _addresses(high: Table, low: Table) -> pl.Series:
    octets = [OCTETS.gather((low >> shift) & 255) for shift in (24, 16, 8, 0)]
    texts = pl.select(pl.concat_str(octets, separator=".")).to_series()
    six = np.flatnonzero((high != 0) | (low >> 32 << 32 != IPV4_PREFIX))
    return texts.scatter(six, list(map(_remembered_text, high[six].tolist(), low[six].tolist()))) if len(six) else texts


def _names(names: Table, places: Table, shown: Callable[[str], str]) -> pl.Series:
    """A place of -1 takes the empty name that is added at the end."""
    listed = [*names.tolist(), b""]
    texts = {name: shown(name.decode(errors="replace")) or None for name in set(listed)}
    return pl.Series([texts[name] for name in listed], dtype=pl.String).gather(places)
