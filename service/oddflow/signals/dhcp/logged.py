"""A log's DHCP exchanges, as leases."""

import numpy as np

from oddflow.common.tables import Table, with_bytes
from oddflow.signals.characters import keep_name
from oddflow.signals.dhcp.reader import LEASE
from oddflow.signals.logged import ADDRESS_SIZE, Fields, Message, hex_number, keep_address, text_of
from oddflow_detectors.compiled import lean_kernel

GRANT = Message("dhcp", {"address": ADDRESS_SIZE, "mac": 12, "host_name": 64})  # the first two in hex
ADDRESS, MAC, HOST_NAME = range(3)
_LEASE = with_bytes(LEASE)


def tables(fields: Fields) -> dict[str, Table]:
    _fill(fields, (leases := np.zeros(len(fields.places), LEASE)).view(_LEASE))
    return {"dhcp": leases}


@lean_kernel
def _fill(fields: Fields, leases: Table) -> None:
    for at in range(len(leases)):
        lease = leases[at]
        lease["row"], lease["mac"] = fields.places[at], hex_number(text_of(fields, at, MAC))
        keep_address(lease, text_of(fields, at, ADDRESS))
        keep_name(lease["host_name"][:], text_of(fields, at, HOST_NAME))
