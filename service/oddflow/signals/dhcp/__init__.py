"""DHCP and DHCPv6: which machine has which address, and what it calls itself."""

from oddflow.common.flows import UDP
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.dhcp.reader import LEASE, PORTS, PORTS_V6, read

SIGNAL = Signal("dhcp", LEASE, Reader(read, (UDP,), ports=(*PORTS, *PORTS_V6)))
