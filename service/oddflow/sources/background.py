"""Run a generator on its own thread, a few items ahead of whoever reads it."""

import queue
import threading
from collections.abc import Generator
from contextlib import closing
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")


class Background(Generic[Item]):
    def __init__(self, items: Generator[Item, None, None], ahead: int, name: str) -> None:
        self._items = items
        self._queue: queue.Queue[Item | BaseException] = queue.Queue(ahead)
        self._thread = threading.Thread(target=self._produce, name=name, daemon=True)
        self._closing = False
        self._ended = False

    def _produce(self) -> None:
        try:
            with closing(self._items):
                for item in self._items:
                    self._queue.put(item)
                    if self._closing:
                        break
        except BaseException as error:
            self._queue.put(error)
        else:
            self._queue.put(StopIteration())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        if self._ended:
            raise StopIteration
        if self._thread.ident is None:
            self._thread.start()
        item = self._queue.get()
        if isinstance(item, BaseException):
            self._ended = True
            self._thread.join()
            raise item
        return item

    def close(self) -> None:
        """Abandon the rest, and wait for the thread."""
        self._closing = True
        while self._thread.ident is not None and not self._ended:
            self._ended = isinstance(self._queue.get(), BaseException)
        self._ended = True
