"""Keeps a command's output off its inputs, and off recorded traffic, which cannot be made again."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from oddflow.common.errors import OddflowError
from oddflow.inputs.capture import CAPTURE
from oddflow.inputs.contract import InputType
from oddflow.inputs.files import NotTraffic, recognise
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.streams import STANDARD_INPUT


def refuse_to_overwrite(output: Path, inputs: Iterable[Path | None]) -> None:
    if not output.is_file():
        return
    for each in filter(None, inputs):
        if _holds(each, output):
            place = f"in the input folder {each}" if each.is_dir() else "an input too"
            raise OddflowError(f"{output} is {place}; write to another file")
    if found := _traffic_in(output):
        what = "a capture" if found is CAPTURE else "a flow log"
        raise OddflowError(f"{output} is {what} already; remove it, or write to another file")


def refuse_to_append(output: Path, inputs: Iterable[Path | None]) -> None:
    """A log that is shared with another program, or that merely lies in an input folder, may be added to."""
    if output.is_file():
        found = _traffic_in(output)
        read = [each for each in filter(None, inputs) if found or not each.is_dir()]
        if found is CAPTURE or any(_holds(each, output) for each in read):
            refuse_to_overwrite(output, read)


def _holds(given: Path, output: Path) -> bool:
    """Under any name: links count."""
    wanted = output.stat()
    return any(os.path.samestat(wanted, each) for each in _files_of(given))


def _files_of(given: Path) -> Iterator[os.stat_result]:
    for path in given.rglob("*") if given != STANDARD_INPUT and given.is_dir() else [given]:
        with suppress(OSError):
            yield os.fstat(0) if path == STANDARD_INPUT else path.stat()


def _traffic_in(path: Path) -> InputType | None:
    try:
        return recognise({path.absolute(): True}, Ledger())[0].type
    except NotTraffic:
        return None
