"""FlowBatches in, window vectors out."""

from collections.abc import Iterable, Iterator, Mapping
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

import numpy as np

from oddflow.common.flows import QUERY_BYTES, WHOLE, FlowBatch, Table
from oddflow.windows import loop, snapshot
from oddflow.windows.columns import COUNT_WIDTH
from oddflow.windows.scopes import PANES_MS, SHORT, Scope
from oddflow.windows.state import NAME_SIZE, new_state
from oddflow.windows.summary import apportion, summarise


class Readings(NamedTuple):
    """Windows in tick order. They are overwritten by the next Readings."""

    vectors: Table
    samples: Table  # for each vector, its newest flows


class Windows:
    def __init__(self, local_networks: Iterable[IPv4Network | IPv6Network]) -> None:
        self._state = new_state(local_networks)
        self._clock = self._state.clock[0]

    def step(self, batch: FlowBatch) -> Iterator[Readings]:
        state, clock = self._state, self._clock
        counts = np.empty((len(batch.rows), COUNT_WIDTH), np.float32)
        keys = np.empty((len(batch.rows), Scope.domain), np.uint64)
        summarise(batch.rows, batch.totals, state.local_ranges, state.port_roles, keys, counts)
        if len(batch.shares):
            apportion(batch.shares, keys, counts)
        shares, queries = batch.shares if len(batch.shares) else WHOLE, batch.queries.view(QUERY_BYTES)
        server_names = np.zeros(len(batch.names) + 1, f"S{NAME_SIZE}")  # the first stands for no name
        server_names[1:] = batch.names["server_name"]
        name_bytes = server_names.view(np.uint8).reshape(-1, NAME_SIZE)
        clock["next_row"] = clock["next_query"] = 0
        more = True
        while more:
            clock["vectors"] = 0
            more = loop.run(state, batch.rows, shares, keys, counts, queries, name_bytes, batch.until)
            if count := clock["vectors"]:
                yield Readings(state.vectors[:count], state.vector_samples[:count])

    def finish(self) -> Iterator[Readings]:
        """Read what the last, partial pane holds."""
        return self.step(FlowBatch(until=int(self._clock["time"]) + PANES_MS[SHORT]))

    def snapshot(self) -> dict[str, Table]:
        return snapshot.take(self._state)

    def restore(self, saved: Mapping[str, Table]) -> None:
        """Only for windows that are still empty."""
        snapshot.restore(self._state, saved)

    def sizes(self) -> dict[str, int]:
        return {f"{scope.name}_windows": int(self._state.scopes[scope]["used"]) for scope in Scope}

    def shed(self) -> dict[str, int]:
        scopes = self._state.scopes
        return {
            "evicted_windows": int(scopes["evicted"].sum()),
            "unadmitted_windows": int(scopes["turned_away"].sum()),
            "deferred_readings": int(self._clock["deferred"]),
        }
