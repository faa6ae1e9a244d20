"""The one door to nfstream's C code, and to the libpcap inside it. None of this is nfstream's public API."""

import ctypes
from typing import Any

import _lib_engine  # `nfstream.engine.create_engine()` returns the same pair, after importing pandas
import llvmlite.binding
import numpy as np
from numba import types

from oddflow.common.errors import OddflowError
from oddflow.common.flows import STATISTICS

ffi, lib = _lib_engine.ffi, _lib_engine.lib
library = ctypes.CDLL(_lib_engine.__file__)

IP_BYTES = 1  # the accounting mode that does not vary with the link type
NO_TIMEOUT = 1 << 62  # the flow table ends flows


def bind(name: str, result: Any, *arguments: Any) -> Any:
    """A function of nfstream, libpcap or libc, for compiled code to call."""
    llvmlite.binding.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)
    return types.ExternalFunction(name, result(*arguments))


def _layout(struct: str, formats: dict[str, Any], c_names: dict[str, str]) -> np.dtype[Any]:
    fields = dict(ffi.typeof(struct).fields)
    offsets = [fields[c_names.get(name, name)].offset for name in formats]
    return np.dtype(
        {"names": list(formats), "formats": list(formats.values()), "offsets": offsets, "itemsize": ffi.sizeof(struct)}
    )


PACKET = _layout(
    "struct nf_packet",
    {"direction": "u1", "time": "i8", "src_ip": ("u8", 2), "dst_ip": ("u8", 2), "ip_version": "u1", "protocol": "u1"}
    | dict.fromkeys(["src_port", "dst_port", "ip_size", "transport_size", "payload_size", "ip_content_len"], "u2")
    | {"flags": "u1", "ip_content": "i8"},
    {"flags": "fin"},  # the bit fields from `fin` on lie in the order of TCP's own flags
)

_C_STATISTICS = [name.replace("_size", "_ps").replace("_gap_", "_piat_") for name in STATISTICS]
_SIDES = ("src2dst", "dst2src")
_FLOW_FIELDS = dict(ffi.typeof("struct nf_flow").fields)
FLOW = _layout(
    "struct nf_flow",
    {"application_name": ("u1", 40), "category_name": ("u1", 40), "requested_server_name": ("u1", 80)}
    | {"c_hash": ("u1", 48), "detection_completed": "u1", "bidirectional_packets": "i8", "ndpi_flow": "i8"},
    {},
)
NDPI_FLOW = _layout(
    "struct ndpi_flow_struct", {"state": "u4", "confidence": "u4", "risk": "u8", "guessed_protocol_id_by_ip": "u2"}, {}
)
FLOW_SIZE, NDPI_FLOW_SIZE = FLOW.itemsize, NDPI_FLOW.itemsize
CLASSIFIED = int(lib.NDPI_STATE_CLASSIFIED)
GUESSES = (int(lib.NDPI_CONFIDENCE_MATCH_BY_PORT), int(lib.NDPI_CONFIDENCE_MATCH_BY_IP))
# Where each of flows.STATISTICS lies in a flow, for each side, and its C type.
STATISTIC_OFFSETS = np.array([[_FLOW_FIELDS[f"{side}_{name}"].offset for name in _C_STATISTICS] for side in _SIDES])
UINT16, UINT64, DOUBLE = range(3)
STATISTIC_TYPES = np.array(
    [("uint16_t", "uint64_t", "double").index(_FLOW_FIELDS[f"src2dst_{name}"].type.cname) for name in _C_STATISTICS]
)

_pointer, _int, _u8, _u16, _u64 = types.intp, types.intc, types.uint8, types.uint16, types.uint64
capture_next = bind("capture_next", _int, _pointer, _pointer, _int, _int, _u64, _int)
initialize_flow = bind("meter_initialize_flow", _pointer, _pointer, _u8, _u8, _u16, _u8, _pointer, _u8)
update_flow = bind("meter_update_flow", _u8, _pointer, _pointer, _u64, _u64, _u8, _u8, _u16, _u8, _pointer, _u8)
expire_flow = bind("meter_expire_flow", types.void, _pointer, _u8, _pointer)
free_flow = bind("meter_free_flow", types.void, _pointer, _u8, _u16, _u8)
owner_of_ipv4 = bind("ndpi_network_port_ptree_match", _u16, _pointer, _pointer, _u16)
owner_of_ipv6 = bind("ndpi_network_port_ptree6_match", _u16, _pointer, _pointer, _u16)
protocol_name = bind("ndpi_get_proto_name", _pointer, _pointer, _u16)
allocate = bind("ndpi_calloc", _pointer, _pointer, _pointer)
memset = bind("memset", _pointer, _pointer, _int, _pointer)


def _from_python(name: str, *arguments: Any) -> Any:
    # Keeping the GIL over these short calls is cheaper than waiting to get it back.
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, library))


_fmemopen = _from_python("fmemopen", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p)
# Only Linux's C libraries can spare a stream its lock, which is otherwise taken twice for each packet.
_set_locking = (
    _from_python("__fsetlocking", ctypes.c_void_p, ctypes.c_int) if hasattr(library, "__fsetlocking") else None
)
_pcap_fopen_offline = _from_python("pcap_fopen_offline", ctypes.c_void_p, ctypes.c_char_p)
close_image = _from_python("pcap_close", ctypes.c_void_p)
close_dissector = _from_python("dissector_cleanup", ctypes.c_void_p)
_LOCKED_BY_CALLER = 2


def open_image(image: np.ndarray[Any, Any]) -> int:
    """A capture handle on a pcap file that lies in memory."""
    stream = _fmemopen(image.ctypes.data, image.nbytes, b"rb")
    if _set_locking:
        _set_locking(stream, _LOCKED_BY_CALLER)
    reason = ctypes.create_string_buffer(256)
    handle: int | None = _pcap_fopen_offline(stream, reason)
    if not handle:
        raise OddflowError(f"nfstream's C code refused the packets: {reason.value.decode()}")
    return handle


# What nDPI would work out or keep, though nothing reads it: by protocol, and the name of its setting.
_UNREAD_WORK = (
    *[(None, name) for name in (b"flow_risk_lists.load", b"dpi.compute_entropy", b"fpc")],
    *[(None, name) for name in (b"metadata.tcp_fingerprint", b"metadata.ndpi_fingerprint")],
    *[(b"http", name) for name in (b"metadata.req.username", b"metadata.req.password")],
    *[(b"tls", name) for name in (b"metadata.sha1_fingerprint", b"metadata.ja3s_fingerprint")],
)


def open_dissector() -> int:
    checker = ffi.new("struct dissector_checker *", {"flow_size": ffi.sizeof("struct ndpi_flow_struct")})
    dissector = lib.dissector_init(checker)
    address = int(ffi.cast("intptr_t", dissector))
    for protocol, setting in _UNREAD_WORK:
        if library.ndpi_set_config(ctypes.c_void_p(address), protocol, setting, b"0"):
            raise OddflowError(f"nfstream's nDPI has no setting {setting.decode()}")
    lib.dissector_configure(dissector)
    return address
