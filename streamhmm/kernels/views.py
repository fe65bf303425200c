"""Views into flat arrays, so that a stream's whole state can be one row of one array.

Unlike slices they clamp nothing and so cost nothing. NUMBA_BOUNDSCHECK=1 checks them too.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

RowIndices = NDArray[np.int32]
States = NDArray[np.uint16]


def element_pointer(
    context: Any, builder: Any, kind: Any, array: Any, start: Any, size: Any
) -> Any:
    """The address of `size` items from flat position `start`."""
    if kind.layout != "C":
        raise TypeError("kernels take C-contiguous arrays")
    fields = context.make_array(kind)(context, builder, array)
    if numba.config.BOUNDSCHECK:
        early = builder.icmp_signed("<", start, start.type(0))
        late = builder.icmp_signed(">", builder.add(start, size), fields.nitems)
        with cgutils.if_unlikely(builder, builder.or_(early, late)):
            context.call_conv.return_user_exc(builder, IndexError, ("view out of bounds",))
    return builder.gep(fields.data, [start], inbounds=True)


def _make_view(
    context: Any, builder: Any, kind: Any, result: Any, array: Any, start: Any, size: Any
) -> Any:
    covered = builder.sdiv(size, size.type(kind.dtype.bitwidth // result.dtype.bitwidth))
    pointer = element_pointer(context, builder, kind, array, start, covered)
    return view_of(context, builder, result, pointer, size)


def view_of(context: Any, builder: Any, result: Any, pointer: Any, size: Any) -> Any:
    """An array of the type `result`, with `size` items from an address."""
    itemsize = size.type(result.dtype.bitwidth // 8)
    fields = context.make_array(result)(context, builder)
    data = builder.bitcast(pointer, fields.data.type)
    context.populate_array(
        fields, data=data, shape=[size], strides=[itemsize], itemsize=itemsize, meminfo=None
    )
    return fields._getvalue()


def _view_as(dtype: Any) -> Any:
    def view(typing: Any, array: Any, start: Any, size: Any) -> Any:
        result = types.Array(dtype, 1, "C")

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _make_view(context, builder, array, result, *values)

        return result(array, types.intp, types.intp), generate

    return intrinsic(view)


# Each takes (array, start, size): `start` counts the array's items, and `size` the view's.
floats = _view_as(types.float64)
integers = _view_as(types.int64)
states = _view_as(types.uint16)


def _row_of(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` of a two-dimensional array."""
    result = types.Array(array.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = context.make_array(array)(context, builder, values[0]).shape
        size = builder.extract_value(shape, 1)
        return _make_view(
            context, builder, array, result, values[0], builder.mul(values[1], size), size
        )

    return result(array, types.intp), generate


row_of = intrinsic(_row_of)


def _table_in(typing: Any, array: Any, start: Any, rows: Any, columns: Any, like: Any) -> Any:
    """A table in an array of words, with items of the type that `like` has."""
    result = types.Array(like.dtype, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape, word = values[2:4], values[1].type(8)
        pointer = element_pointer(
            context, builder, array, values[0], values[1], builder.mul(*shape)
        )
        fields = context.make_array(result)(context, builder)
        data, strides = (
            builder.bitcast(pointer, fields.data.type),
            [builder.mul(shape[1], word), word],
        )
        context.populate_array(
            fields, data=data, shape=shape, strides=strides, itemsize=word, meminfo=None
        )
        return fields._getvalue()

    return result(array, types.intp, types.intp, types.intp, like), generate


table_in = intrinsic(_table_in)
