"""From the paths that a user names to the captures or flow logs among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oddflow.common.errors import OddflowError
from oddflow.inputs.capture.pcap import is_capture
from oddflow.inputs.source import Ledger
from oddflow.inputs.streams import STANDARD_INPUT, Stream, is_pipe, name_of

UNWRITTEN_BYTES = 1 << 10  # a followed log this short may not have its header yet
SMALL_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Input:
    path: Path
    is_capture: bool
    pipe: Stream | None = None  # stays open from its first bytes on, since it cannot be read again

    @property
    def name(self) -> str:
        return name_of(self.path)

    def open(self, ledger: Ledger) -> Stream:
        return self.pipe or Stream(self.path, ledger)


def list_files(paths: Sequence[Path]) -> dict[Path, bool]:
    """Each file once, with whether it was named itself. A folder's files are in the order that people count."""
    if not paths:
        raise OddflowError("no input given")
    files: dict[Path, bool] = {}
    for path in map(Path, paths):
        try:
            if path != STANDARD_INPUT:
                path.stat()
            if path != STANDARD_INPUT and path.is_dir():
                files = files | dict.fromkeys(sorted(_files_under(path), key=_counting_order), False) | files
            else:
                files[path] = True
        except OSError as error:
            raise OddflowError(f"{error.filename}: {error.strerror}") from error
    return files


def _files_under(folder: Path) -> list[Path]:
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    below = [file for entry in entries if entry.is_dir() and not entry.is_symlink() for file in _files_under(entry)]
    return [entry for entry in entries if entry.is_file()] + below


def _counting_order(path: Path) -> list[tuple[str, int]]:
    return [(text, int(number or -1)) for text, number in re.findall(r"([^0-9]*)([0-9]*)", str(path))]


def recognise(files: dict[Path, bool], ledger: Ledger, follow: bool = False) -> list[Input]:
    """Tell each file by its content. One that is of no use is an error if it was named, and skipped if not."""
    inputs = []
    for path, was_named in files.items():
        try:
            inputs.append(_recognise(path, ledger, follow and was_named))
        except NotTraffic as error:
            if was_named:
                raise
            ledger.skipped.append(str(error))
    if not inputs:
        raise OddflowError("no capture or flow log found" + "".join(f" ({first})" for first in ledger.skipped[:1]))
    kinds = {each.is_capture: each.path for each in reversed(inputs)}
    if len(kinds) > 1:
        raise OddflowError(f"{kinds[True]} is a capture and {kinds[False]} is a flow log: give one kind at a time")
    if not follow and not any(each.pipe for each in inputs):
        ledger.bytes_total = sum(each.path.stat().st_size for each in inputs)
    return inputs


class NotTraffic(OddflowError):
    pass


def _recognise(path: Path, ledger: Ledger, may_be_unwritten: bool) -> Input:
    if is_pipe(path):
        stream = Stream(path, ledger)
        try:
            return Input(path, _holds_capture(stream, ledger), stream)
        except OddflowError:
            stream.close()
            raise
    scratch = Ledger()
    with Stream(path, scratch) as stream:
        if may_be_unwritten and stream.peek(UNWRITTEN_BYTES)[:1] in b"#{[" and len(stream.peek(1)) < UNWRITTEN_BYTES:
            return Input(path, is_capture=False)
        return Input(path, _holds_capture(stream, scratch))


def _holds_capture(stream: Stream, ledger: Ledger) -> bool:
    """True for a capture, and False for a flow log."""
    head = stream.peek(4)
    if is_capture(head):
        return True
    if not head:
        raise NotTraffic(ledger.problems.get(stream.name, f"{stream.name}: the input is empty"))
    from oddflow.inputs.logs.layouts import find_layout  # polars is slow to import
    from oddflow.inputs.logs.parsing import MAX_LINE_BYTES, why_not_a_log

    while find_layout(head) is None:
        # A pipe may have nothing more to give for a long time, so ask it for little.
        wanted = len(head) + 1 if stream.is_pipe and len(head) < SMALL_HEAD_BYTES else 4 * len(head)
        if len(head) >= MAX_LINE_BYTES or len(stream.peek(wanted)) == len(head):
            raise NotTraffic(why_not_a_log(stream.name, head))
        head = stream.peek(1)[:MAX_LINE_BYTES]
    return False
