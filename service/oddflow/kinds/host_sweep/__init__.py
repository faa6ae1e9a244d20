"""One source tries one port on many hosts."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1018", "Remote System Discovery"),
    "Is the source an inventory or monitoring tool? An inside host that sweeps may be compromised.",
    as_second_sign="a host sweep",
    roves=True,
    is_background=True,
    picks_targets=True,
)
