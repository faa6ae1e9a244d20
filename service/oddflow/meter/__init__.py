"""The flow meter: nfstream's engine inside a bounded flow table, yielding FlowBatches in packet time."""

from collections.abc import Iterator

import numpy as np

from oddflow.common.flows import NAME, QUERY, FlowBatch, Table
from oddflow.meter import loop, native
from oddflow.meter.packets import PacketChunk
from oddflow.meter.state import MAX_FLOWS, ROWS, new_state

PCAP_HEADER_SIZE = 24


class Meter:
    """`name_all` has nDPI name every flow, and not only the first of each channel."""

    def __init__(self, batch_rows: int = 16384, name_all: bool = False, max_flows: int = MAX_FLOWS) -> None:
        self._state = new_state(batch_rows, max_flows)
        self._meter = self._state.meter[0]
        self._meter["name_all"] = name_all
        self._meter["dissector"] = native.open_dissector()
        self._delivered_until = 0

    def feed(self, chunk: PacketChunk) -> Iterator[FlowBatch]:
        capture = native.open_image(chunk.image) if len(chunk.image) else 0
        self._meter["capture"], self._meter["record"] = capture, chunk.image.ctypes.data + PCAP_HEADER_SIZE
        try:
            yield from self._run(chunk.until)
        finally:
            self._meter["capture"] = self._meter["decoded"] = self._meter["next_packet"] = 0
            if capture:
                native.close_image(capture)

    def flush(self) -> Iterator[FlowBatch]:
        """End every open flow, in the current tick."""
        self._meter["flushing"] = True
        yield from self._run(int(self._meter["tick_end"]))
        self._meter["flushing"] = False

    def close(self) -> None:
        if self._meter["dissector"]:
            for _ in self.flush():  # frees the engine's flows
                pass
            native.close_dissector(int(self._meter["dissector"]))
            self._meter["dissector"] = 0

    def counts(self) -> dict[str, int]:
        return {
            name: int(self._meter[name]) for name in ("used", "undecodable", "flows", "open_flows", "evicted_flows")
        }

    def _run(self, until: int) -> Iterator[FlowBatch]:
        more = True
        while more:
            more = loop.run(self._state, until)
            if self._meter["until"] > self._delivered_until:
                self._delivered_until = int(self._meter["until"])
                yield self._take_closed_ticks()

    def _take_closed_ticks(self) -> FlowBatch:
        state = self._state
        first_row = int(state.outputs[ROWS]["taken"])
        rows, totals, queries, names = map(_take, (state.rows, state.totals, state.queries, state.names), state.outputs)
        totals["row"] -= first_row
        queries["row"] -= first_row
        rows["name"][names["row"] - first_row] = np.arange(len(names))
        return FlowBatch(
            self._delivered_until, rows, totals, queries.view(QUERY), names["text"].copy().view(NAME)[:, 0]
        )


def _take(buffer: Table, output: np.void) -> Table:
    """Copy out the closed records, and move the open tick's to the front."""
    closed, written = int(output["closed"] - output["taken"]), int(output["written"] - output["taken"])
    records = buffer.view(f"V{buffer.itemsize}")  # numpy copies structured records field by field
    taken = records[:closed].copy().view(buffer.dtype)
    records[: written - closed] = records[closed:written]
    output["taken"] = output["closed"]
    return taken
