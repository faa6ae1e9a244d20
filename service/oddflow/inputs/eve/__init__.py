"""Suricata's EVE log."""

from typing import TYPE_CHECKING

from oddflow.inputs.contract import Unseen
from oddflow.inputs.logs import IN_PROTOCOL_LOGS, NOT_IN_ANY_LOG, LogType

if TYPE_CHECKING:
    from oddflow.inputs.logs.records import Format


def _load_format() -> "Format":
    from oddflow.inputs.eve.flows import FORMAT

    return FORMAT


EVE = LogType(
    "Suricata EVE",
    _load_format,
    cannot_see=NOT_IN_ANY_LOG | {Unseen.PAYLOAD_SIZE, Unseen.FIRST_SPEAKER},
    signals=IN_PROTOCOL_LOGS | {"ids_alerts"},
)
