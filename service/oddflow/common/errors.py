"""The one error that users are meant to see."""

from collections.abc import Iterable
from pathlib import Path


class OddflowError(Exception):
    """A usage or input error. Its text is one line that names the cause and, where there is one, the fix."""


def refuse_to_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
        raise OddflowError(f"{output} is an input too; write to another file")
