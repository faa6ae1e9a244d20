"""NetFlow v5 and v9, IPFIX and sFlow v5, as exporters send them over UDP."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network


@dataclass(frozen=True)
class Collecting:
    host: str
    port: int
    allowed: Sequence[IPv4Network | IPv6Network] = ()  # any exporter, if empty
    sampling_rate: int = 1  # of the exporters that tell none
    is_first_run: bool = False  # nothing has been judged yet, so time may begin with the first records, however old
