"""Argus's flows."""

from typing import TYPE_CHECKING

from oddflow.inputs.contract import Unseen
from oddflow.inputs.logs import NOT_IN_ANY_LOG, LogType

if TYPE_CHECKING:
    from oddflow.inputs.logs.records import Format


def _load_format() -> "Format":
    from oddflow.inputs.argus.flows import FORMAT

    return FORMAT


ARGUS = LogType("Argus", _load_format, cannot_see=NOT_IN_ANY_LOG | {Unseen.PAYLOAD_SIZE, Unseen.FIRST_SPEAKER})
