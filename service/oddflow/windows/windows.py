"""FlowBatches in, readings of windows out."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from oddflow.common import keyed
from oddflow.common.alerts import rfc3339
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import whole_shares
from oddflow.common.saved import Pieces, part_of, under
from oddflow.common.scopes import Scope
from oddflow.common.settings import DEFAULT_MEMORY_MB
from oddflow.common.sizing import is_recent
from oddflow.common.tables import Table
from oddflow.signals import SIGNALS
from oddflow.signals.contract import Signal
from oddflow.windows import loop, snapshot
from oddflow.windows.layout import Layout
from oddflow.windows.readings import Readings
from oddflow.windows.scopes import OUTSIDERS_LOSSES, PANES_MS, ROOMS, SCOPES, SHORT
from oddflow.windows.signal_counts import count_named_desktops, count_signals, signalled_rows
from oddflow.windows.state import NAME_SIZE, new_sightings, new_state
from oddflow.windows.summary import apportion, count_named_shells, summarise


class Windows:
    """The rows' local ends must have been marked."""

    def __init__(self, signals: Sequence[Signal] = SIGNALS, memory_mb: int = DEFAULT_MEMORY_MB) -> None:
        self.layout = Layout(signals)
        self._state = new_state(self.layout, memory_mb)
        self._seen_items = {signal.name: new_sightings(1)[0] for signal in signals if signal.item}
        self._packet_places = self.layout.packet_places()
        self._clock = self._state.clock[0]

    def step(self, batch: FlowBatch) -> Iterator[Readings]:
        state, clock, rows = self._state, self._clock, batch.rows
        counts = np.empty((len(rows), self.layout.count_width), np.float32)
        keys = np.empty((len(rows), SCOPES), np.uint64)
        is_signalled = signalled_rows(self.layout, batch)
        summarise(state.setting, self._packet_places, rows, batch.totals, is_signalled, keys, counts)
        count_named_shells(batch, counts[:, self.layout.place("shell_flows")])
        count_named_desktops(self.layout, batch, counts)
        if len(batch.shares):
            apportion(batch.shares, keys, counts)
        domains = count_signals(self.layout, batch, keys, counts, self._seen_items)
        names = np.zeros(len(batch.applications) + 1, f"S{NAME_SIZE}")  # the last, at -1, stands for no name
        names[:-1] = batch.applications["server_name"]
        work = loop.Work(
            rows=rows,
            shares=batch.shares if len(batch.shares) else whole_shares(1),
            keys=keys,
            counts=counts,
            is_signalled=is_signalled,
            name_places=batch.places_in(batch.applications),
            names=names.view(np.uint8).reshape(-1, NAME_SIZE),
            domains=domains,
        )
        clock["next_row"] = clock["next_domain"] = 0
        more = True
        while more:
            clock["vectors"] = 0
            more = loop.run(state, work, batch.until)
            if count := clock["vectors"]:
                readings = Readings(self.layout, state.vectors, state.values, state.vector_samples)[:count]
                readings.derive()
                yield readings

    def finish(self) -> Iterator[Readings]:
        """Read what the last, partial pane holds."""
        return self.step(FlowBatch(until=self.clock + PANES_MS[SHORT]))

    @property
    def clock(self) -> int:
        """The last millisecond that has been counted."""
        return int(self._clock["time"])

    def forget_open_flows(self) -> None:
        """For when the flows' meter is gone, and will never report their end."""
        for scope in self._state.scopes:
            self._state.slots["open_flows"][scope["first_slot"] :][: scope["used"]] = 0

    def pieces(self) -> Pieces:
        counts = {scope: self.layout.kept(scope) for scope in Scope}
        yield from snapshot.take(self._state._asdict(), counts, snapshot.DISTINCT_NAMES, self._seen_items)
        yield from under("traces", keyed.saved(self._state.traces)).items()

    def restore(self, saved: Mapping[str, Table]) -> None:
        """Only for windows that are still empty."""
        snapshot.restore(self._state, self.layout, self._seen_items, saved)
        if traces := part_of(saved, "traces"):
            keyed.restore(self._state.traces, traces)

    def sizes(self) -> dict[str, int]:
        return {f"{scope.name}_windows": int(self._state.scopes[scope]["used"]) for scope in Scope}

    def losses(self) -> list[str]:
        """What it may have missed lately for lack of room."""
        short_at, now = self._state.scopes["short_at"].copy(), self.clock + 1
        short_at[Scope.channel] = max(short_at[Scope.channel], self._state.traces.counts[keyed.SHORT_AT])
        return [room.loss for scope, room in ROOMS.items() if is_recent(short_at[scope], now)]

    def warnings(self) -> list[str]:
        """No setting helps here: a spoofed flood fills any table."""
        short_at = self._state.scopes["outside_short_at"]
        lately = [scope for scope in OUTSIDERS_LOSSES if is_recent(short_at[scope], self.clock + 1)]
        if not lately:
            return []
        return [
            f"Outsiders came faster than their windows could be kept, last at {rfc3339(int(short_at[lately].max()))}, "
            f"so the sensor can have missed {', '.join(OUTSIDERS_LOSSES[scope] for scope in lately)} from outside. "
            "Local hosts keep their room."
        ]

    def shed(self) -> dict[str, int]:
        scopes = self._state.scopes
        return {
            "evicted_windows": int(scopes["evicted"].sum()),
            "unadmitted_windows": int(scopes["turned_away"].sum()),
            "deferred_readings": int(self._clock["deferred"]),
        }
