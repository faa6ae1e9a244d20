"""Chooses what `--follow` follows, and opens it."""

import threading
import time
from collections.abc import Callable, Generator, Sequence
from functools import partial
from pathlib import Path

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.inputs.capture import CAPTURE
from oddflow.inputs.contract import Input, Options
from oddflow.inputs.files import File, list_files, recognise
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs import LogType
from oddflow.inputs.merging import Deferred, Merged
from oddflow.inputs.places import Places
from oddflow.inputs.watching import LOOK_SECONDS, Watcher


def followed(
    paths: Sequence[Path], listed: dict[Path, bool], ledger: Ledger, options: Options, places: Places, has_company: bool
) -> tuple[list[Input], list[File]]:
    """The live inputs, and the files to be read once. `has_company` says that another input is live."""
    folders = [path for path in paths if path.is_dir()]
    try:
        files = recognise(listed, ledger, follow=True)
    except OddflowError:
        if any(listed.values()):
            raise
        files = []
    if not any(file.path.stat().st_size for file in files):
        return [_Awaited(paths, ledger.branch(), options, places)], []
    growing = [file for file in files if not (listed[file.path] and file.is_compressed)]
    has_logs = any(isinstance(file.type, LogType) for file in growing)
    # A capture that is named beside something live is a recording.
    is_alone = not (has_logs or has_company)
    has_captures = any(file.type is CAPTURE and (is_alone or not listed[file.path]) for file in growing)

    def is_followed(file: File) -> bool:
        return has_captures if file.type is CAPTURE else has_logs and isinstance(file.type, LogType)

    once = [file for file in files if not is_followed(file)]
    recordings, has_others = {file.path for file in once if listed[file.path]}, threading.Event()

    def opened(of_captures: bool, own: Ledger, found: Sequence[Path] | None = None) -> Input:
        def takes(file: File) -> bool:
            if not file.type.can_follow or file.path in recordings:
                return False
            if (file.type is CAPTURE) != of_captures:
                has_others.set()
            return (file.type is CAPTURE) == of_captures

        named = [file.path for file in files if listed[file.path] and is_followed(file)]
        watcher = Watcher([*folders, *named], places, own, takes, found)
        if of_captures:
            from oddflow.inputs.capture.following import FollowedCaptures

            return FollowedCaptures(watcher, places, own, options)
        from oddflow.inputs.logs.following import FollowedLogs

        return FollowedLogs(watcher, places, own, options)

    inputs: list[Input] = []
    for of_captures, is_there in ((True, has_captures), (False, has_logs)):
        if is_there:
            inputs.append(opened(of_captures, ledger.branch(), list(listed)))
        elif folders and (has_captures or has_logs):
            inputs.append(_Latecomers(has_others, partial(opened, of_captures), ledger.branch()))
    return inputs, once


class _Latecomers(Deferred):
    """The captures of a folder that had only logs, or the other way round. The watcher of those tells of the first."""

    live = starts_late = True

    def __init__(self, has_come: threading.Event, opener: Callable[[Ledger], Input], ledger: Ledger) -> None:
        super().__init__(ledger)
        self._has_come, self._opener = has_come, opener

    def batches(self) -> Generator[FlowBatch, None, None]:
        while not self._has_come.wait(LOOK_SECONDS / 2):
            if self.ledger.stopping:
                return
        self._opened = Merged([self._opener(self.ledger.branch())], self.ledger)
        yield from self._opened.batches()


class _Awaited(Deferred):
    """Folders and files with nothing in them yet. Whether they bring captures or logs shows with the first."""

    live = True

    def __init__(self, paths: Sequence[Path], ledger: Ledger, options: Options, places: Places) -> None:
        super().__init__(ledger)
        self._paths, self._options, self._places = paths, options, places

    def batches(self) -> Generator[FlowBatch, None, None]:
        watcher = Watcher(self._paths, Places(), self.ledger, lambda file: file.type.can_follow)
        while not watcher.arrivals():
            if self.ledger.stopping:
                return
            time.sleep(LOOK_SECONDS / 2)
        inputs, _ = followed(self._paths, list_files(self._paths), self.ledger, self._options, self._places, False)
        self._opened = Merged(inputs, self.ledger)
        yield from self._opened.batches()
