"""Vectors whose lanes hold successive steps, for models with too few states to fill one.

A lane's arithmetic is the same whatever it holds, so a row has the same bits either way.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamhmm.base.arrays import Floats
from streamhmm.kernels.jit import inline
from streamhmm.kernels.lanes import Lanes, Layout, _LanesType, _picks, load, width
from streamhmm.kernels.views import element_pointer, view_of

#: Enough registers that a long series of multiplications keeps the processor busy.
STEPS = Layout(16, single=False)
#: Up to so many rows repay neither the compilation nor the call of a kernel for long input.
LONG = 256
_I32 = ir.IntType(32)


def _cells(
    context: Any, builder: Any, kind: Any, values: Any, count: int, size: int = 1
) -> list[Any]:
    array, start, stride = values
    places = (builder.add(start, builder.mul(stride, stride.type(k))) for k in range(count))
    return [element_pointer(context, builder, kind, array, at, at.type(size)) for at in places]


def _steps_layout(typing: Any) -> Any:
    """`STEPS`, inside a kernel."""
    return STEPS._numba_type_(), lambda context, *_: context.get_dummy_value()


def _load_column(typing: Any, layout: Any, array: Any, start: Any, stride: Any) -> Any:
    """The cells at `start`, `start + stride` and so on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.Constant(ir.VectorType(ir.DoubleType(), layout.width), ir.Undefined)
        for lane, cell in enumerate(_cells(context, builder, array, values[1:], layout.width)):
            vector = builder.insert_element(vector, builder.load(cell), _I32(lane))
        return vector

    return _LanesType(layout.width)(layout, array, types.intp, types.intp), generate


def _store_column(typing: Any, array: Any, start: Any, stride: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for lane, cell in enumerate(_cells(context, builder, array, values[:3], lanes.width)):
            builder.store(builder.extract_element(values[3], _I32(lane)), cell)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, lanes), generate


def _store_columns(typing: Any, array: Any, start: Any, stride: Any, one: Any, other: Any) -> Any:
    """Two columns side by side, in half as many stores."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells = _cells(context, builder, array, values[:3], one.width, 2)
        for first in range(0, one.width, 4):
            for odd in (0, 1):
                lanes = first + odd, first + odd + 2
                picks = [lane + shift for lane in lanes for shift in (0, one.width)]
                both = builder.shuffle_vector(*values[3:], _picks(picks))
                for half, lane in enumerate(lanes):
                    pair = builder.shuffle_vector(both, both, _picks([2 * half, 2 * half + 1]))
                    builder.store(
                        pair, builder.bitcast(cells[lane], pair.type.as_pointer()), align=8
                    )
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, one, other), generate


def _ceiling(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = (
            ir.FunctionType(values[0].type, [values[0].type]),
            f"llvm.ceil.v{lanes.width}f64",
        )
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return lanes(lanes), generate


def _spare_cells(typing: Any, layout: Any) -> Any:
    """Room on the stack for four vectors."""
    result = types.Array(types.float64, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), 4 * layout.width))
        return view_of(context, builder, result, cells, ir.IntType(64)(4 * layout.width))

    return result(layout), generate


steps_layout, ceiling, spare_cells = map(intrinsic, (_steps_layout, _ceiling, _spare_cells))
load_column, store_column, store_columns = map(
    intrinsic, (_load_column, _store_column, _store_columns)
)


@inline
def load_steps(steps: Layout, rows: Floats, begin: int, column: int) -> Lanes:
    """One column from a row on. Lanes beyond the last row repeat it."""
    stride = rows.shape[1]
    if begin + width(steps) <= len(rows):
        if stride == 1:
            return load(steps, rows, begin)
        return load_column(steps, rows, begin * stride + column, stride)
    cells = spare_cells(steps)
    for lane in range(width(steps)):
        cells[lane] = rows[min(begin + lane, len(rows) - 1), column]
    return load(steps, cells, 0)
