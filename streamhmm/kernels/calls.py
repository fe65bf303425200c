"""Calls of kernels whose arguments are bound once, and which another kernel then makes.

Python spends longer on calling a kernel than the kernel does on one observation. So the calls that
an observation needs are listed beforehand, on arrays that are used again and again. They run the
very machine code that a batch does: the bits are the same, and no family is compiled twice.

A call is a run of words: its length, the address of a *thunk*, that of the kernel, and the
arguments as Numba passes them. The thunk, one for each signature, loads those and calls the kernel.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from streamhmm.base.arrays import Integers
from streamhmm.kernels.jit import inline
from streamhmm.kernels.views import integers

_LENGTH, _THUNK, _KERNEL, _ARGUMENTS = range(4)
_WORD = ir.IntType(64)
#: From a call's words and room for a result, to Numba's status, which is above 0 for an exception.
_THUNK_TYPE = ir.FunctionType(ir.IntType(32), [_WORD.as_pointer()] * 2)

#: Takes a kernel and its arguments: `operator.call`, or `Calls.add`.
Run = Callable[..., Any]


class UnboundError(Exception):
    """Some of the work is not done by kernels, so it cannot be bound."""


class Calls:
    """A kernel among them returns None, or up to two integers: any but 0 stops the replay."""

    def __init__(self) -> None:
        self._calls: list[tuple[tuple[int, int], tuple[Any, ...]]] = []

    def add(self, kernel: Any, *arguments: Any) -> None:
        if isinstance(kernel, functools.partial):
            kernel, arguments = kernel.func, (*kernel.args, *arguments)
        self._calls.append((_addresses(kernel, tuple(map(numba.typeof, arguments))), arguments))

    def words(self) -> Integers:
        """For `replay`. They hold while this object lives and none of its arrays is resized."""
        words: list[int] = []
        for addresses, arguments in self._calls:
            own = as_words(*arguments)
            words += _ARGUMENTS + len(own), *addresses, *own
        return np.array(words, np.int64)


def as_words(*values: Any) -> list[int]:
    """Arrays, integers, layouts and None, as Numba holds them."""
    words: list[int] = []
    for value in values:
        if isinstance(value, np.ndarray):
            words += 0, 0, value.size, value.itemsize, value.ctypes.data
            words += *value.shape, *value.strides
        else:
            words.append(int(value) if isinstance(value, int | np.integer) else 0)
    return words


@functools.cache
def _addresses(kernel: Any, signature: tuple[Any, ...]) -> tuple[int, int]:
    kernel.compile(signature)
    compiled = kernel.overloads[signature]
    convention = cpu_target.target_context.call_conv
    thunk = _thunk(convention.get_function_type(compiled.signature.return_type, signature))
    return thunk[0], compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@functools.cache
def _thunk(callee: Any) -> tuple[int, Any]:
    """Its address, and the library that must outlive its use."""
    name = f"streamhmm_thunk_{id(callee)}"
    with global_compiler_lock:
        library = cpu_target.target_context.codegen().create_library(name)
        module = library.create_ir_module(name)
        thunk = ir.Function(module, _THUNK_TYPE, name)
        builder, (call, result) = ir.IRBuilder(thunk.append_basic_block()), thunk.args
        kernel, *arguments = (
            builder.load(builder.bitcast(builder.gep(call, [_WORD(at)]), kind.as_pointer()))
            for at, kind in enumerate([callee.as_pointer(), *callee.args[2:]], _KERNEL)
        )
        outputs = builder.bitcast(result, callee.args[0]), builder.alloca(callee.args[1].pointee)
        builder.ret(builder.call(kernel, [*outputs, *arguments]))
        library.add_ir_module(module)
        return library.get_pointer_to_function(name), library


def _type_call(typing: Any, call: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = context.make_array(call)(context, builder, values[0]).data
        address = builder.load(builder.gep(words, [_WORD(_THUNK)]))
        result = cgutils.alloca_once(builder, ir.ArrayType(_WORD, 2), zfill=True)
        thunk = builder.inttoptr(address, _THUNK_TYPE.as_pointer())
        status = builder.call(thunk, [words, builder.bitcast(result, words.type)])
        with cgutils.if_unlikely(builder, builder.icmp_signed(">", status, status.type(0))):
            context.call_conv.return_user_exc(builder, IndexError, ("a bound call failed",))
        return builder.load(result)

    return types.UniTuple(types.int64, 2)(call), generate


_call = intrinsic(_type_call)


@inline
def replay(words: Integers) -> tuple[int, int]:
    """Makes the calls in turn until one returns more than zeros, and returns that."""
    at = first = second = 0
    while at < len(words) and not (first or second):
        first, second = _call(integers(words, at, words[at + _LENGTH]))
        at += words[at + _LENGTH]
    return first, second


def loader(kind: Any) -> Any:
    """For kernels: from the address of a value of this Numba type, or of its `as_words`, to it."""

    def load(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = context.get_value_type(kind).as_pointer()
            return builder.load(builder.inttoptr(values[0], pointer))

        return kind(types.int64), generate

    return intrinsic(load)
