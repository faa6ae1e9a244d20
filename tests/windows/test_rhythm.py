import numba
import numpy as np
import pytest

from oddflow.windows.rhythm import MIN_PAUSE, surprise


@numba.njit
def surprises(all_pauses):
    return np.array([surprise(pauses, len(pauses), MIN_PAUSE) for pauses in all_pauses])


@pytest.mark.parametrize("count", [6, 12, 24])
@pytest.mark.parametrize("mean", [0.3, 3, 3000])
@pytest.mark.parametrize("decimals", [0, 3])
def test_random_pauses_surprise_no_more_often_than_stated(count, mean, decimals):
    pauses = MIN_PAUSE + np.random.default_rng(count).exponential(mean, (20_000, count))
    found = surprises(np.sort(pauses.round(decimals)))
    for power in (2, 3):
        assert np.mean(found >= power) <= 1.5 * 10**-power


@pytest.mark.parametrize(("count", "jitter"), [(6, 0.01), (14, 0.25), (24, 0.5)])
def test_timers_surprise(count, jitter):
    pauses = 60 * np.random.default_rng(count).uniform(1 - jitter, 1 + jitter, (200, count))
    assert surprises(np.sort(pauses)).min() >= 6
