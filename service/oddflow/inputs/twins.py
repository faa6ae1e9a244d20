"""Corelight's package writes each of Zeek's logs a second time. Only the original is read."""

import re
from collections.abc import Sequence
from pathlib import Path

TWIN_PREFIX = "json_streaming_"
ROTATION = re.compile(r"\.|[-_]\d{4}")  # where a log's name ends. A twin is rotated by other rules than its original.
ARCHIVE = re.compile(r"\d{4}-\d\d-\d\d")  # ZeekControl moves logs out of `current`, into such a folder beside it


def is_twin(path: Path) -> bool:
    return path.name.startswith(TWIN_PREFIX)


def repeated(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each twin whose original is among the paths, beside it or in an archive, with one of that original's files."""
    if not (twins := list(filter(is_twin, paths))):
        return {}
    beside = {(path.parent, _log(path)): path for path in paths if not is_twin(path)}
    archived = {(folder.parent, log): path for (folder, log), path in beside.items() if ARCHIVE.fullmatch(folder.name)}
    found = {}
    for twin in twins:
        folder, log = twin.parent, _log(twin)
        original = beside.get((folder, log))
        if not ARCHIVE.fullmatch(folder.name):
            original = original or archived.get((folder, log)) or archived.get((folder.parent, log))
        if original:
            found[twin] = original
    return found


def _log(path: Path) -> str:
    return ROTATION.split(path.name.removeprefix(TWIN_PREFIX), 1)[0]
