"""Finds the followed files that hold something new, through any renaming, copying and compressing."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from oddflow.common.errors import OddflowError
from oddflow.inputs.contract import InputType
from oddflow.inputs.files import UNWRITTEN_BYTES, File, list_files, recognise
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.places import HEAD_BYTES, Piece, Place, Places
from oddflow.inputs.streams import Stream
from oddflow.inputs.twins import is_twin, repeated

LOOK_SECONDS = 0.5  # between looks at the folders
LOOKING_SHARE = 0.1  # of the time, at most, so a folder of very many files is looked at less often
IDLE_SECONDS = 60.0  # a file that is not written for so long is closed, until it changes
ROTATED_SECONDS = 2.0  # a file that has lost its name is written no more once it has been still for so long
MOST_WAITING = 200  # files that are kept open at their end; well below a process's usual limit
TELLING_BYTES = 1 << 16  # a file this long that is no traffic does not become so by growing
Inode = tuple[int, int]
Listing = list[tuple[Path, os.stat_result]]


def _inode(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


class Tail:
    """A file from its place on. It is opened when its turn comes, and then outlasts its name."""

    def __init__(self, file: File, inode: Inode, head: bytes, place: Place, places: Places, is_named: bool) -> None:
        self.file, self.head, self.place, self._inode, self._places = file, head, place, inode, places
        self.is_growing = not file.is_compressed and (is_named or place.reached > 0)  # or else it may have come whole
        self.stream: Stream | None = None
        self.may_wait, self.ended, self.was_missed = True, False, False
        self.is_unwanted = False  # it has turned out to repeat another
        if len(head) == HEAD_BYTES:
            places.name(place, head)

    def open(self, ledger: Ledger) -> Stream | None:
        """None if it has gone meanwhile. It is then found again under its new name."""
        if self.file.is_compressed:  # it may have been cut short because it was being written
            ledger.problems.pop(self.file.name, None)
        with suppress(OddflowError, OSError):
            self.stream = self.file.open(ledger)
        if not self.stream or _inode(os.fstat(self.stream.fileno())) != self._inode or self.was_rewritten():
            self.close()
            self.was_missed = True
        return self.stream

    def was_rewritten(self) -> bool:
        return self.stream is not None and not self.file.is_compressed and not self.stream.still_starts_with(self.head)

    def advance(self, piece: Piece, has_traffic: bool, sure_bytes: int = HEAD_BYTES) -> None:
        """Only the first `sure_bytes` are certain to stay as they are."""
        if self.stream and len(self.head) < HEAD_BYTES and not (self.file.is_compressed or self.was_rewritten()):
            self.head = os.pread(self.stream.fileno(), HEAD_BYTES, 0)
        if has_traffic or self.place.mark:
            self._places.name(self.place, self.head[:sure_bytes])
        self._places.advance(self.place, piece)

    def reach_end(self) -> None:
        """Closes it, unless its writer is likely to go on."""
        if self.stream:
            status = os.fstat(self.stream.fileno())
            if not self.file.is_compressed and not self.stream.is_idle():
                return
            self.place.whole_size = status.st_size
            if self.file.is_compressed or not self._is_awaited(status):
                self.close()

    def is_finished(self) -> bool:
        """Whether nothing more is likely to be added to it."""
        if not self.stream:
            return True
        status, has_its_name = os.fstat(self.stream.fileno()), False
        with suppress(OSError):
            has_its_name = _inode(self.file.path.stat()) == self._inode
        return not self._is_awaited(status) or (not has_its_name and time.time() - status.st_mtime > ROTATED_SECONDS)

    def _is_awaited(self, status: os.stat_result) -> bool:
        return self.may_wait and status.st_nlink > 0 and time.time() - status.st_mtime < IDLE_SECONDS

    def close(self) -> None:
        if self.stream:
            self.stream.close()
        self.stream, self.ended = None, True


class Watcher:
    """Of the files that `takes` chooses. Beside a named file it finds those that rotation has made of it.

    What has just been `found` in its folders spares it the first walk.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        places: Places,
        ledger: Ledger,
        takes: Callable[[File], bool],
        found: Sequence[Path] | None = None,
    ) -> None:
        self._found = found
        self._paths, self._places, self._ledger, self._takes = paths, places, ledger, takes
        self._tails: dict[Inode, Tail] = {}
        self._examined: dict[Inode, tuple[int, int]] = {}  # each file's size and time by then
        self._listed: dict[Inode, tuple[int, int]] | None = None  # the same at the last look
        self._no_traffic: dict[Inode, int] = {}  # a hash of its head
        self._doubled: set[Path] = set()  # folders that have shown a twin with its original
        self._next_look = 0.0
        self.types: frozenset[InputType] = frozenset()

    def arrivals(self) -> list[Tail]:
        if (began := time.monotonic()) < self._next_look:
            return []
        for inode in [inode for inode, tail in self._tails.items() if tail.ended]:
            if self._tails.pop(inode).was_missed:
                self._examined.pop(inode, None)
        known, listed = len(self._tails), {}
        for path, status in self._without_twins(list(self._listing())):
            listed[inode := _inode(status)] = state = status.st_size, status.st_mtime_ns
            if inode not in self._tails and self._examined.get(inode) != state and status.st_size:
                is_still = self._listed is None or self._listed.get(inode) == state
                if self._examine(path, status, is_still):
                    self._examined[inode] = state
        self._listed = listed
        self._examined = {inode: state for inode, state in self._examined.items() if inode in listed}
        self._no_traffic = {inode: head for inode, head in self._no_traffic.items() if inode in listed}
        tails = list(self._tails.values())
        for rank, tail in enumerate(reversed(tails)):
            tail.may_wait = rank < MOST_WAITING
        self._next_look = began + max(LOOK_SECONDS, (time.monotonic() - began) / LOOKING_SHARE)
        self.types |= {tail.file.type for tail in tails[known:]}
        return tails[known:]

    def _without_twins(self, listing: Listing) -> Listing:
        """Where one twin has an original, all have, though rotation takes it away until its next record."""
        self._doubled |= {twin.parent for twin in repeated([path for path, _ in listing])}

        def repeats(path: Path) -> bool:
            return is_twin(path) and path.parent in self._doubled

        for tail in self._tails.values():
            tail.is_unwanted = repeats(tail.file.path)
        return [each for each in listing if not repeats(each[0])]

    def _listing(self) -> Iterator[tuple[Path, os.stat_result]]:
        found, self._found = self._found, None
        for named in self._paths:
            try:
                stem = named.name.partition(".")[0]
                if named.is_dir():
                    paths = (
                        self._files_under(named)
                        if found is None
                        else [each for each in found if each.is_relative_to(named)]
                    )
                else:
                    paths = [each for each in named.parent.iterdir() if each.name.startswith(stem) and each.is_file()]
            except (OddflowError, OSError) as error:
                self._ledger.outages[str(named)] = f"{named} cannot be listed: {error}"
                paths = [named] * os.access(named, os.F_OK)
            for path in paths:
                with suppress(OSError):
                    yield path, path.stat()

    def _files_under(self, folder: Path) -> list[Path]:
        faults: list[OSError] = []
        paths = list(list_files([folder], faults))
        if faults:
            self._ledger.outages[str(folder)] = f"{faults[0].filename} cannot be listed: {faults[0].strerror}"
        else:
            self._ledger.outages.pop(str(folder), None)
        return paths

    def _is_given(self, path: Path, status: os.stat_result) -> bool:
        """Or else it merely has a like name, and is read only if it turns out to be a file that was begun."""
        was_missed = 0 < self._places.saved_at < status.st_mtime and self._listed is None
        is_rotated = any(path.parent == each.parent and path.name.startswith(each.name) for each in self._paths)
        return path in self._paths or any(each in path.parents for each in self._paths) or (was_missed and is_rotated)

    def _examine(self, path: Path, status: os.stat_result, is_still: bool) -> bool:
        """Whether it is settled what to do with the file as it is now."""
        inode, head = _inode(status), b""
        try:
            with Stream(path, Ledger()) as stream:
                head, is_compressed = stream.peek(HEAD_BYTES)[:HEAD_BYTES], stream.is_compressed
            place = self._places.find(head)
            if (place and place.whole_size == status.st_size) or self._no_traffic.get(inode) == hash(head):
                return True
            is_copy = any(tail.place is place or tail.head == head for tail in self._tails.values())
            if is_copy or (is_compressed and not is_still):
                return False
            if not (place or self._is_given(path, status)):
                return True
            (file,) = recognise({path: True}, Ledger())
        except (OddflowError, OSError) as error:
            is_unreadable = not os.access(path, os.R_OK) and path.exists()
            if (path in self._paths and status.st_size >= UNWRITTEN_BYTES) or is_unreadable:
                self._ledger.outages[str(path)] = str(error)
            elif status.st_size >= TELLING_BYTES and path.exists():
                self._no_traffic[inode] = hash(head)
            return not is_unreadable
        if self._takes(file):
            self._ledger.outages.pop(str(path), None)
            self._tails[inode] = Tail(file, inode, head, place or Place(), self._places, path in self._paths)
        return True
