"""A host opens a connection, and then takes commands over it."""

from oddflow.common.alerts import Finding, Technique
from oddflow.kinds.contract import Kind, same_source, same_target

OTHER_VIEWS = ("beacon", "command_and_control", "slow_dos", "password_guessing")


def _explains(shell: Finding, other: Finding) -> bool:
    same_channel = same_source(shell, other) and same_target(shell, other) and other.dst_port in (None, shell.dst_port)
    return same_channel and other.kind in OTHER_VIEWS


KIND = Kind(
    __name__,
    Technique("T1059", "Command and Scripting Interpreter"),
    "Find the process that holds this connection, and its parent. Unless the access is your own, isolate the host.",
    merges_by="pair",
    longest_pause_ms=24 * 3_600_000,  # a shell waits for its operator
    as_second_sign="a reverse shell",
    explains=_explains,
)
