"""One host answers its LAN's calls for names that are not its own."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1557.001", "Adversary-in-the-Middle: LLMNR/NBT-NS Poisoning and SMB Relay"),
    "Isolate the source. Change the passwords of those who then connected to it, and turn LLMNR and NetBIOS off.",
    longest_pause_ms=24 * 3_600_000,  # it speaks only when somebody asks for a name that DNS lacks
    as_second_sign="name poisoning",
    roves=True,
    target_matters=True,
)
