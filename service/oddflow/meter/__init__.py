"""The flow meter: nfstream's C code inside a bounded flow table, yielding FlowBatches in packet time."""

from collections.abc import Iterator, Sequence

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import APPLICATION
from oddflow.common.pcap import FILE_HEADER_BYTES
from oddflow.common.tables import Table
from oddflow.meter import loop, native
from oddflow.meter.packets import PacketChunk
from oddflow.meter.readers import new_readers
from oddflow.meter.state import APPLICATIONS, MAX_FLOWS, ROWS, TOTALS, new_state, room_for
from oddflow.signals import SIGNALS
from oddflow.signals.contract import Signal
from oddflow.signals.server_names import drop_final_dots


class Meter:
    """`name_all` has nDPI name every flow, and not only the first of each channel.

    Without `statistics`, those of each flow's totals are NaN, and most packets never reach nfstream's flows.
    """

    def __init__(
        self,
        batch_rows: int = 16384,
        name_all: bool = False,
        max_flows: int = MAX_FLOWS,
        signals: Sequence[Signal] = SIGNALS,
        statistics: bool = True,
    ) -> None:
        buffers = [np.zeros(room_for(batch_rows), signal.table) for signal in signals]
        state = self._state = new_state(batch_rows, max_flows, new_readers(signals, buffers, max_flows))
        self._tables = {
            "totals": (state.totals, state.outputs[TOTALS]),
            "applications": (state.applications.view(APPLICATION), state.outputs[APPLICATIONS]),
            **{each.name: (buffers[at], state.readers.outputs[at]) for at, each in enumerate(signals)},
        }
        self._meter = state.meter[0]
        self._meter["name_all"], self._meter["statistics"] = name_all, statistics
        self._meter["dissector"] = native.open_dissector()
        self._delivered_until = 0

    def feed(self, chunk: PacketChunk, promptly: bool = True) -> Iterator[FlowBatch]:
        """Unless `promptly`, closed ticks wait until they fill a batch, as each batch has a fixed cost downstream."""
        capture = native.open_image(chunk.image) if len(chunk.image) else 0
        self._meter["capture"], self._meter["record"] = capture, chunk.image.ctypes.data + FILE_HEADER_BYTES
        try:
            yield from self._run(chunk.until, promptly)
        finally:
            self._meter["capture"] = self._meter["decoded"] = self._meter["next_packet"] = 0
            if capture:
                native.close_image(capture)

    def flush(self) -> Iterator[FlowBatch]:
        """End every open flow, in the current tick."""
        self._meter["flushing"] = True
        yield from self._run(int(self._meter["tick_end"]), promptly=True)
        self._meter["flushing"] = False

    def close(self) -> None:
        if self._meter["dissector"]:
            for _ in self.flush():  # frees nfstream's flows
                pass
            native.close_dissector(int(self._meter["dissector"]))
            self._meter["dissector"] = 0

    def counts(self) -> dict[str, int]:
        names = ("used", "undecodable", "flows", "open_flows", "evicted_flows", "unnamed_flows")
        return {name: int(self._meter[name]) for name in names}

    def _run(self, until: int, promptly: bool) -> Iterator[FlowBatch]:
        more = True
        while more:
            more = loop.run(self._state, until)
            if (more or promptly) and self._meter["until"] > self._delivered_until:
                self._delivered_until = int(self._meter["until"])
                yield self._take_closed_ticks()

    def _take_closed_ticks(self) -> FlowBatch:
        first_row = int(self._state.outputs[ROWS]["taken"])
        rows = _take(self._state.rows, self._state.outputs[ROWS])
        tables = {name: _take(*each) for name, each in self._tables.items() if each[1]["closed"] > each[1]["taken"]}
        for table in tables.values():
            table["row"] -= first_row
        drop_final_dots(tables)
        self._meter["most_closed"] = 0
        return FlowBatch(self._delivered_until, rows, tables)


def _take(buffer: Table, output: np.void) -> Table:
    """Copy out the closed records, and move the open tick's to the front."""
    closed, written = int(output["closed"] - output["taken"]), int(output["written"] - output["taken"])
    records = buffer.view(f"V{buffer.itemsize}")  # numpy copies structured records field by field
    taken = records[:closed].copy().view(buffer.dtype)
    records[: written - closed] = records[closed:written]
    output["taken"] = output["closed"]
    return taken
