"""Keeps the places of a cluster's sensor in its followed files. It has no engine whose checkpoint could hold them."""

import time
from collections.abc import Callable
from pathlib import Path
from tokenize import TokenError

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.common.files import written_whole
from oddflow.common.health import Health
from oddflow.common.tables import conformed
from oddflow.inputs.places import SAVED, Places

SAVE_SECONDS = 5.0  # of records, at most, are sent twice after a crash


class PlaceSaver:
    def __init__(self, state: Path, sensor: str, health: Health) -> None:
        self._file, self._health, self._next_save = state / f"places-{sensor}.npy", health, 0.0
        try:
            state.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.places = self._saved() if self._file.exists() else Places()
        except OSError as error:
            raise OddflowError(f"{state}: {error.strerror}; give a --state that can be written") from None

    def _saved(self) -> Places:
        try:
            return Places(conformed(np.load(self._file), SAVED), self._file.stat().st_mtime)
        except (ValueError, EOFError, IndexError, SyntaxError, TokenError):  # numpy reads the header as Python
            raise OddflowError(f"{self._file} is damaged; without it, all files are read again") from None

    def note(self, published_until: int, is_delivered: Callable[[], bool]) -> None:
        """A place is saved only when the broker has all that lies before it, less what a full buffer has shed."""
        self.places.note_time(published_until)
        if time.monotonic() >= self._next_save:
            self._next_save = time.monotonic() + SAVE_SECONDS
            if is_delivered():
                self.save()

    def save(self) -> None:
        try:
            with written_whole(self._file, draft=self._file.with_suffix(".new")) as file:
                np.save(file, self.places.snapshot())
        except OSError as error:
            self._health.report("state", f"{self._file}: {error.strerror}")
        else:
            self._health.report("state", None)
