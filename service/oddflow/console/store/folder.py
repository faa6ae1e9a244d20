"""The state folder: a database, the baselines and a lock, all private to their owner."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import URL

from oddflow.common.errors import OddflowError, is_disk_full
from oddflow.common.files import written_whole
from oddflow.console.store.database import Database, StoreError


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "oddflow.sqlite"
        self.baselines = path / "baselines.bin"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The kernel drops the lock with the process, so a crash leaves none behind."""
        if self.path.is_file():
            raise OddflowError(f"{self.path} is a file, and the state needs a folder")
        with ExitStack() as stack:
            try:
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock = stack.enter_context(open(self.path / "lock", "a", opener=_private))
            except OSError as error:
                raise OddflowError(f"{self.path}: {error.strerror}; give a --state that can be written") from None
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OddflowError(f"another oddflow is using {self.path}; stop it, or give another --state") from None
            yield

    def require_database(self) -> None:
        if not self.database.exists():
            raise OddflowError(f"{self.path} holds no alerts yet; `oddflow watch` or `replay` with --state fills it")

    @contextmanager
    def open_database(self, *, create: bool, is_locked: bool = False) -> Iterator[Database]:
        if create and not self.database.exists():
            self.database.touch(mode=0o600)  # SQLite gives its journals the same mode
        self.require_database()
        path, lock = self.database.absolute(), nullcontext if is_locked else self.locked
        with ExitStack() as stack:
            try:
                database = stack.enter_context(Database(URL.create("sqlite", database=str(path)), lock))
            except StoreError as error:
                if create or not is_disk_full(error):
                    raise
                # SQLite then keeps its journal's index in memory, at the price of locking other processes out.
                alone = URL.create("sqlite", database=path.as_uri(), query={"uri": "true", "vfs": "unix-excl"})
                database = stack.enter_context(Database(alone, lock))
            yield database

    def save_baselines(self, content: Iterable[bytes]) -> None:
        """All or nothing: a crash or a full disk leaves the previous checkpoint."""
        with written_whole(self.baselines, draft=self.baselines.with_suffix(".new")) as file:
            file.writelines(content)
