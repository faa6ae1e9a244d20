"""Host names asked for and answered on a LAN, by LLMNR, NBNS and mDNS."""

from oddflow.common.flows import UDP
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.names.reader import LLMNR, MDNS, MENTION, NBNS, NOTE, read

SIGNAL = Signal("names", MENTION, Reader(read, (UDP,), ports=(NBNS, MDNS, LLMNR), note=NOTE), is_site_wide=True)
