"""Promiscuous mode for a capture on all interfaces, for which libpcap cannot set it."""

import errno
import socket
import struct
from pathlib import Path

from oddflow.inputs.ledger import Ledger

ALL_INTERFACES = "any"
SOL_PACKET, ADD_MEMBERSHIP, PROMISCUOUS = 263, 1, 1


class Promiscuity:
    """Needs only CAP_NET_RAW. The kernel undoes it when the socket closes, also after a crash."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._known = ledger, set[int]()
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)  # protocol 0 receives nothing
        self.spread()

    def spread(self) -> None:
        """To the interfaces that are new. A bridge is left alone: its ports show its frames, which it would repeat."""
        interfaces = dict(socket.if_nameindex())
        for index in interfaces.keys() - self._known:
            if (name := interfaces[index]) != "lo" and not Path("/sys/class/net", name, "bridge").exists():
                try:
                    self._socket.setsockopt(SOL_PACKET, ADD_MEMBERSHIP, struct.pack("iHH8x", index, PROMISCUOUS, 0))
                except OSError as error:
                    if error.errno != errno.ENODEV:
                        self._ledger.report(name, f"it shows only this machine's traffic: {error.strerror}")
        self._known = set(interfaces)

    def close(self) -> None:
        self._socket.close()
