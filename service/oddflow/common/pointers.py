"""What compiled loops need to work on big tables at speed, and numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oddflow.common.tables import Table
from oddflow_detectors.compiled import inlined

CACHE_LINE = 64
LANES = 8


def _view(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        item = context.get_data_type(array_type.dtype)
        size = context.get_constant(types.intp, context.get_abi_sizeof(item))
        data = builder.inttoptr(values[0], item.as_pointer())
        context.populate_array(array, data=data, shape=[values[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return array_type(types.intp, types.intp, dtype), generate


def _stack_bytes(context: Any, size: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None
    view_signature, generate_view = _view(context, None, None, types.NumberClass(types.uint8))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        space = cgutils.alloca_once(builder, ir.IntType(8), size.literal_value)
        return generate_view(context, builder, view_signature, [builder.ptrtoint(space, ir.IntType(64)), values[0]])

    return view_signature.return_type(size), generate


def _call(_: Any, function: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(1), [ir.IntType(64)])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), [values[1]])

    return types.boolean(types.intp, types.intp), generate


def _swap_bytes(_: Any, value: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, signature, values: builder.bswap(values[0])


def _prefetch_line(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [builder.inttoptr(values[0], pointer), number(0), number(3), number(1)])

    return types.void(types.intp), generate


def _add_lanes(_: Any, target: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = ir.VectorType(ir.FloatType(), LANES)
        target, first, second = (builder.inttoptr(value, lanes.as_pointer()) for value in values)
        builder.store(builder.fadd(builder.load(first, align=4), builder.load(second, align=4)), target, align=4)

    return types.void(types.intp, types.intp, types.intp), generate


view: Any = intrinsic(_view)  # view(address, length, dtype) is the array at an address, with no reference count
# stack_bytes(CONSTANT) is scratch space that lasts until the calling function returns.
stack_bytes: Any = intrinsic(prefer_literal=True)(_stack_bytes)
call: Any = intrinsic(_call)  # call(address, argument) runs a `callback` that takes a record and gives a bool
swap_bytes: Any = intrinsic(_swap_bytes)
prefetch_line: Any = intrinsic(_prefetch_line)
add_lanes: Any = intrinsic(_add_lanes)


@inlined
def address_of(table: Table, index: int) -> int:
    return int(types.intp(table.ctypes.data) + index * table.strides[0])


@inlined
def prefetch(address: int, size: int) -> None:
    """Ask for memory ahead of its use. Waiting for it is otherwise most of what a table costs."""
    for offset in range(0, size, CACHE_LINE):
        prefetch_line(address + offset)


@inlined
def add_floats(target: int, first: int, second: int, blocks: int) -> None:
    """Add float32 arrays at two addresses into a third. Each is `blocks` times LANES long."""
    for offset in range(0, 4 * LANES * blocks, 4 * LANES):
        add_lanes(target + offset, first + offset, second + offset)
