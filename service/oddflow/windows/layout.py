"""Where each column lies in a window, generated from the flows' own columns and the signals'."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddflow.common.pointers import LANES
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.signals.contract import Count, Signal
from oddflow.windows.columns import COUNTS, DISTINCT, FACTS, RATIOS

# The places of the flows' own columns. Compiled code reads them as data, so its cache holds for any signals.
PLACES = np.dtype([(name, "u2") for name in (*(each.name for each in (*COUNTS, *DISTINCT)), *FACTS)])


class Feature(NamedTuple):
    """A column, or one column over another."""

    meaning: str
    place: int
    per: int | None = None


class Stretch(NamedTuple):
    """The places that a scope adds up: all its counts, and whatever lies between or pads them to whole blocks."""

    start: int
    blocks: int

    @property
    def end(self) -> int:
        return self.start + self.blocks * LANES


class Layout:
    def __init__(self, signals: Sequence[Signal]) -> None:
        self.signals = tuple(signals)
        of_signals = [count._replace(needs_packets=True) for signal in signals for count in signal.counts]
        self.counts = _ordered([*COUNTS, *of_signals])
        self.stretches = {scope: _stretch(scope, self.counts) for scope in Scope}
        self.count_width = max(stretch.end for stretch in self.stretches.values())
        self.derived = [each for signal in signals for each in signal.derived]
        others = [(each.name, each.meaning) for each in DISTINCT]  # first: compiled code finds them after the counts
        others += [*((each.name, each.meaning) for each in self.derived), *FACTS.items()]
        ratios = [*RATIOS, *(ratio for signal in signals for ratio in signal.ratios)]
        names = Counter(name for name, *_ in (*self.counts, *ratios, *others))
        if twice := [name for name, times in names.items() if times > 1]:
            raise ValueError(f"two columns or features are named {twice[0]}")
        self.width = self.count_width + len(others)
        self.features = {count.name: Feature(count.meaning, place) for place, count in enumerate(self.counts)}
        self.features |= {name: Feature(meaning, at) for at, (name, meaning) in enumerate(others, self.count_width)}
        self.features |= {
            ratio.name: Feature(ratio.meaning, self.place(ratio.column), self.place(ratio.per)) for ratio in ratios
        }

    def place(self, column: str) -> int:
        if self.features[column].per is not None:
            raise ValueError(f"{column} is a ratio, and no column")
        return self.features[column].place

    def own_places(self) -> Table:
        return np.array([tuple(map(self.place, PLACES.names or ()))], PLACES)

    def packet_places(self) -> Table:
        """Of the counts that a flow log lacks."""
        return np.flatnonzero([count.needs_packets for count in self.counts])

    def kept(self, scope: Scope) -> list[str]:
        """The name at each place of the scope's stretch; empty where it keeps nothing."""
        start, end = self.stretches[scope].start, self.stretches[scope].end
        names = [count.name if scope in count.scopes else "" for count in self.counts[start:end]]
        return names + [""] * (end - start - len(names))


def _ordered(counts: list[Count]) -> list[Count]:
    """Any order gives the same windows. This one keeps the stretches short."""
    for count in counts:
        if not count.scopes or not set(count.notable) <= set(count.scopes):
            raise ValueError(f"the count {count.name} needs a scope, and can be notable only in its own")
    narrowest_first = (Scope.pair, Scope.fan_out, Scope.destination)
    return sorted(
        counts, key=lambda each: ([scope not in each.scopes for scope in narrowest_first], Scope.domain in each.scopes)
    )


def _stretch(scope: Scope, counts: list[Count]) -> Stretch:
    places = [place for place, count in enumerate(counts) if scope in count.scopes]
    return Stretch(places[0], (places[-1] - places[0]) // LANES + 1) if places else Stretch(0, 0)
