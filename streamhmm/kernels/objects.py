"""Reads an observation from Python's own objects, and makes others, for kernels that hold the GIL.

Only the exact built-in types and NumPy's scalars are read, so no subclass can change a meaning.
All else is declined, and left to the emission's `encode`. An object is known by its address.
A function that makes one gives a reference of its own or, with an exception set, 0.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import datamodel
from numba.extending import NativeValue, box, intrinsic, register_model, unbox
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
_LIST, _TUPLE, _DICT, _TRUE, _FALSE, _NONE, _TEXT, _NUMPY_TEXT, _FLOAT, _INTEGER = range(10)
#: An object's header ends with its type, and then comes an array's data pointer or a float's value.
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


def _type_result(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return _ObjectType()(types.int64), generate


register_model(_ObjectType)(datamodel.models.OpaqueModel)
unbox(_ObjectType)(lambda kind, value, unboxer: NativeValue(value))
box(_ObjectType)(lambda kind, value, boxer: value)
address_of = intrinsic(_type_address)
#: What a kernel returns to give Python its reference to an object.
as_result = intrinsic(_type_result)

_word = types.int64
_word_at, _float_at = loader(_word), loader(types.float64)
_floats_at = loader(types.CPointer(types.float64))
_size = types.ExternalFunction("PyObject_Size", _word(_word))
_list_item = types.ExternalFunction("PyList_GetItem", _word(_word, _word))
tuple_item = types.ExternalFunction("PyTuple_GetItem", _word(_word, _word))
dict_item = types.ExternalFunction("PyDict_GetItem", _word(_word, _word))
_as_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_word))
_integer_as_float = types.ExternalFunction("PyLong_AsDouble", types.float64(_word))
as_integer = types.ExternalFunction("PyLong_AsSsize_t", _word(_word))
_error = types.ExternalFunction("PyErr_Occurred", types.voidptr())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())
new_integer = types.ExternalFunction("PyLong_FromSsize_t", _word(_word))
new_float = types.ExternalFunction("PyFloat_FromDouble", _word(types.float64))
new_bool = types.ExternalFunction("PyBool_FromLong", _word(_word))
new_list = types.ExternalFunction("PyList_New", _word(_word))
new_reference = types.ExternalFunction("Py_NewRef", _word(_word))
#: It takes over the reference to the item.
set_list_item = types.ExternalFunction("PyList_SetItem", types.int32(_word, _word, _word))
drop_reference = types.ExternalFunction("Py_DecRef", types.void(_word))
_call = types.ExternalFunction("PyObject_Vectorcall", _word(_word, _word, _word, _word))


next_item = types.ExternalFunction("PyIter_Next", _word(_word))
_fetch_error = types.ExternalFunction("PyErr_Fetch", types.void(_word, _word, _word))
_restore_error = types.ExternalFunction("PyErr_Restore", types.void(_word, _word, _word))


@inline
def data_of(array: int) -> int:
    """The address of a NumPy array's items, which is sooner reached so than as an argument."""
    return int(_word_at(array + _DATA_OFFSET))


@inline
def call(function: int) -> bool:
    """Without arguments. False if it raised."""
    result = _call(function, 0, 0, 0)
    drop_reference(result)
    return bool(result != 0)


@inline
def call_while_raising(function: int, room: Integers) -> None:
    """As a `finally` does."""
    at = np.int64(room.ctypes.data)
    _fetch_error(at, at + 8, at + 16)
    kind, value, traceback = room[0], room[1], room[2]
    call(function)
    _restore_error(kind, value, traceback)


@inline
def new_none(known: Integers) -> int:
    return int(new_reference(known[_NONE]))


@inline
def make(function: int, arguments: Integers, count: int) -> int:
    """Calls a function on the first `count` of `arguments`, and drops the references to those."""
    is_whole = True
    for index in range(count):
        is_whole &= arguments[index] != 0
    made: int = _call(function, arguments.ctypes.data, count, 0) if is_whole else 0
    for index in range(count):
        drop_reference(arguments[index])
    return made


@inline
def fill_array(array: int, values: Floats) -> None:
    """Of a new NumPy array that has room for them."""
    data = _floats_at(array + _DATA_OFFSET)
    for index in range(len(values)):
        data[index] = values[index]


@inline
def _read_cell(known: Integers, column: Any, cell: int) -> float:
    """NaN if it is declined."""
    kind, place = _word_at(cell + _TYPE_OFFSET), _FLOAT
    while place < len(known) and kind != known[place]:
        place += 1
    is_number = place < len(known)
    if column.codes:
        is_text = kind == known[_TEXT] or kind == known[_NUMPY_TEXT]
        code = dict_item(column.codes, cell) if is_number or is_text or cell == known[_NONE] else 0
        return float(as_integer(code)) if code else np.nan
    if place == _FLOAT:
        return float(_float_at(cell + _DATA_OFFSET))
    if is_number:
        # `_as_float` would first make a float object of an integer.
        value: float = _integer_as_float(cell) if place == _INTEGER else _as_float(cell)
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
            cell = dict_item(observation, column.name) if column.name else 0
        row[index] = value = _read_cell(known, column, cell) if cell else np.nan
        if not column.low <= value <= column.high or (column.whole and np.floor(value) < value):
            return False
    return True
