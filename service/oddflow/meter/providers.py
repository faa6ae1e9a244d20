"""The large provider that owns an address, by nDPI's lists."""

import ctypes
from functools import cache
from ipaddress import ip_address

from oddflow.meter import native

_MATCH = ctypes.PYFUNCTYPE(ctypes.c_uint16, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint16)
_OWNERS = {
    4: _MATCH(("ndpi_network_port_ptree_match", native.library)),
    6: _MATCH(("ndpi_network_port_ptree6_match", native.library)),
}
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p, ctypes.c_uint16)(("ndpi_get_proto_name", native.library))
_dissector = cache(native.open_dissector)  # not a meter's, which may be closed at any time


def provider_of(address: str) -> str | None:
    parsed = ip_address(address)
    owner = _OWNERS[parsed.version](_dissector(), parsed.packed, 0)
    return str(_name_of(_dissector(), owner).decode()) if owner else None
