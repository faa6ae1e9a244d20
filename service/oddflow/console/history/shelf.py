"""Puts rows into a history's files, merges small files, and keeps the folder within its limits."""

import io
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from oddflow.common.durations import DAY_MS
from oddflow.common.errors import OddflowError
from oddflow.common.settings import HistorySettings
from oddflow.console.history import tables
from oddflow.console.history.folder import OPEN, Content, File, Folder, Overtaken, day_of, new_label

FREE_SHARE = 0.1  # of the disk, which is left to others
MOST_ROWS = 1 << 19  # of a merged file, which is held in memory while it is made
GROUP_ROWS = 1 << 18  # read at a time; smaller groups are both larger on disk and slower to search
LEAST_SKIPPED_ROWS = 1000  # a smaller file is read as soon as skipped, and its columns' ranges would be a quarter of it
ZSTD_LEVEL = 2  # a twelfth smaller than 1; higher levels cost much more time than they save room
LARGEST_SHARE = 0.02  # of the limit, for a merged file: history goes a whole file at a time
MERGED_AT = 8  # files of about one size, so that a row is written again only a few times
QUIET_SECONDS = 3600  # after which a day gets no more rows, and all its small files are merged
Files = dict[File, Content]


class NoRoom(OddflowError):
    pass


class Shelf:
    def __init__(self, path: Path, settings: HistorySettings) -> None:
        self.folder = Folder(path)
        self._most_bytes, self._most_seconds = settings.history_gb * 1e9, settings.history_days * 86_400

    def file(self, table: str, frame: pl.DataFrame, label: str, day: str, written: float | None = None) -> Files:
        begins, ends = tables.times_of(table, frame, "first_seen"), tables.times_of(table, frame, "last_seen")
        first, last = (int(begins.min()), int(ends.max())) if len(frame) else (0, 0)
        content, has_ranges = io.BytesIO(), len(frame) >= LEAST_SKIPPED_ROWS
        frame.write_parquet(content, compression_level=ZSTD_LEVEL, row_group_size=GROUP_ROWS, statistics=has_ranges)
        file = File(self.folder.path, table, day, first, last, len(frame), label)
        return {file: Content(content.getvalue(), written or time.time())}

    def files(self, table: str, frame: pl.DataFrame, is_flood: bool) -> Files:
        """One for each day on which rows end."""
        days = tables.times_of(table, frame, "last_seen") // DAY_MS
        files: Files = {}
        for day in (distinct := np.unique(days).tolist()):
            rows = frame.filter(days == day) if len(distinct) > 1 else frame
            files |= self.file(table, rows, new_label(is_flood), day_of(day * DAY_MS))
        return files

    def store(self, added: Files, replaced: Sequence[File]) -> list[File]:
        """Makes room first. Gives the new files that were themselves the first to go."""
        dropped = self._make_room({file: len(content.parquet) for file, content in added.items()}, replaced)
        self.folder.change({file: content for file, content in added.items() if file not in dropped}, replaced)
        return dropped

    def tidy(self) -> bool:
        """One step, and whether there may be more to do."""
        try:
            self._make_room({}, [])
        except NoRoom:  # which `store` reports, once it costs flows
            return False
        for files in self._mergeable():
            with suppress(Overtaken, FileNotFoundError):  # by another worker
                self._merge(files)
            return True
        return False

    def _stored(self) -> dict[File, tuple[float, int]]:
        """When each file was written, and its size."""
        found = {}
        for file in self.folder.files():
            with suppress(FileNotFoundError):
                status = file.path.stat()
                found[file] = status.st_mtime, status.st_size
        return found

    def _make_room(self, new: Mapping[File, int], replaced: Sequence[File]) -> list[File]:
        stored, disk, now = self._stored(), shutil.disk_usage(self.folder.path), time.time()
        on_disk = sum(size for _, size in stored.values()) + disk.free - FREE_SHARE * (disk.used + disk.free)
        files = {file: each for file, each in stored.items() if file not in replaced}
        files |= {file: (now, size) for file, size in new.items()}
        # If others have filled the disk, giving up all history would not help.
        excess = sum(size for _, size in files.values()) - min(self._most_bytes, on_disk) if on_disk > 0 else 0
        going = []
        for file in sorted(files, key=lambda file: (now - files[file][0] < self._most_seconds, *_worth(file, files))):
            if (excess > 0 and file.day != OPEN) or now - files[file][0] >= self._most_seconds:
                going.append(file)
                excess -= files[file][1]
        if old := [file for file in going if file not in new]:
            self.folder.remove(old)
        if on_disk <= 0:
            raise NoRoom(f"under a tenth of the disk is free, so no flows are stored in {self.folder.path}")
        return [file for file in going if file in new]

    def _mergeable(self) -> Iterator[list[File]]:
        stored, largest = self._stored(), self._most_bytes * LARGEST_SHARE
        groups = defaultdict(list)
        for file, (_, size) in sorted(stored.items(), key=lambda each: each[0].last):
            if file.day != OPEN and file.rows <= MOST_ROWS // 2 and size <= largest / 2:
                groups[file.table, file.day, file.is_flood].append(file)
        for files in groups.values():
            is_quiet = time.time() - max(stored[file][0] for file in files) > QUIET_SECONDS
            by_size = defaultdict(list)
            for file in files:
                by_size[0 if is_quiet else file.rows.bit_length() // 3].append(file)
            for alike in by_size.values():
                if len(alike) >= (2 if is_quiet else MERGED_AT):
                    yield _first_within(alike, (stored[file][1] for file in alike), largest)

    def _merge(self, files: Sequence[File]) -> None:
        table, written = files[0].table, max(file.path.stat().st_mtime for file in files)
        with tables.naming_damage(files):
            frame = tables.in_stored_order(table, tables.read(table, files))
        self.folder.change(self.file(table, frame, new_label(files[0].is_flood), files[0].day, written), files)


def _worth(file: File, files: Mapping[File, tuple[float, int]]) -> tuple[bool, float, int]:
    return not file.is_flood, files[file][0] // 60, file.last


def _first_within(files: list[File], sizes: Iterable[int], largest: float) -> list[File]:
    rows = total = 0
    for count, (file, size) in enumerate(zip(files, sizes, strict=True)):
        rows, total = rows + file.rows, total + size
        if rows > MOST_ROWS or total > largest:
            return files[:count]
    return files
