"""Sorting for compiled code that may not allocate, as numpy's own would."""

from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper


@helper
def median(numbers: Table, count: int) -> float:
    """Of the first few numbers, which it sorts in place."""
    for end in range(1, count):
        number, place = numbers[end], end
        while place and numbers[place - 1] > number:
            numbers[place] = numbers[place - 1]
            place -= 1
        numbers[place] = number
    return float(numbers[count // 2])
