from collections import Counter

import numba
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from oddflow.windows import votes as voting

vote, leader_has = numba.njit(lambda *given: voting.vote(*given)), numba.njit(lambda *given: voting.leader_has(*given))


def counted(ballots):
    votes, weights = np.zeros(1, voting.VOTE), Counter()
    for port, weight in ballots:
        vote(votes, np.uint64(0), np.uint64(port), weight)
        weights[port] += weight
    [(port, most)] = weights.most_common(1)
    return votes[0], port, most / weights.total()


def ballots(ports):
    return st.lists(st.tuples(st.just(80) | ports, st.integers(1, 1000)), min_size=1, max_size=30)


@settings(derandomize=True, deadline=None)
@given(ballots(st.sampled_from([22, 443])))
def test_among_three_the_leader_and_its_share_are_exact_in_any_order(ballots):
    votes, port, share = counted(ballots)
    assert leader_has(votes, share - 0.001) and not leader_has(votes, share + 0.001)
    assert votes["low"] == port or share <= 0.5


@settings(derandomize=True, deadline=None)
@given(ballots(st.integers(1, 65535)))
def test_among_many_a_majority_leads_and_its_share_is_bounded(ballots):
    votes, port, share = counted(ballots)
    assert not leader_has(votes, share + (1 - share) / 3 + 0.001)
    assert share <= 0.5 or (votes["low"] == port and leader_has(votes, share - 0.001))
