"""Searches of a few words at once, and counts of bits. A loop would branch in a way that no processor foresees."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_WORD = ir.IntType(64)


def in_every_lane(builder: Any, vector: Any, value: Any) -> Any:
    one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), vector.count)(None))


def _first_match(_: Any, address: Any, count: Any, mask: Any, value: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = count.literal_value

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(_WORD, lanes)
        words = builder.load(builder.inttoptr(values[0], vector.as_pointer()), align=8)
        mask, value = (in_every_lane(builder, vector, word) for word in values[2:])
        equal = builder.icmp_unsigned("==", builder.and_(words, mask), value)
        return builder.zext(builder.cttz(builder.bitcast(equal, ir.IntType(lanes)), ir.IntType(1)(0)), _WORD)

    return types.int64(types.intp, count, types.int64, types.int64), generate


def _bits_in(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


# first_match(address, CONSTANT, mask, value) is the place of the first of so many 64-bit words that has this value
# under the mask, or else their number.
first_match: Any = intrinsic(prefer_literal=True)(_first_match)
bits_in: Any = intrinsic(_bits_in)
