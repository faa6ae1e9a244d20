"""Sorting, and choosing by rank."""

import numpy as np

from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper


@helper
def median(numbers: Table, count: int) -> float:
    """Of the first few numbers, which it sorts in place."""
    sort(numbers, count)
    return float(numbers[count // 2])


@helper
def sort(numbers: Table, count: int) -> None:
    """The first few, by insertion: numpy's own would allocate. Without branches, which the CPU would guess wrong."""
    for end in range(1, count):
        number = numbers[end]
        for place in range(np.uint64(end)):
            numbers[place], number = min(numbers[place], number), max(numbers[place], number)
        numbers[end] = number


def fairly_chosen(hosts: Table, worths: Table, of_a_host: int, in_all: int) -> Table:
    """Places, taken from each host in turn with its worthiest first, so that no host can crowd out another."""
    if len(hosts) <= of_a_host:
        return np.arange(len(hosts))
    order = np.lexsort((-worths, hosts))
    turns = np.arange(len(order)) - np.searchsorted(hosts[order], hosts[order])
    chosen = np.lexsort((-worths[order], turns))[:in_all]
    return np.sort(order[chosen[turns[chosen] < of_a_host]])
