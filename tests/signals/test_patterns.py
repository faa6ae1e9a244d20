import random

import numpy as np

from oddflow.signals.patterns import SEARCHED_BYTES, contains, patterns_of
from oddflow_detectors.compiled import lean_kernel

WORDS = (b"abc", b"ba", b"cabca")
PATTERNS = patterns_of(*[(0, word) for word in WORDS])


@lean_kernel
def search(payload, patterns):
    return contains(payload, patterns)


def test_a_pattern_is_found_at_any_place_of_a_payload_of_any_length():
    dice = random.Random(1)
    for _ in range(3000):
        before, after = (dice.choices(b"ac  ", k=dice.choice((0, 1, 5, 27, 28, 29, 30, 31, 32, 70))) for _ in range(2))
        payload = bytes(before) + dice.choice(WORDS)[: dice.randint(0, 5)] + bytes(after)
        assert search(np.frombuffer(payload, np.uint8).copy(), PATTERNS) == any(word in payload for word in WORDS)


def test_only_one_packets_worth_is_searched():
    late, too_late = (np.array([*b" " * (SEARCHED_BYTES + more), *b"abc"], np.uint8) for more in (-2, -1))
    assert search(late, PATTERNS) and not search(too_late, PATTERNS)
