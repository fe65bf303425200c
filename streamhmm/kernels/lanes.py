"""Explicit SIMD for Numba: a float64 vector whose width is part of its type.

Without fastmath LLVM may not reorder sums, so it vectorises none of the recursions by itself.
Here the order is spelt out, which also keeps results the same bit for bit from call to call.
LLVM splits a vector into as many registers as the processor needs.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, datamodel
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    overload,
    register_model,
    type_callable,
    unbox,
)

from streamhmm.kernels.views import element_pointer

#: What kernels annotate a vector with. It has no meaning outside them.
Lanes: TypeAlias = Any
#: Loaded, it gives each lane its own index.
LANE_NUMBERS = np.arange(16.0)

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


class _LayoutType(types.Dummy):  # type: ignore[misc]
    def __init__(self, width: int, single: bool) -> None:
        self.width, self.single = width, single
        super().__init__(f"Layout{width}{'single' if single else 'blocks'}")


class Layout:
    """Selects a kernel's specialisation: its vector width, and whether one vector holds all."""

    def __init__(self, width: int, single: bool) -> None:
        self.width, self.single = width, single
        self._numba_type_ = _LayoutType(width, single)

    def padded(self, size: int) -> int:
        return -(-size // self.width) * self.width


register_model(_LayoutType)(datamodel.models.OpaqueModel)


@register_model(_LanesType)
class _LanesModel(datamodel.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.DoubleType(), lanes.width))


def _unbox_layout(layout: Any, value: Any, unboxer: Any) -> Any:
    return NativeValue(unboxer.context.get_dummy_value())


unbox(_LayoutType)(_unbox_layout)


def _primitive(typer: Callable[..., Any]) -> Any:
    return intrinsic(typer)


def unless_single(routine: Callable[..., bool]) -> Callable[..., bool]:
    """For a routine that takes a layout first. In a single layout it answers False without being
    compiled, which a small model's first run would wait for."""

    def chosen(layout: Any, *others: Any) -> bool:
        return routine(layout, *others)

    def choose(layout: Any, *others: Any) -> Any:
        def declined(layout: Any, *others: Any) -> bool:
            return False

        return declined if layout.single else chosen

    overload(chosen, jit_options={"forceinline": True, "_nrt": False}, strict=False)(choose)
    return chosen


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, width), None))


def _elementwise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """Types `emit` over vectors, among which a float stands for itself in every lane."""
    lanes = next(kind for kind in kinds if isinstance(kind, _LanesType))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_broadcast(builder, value, lanes.width) for value in values))

    return lanes(*(kind if kind == lanes else types.float64 for kind in kinds)), generate


def _define_operator(symbol: Any, instruction: str) -> None:
    def type_of(left: Any, right: Any) -> Any:
        return left if isinstance(left, _LanesType) and right in (left, types.float64) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right = _broadcast(builder, values[1], signature.return_type.width)
        return getattr(builder, instruction)(values[0], right)

    type_callable(symbol)(lambda context: type_of)
    lower_builtin(symbol, _LanesType, types.Any)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _choose(builder: Any, left: Any, right: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), yes, no)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return _choose(builder, left, right, left, right)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return _choose(builder, right, left, left, right)


def _multiply_add(builder: Any, *values: Any) -> Any:
    vector = values[0].type
    kind = ir.FunctionType(vector, [vector] * 3)
    name = f"llvm.fmuladd.v{vector.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _bitwise(instruction: str, operand: int) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        words = ir.VectorType(_I64, value.type.count)
        constant = ir.Constant(words, [operand] * words.count)
        result = getattr(builder, instruction)(builder.bitcast(value, words), constant)
        return builder.bitcast(result, value.type)

    return emit


def _picks(lanes: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes))


def _halves(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    return [builder.shuffle_vector(vector, vector, _picks(range(k, k + half))) for k in (0, half)]


def _reduction(combine: Callable[..., Any], lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while vector.type.count > 1:
            vector = combine(builder, *_halves(builder, vector))
        return builder.extract_element(vector, _I32(0))

    return types.float64(lanes), generate


def _vector_pointer(context: Any, builder: Any, kind: Any, values: Any, width: int) -> Any:
    pointer = element_pointer(context, builder, kind, values[0], values[1], _I64(width))
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, width).as_pointer())


@_primitive
def width(typing: Any, layout: Any) -> Any:
    return types.intp(layout), lambda *_: _I64(layout.width)


@_primitive
def is_single(typing: Any, layout: Any) -> Any:
    return types.boolean(layout), lambda *_: ir.IntType(1)(int(layout.single))


@_primitive
def layout_of_four(typing: Any) -> Any:
    return _LayoutType(4, False)(), lambda context, *_: context.get_dummy_value()


@_primitive
def layout_of_two_registers(typing: Any) -> Any:
    lanes = 16 if binding.get_host_cpu_features().get("avx512f") else 8
    return _LayoutType(lanes, False)(), lambda context, *_: context.get_dummy_value()


def _fits_registers(layout: Any) -> bool:
    return bool(layout.single and layout.width <= 8)


def _copy_held(context: Any, builder: Any, layout: Any, kinds: Any, arrays: Any) -> None:
    target, source = (
        context.make_array(k)(context, builder, a) for k, a in zip(kinds, arrays, strict=True)
    )
    if _fits_registers(layout):
        cgutils.raw_memcpy(builder, target.data, source.data, target.nitems, 8, align=8)


@_primitive
def hold(typing: Any, layout: Any, array: Any) -> Any:
    """A copy of up to three vectors on the stack, which LLVM turns into registers provided that
    it reaches only inline functions. In a large layout it is the array itself."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = context.make_array(array)(context, builder, values[1])
        if _fits_registers(layout):
            stack = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), 3 * layout.width))
            held.data = builder.bitcast(stack, held.data.type)
        _copy_held(context, builder, layout, (array, array), (held._getvalue(), values[1]))
        return held._getvalue()

    return array(layout, array), generate


@_primitive
def synchronise(typing: Any, layout: Any, target: Any, source: Any) -> Any:
    """Copies between an array and what `hold` made of it, in either direction."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _copy_held(context, builder, layout, (target, source), values[1:])
        return context.get_dummy_value()

    return types.none(layout, target, source), generate


@_primitive
def splat(typing: Any, layout: Any, value: Any) -> Any:
    """`value` in every lane. An integer keeps its bits, for `where_above` and `store` alone."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(builder, builder.bitcast(values[1], ir.DoubleType()), layout.width)

    scalar = types.int64 if isinstance(value, types.Integer) else types.float64
    return _LanesType(layout.width)(layout, scalar), generate


@_primitive
def load(typing: Any, layout: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _vector_pointer(context, builder, array, values[1:], layout.width)
        return builder.load(pointer, align=8)

    return _LanesType(layout.width)(layout, array, types.intp), generate


@_primitive
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Writes floats to a float array, or lanes made from integers to a uint16 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, vector = _vector_pointer(context, builder, array, values, lanes.width), values[2]
        if array.dtype == types.uint16:
            words = builder.bitcast(vector, ir.VectorType(_I64, lanes.width))
            vector = builder.trunc(words, pointer.type.pointee)
        builder.store(vector, pointer, align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes), generate


@_primitive
def prefetch(typing: Any, array: Any, start: Any) -> Any:
    """Asks for the cache line of an item that will soon be written."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = element_pointer(context, builder, array, values[0], values[1], _I64(1))
        line = builder.bitcast(item, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [line.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [line, _I32(1), _I32(3), _I32(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@_primitive
def load_pair(typing: Any, layout: Any, array: Any, one: Any, other: Any) -> Any:
    """The vectors at two places as one of twice the width, so that long chains run side by side."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = (
            builder.load(_vector_pointer(context, builder, array, (values[1], at), size), align=8)
            for at in values[2:]
        )
        return builder.shuffle_vector(*halves, _picks(range(2 * size)))

    size = layout.width
    return _LanesType(2 * size)(layout, array, types.intp, types.intp), generate


@_primitive
def store_pair(typing: Any, array: Any, one: Any, other: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for at, half in zip(values[1:3], _halves(builder, values[3]), strict=True):
            pointer = _vector_pointer(context, builder, array, (values[0], at), half.type.count)
            builder.store(half, pointer, align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, lanes), generate


@_primitive
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    return _elementwise(_multiply_add, left, right, addend)


@_primitive
def where_above(typing: Any, left: Any, right: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where left > right, and `no` in the others."""
    return _elementwise(_choose, left, right, yes, no)


@_primitive
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """Gives `right` where either is NaN, as does `minimum`."""
    return _elementwise(_larger, left, right)


@_primitive
def minimum(typing: Any, left: Any, right: Any) -> Any:
    return _elementwise(_smaller, left, right)


@_primitive
def total(typing: Any, lanes: Any) -> Any:
    return _reduction(lambda builder, left, right: builder.fadd(left, right), lanes)


@_primitive
def highest(typing: Any, lanes: Any) -> Any:
    return _reduction(_larger, lanes)


@_primitive
def lowest(typing: Any, lanes: Any) -> Any:
    return _reduction(_smaller, lanes)


@_primitive
def first_lane(typing: Any, lanes: Any) -> Any:
    return _reduction(lambda builder, left, right: left, lanes)


@_primitive
def last_lane(typing: Any, lanes: Any) -> Any:
    return _reduction(lambda builder, left, right: right, lanes)


@_primitive
def at_least(typing: Any, lanes: Any, floor: Any) -> Any:
    """A bit for each lane that is not below `floor`, the first lane's lowest."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        marks = builder.fcmp_ordered(">=", values[0], _broadcast(builder, values[1], lanes.width))
        return builder.zext(builder.bitcast(marks, ir.IntType(lanes.width)), _I64)

    return types.int64(lanes, types.float64), generate


def _zero_counter(instruction: str) -> Any:
    def count(typing: Any, bits: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(values[0], ir.IntType(1)(0))

        return types.int64(types.uint64), generate

    return _primitive(count)


#: How many of 64 bits are 0 below the lowest 1, and above the highest.
low_zeros, high_zeros = _zero_counter("cttz"), _zero_counter("ctlz")

# A small integer added to 2**52 lands in the low bits of the float, and 1023 is the exponent bias.
_BIASED = 2.0**52 + 1023


@_primitive
def power_of_two(typing: Any, exponents: Any) -> Any:
    """2**e for whole e up to 1023. It is 0 below -1022, and for NaN."""

    def emit(builder: Any, value: Any) -> Any:
        floor, bias = (ir.Constant(value.type, [x] * value.type.count) for x in (-1023.0, _BIASED))
        return _bitwise("shl", 52)(builder, builder.fadd(_larger(builder, value, floor), bias))

    return _elementwise(emit, exponents)


@_primitive
def mantissa(typing: Any, lanes: Any) -> Any:
    """The m in [1, 2) of a normal positive m * 2**e. It is 1 for zero."""

    def emit(builder: Any, value: Any) -> Any:
        return _bitwise("or_", 1023 << 52)(builder, _bitwise("and_", 2**52 - 1)(builder, value))

    return _elementwise(emit, lanes)


@_primitive
def exponent(typing: Any, lanes: Any) -> Any:
    """The e of a normal positive m * 2**e. It is -inf for zero."""

    def emit(builder: Any, value: Any) -> Any:
        zero, bias, never = (
            ir.Constant(value.type, [x] * value.type.count) for x in (0.0, _BIASED, float("-inf"))
        )
        field = _bitwise("or_", (1023 + 52) << 52)(builder, _bitwise("lshr", 52)(builder, value))
        return _choose(builder, value, zero, builder.fsub(field, bias), never)

    return _elementwise(emit, lanes)
