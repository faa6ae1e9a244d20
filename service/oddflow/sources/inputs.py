"""From the paths that a user names to the captures or flow logs among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oddflow.errors import OddflowError
from oddflow.sources.capture.pcap import is_capture
from oddflow.sources.source import Ledger
from oddflow.sources.streams import STANDARD_INPUT, Stream, is_pipe


@dataclass(frozen=True)
class Input:
    path: Path
    is_capture: bool
    pipe: Stream | None = None  # stays open from its first bytes on, since it cannot be read again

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


def recognise(files: dict[Path, bool], ledger: Ledger) -> list[Input]:
    """Tell each file by its content. One that is of no use is an error if it was named, and skipped if not."""
    inputs = []
    for path, was_named in files.items():
        try:
            inputs.append(_recognise(path, ledger))
        except NotTraffic as error:
            if was_named:
                raise
            ledger.skipped.append(str(error))
    if not inputs:
        raise OddflowError("no capture or flow log found" + "".join(f" ({first})" for first in ledger.skipped[:1]))
    kinds = {each.is_capture: each.path for each in reversed(inputs)}
    if len(kinds) > 1:
        raise OddflowError(f"{kinds[True]} is a capture and {kinds[False]} is a flow log: give one kind at a time")
    if not any(each.pipe for each in inputs):
        ledger.bytes_total = sum(each.path.stat().st_size for each in inputs)
    return inputs


class NotTraffic(OddflowError):
    pass


def _recognise(path: Path, ledger: Ledger) -> Input:
    if is_pipe(path):
        stream = Stream(path, ledger)
        try:
            return Input(path, _holds_capture(stream, ledger), stream)
        except OddflowError:
            stream.close()
            raise
    scratch = Ledger()
    with Stream(path, scratch) as stream:
        return Input(path, _holds_capture(stream, scratch))


def _holds_capture(stream: Stream, ledger: Ledger) -> bool:
    start = stream.peek(4)
    if is_capture(start):
        return True
    if not start:
        raise NotTraffic(ledger.problems.get(stream.name, f"{stream.name}: the input is empty"))
    raise NotTraffic(f"{stream.name}: neither a capture (pcap, pcapng) nor a flow log (Zeek, Suricata, Argus, nfdump)")
