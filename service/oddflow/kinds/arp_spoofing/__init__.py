"""One machine on a LAN claims another's address, again and again."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1557.002", "Adversary-in-the-Middle: ARP Cache Poisoning"),
    "Find the MAC's switch port. Unless it is a filtering box of yours, shut it: it can read its victims' traffic.",
    as_second_sign="ARP spoofing",
    forges_source=True,
    roves=True,
    target_matters=True,
)
