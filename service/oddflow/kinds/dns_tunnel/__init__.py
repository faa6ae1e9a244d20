"""Data travels in the names that a host looks up."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1071.004", "Application Layer Protocol: DNS"),
    "Find out who owns the domain, and which process on the source asks for it.",
    as_second_sign="a DNS tunnel",
)
