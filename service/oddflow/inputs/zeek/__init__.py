"""Zeek's logs, as its own text, JSON or CSV."""

from typing import TYPE_CHECKING

from oddflow.inputs.logs import IN_PROTOCOL_LOGS, NOT_IN_ANY_LOG, LogType

if TYPE_CHECKING:
    from oddflow.inputs.logs.records import Format


def _load_format() -> "Format":
    from oddflow.inputs.zeek.conn import FORMAT

    return FORMAT


ZEEK = LogType("Zeek", _load_format, cannot_see=NOT_IN_ANY_LOG, signals=IN_PROTOCOL_LOGS)
