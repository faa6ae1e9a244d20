"""Incidents as JSON in an array, for an engine's snapshot."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from oddflow.common.tables import Table
from oddflow.incidents.incident import Incident
from oddflow.incidents.relations import Key


@cache
def _adapter() -> TypeAdapter[list[tuple[Key, Incident]]]:
    return TypeAdapter(list[tuple[Key, Incident]], config=ConfigDict(ser_json_inf_nan="constants"))


def to_array(incidents: Sequence[tuple[Key, Incident]]) -> Table:
    return np.frombuffer(_adapter().dump_json(list(incidents)) if incidents else b"", np.uint8)


def from_array(array: Table) -> list[tuple[Key, Incident]]:
    return _adapter().validate_json(array.tobytes()) if len(array) else []
