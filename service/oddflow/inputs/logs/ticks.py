"""The last steps of every flow record: its state, its place in a long flow, and its tick."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.continuing import LongFlows
from oddflow.inputs.logs.records import to_batch
from oddflow.inputs.logs.states import with_states


class Ticks:
    def __init__(self, ledger: Ledger, batch_rows: int) -> None:
        self._ledger, self._batch_rows, self._long_flows = ledger, batch_rows, LongFlows()
        self.until = 0

    def batches(self, due: pl.DataFrame, until: int, by: str = "end") -> Iterator[FlowBatch]:
        """From records that have their `sampling`, and are in order of the time that they count `by`."""
        if len(due):
            due = self._long_flows.with_events(with_states(due))
        ticks = np.maximum(due[by].to_numpy() // TICK_MS * TICK_MS, self.until) + TICK_MS
        due, start = due.with_columns(tick=ticks), 0
        while self.until < until:
            end = len(ticks)
            if end > start + self._batch_rows:
                end = int(np.searchsorted(ticks, ticks[start + self._batch_rows - 1], "right"))
            self.until = until if end == len(ticks) else int(ticks[end - 1])
            yield to_batch(due[start:end], self.until, self._ledger.flows) if end > start else FlowBatch(until)
            self._ledger.flows += end - start
            start = end
