"""Windows as they were read out, by column and feature name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddflow.common.tables import Table
from oddflow.windows.layout import Layout
from oddflow.windows.window import Window
from oddflow_detectors.compiled import lean_kernel


@dataclass(frozen=True)
class Readings:
    """In tick order. Those that `Windows` gives are overwritten by its next."""

    layout: Layout
    vectors: Table  # whose window each is, and when it was read
    values: Table
    samples: Table  # for each, its newest flows

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, part: slice | Table) -> Self:
        return type(self)(self.layout, self.vectors[part], self.values[part], self.samples[part])

    def column(self, name: str) -> Table:
        return self.values[:, self.layout.place(name)]

    def features(self, names: Sequence[str], chosen: Table) -> Table:
        """The chosen windows by the features. A ratio over nothing is 0, and one of missing counts is NaN."""
        matrix = np.empty((len(chosen), len(names)), np.float32)
        features = [self.layout.features[name] for name in names]
        terms = np.array([(each.place, -1 if each.per is None else each.per) for each in features])
        _fill(self.values, chosen, terms, matrix)
        return matrix

    def window(self, place: int) -> Window:
        return Window(self.layout, self.vectors[place], self.values[place], self.samples[place])

    def derive(self) -> None:
        """Fill in the columns that signals work out from others."""
        for derived in self.layout.derived:
            self.column(derived.name)[:] = derived.of(self.column)


@lean_kernel
def _fill(values: Table, chosen: Table, terms: Table, matrix: Table) -> None:
    for row in range(len(chosen)):
        for feature in range(len(terms)):
            divisor = 1 if terms[feature, 1] < 0 else values[chosen[row], terms[feature, 1]]
            value = values[chosen[row], terms[feature, 0]]
            matrix[row, feature] = value / divisor if divisor != 0 else value * 0
