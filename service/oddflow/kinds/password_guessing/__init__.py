"""One source tries many passwords on one host, or a few on many."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1110", "Brute Force"),
    "Look in the target's log for a login from this source that succeeded.",
    as_second_sign="password guessing",
    is_background=True,
    picks_targets=True,
)
