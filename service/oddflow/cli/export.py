"""`oddflow flows`: one line for each flow, written a column at a time."""

import sys
from itertools import chain
from typing import Annotated

import polars as pl
import typer

from oddflow.cli import terminal
from oddflow.cli.flow_options import with_filters
from oddflow.cli.options import Inputs
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import STATISTICS
from oddflow.common.text import printable
from oddflow.console.history import matching, tables
from oddflow.console.history.assembly import Assembly
from oddflow.console.history.filters import Filter
from oddflow.runtime.stopping import stop_on_signals

SIDES = ("up", "down")


@with_filters
def flows(
    inputs: Inputs,
    wanted: Filter,
    as_json: Annotated[bool, typer.Option("--json/--csv", help="JSON lines, or CSV.")] = False,
    statistics: Annotated[bool, typer.Option("--statistics", help="Add packet sizes, gaps and TCP flags.")] = False,
    names: Annotated[bool, typer.Option(help="Have nDPI name each flow's application, which is slower.")] = True,
) -> None:
    """Export flows as they end. `src` is the client; `up` runs from it, and bytes are IP bytes."""
    from oddflow.inputs.opening import open_inputs

    terminal.announce_compiling()
    output, ended = sys.stdout.buffer, EndedFlows(wanted, statistics)
    with open_inputs(inputs, name_all=names) as source, stop_on_signals(source.stop) as stopping:
        header = not as_json
        for batch in chain(source, [FlowBatch(0)]):  # the empty one gives a header even where there is no flow
            output.write(tables.as_text(ended.take(batch), as_csv=not as_json, header=header))
            output.flush()
            header = False
        stats = source.stats()
    print(terminal.accounts(stats.read, stats.used, stats.ignored, stats.flows), file=sys.stderr)
    for warning in (*stats.problems, *stats.limits, *stats.skipping):
        print("Warning:", printable(warning), file=sys.stderr)
    if stopping.is_set():
        raise typer.Exit(130)


class EndedFlows:
    """Put together and filtered as a history's are."""

    def __init__(self, wanted: Filter, statistics: bool) -> None:
        self._wanted, self._statistics, self._assembly = wanted, statistics, Assembly()
        self._links = pl.Series(dtype=pl.UInt64)  # of open flows that have carried the wanted name

    def take(self, batch: FlowBatch) -> pl.DataFrame:
        assembly, totals, conditions = self._assembly, batch.totals, matching.conditions(self._wanted)
        flows = assembly.flows(assembly.take(batch)[totals["row"]])
        for at, side in enumerate(SIDES if self._statistics else ()):
            columns = {f"{side}_{name}": totals["statistics"][:, at, place] for place, name in enumerate(STATISTICS)}
            flows = flows.hstack(pl.DataFrame(columns, nan_to_null=True))
        if name := self._wanted.name:
            carried = (part.frame.filter(matching.is_below("name", name))["flow"] for part in assembly.details("names"))
            links = pl.concat([self._links, *carried])
            conditions.append(pl.any_horizontal(matching.namings(name, links)))
            self._links = links.filter(~links.is_in(flows.select(tables.LINK).to_series().implode())).unique()
        assembly.sweep()
        return tables.shown(matching.exactly(self._wanted, flows.filter(conditions) if conditions else flows))
