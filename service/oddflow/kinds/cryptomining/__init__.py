"""A host works for a mining pool."""

from oddflow.common.alerts import Finding, Technique
from oddflow.kinds.contract import Kind, same_source, same_target

OTHER_VIEWS = ("beacon", "command_and_control", "slow_dos", "password_guessing", "reverse_shell")


def _explains(mining: Finding, other: Finding) -> bool:
    """A pool has many addresses, and a miner several pools."""
    same_pool = other.dst_port in (None, mining.dst_port) if same_target(mining, other) else _is_backup(mining, other)
    return mining.severity != "low" and same_source(mining, other) and same_pool and other.kind in OTHER_VIEWS


def _is_backup(mining: Finding, other: Finding) -> bool:
    return other.kind == "beacon" and other.dst_port == mining.dst_port


KIND = Kind(
    __name__,
    Technique("T1496", "Resource Hijacking"),
    "Find the process that uses the processor. If nobody here started it, find out how it got in.",
    longest_pause_ms=24 * 3_600_000,  # many miners work only while their host is idle
    as_second_sign="cryptomining",
    explains=_explains,
)
