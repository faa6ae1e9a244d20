import numba
import numpy as np
import pytest

from oddflow.common import keyed

RECORD = np.dtype([("number", "i8")])
KEYS = np.random.default_rng(1).integers(1 << 62, size=4000)


@numba.njit
def fill(table, keys):
    for number, key in enumerate(keys):
        place = keyed.claim(table, key)
        table.records[place]["number"] += number
        table.worths[place] = number < 20


@numba.njit
def numbers(table, keys):
    return [table.records[keyed.find(table, key)]["number"] if keyed.find(table, key) >= 0 else -1 for key in keys]


def test_what_is_worth_most_outlasts_a_flood_and_a_change_of_size_and_columns():
    fill(table := keyed.new_table(256, RECORD), KEYS)
    assert table.counts[[keyed.USED, keyed.EVICTED]].tolist() == [256, len(KEYS) - 256]
    keyed.restore(larger := keyed.new_table(1024, np.dtype([("new", "i8"), ("number", "i8")])), keyed.saved(table))
    assert numbers(table, KEYS)[:20] == list(range(20))
    assert numbers(larger, KEYS) == numbers(table, KEYS)


@pytest.mark.parametrize("capacity", [0, 4, 1000])
def test_a_capacity_that_keys_would_not_fit_is_refused(capacity):
    with pytest.raises(ValueError, match="power of two"):
        keyed.new_table(capacity, RECORD)
