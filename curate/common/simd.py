"""Operations on 64 values at once, for kernels. LLVM maps them to whatever vector unit the machine has.

None of them checks bounds: the caller leaves `WIDTH` bytes of room after its data.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 64
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)
_WORD = ir.IntType(64)


def _operation(result: Any, build: Callable[..., Any]) -> Callable[..., Any]:
    """An operation whose arguments reach `build` as addresses (for arrays) or 64-bit integers."""

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        values = cgutils.unpack_tuple(builder, packed[0])
        arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.uint64)
            for kind, value in zip(signature.args[0], values, strict=True)
        ]
        return build(builder, *arguments)

    def typed(_: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(typed)  # type: ignore[no-any-return]


def _address(builder: Any, data: Any, at: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), kind.as_pointer())


def _spread(builder: Any, value: Any, kind: Any = _BYTES) -> Any:
    value = kind.element(value) if isinstance(value, int) else builder.trunc(value, kind.element)
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


def _between(builder: Any, block: Any, low: Any, high: Any) -> Any:
    low, high = _spread(builder, low), _spread(builder, high)
    return builder.icmp_unsigned("<=", builder.sub(block, low), builder.sub(high, low))


def _within(builder: Any, data: Any, at: Any, low: Any, high: Any) -> Any:
    block = builder.load(_address(builder, data, at, _BYTES), align=1)
    return builder.bitcast(_between(builder, block, low, high), _WORD)


def _copy_letters(builder: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    block = builder.load(_address(builder, source, at, _BYTES), align=1)
    space = _spread(builder, ord(" "))
    lowered = builder.or_(block, space)
    kept = builder.or_(_between(builder, lowered, *b"az"), _between(builder, block, *b"09"))
    builder.store(builder.select(kept, lowered, space), _address(builder, target, to, _BYTES), align=1)
    return builder.bitcast(kept, _WORD)


def _at_most(builder: Any, data: Any, at: Any, limit: Any) -> Any:
    kind = ir.VectorType(_WORD, WIDTH)
    block = builder.load(_address(builder, data, at, kind), align=8)
    return builder.bitcast(builder.icmp_unsigned("<=", block, _spread(builder, limit, kind)), _WORD)


def _copy_eight(builder: Any, source: Any, at: Any, addend: Any, target: Any, to: Any) -> Any:
    kind = ir.VectorType(ir.IntType(32), 8)
    block = builder.add(
        builder.load(_address(builder, source, at, kind), align=4), _spread(builder, addend, kind)
    )
    builder.store(block, _address(builder, target, to, kind), align=4)
    return _WORD(0)


def _prefetch(builder: Any, data: Any, at: Any) -> Any:
    address, number = _address(builder, data, at, ir.IntType(8)), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, number(0), number(3), number(1)])
    return _WORD(0)


# prefetch(array, at): starts loading an element that will be needed soon.
prefetch = _operation(types.int64, _prefetch)
# within(data, at, low, high): a bit for each of 64 bytes, set where low <= byte <= high.
within = _operation(types.uint64, _within)
# at_most(words, at, limit): a bit for each of 64 words, set where word <= limit.
at_most = _operation(types.uint64, _at_most)
# copy_letters(source, at, target, to): copies ASCII letters in lower case and digits, writes a space for
# any other byte, and returns a bit for each byte kept.
copy_letters = _operation(types.uint64, _copy_letters)
# copy_eight(source, at, addend, target, to): copies eight 32-bit numbers, with the addend added to each.
copy_eight = _operation(types.int64, _copy_eight)
# eight_bytes(data, at): as one little-endian integer.
eight_bytes = _operation(
    types.uint64, lambda builder, data, at: builder.load(_address(builder, data, at, _WORD), align=1)
)
lowest_bit = _operation(types.int64, lambda builder, bits: builder.cttz(bits, ir.IntType(1)(0)))
bit_count = _operation(types.int64, lambda builder, bits: builder.ctpop(bits))
