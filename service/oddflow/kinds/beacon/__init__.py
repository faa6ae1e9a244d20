"""A host calls one server on a timer."""

from oddflow.common.alerts import Finding, Technique
from oddflow.kinds.contract import Kind, same_source, same_target


def _is_explained_by(beacon: Finding, other: Finding, kind: Kind) -> bool:
    """Slow guessing and tunnels keep a rhythm too."""
    same_server = same_target(beacon, other) or beacon.domain == other.domain is not None
    same_channel = same_source(beacon, other) and same_server and other.dst_port in (None, beacon.dst_port)
    return same_channel and not kind.is_vague


KIND = Kind(
    __name__,
    Technique("T1071", "Application Layer Protocol"),
    "Updaters and monitors call home too. Find out who owns the destination, and which process calls it.",
    merges_by="pair",
    longest_pause_ms=24 * 3_600_000,  # beacons come and go with their host, and are still the same beacon
    is_vague=True,
    takes_second_signs=True,
    fits_own_traffic=True,
    graver_kind="command_and_control",
    is_explained_by=_is_explained_by,
    explains_amounts=False,
    is_background=True,
)
