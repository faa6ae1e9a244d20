"""One target is swamped with packets that belong to no conversation."""

from oddflow.common.alerts import Finding, Technique
from oddflow.kinds.contract import Kind, same_target


def _explains(flood: Finding, other: Finding) -> bool:
    """Each of the many senders of a flood at random ports looks like a scanner."""
    is_spread = flood.src is None and flood.dst_port is None
    return other.kind == "port_scan" and other.from_outside and same_target(flood, other) and is_spread


KIND = Kind(
    __name__,
    Technique("T1498", "Network Denial of Service"),
    "Check that the target still answers. Sources may be forged, so filter upstream by port and protocol.",
    merges_by="victim",
    as_second_sign="a flood",
    explains=_explains,
)
