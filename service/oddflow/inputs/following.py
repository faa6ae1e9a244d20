"""Chooses what `--follow` follows, and opens it."""

import time
from collections.abc import Generator, Sequence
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
    paths: Sequence[Path], ledger: Ledger, options: Options, places: Places, has_company: bool
) -> tuple[list[Input], list[File]]:
    """The live inputs, and the files to be read once. `has_company` says that another input is live."""
    listed, folders = list_files(paths), [path for path in paths if path.is_dir()]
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

    def watcher(own: Ledger, of_captures: bool) -> Watcher:
        def takes(file: File) -> bool:
            if file.type.can_follow and not is_followed(file):
                own.report("--follow", f"{file.name} is left unread: restart to follow captures and logs together")
            return is_followed(file) and (file.type is CAPTURE) == of_captures

        named = [file.path for file in files if listed[file.path] and is_followed(file)]
        return Watcher([*folders, *named], places, own, takes)

    inputs: list[Input] = []
    if has_captures:
        from oddflow.inputs.capture.following import FollowedCaptures

        inputs.append(FollowedCaptures(watcher(own := ledger.branch(), True), places, own, options))
    if has_logs:
        from oddflow.inputs.logs.following import FollowedLogs

        inputs.append(FollowedLogs(watcher(own := ledger.branch(), False), places, own, options))
    return inputs, [file for file in files if not is_followed(file)]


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
        self._opened = Merged(followed(self._paths, self.ledger, self._options, self._places, False)[0], self.ledger)
        yield from self._opened.batches()
