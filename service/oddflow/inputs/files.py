"""From the paths that a user names to the files among them that an input reads."""

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from oddflow.common.errors import OddflowError
from oddflow.inputs import INPUTS
from oddflow.inputs.contract import InputType
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs import UNWRITTEN_LOG, LogType
from oddflow.inputs.streams import STANDARD_INPUT, Stream, is_pipe, name_of
from oddflow.inputs.twins import repeated

UNWRITTEN_BYTES = 1 << 10  # a followed log this short may not have its header yet
SMALL_HEAD_BYTES = 1 << 16  # up to here, a pipe's type is tried again after each piece that comes
MAX_HEAD_BYTES = 1 << 20  # a file whose type does not show within these is not traffic
STATE_MARK = "oddflow.sqlite"  # of a state folder, whose history repeats the traffic that it lies among


@dataclass(frozen=True)
class File:
    path: Path
    type: InputType
    is_compressed: bool
    pipe: Stream | None = None  # stays open from its first bytes on, since it cannot be read again
    is_spare: bool = False  # merely found beside a capture, so it is no error if it holds nothing of use

    @property
    def name(self) -> str:
        return name_of(self.path)

    def open(self, ledger: Ledger) -> Stream:
        if self.pipe:
            self.pipe.hand_over(ledger)
        return self.pipe or Stream(self.path, ledger)


def list_files(paths: Sequence[Path], faults: list[OSError] | None = None) -> dict[Path, bool]:
    """Each file once, with whether it was named itself. A folder's files are in the order that people count.

    A subfolder that cannot be listed is an error, unless there are `faults` to add it to.
    """
    if not paths:
        raise OddflowError("no input given")
    files: dict[Path, bool] = {}
    for path in map(Path, paths):
        try:
            if path != STANDARD_INPUT:
                path.stat()
            if path != STANDARD_INPUT and path.is_dir():
                found = sorted(_files_under(path, set(), faults), key=_counting_order)
                files = files | dict.fromkeys(found, False) | files
            else:
                files[path] = True
        except OSError as error:
            raise OddflowError(f"{error.filename}: {error.strerror}") from error
    firsts: dict[str, Path] = {}  # links can lead to one file by several names
    for path in sorted(files, key=lambda path: not files[path]):
        firsts.setdefault(os.path.realpath(path), path)
    kept = set(firsts.values())
    return {path: was_named for path, was_named in files.items() if path in kept}


def _files_under(folder: Path, entered: set[Path], faults: list[OSError] | None) -> list[Path]:
    if (real := folder.resolve()) in entered:
        return []
    entered.add(real)
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    files = [entry for entry in entries if entry.is_file()]
    for below in filter(Path.is_dir, entries):
        try:
            if not (below / STATE_MARK).exists():
                files += _files_under(below, entered, faults)
        except OSError as error:
            if faults is None:
                raise
            faults.append(error)
    return files


def _counting_order(path: Path) -> list[tuple[str, int]]:
    return [(text, int(number or -1)) for text, number in re.findall(r"([^0-9]*)([0-9]*)", str(path))]


def recognise(files: dict[Path, bool], ledger: Ledger, follow: bool = False) -> list[File]:
    """Tell each file by its content. One that is of no use is an error if it was named, and skipped if not."""
    inputs = []
    for path, was_named in files.items():
        try:
            file = _recognise(path, ledger, follow and was_named)
            if objection := file.type.objection(path):
                raise NotTraffic(f"{file.name}: {objection}")
            inputs.append(file)
        except NotTraffic as error:
            if was_named:
                raise
            ledger.skipped.append(str(error))
    if not inputs:
        raise OddflowError("no capture or flow log found" + "".join(f" ({first})" for first in ledger.skipped[:1]))
    inputs = _without_twins(inputs, ledger)
    if not all(isinstance(each.type, LogType) for each in inputs):
        inputs = [replace(each, is_spare=not files[each.path]) for each in inputs]
    if not follow and not any(each.pipe for each in inputs):
        ledger.bytes_total = sum(each.path.stat().st_size for each in inputs)
    return inputs


def _without_twins(files: list[File], ledger: Ledger) -> list[File]:
    originals = repeated([each.path for each in files])
    ledger.skipped += [f"{twin}: it repeats {original.name}" for twin, original in originals.items()]
    return [each for each in files if each.path not in originals]


class NotTraffic(OddflowError):
    pass


def _recognise(path: Path, ledger: Ledger, may_be_unwritten: bool) -> File:
    if is_pipe(path):
        stream = Stream(path, ledger)
        try:
            return File(path, _type_of(stream, ledger), stream.is_compressed, stream)
        except OddflowError:
            stream.close()
            raise
    scratch = Ledger()
    with Stream(path, scratch) as stream:
        if may_be_unwritten and stream.peek(UNWRITTEN_BYTES)[:1] in b"#{[" and len(stream.peek(1)) < UNWRITTEN_BYTES:
            return File(path, UNWRITTEN_LOG, stream.is_compressed)
        return File(path, _type_of(stream, scratch), stream.is_compressed)


def _type_of(stream: Stream, ledger: Ledger) -> InputType:
    head = stream.peek(4)
    if not head:
        raise NotTraffic(ledger.problems.get(stream.name, f"{stream.name}: the input is empty"))
    while (found := next((each for each in INPUTS if each.recognises(head)), None)) is None:
        # A pipe may have nothing more to give for a long time, so ask it for little.
        wanted = len(head) + 1 if stream.is_pipe and len(head) < SMALL_HEAD_BYTES else 4 * len(head)
        if len(head) >= MAX_HEAD_BYTES or len(stream.peek(wanted)) == len(head):
            raise NotTraffic(why_not_traffic(stream.name, head))
        head = stream.peek(1)[:MAX_HEAD_BYTES]
    return found


def why_not_traffic(name: str, head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return f"{name}: this is UTF-16 text; save it as UTF-8"
    if advice := next(filter(None, (each.advice(name, head) for each in INPUTS)), None):
        return f"{name}: {advice}"
    logs = ", ".join(each.name for each in INPUTS if isinstance(each, LogType))
    return f"{name}: neither a capture (pcap, pcapng) nor a flow log with the usual columns ({logs})"
