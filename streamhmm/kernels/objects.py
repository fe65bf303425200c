"""Reads an observation from Python's own objects, for kernels that hold the GIL.

Only the exact built-in types and NumPy's scalars are read, so no subclass can change a meaning.
All else is declined, and left to the emission's `encode`. An object is known by its address.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import datamodel
from numba.extending import NativeValue, intrinsic, register_model, unbox
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.calls import loader
from streamhmm.kernels.jit import inline

#: What a column takes. `name` and `codes` are a text and a dict of symbols, or 0 for none.
COLUMN = np.dtype(
    [(name, np.float64) for name in ("low", "high")]
    + [(name, np.int64) for name in ("whole", "flags", "name", "codes")]
)
_NUMBERS = float, int, np.float64, np.int64, np.float32, np.int32
#: Addresses differ from process to process, so cached code cannot hold them.
KNOWN = np.array([*map(id, (list, tuple, dict, True, False, None, str, np.str_, *_NUMBERS))])
_LIST, _TUPLE, _DICT, _TRUE, _FALSE, _NONE, _TEXT, _NUMPY_TEXT, _FIRST_NUMBER = range(9)
#: An object's header ends with its type, and an array's data pointer comes next.
_TYPE_OFFSET, _DATA_OFFSET = object.__basicsize__ - 8, object.__basicsize__


class _ObjectType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("BorrowedObject")


class AnyObject:
    """The example, in `direct_call`, of an argument that may be any object."""

    _numba_type_ = _ObjectType()


def _type_address(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(values[0], context.get_value_type(types.int64))

    return types.int64(value), generate


register_model(_ObjectType)(datamodel.models.OpaqueModel)
unbox(_ObjectType)(lambda kind, value, unboxer: NativeValue(value))
address_of = intrinsic(_type_address)

_word = types.int64
_word_at, _floats_at = loader(_word), loader(types.CPointer(types.float64))
_size = types.ExternalFunction("PyObject_Size", _word(_word))
_list_item = types.ExternalFunction("PyList_GetItem", _word(_word, _word))
tuple_item = types.ExternalFunction("PyTuple_GetItem", _word(_word, _word))
_dict_item = types.ExternalFunction("PyDict_GetItem", _word(_word, _word))
_as_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_word))
_as_integer = types.ExternalFunction("PyLong_AsSsize_t", _word(_word))
_error = types.ExternalFunction("PyErr_Occurred", types.voidptr())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())


@inline
def fill_array(array: int, values: Floats) -> None:
    """Of a new NumPy array that has room for them. It is sooner reached so than as an argument."""
    data = _floats_at(array + _DATA_OFFSET)
    for index in range(len(values)):
        data[index] = values[index]


@inline
def _read_cell(known: Integers, column: Any, cell: int) -> float:
    """NaN if it is declined."""
    kind, place = _word_at(cell + _TYPE_OFFSET), _FIRST_NUMBER
    while place < len(known) and kind != known[place]:
        place += 1
    is_number = place < len(known)
    if column.codes:
        is_text = kind == known[_TEXT] or kind == known[_NUMPY_TEXT]
        code = _dict_item(column.codes, cell) if is_number or is_text or cell == known[_NONE] else 0
        return float(_as_integer(code)) if code else np.nan
    if is_number:
        value: float = _as_float(cell)
        if value == -1 and address_of(_error()):  # An integer too large for a float.
            _clear_error()
            return np.nan
        return value
    if column.flags and (cell == known[_TRUE] or cell == known[_FALSE]):
        return 1.0 if cell == known[_TRUE] else 0.0
    return np.nan


@inline
def read_observation(known: Integers, columns: NDArray[Any], observation: int, row: Floats) -> bool:
    """Encodes a lone value, a list, a tuple or a dict. False if it is declined."""
    kind = _word_at(observation + _TYPE_OFFSET)
    is_list, is_tuple, is_dict = kind == known[_LIST], kind == known[_TUPLE], kind == known[_DICT]
    if not is_dict and (_size(observation) if is_list or is_tuple else 1) != len(columns):
        return False
    for index in range(len(columns)):
        column, cell = columns[index], observation
        if is_list:
            cell = _list_item(observation, index)
        elif is_tuple:
            cell = tuple_item(observation, index)
        elif is_dict:
            cell = _dict_item(observation, column.name) if column.name else 0
        row[index] = value = _read_cell(known, column, cell) if cell else np.nan
        if not column.low <= value <= column.high or (column.whole and np.floor(value) < value):
            return False
    return True
