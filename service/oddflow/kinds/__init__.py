"""The kinds of alert. Each is one folder and one line here.

A folder's `__init__` holds only facts and rules, so the console can read this list without loading any detector.
"""

from functools import lru_cache

from oddflow.kinds import (
    anomaly,
    arp_spoofing,
    beacon,
    command_and_control,
    cryptomining,
    dga,
    dns_tunnel,
    exfiltration,
    flood,
    host_sweep,
    icmp_tunnel,
    ids_alert,
    indicator,
    lateral_movement,
    name_poisoning,
    password_guessing,
    port_scan,
    reverse_shell,
    slow_dos,
    spam,
    web_scan,
)
from oddflow.kinds.contract import Kind

# Where two would name the same window, the earlier has it.
KINDS: list[Kind] = [
    port_scan.KIND,
    web_scan.KIND,
    password_guessing.KIND,
    host_sweep.KIND,
    flood.KIND,
    slow_dos.KIND,
    dga.KIND,
    dns_tunnel.KIND,
    icmp_tunnel.KIND,
    command_and_control.KIND,
    reverse_shell.KIND,
    cryptomining.KIND,
    lateral_movement.KIND,
    beacon.KIND,
    spam.KIND,
    arp_spoofing.KIND,
    name_poisoning.KIND,
    ids_alert.KIND,
    indicator.KIND,
    exfiltration.KIND,
    anomaly.KIND,
]


@lru_cache(1024)  # names also come from models and from the wire
def kind_named(name: str) -> Kind:
    """A user's model names classes of its own, and those follow the plainest rules."""
    return next((kind for kind in KINDS if kind.name == name), Kind(name, technique=None, advice=""))
