"""What all flow logs share: their text is split into cells, which their Format turns into records to be sorted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oddflow.inputs.contract import Input, InputType, Options, Unseen
from oddflow.inputs.ledger import Ledger

if TYPE_CHECKING:
    from oddflow.inputs.files import File
    from oddflow.inputs.logs.records import Format

NOT_IN_ANY_LOG = frozenset({Unseen.CONTENT, Unseen.TIMING})
IN_PROTOCOL_LOGS = frozenset({"dns", "dns_answers", "tls", "http", "windows_rpc", "kerberos", "ntlm", "logins", "dhcp"})


@dataclass(frozen=True)
class LogType(InputType):
    """Logs of all types are read and sorted together."""

    name: str
    load_format: Callable[[], "Format"] | None  # None for a followed log that has not been written yet
    cannot_see: frozenset[Unseen] = NOT_IN_ANY_LOG
    signals: frozenset[str] = frozenset()
    can_follow = True

    def recognises(self, head: bytes) -> bool:
        from oddflow.inputs.logs.layouts import format_of

        return self.load_format is not None and format_of(head) is self.load_format()

    def advice(self, file_name: str, head: bytes) -> str | None:
        return self.load_format().advice(file_name, head) if self.load_format else None

    @staticmethod
    def open(files: Sequence["File"], ledger: Ledger, options: Options) -> Input:
        from oddflow.inputs.logs.reading import Logs

        return Logs(files, ledger, options)


UNWRITTEN_LOG = LogType("flow log", None)
