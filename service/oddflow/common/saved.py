"""Saved state is plain arrays by name. A part's names start with its own and a slash."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from oddflow.common.tables import Table

Part = TypeVar("Part")


def under(part: str, saved: Mapping[str, Part]) -> dict[str, Part]:
    return {f"{part}/{name}": array for name, array in saved.items()}


def part_of(saved: Mapping[str, Table], part: str) -> dict[str, Table]:
    return {name.removeprefix(f"{part}/"): array for name, array in saved.items() if name.startswith(f"{part}/")}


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
