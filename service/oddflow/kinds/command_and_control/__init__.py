"""A host is in touch with whoever has taken it over."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1071", "Application Layer Protocol"),
    "Find the process on the source that makes these connections, and who owns the server. If it is not software of"
    " yours, isolate the host.",
    longest_pause_ms=24 * 3_600_000,  # an infection outlasts a night with the machine off
    takes_second_signs=True,
    fits_own_traffic=True,
)
