"""Run a generator on its own thread, a bounded way ahead of whoever reads it."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")


class Background(Generic[Item]):
    """The generator waits while the items that nobody has read weigh `ahead` or more."""

    def __init__(
        self, items: Generator[Item, None, None], ahead: int, name: str, weigh: Callable[[Item], int] = lambda _: 1
    ) -> None:
        self._items, self._weigh, self._room = items, weigh, ahead
        self._waiting: deque[Item] = deque()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._produce, name=name, daemon=True)
        self._closing = False
        self._end: BaseException | None = None

    def _produce(self) -> None:
        end: BaseException = StopIteration()
        try:
            with closing(self._items):
                for item in self._items:
                    with self._changed:
                        self._waiting.append(item)
                        self._room -= self._weigh(item)
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: self._room > 0 or self._closing)
                    if self._closing:
                        break
        except BaseException as error:
            end = error
        with self._changed:
            self._end = end
            self._changed.notify_all()

    def __iter__(self) -> Self:
        return self

    def wait(self, seconds: float | None) -> bool:
        """Whether the next item, or the end, has come within this time. The first call starts the thread."""
        if self._thread.ident is None:
            self._thread.start()
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._waiting or self._end, seconds))

    def __next__(self) -> Item:
        if self._closing:
            raise StopIteration
        self.wait(None)
        with self._changed:
            if self._waiting:
                item = self._waiting.popleft()
                self._room += self._weigh(item)
                self._changed.notify_all()
                return item
        self.close()
        raise self._end or StopIteration

    def close(self) -> None:
        """Abandon the rest, and wait for the thread."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        if self._thread.ident is not None:
            self._thread.join()
