"""One source probes many ports of one host, or many services of many hosts."""

from oddflow.common.alerts import Finding, Technique
from oddflow.kinds.contract import Kind, same_source, same_target


def _explains(scan: Finding, other: Finding) -> bool:
    """A fast scan is as many packets as a flood, and a tool that works through services keeps a steady pace."""
    if other.kind == "beacon":
        return "services" in scan.scores and same_source(scan, other)
    return other.kind == "flood" and same_source(scan, other) and same_target(scan, other) and other.dst_port is None


KIND = Kind(
    __name__,
    Technique("T1046", "Network Service Discovery"),
    "Is the source a scanner of yours? If not, see which ports answered, and what it connected to afterwards.",
    as_second_sign="a port scan",
    explains=_explains,
    roves=True,
    is_background=True,
)
