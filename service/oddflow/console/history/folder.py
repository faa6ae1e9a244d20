"""The files of a history, and changes to several of them that happen all at once or not at all.

A file's name says what it holds, so there is no index to keep in step. Workers on several machines can share a folder.
"""

import fcntl
import json
import os
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

TABLES = ("flows", "seconds", "names", "dns", "tls", "http")
OPEN = "open"  # in place of a day: the folder with each writer's flows that have not ended
NAME = re.compile(r"(\d+)_(\d+)_(\d+)_([\w.-]+)\.parquet")
FLOOD = ".flood"
ATTEMPTS = 8  # of a read whose files are merged or replaced under it; a writer does that every few seconds at most
Result = TypeVar("Result")


class Overtaken(Exception):
    """A file that was to be replaced is gone."""


class File(NamedTuple):
    folder: Path
    table: str
    day: str
    first: int  # its times, in milliseconds
    last: int
    rows: int
    label: str

    @property
    def place(self) -> str:
        return f"{self.table}/{self.day}/{self.first}_{self.last}_{self.rows}_{self.label}.parquet"

    @property
    def path(self) -> Path:
        return self.folder / self.place

    @property
    def is_flood(self) -> bool:
        return self.label.endswith(FLOOD)

    def overlaps(self, since: int | None, until: int | None) -> bool:
        return (since is None or self.last >= since) and (until is None or self.first <= until)


class Content(NamedTuple):
    parquet: bytes
    written: float  # by the wall clock; a merged file keeps that of its newest part


def day_of(time: int) -> str:
    return datetime.fromtimestamp(time // 1000, UTC).date().isoformat()


def new_label(is_flood: bool) -> str:
    return secrets.token_hex(5) + FLOOD * is_flood


def settled(read: Callable[[], Result]) -> Result:
    """Readers hold no lock while they read, so that they never hold a writer up. They start again instead."""
    for _ in range(ATTEMPTS - 1):
        with suppress(FileNotFoundError):
            return read()
    return read()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._drafts, self._journal = path / ".drafts", path / ".journal"

    def is_begun(self) -> bool:
        """Whether flows have ever been stored here."""
        return bool(_listed(self.path / "flows")) or self._journal.exists()

    def files(self, *tables: str) -> list[File]:
        if self._journal.exists():  # a change is under way, or its writer died
            with suppress(OSError), self._locked(fcntl.LOCK_EX):
                self._complete()
        with self._locked(fcntl.LOCK_SH):
            days = [(table, day) for table in tables or TABLES for day in _listed(self.path / table)]
            return [file for table, day in days for file in self._files_of(table, day)]

    def _files_of(self, table: str, day: str) -> list[File]:
        names = filter(None, map(NAME.fullmatch, _listed(self.path / table / day)))
        return [File(self.path, table, day, int(each[1]), int(each[2]), int(each[3]), each[4]) for each in names]

    def relabel(self, day: str, prefix: str, new: Callable[[str], str]) -> list[File]:
        """The files of flows whose labels begin so."""
        with self._locked(fcntl.LOCK_EX):
            self._complete()
            found = (file for file in self._files_of("flows", day) if file.label.startswith(prefix))
            renamed = {file: file._replace(label=new(file.label)) for file in found}
            for file, target in renamed.items():
                file.path.replace(target.path)
            return list(renamed.values())

    def prepare(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        self._make(self._drafts)
        os.close(self._create(self.path / ".lock"))

    def change(self, added: Mapping[File, Content], replaced: Sequence[File] = ()) -> None:
        """Once the journal is there, the change counts as made: whoever comes next completes it."""
        with self._locked(fcntl.LOCK_EX):
            self._complete()
            if not all(file.path.exists() for file in replaced):
                raise Overtaken
            self.prepare()
            try:
                for number, content in enumerate(added.values()):
                    self._write(self._drafts / str(number), content.parquet)
                    os.utime(self._drafts / str(number), (content.written, content.written))
                steps = {"added": [file.place for file in added], "removed": [file.place for file in replaced]}
                self._write(self._drafts / "journal", json.dumps(steps).encode())
                _sync(self._drafts)
                (self._drafts / "journal").replace(self._journal)
                _sync(self.path)
            finally:
                self._complete()

    def remove(self, files: Sequence[File]) -> None:
        """Needs no room on the disk."""
        with self._locked(fcntl.LOCK_EX):
            for file in files:
                _remove(file.path)

    def _complete(self) -> None:
        if self._journal.exists():
            steps = json.loads(self._journal.read_bytes())
            added, removed = ([self.path / place for place in steps[each] if _is_ours(place)] for each in steps)
            for number, path in enumerate(added):
                if (draft := self._drafts / str(number)).exists():
                    self._make(path.parent.parent)
                    self._make(path.parent)
                    draft.replace(path)
            for folder in {path.parent for path in added}:
                _sync(folder)
            for path in removed:
                _remove(path)
            self._journal.unlink()
            _sync(self.path)
        for name in _listed(self._drafts):
            (self._drafts / name).unlink()

    @contextmanager
    def _locked(self, kind: int) -> Iterator[None]:
        try:
            lock = os.open(self.path / ".lock", os.O_RDWR if kind == fcntl.LOCK_EX else os.O_RDONLY)
        except FileNotFoundError:  # nothing has written here, or the files are a copy
            yield
            return
        try:
            fcntl.flock(lock, kind)
            yield
        finally:
            os.close(lock)

    def _mode(self) -> int:
        """As private as the folder itself, which a group can share."""
        return self.path.stat().st_mode & 0o770

    def _make(self, folder: Path) -> None:
        with suppress(FileExistsError):
            folder.mkdir(self._mode())

    def _create(self, path: Path) -> int:
        return os.open(path, os.O_WRONLY | os.O_CREAT, self._mode() & 0o660)

    def _write(self, path: Path, content: bytes) -> None:
        with os.fdopen(self._create(path), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def _is_ours(place: str) -> bool:
    return bool(re.fullmatch(rf"\w+/[\w-]+/{NAME.pattern}", place))


def _listed(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    with suppress(OSError):  # unless it has other files
        path.parent.rmdir()


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
