"""Saved state is plain arrays by name. A part's names start with its own and a slash."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from oddflow.common.tables import Table

Part = TypeVar("Part")
# Arrays with their names, each made when its turn comes. Some are views, and so hold only until the next batch.
Pieces = Iterable[tuple[str, Table]]


def under(part: str, saved: Mapping[str, Part]) -> dict[str, Part]:
    return {f"{part}/{name}": array for name, array in saved.items()}


def pieces_under(part: str, pieces: Pieces) -> Iterator[tuple[str, Table]]:
    return ((f"{part}/{name}", array) for name, array in pieces)


class PartOf(Mapping[str, Table]):
    """Asks for an array only when it is asked, so a large part is never in memory whole."""

    def __init__(self, saved: Mapping[str, Table], part: str) -> None:
        self._saved, self._start = saved, f"{part}/"

    def __getitem__(self, name: str) -> Table:
        return self._saved[self._start + name]

    def __contains__(self, name: object) -> bool:
        return f"{self._start}{name}" in self._saved

    def __iter__(self) -> Iterator[str]:
        return (name.removeprefix(self._start) for name in self._saved if name.startswith(self._start))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def part_of(saved: Mapping[str, Table], part: str) -> dict[str, Table]:
    return dict(PartOf(saved, part))


def to_json(value: Any) -> Table:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_json(array: Table) -> Any:
    return json.loads(array.tobytes())


def by_name(values: Table, names: list[str], wanted: list[str]) -> Table:
    """The last axis, from these columns to the wanted ones. One that is new is zero."""
    if names == wanted:
        return values
    fitted = np.zeros((*values.shape[:-1], len(wanted)), values.dtype)
    for place, name in enumerate(names):
        if name and name in wanted:
            fitted[..., wanted.index(name)] = values[..., place]
    return fitted
