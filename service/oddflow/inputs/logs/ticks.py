"""The last steps of every flow record: its state, its place in a long flow, and its tick."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS
from oddflow.common.tables import Table
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.carrying import Carriers
from oddflow.inputs.logs.continuing import LongFlows
from oddflow.inputs.logs.records import to_batch
from oddflow.inputs.logs.soliciting import Solicitations
from oddflow.inputs.logs.states import with_states

NO_MESSAGES = pl.DataFrame(schema={"end": pl.Int64, "message": pl.String})


class Ticks:
    def __init__(self, ledger: Ledger, batch_rows: int) -> None:
        self._ledger, self._batch_rows, self._long_flows = ledger, batch_rows, LongFlows()
        self._solicitations = Solicitations()
        self._carriers: Carriers | None = None
        self.until = 0

    def batches(
        self, due: pl.DataFrame, until: int, by: str = "end", messages: pl.DataFrame | None = None
    ) -> Iterator[FlowBatch]:
        """From records that have their `sampling`, and are in order of the time that they count `by`."""
        if messages is not None and self._carriers is None:
            self._carriers = Carriers(self._batch_rows)
        if self._carriers is None:
            return self._of_flows(due, until, by)
        messages = NO_MESSAGES if messages is None else messages
        return self._carriers.among(self._of_flows(due, until, by), messages, self._ticks_of(messages[by]))

    def _ticks_of(self, times: pl.Series) -> Table:
        ticks: Table = np.maximum(times.to_numpy() // TICK_MS * TICK_MS, self.until) + TICK_MS
        return ticks

    def _of_flows(self, due: pl.DataFrame, until: int, by: str) -> Iterator[FlowBatch]:
        if len(due):
            due = due if "state" in due.columns else self._solicitations.marked(with_states(due))
            due = self._long_flows.with_events(due)
        ticks = self._ticks_of(due[by])
        due, start = due.with_columns(tick=ticks), 0
        while self.until < until:
            end = len(ticks)
            if end > start + self._batch_rows:
                end = int(np.searchsorted(ticks, ticks[start + self._batch_rows - 1], "right"))
            self.until = until if end == len(ticks) else int(ticks[end - 1])
            yield to_batch(due[start:end], self.until, self._ledger.flows) if end > start else FlowBatch(until)
            self._ledger.flows += end - start
            start = end
