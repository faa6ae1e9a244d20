"""The attacks that the shipped forests know: the scope in which each shows, and what its forest may look at.

A forest sees only the features that make the attack what it is, so that it cannot learn the simulator's habits.
Rates are left out where an attack can be as slow as it likes.
"""

from typing import NamedTuple

import numpy as np

from oddflow.common.flows import Table
from oddflow.windows.columns import Column
from oddflow.windows.scopes import Scope


class KnownAttack(NamedTuple):
    kind: str
    scope: Scope
    size: Column
    least: float  # a smaller window is too little evidence, and is not judged
    features: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.kind}.{self.scope.name}"

    def candidates(self, vectors: Table) -> Table:
        """The places of the vectors that this attack's forest judges."""
        return np.flatnonzero((vectors["values"][:, self.size] >= self.least) & (vectors["scope"] == int(self.scope)))


_PORT_SCAN = (
    *("silent_ports", "talking_port_share", "flows_per_port", "service_share", "upload_per_flow"),
    *("tcp_share", "established_share"),
)
_HOST_SWEEP = (
    *("silent_peers", "talking_peer_share", "flows_per_peer", "peers_per_network", "peer_focus"),
    *("answered_share", "established_share", "upload_per_flow", "tcp_share"),
    *("service_port", "web_port", "source_port_variety"),
)
_FLOOD = (
    *("bare_rate", "bare_share", "bare_size", "bare_data_share", "peers"),
    *("flows_per_port", "packets_per_flow", "opened_share", "reflected_share", "is_icmp", "bare_tcp_share"),
)
_SLOW_DOS = ("stalls", "stalls_per_flow", "conversed_share", "upload_per_packet")
_GUESSING = (
    *("tries", "logins", "denials", "denials_per_conversation", "logins_per_conversation", "greeted_share"),
    *("log_size", "size_spread", "log_seconds", "turns_per_conversation", "login_port", "shell_port", "web_port"),
    *("housekeeping_port", "service_port", "flow_rate"),
)
_NAMES = ("new_names", "new_name_share", "new_name_rate", "subdomain_length", "label_length", "odd_query_share")
_ICMP_TUNNEL = ("odd_echoes", "odd_echo_share", "odd_echo_size", "jitter")
_BEACON = (
    *("contacts", "period", "regularity", "jitter", "reconnects", "beat_bytes", "upload_per_beat", "download_per_beat"),
    *(
        "answered_share",
        "udp_share",
        "is_icmp",
        "web_port",
        "login_port",
        "housekeeping_port",
        "local_src",
        "local_dst",
    ),
)

KNOWN_ATTACKS = (
    KnownAttack("flood", Scope.destination, Column.bare_packets, 500, _FLOOD),
    KnownAttack("slow_dos", Scope.destination, Column.open_flows, 20, _SLOW_DOS),
    KnownAttack("slow_dos", Scope.channel, Column.open_flows, 15, _SLOW_DOS),
    KnownAttack("port_scan", Scope.pair, Column.silent_ports, 15, _PORT_SCAN),
    KnownAttack("host_sweep", Scope.fan_out, Column.peers, 16, _HOST_SWEEP),
    KnownAttack("password_guessing", Scope.channel, Column.tries, 9, (*_GUESSING, "denials_per_turn")),
    KnownAttack("password_guessing", Scope.fan_out, Column.talking_peers, 10, (*_GUESSING, "peers_per_network")),
    KnownAttack("dns_tunnel", Scope.domain, Column.new_names, 30, (*_NAMES, "subdomain_symbols")),
    KnownAttack("dns_tunnel", Scope.channel, Column.new_names, 30, _NAMES),
    KnownAttack("icmp_tunnel", Scope.channel, Column.odd_echoes, 15, _ICMP_TUNNEL),
    KnownAttack("beacon", Scope.channel, Column.contacts, 10, _BEACON),
)
