"""ARP requests and replies. Each has a row of its own, from the sender's address to the target's, that is no flow."""

from oddflow.common.flows import ARP, ARP_PORT
from oddflow.signals.arp.reader import MESSAGE, read
from oddflow.signals.contract import Reader, Signal

SIGNAL = Signal("arp", MESSAGE, Reader(read, protocols=(ARP,), ports=(ARP_PORT,)), is_site_wide=True)
