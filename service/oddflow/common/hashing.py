"""The hash behind every table key. It is fixed, so that a replay fills the tables the same way each time."""

from typing import Any

import numpy as np

from oddflow_detectors.compiled import helper

ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@helper
def mix(state: Any, value: Any) -> Any:
    """Fold a value into a 64-bit hash. Only their XOR counts, so a state that is a raw value needs mixing first."""
    mixed = (np.uint64(state) ^ np.uint64(value)) * ODD_MULTIPLIER
    mixed = (mixed ^ (mixed >> np.uint64(32))) * ODD_MULTIPLIER
    return mixed ^ (mixed >> np.uint64(29))


@helper
def mix_address(state: Any, high: Any, low: Any) -> Any:
    return mix(mix(state, high), low)
