import numpy as np
import pytest

from oddflow_detectors.baselines.baseline import DAY, Baseline
from oddflow_detectors.baselines.moments import Moments
from oddflow_detectors.baselines.population import GUESTS, Population

STEP = 300


@pytest.mark.parametrize("seed", range(3))
def test_moments_are_the_weighted_mean_and_deviation(seed):
    values = np.random.default_rng(seed).exponential(size=50) * (np.arange(50) > 10 * seed)
    moments = Moments(2, 0.05)
    for value in values:
        moments.update({1: value} if value else {})
    weights = 0.95 ** np.arange(50)[::-1]
    mean = np.average(values, weights=weights)
    deviation = np.average((values - mean) ** 2, weights=weights) ** 0.5
    np.testing.assert_allclose(moments.mean_and_deviation(), [[0, mean], [0, deviation]], atol=1e-9)


def test_a_baseline_knows_the_time_of_day():
    baseline = Baseline(1, 0)
    for time in range(0, 5 * DAY, STEP):
        baseline.learn({0: 4.0} if 8 <= time % DAY / 3600 < 16 else {}, time)
    (noon, noon_ceiling), (night, night_ceiling) = (baseline.usual(5 * DAY + hour * 3600) for hour in (12, 3))
    assert (noon[0], night[0]) == pytest.approx((4, 0), abs=0.5)
    assert noon_ceiling[0] > night_ceiling[0] + 1


def test_adwin_catches_up_with_a_rise_that_fading_would_take_a_day_over():
    baseline, fading, random = Baseline(1, 0), Moments(1, 0.005), np.random.default_rng(0)
    for step in range(440):
        sample = {0: random.normal(0.5 if step < 400 else 2.5, 0.1)}
        baseline.learn(sample, step * STEP)
        fading.update(sample)
    assert baseline.usual(440 * STEP)[0][0] > fading.mean_and_deviation()[0][0] + 0.4


def test_a_full_population_keeps_its_members_and_judges_newcomers_by_their_peers():
    population = Population(1, capacity=4)
    for step in range(20):
        population.learn([(0, 0, 1), (0, 0, 2)], np.array([[1.0], [3.0]]), step * STEP)
    population.learn([(0, 1, number) for number in range(100)], np.full((100, 1), 3.0), 20 * STEP)
    assert (len(population.members), population.turned_away) == (4, 99)
    assert population.usual((0, 0, 1), 21 * STEP)[0] == pytest.approx([1])
    assert population.usual((0, 1, 50), 21 * STEP)[0] == pytest.approx([3])


def test_guests_take_no_member_s_room_and_passing_ones_give_way_after_a_day():
    population = Population(1, capacity=4, guests=[1])
    population.learn([(1, 0, number) for number in range(2 * GUESTS)], np.ones((2 * GUESTS, 1)), 0)
    population.learn([(0, 0, 1), (1, 1, 0)], np.ones((2, 1)), STEP)
    assert (0, 0, 1) in population.members and (1, 1, 0) not in population.members and not population.is_full
    population.learn([(1, 1, 0)], np.ones((1, 1)), DAY)
    assert {(0, 0, 1), (1, 1, 0)} <= population.members.keys() and len(population.members) < 10


def test_moments_are_exactly_the_same_however_often_they_are_asked():
    asked, left = Moments(2, 0.05), Moments(2, 0.05)
    for number, value in enumerate(np.random.default_rng(0).exponential(size=40).tolist()):
        for moments in (asked, left):
            moments.update({number % 2: value} if number % 3 else {})
        asked.mean_and_deviation()
    np.testing.assert_array_equal(asked.mean_and_deviation(), left.mean_and_deviation())
