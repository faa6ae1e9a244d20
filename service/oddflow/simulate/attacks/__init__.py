"""Attacks by kind. Each runs between two hosts, starts at a time, and picks its own rate, size and ports."""

from collections.abc import Callable

from oddflow.simulate.attacks import covert, denial, guessing, scans
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address

Attack = Callable[[Traffic, Address, Address, float, float], None]  # attacker, victim, start, latest end

ATTACKS: dict[str, Attack] = {
    "port_scan": scans.port_scan,
    "host_sweep": scans.host_sweep,
    "flood": denial.flood,
    "slow_dos": denial.slow_dos,
    "password_guessing": guessing.password_guessing,
    "dns_tunnel": covert.dns_tunnel,
    "icmp_tunnel": covert.icmp_tunnel,
    "beacon": covert.beacon,
    "exfiltration": covert.exfiltration,
}
# These run from a host on the site to the attacker's own server.
OUTBOUND = ("dns_tunnel", "icmp_tunnel", "beacon", "exfiltration")
