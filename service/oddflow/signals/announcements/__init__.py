"""What hosts say that their own names are, by NetBIOS and mDNS."""

from oddflow.common.flows import UDP
from oddflow.signals.announcements.reader import ANNOUNCEMENT, DATAGRAMS, read
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.names.reader import MDNS, NBNS

SIGNAL = Signal("announcements", ANNOUNCEMENT, Reader(read, (UDP,), ports=(NBNS, DATAGRAMS, MDNS)))
