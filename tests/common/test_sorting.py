import numba
import numpy as np

from oddflow.common.sorting import sort


def test_the_first_few_are_sorted_and_the_rest_stay():
    dice, sort_first = np.random.default_rng(1), numba.njit(lambda numbers, count: sort(numbers, count))
    for count in dice.integers(0, 25, 500).tolist():
        numbers = dice.integers(0, 20, 24).astype(np.float32)
        expected = [*sorted(numbers[:count]), *numbers[count:]]
        sort_first(numbers, count)
        assert numbers.tolist() == expected
