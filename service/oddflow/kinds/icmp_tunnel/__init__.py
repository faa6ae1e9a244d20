"""Data travels in pings."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1095", "Non-Application Layer Protocol"),
    "Look at the echo data in the packets, and find the process that sends it.",
    merges_by="pair",
    as_second_sign="an ICMP tunnel",
)
