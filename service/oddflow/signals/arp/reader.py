"""Reads an ARP message in the form that the normaliser gives it: its VLAN, operation and sender's MAC."""

import numpy as np

from oddflow.common.flows import ARP, ARP_PORT
from oddflow.common.raw import be16, be32
from oddflow.common.tables import Record
from oddflow.signals.reading import new_record, payload_of
from oddflow_detectors.compiled import inlined

REPLY = 2
MESSAGE = np.dtype([("row", "i8"), ("mac", "i8"), ("vlan", "u2"), ("is_reply", "?")], align=True)


def read(packet: Record) -> bool:
    payload = payload_of(packet)
    if len(payload) >= 10:
        message = new_record(packet, MESSAGE)
        message["vlan"], message["is_reply"] = be16(payload, 0), be16(payload, 2) == REPLY
        message["mac"] = be16(payload, 4) << 32 | be32(payload, 6)  # the one that the sender's address is said to have
    return True


@inlined
def is_arp(row: Record) -> bool:
    return bool(row["protocol"] == ARP and row["dst_port"] == ARP_PORT)
