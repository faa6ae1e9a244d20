"""A host looks up domains that an algorithm made, in search of the one that its controller has registered."""

from oddflow.common.alerts import Finding, Technique
from oddflow.common.ports import DNS_PORT
from oddflow.kinds.contract import Kind, same_source


def _explains(dga: Finding, other: Finding) -> bool:
    """Its new names look like a tunnel with no domain of its own, and its pace like a timer."""
    is_vague_view = other.kind in ("beacon", "command_and_control") or (
        other.kind == "dns_tunnel" and other.domain is None
    )
    return same_source(dga, other) and is_vague_view and other.dst_port == DNS_PORT


KIND = Kind(
    __name__,
    Technique("T1568.002", "Dynamic Resolution: Domain Generation Algorithms"),
    "Find the process that asks, and any such name that did resolve. If the source is a resolver, look in its log.",
    longest_pause_ms=24 * 3_600_000,  # malware sleeps between runs through its list
    as_second_sign="look-ups of generated domains",
    explains=_explains,
)
