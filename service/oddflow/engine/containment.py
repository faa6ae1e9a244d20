"""Times the engine's stages, and keeps one part's failure from the others."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


class Containment:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("site", "windows", "misuse", "anomaly", "incidents"), 0.0)
        self.failures = Counter[str]()
        self._failing: set[tuple[str, str]] = set()

    def failing(self) -> list[str]:
        return sorted({part for part, _ in self._failing})

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - started

    @contextmanager
    def contained(self, part: str, task: str) -> Iterator[None]:
        """An error is logged and counted. The part is failing until that same task goes well."""
        try:
            yield
        except Exception:
            if (part, task) not in self._failing:
                log.exception("The %s detector failed in %s.", part, task)
            self.failures[part] += 1
            self._failing.add((part, task))
        else:
            self._failing.discard((part, task))
