"""The libpcap inside nfstream's C code, as Python calls it."""

import ctypes
from ctypes import c_char_p, c_int, c_uint, c_void_p
from typing import Any

from oddflow.common.errors import OddflowError
from oddflow.meter.native import library

UNKNOWN_NETMASK = 0xFFFFFFFF


class Program(ctypes.Structure):
    _fields_ = (("length", c_uint), ("instructions", c_void_p))


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((f"pcap_{name}", library))


create = _function("create", c_void_p, c_char_p, c_char_p)
open_dead = _function("open_dead", c_void_p, c_int, c_int)
set_snaplen, set_promisc, set_timeout, set_buffer_size, set_datalink = (
    _function(f"set_{option}", c_int, c_void_p, c_int)
    for option in ("snaplen", "promisc", "timeout", "buffer_size", "datalink")
)
activate = _function("activate", c_int, c_void_p)
datalink = _function("datalink", c_int, c_void_p)
selectable_fd = _function("get_selectable_fd", c_int, c_void_p)
setnonblock = _function("setnonblock", c_int, c_void_p, c_int, c_char_p)
setfilter = _function("setfilter", c_int, c_void_p, c_void_p)
stats = _function("stats", c_int, c_void_p, c_void_p)
freecode = _function("freecode", None, c_void_p)
close = _function("close", None, c_void_p)
_geterr = _function("geterr", c_char_p, c_void_p)
_compile = _function("compile", c_int, c_void_p, c_void_p, c_char_p, c_int, c_uint)
_link_name = _function("datalink_val_to_name", c_char_p, c_int)


def last_error(handle: int) -> str:
    return str(_geterr(handle).decode(errors="replace"))


def compile_filter(handle: int, bpf: str) -> Program:
    """The caller frees the program with `freecode`."""
    program = Program()
    if _compile(handle, ctypes.byref(program), bpf.encode(errors="replace"), 1, UNKNOWN_NETMASK):
        raise OddflowError(f"bad BPF filter {bpf!r}: {last_error(handle)}")
    return program


def unreadable_link(name: str, link: int) -> OddflowError:
    label = f" ({_link_name(link).decode()})" if _link_name(link) else ""
    return OddflowError(f"{name}: oddflow cannot read link type {link}{label}; capture on Ethernet or on `any`")
