"""The simulator's only source of chance."""

import math
import random
import string
from collections.abc import Iterator


class Dice(random.Random):
    def chance(self, share: float) -> bool:
        return self.random() < share

    def scale(self, low: float, high: float) -> float:
        """A number for which each order of magnitude is as likely as the next."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def count(self, low: float, high: float) -> int:
        return round(self.scale(low, high))

    def near(self, value: float, spread: float) -> int:
        return max(1, round(value * self.lognormvariate(0, spread)))

    def high_port(self) -> int:
        return self.randrange(32768, 65536)

    def any_port(self) -> int:
        return self.randrange(1025, 65536)

    def word(self, length: int, alphabet: str = string.ascii_lowercase) -> str:
        return "".join(self.choices(alphabet, k=length))

    def domain(self) -> str:
        return f"{self.word(self.randint(1, 12))}.{self.choice(['example', 'test', 'invalid'])}"

    def beats(self, start: float, end: float, period: float, jitter: float = 0.01, most: int = 150) -> Iterator[float]:
        for _ in range(most):
            if start >= end:
                return
            yield start
            start += period * self.uniform(1 - jitter, 1 + jitter)

    def arrivals(self, start: float, end: float, count: int) -> list[float]:
        return sorted(self.uniform(start, end) for _ in range(count))
