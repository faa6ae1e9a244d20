"""Unaligned reads, writes and copies in a byte array, for compiled code. NUMBA_BOUNDSCHECK=1 checks every one."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oddflow.common.bits import in_every_lane

SPAN = 32
_BYTES = types.Array(types.uint8, 1, "C")
_INT = types.int64
_LLVM_INT = ir.IntType(64)


def _address(context: Any, builder: Any, value: Any, at: Any, size: Any) -> Any:
    array = context.make_array(_BYTES)(context, builder, value)
    if context.enable_boundscheck:
        beyond = builder.add(array.nitems, _LLVM_INT(1))
        for index in (at, size, builder.add(at, size)):
            cgutils.do_boundscheck(context, builder, index, beyond)
    return builder.gep(array.data, [at])


def _reader(size: int, big_endian: bool) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(8 * size)
        address = _address(context, builder, values[0], values[1], _LLVM_INT(size))
        value = builder.load(builder.bitcast(address, word.as_pointer()), align=1)
        return builder.zext(builder.bswap(value) if big_endian else value, _LLVM_INT)

    def read(_: Any, data: Any, at: Any) -> Any:
        return _INT(_BYTES, _INT), generate

    return intrinsic(read)


def _writer(size: int, big_endian: bool) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = ir.IntType(8 * size)
        address = _address(context, builder, values[0], values[1], _LLVM_INT(size))
        value = builder.trunc(values[2], word)
        builder.store(builder.bswap(value) if big_endian else value, builder.bitcast(address, word.as_pointer()), 1)

    def write(_: Any, data: Any, at: Any, value: Any) -> Any:
        return types.void(_BYTES, _INT, _INT), generate

    return intrinsic(write)


def _copy(_: Any, target: Any, to: Any, source: Any, at: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, to, source, at, size = values
        into, out_of = _address(context, builder, target, to, size), _address(context, builder, source, at, size)
        cgutils.raw_memcpy(builder, into, out_of, size, 1)

    return types.void(_BYTES, _INT, _BYTES, _INT, _INT), generate


def _clear(_: Any, target: Any, at: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.memset(builder, _address(context, builder, *values), values[2], 0)

    return types.void(_BYTES, _INT, _INT), generate


def _places_of(_: Any, data: Any, at: Any, wanted: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), SPAN)
        address = _address(context, builder, values[0], values[1], _LLVM_INT(SPAN))
        span = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
        equal = builder.icmp_unsigned("==", span, in_every_lane(builder, vector, values[2]))
        return builder.zext(builder.bitcast(equal, ir.IntType(SPAN)), _LLVM_INT)

    return _INT(_BYTES, _INT, types.uint8), generate


# Each read gives an int64, which keeps numba from mixing signed and unsigned numbers into floats.
byte, be16, be32 = _reader(1, False), _reader(2, True), _reader(4, True)
le16, le32, le64 = _reader(2, False), _reader(4, False), _reader(8, False)
put_byte, put_be16, put_le32 = _writer(1, False), _writer(2, True), _writer(4, False)
int64: Any = np.int64  # widens a field, or keeps numba from compiling a callee again for a literal
copy: Any = intrinsic(_copy)
clear: Any = intrinsic(_clear)
places_of: Any = intrinsic(
    _places_of
)  # places_of(data, at, byte) has a bit for each of the next SPAN that is this byte
