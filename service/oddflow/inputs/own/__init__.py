"""oddflow's own flows, so that old traffic can be judged again: its exports, and its history's files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from oddflow.inputs.contract import Input, InputType, Options, Unseen
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs import NOT_IN_ANY_LOG, LogType

if TYPE_CHECKING:
    from oddflow.inputs.files import File
    from oddflow.inputs.logs.records import Format


def _load_format() -> "Format":
    from oddflow.inputs.own.export import FORMAT

    return FORMAT


class HistoryType(InputType):
    name = "oddflow history"

    def recognises(self, head: bytes) -> bool:
        return head.startswith(b"PAR1")

    def objection(self, path: Path) -> str | None:
        from oddflow.inputs.own.history import objection

        return objection(path)

    @staticmethod
    def open(files: Sequence["File"], ledger: Ledger, options: Options) -> Input:
        from oddflow.inputs.own.history import History

        return History(files, ledger, options)


EXPORT = LogType("oddflow export", _load_format, cannot_see=NOT_IN_ANY_LOG | {Unseen.FLAGS, Unseen.FIRST_SPEAKER})
HISTORY = HistoryType()
