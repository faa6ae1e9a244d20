"""The raw records of the UNSW-NB15 data set."""

from typing import TYPE_CHECKING

from oddflow.inputs.contract import Unseen
from oddflow.inputs.logs import NOT_IN_ANY_LOG, LogType

if TYPE_CHECKING:
    from oddflow.inputs.logs.records import Format


def _load_format() -> "Format":
    from oddflow.inputs.unsw.flows import FORMAT

    return FORMAT


UNSW = LogType(
    "UNSW-NB15", _load_format, cannot_see=NOT_IN_ANY_LOG | {Unseen.PAYLOAD_SIZE, Unseen.FLAGS, Unseen.FIRST_SPEAKER}
)
