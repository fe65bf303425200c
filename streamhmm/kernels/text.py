"""Bytes many at a time, for kernels that read or write text.

A *span* is `SPAN` bytes, and a *word* is eight, the first of them lowest. Both may reach past the
bytes that matter, so every text and every output ends with `PADDING`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamhmm.kernels.jit import inline
from streamhmm.kernels.lanes import low_zeros
from streamhmm.kernels.views import element_pointer

Text = NDArray[np.uint8]

SPAN = 32
PADDING = bytes(2 * SPAN)
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_SPAN = ir.VectorType(_BYTE, SPAN)


def padded(*parts: bytes | memoryview) -> Text:
    return np.frombuffer(b"".join((*parts, PADDING)), np.uint8)


def _pointer(context: Any, builder: Any, kind: Any, text: Any, at: Any, unit: Any) -> Any:
    size = at.type(SPAN if unit is _SPAN else 8)
    address = element_pointer(context, builder, kind, text, at, size)
    return builder.bitcast(address, unit.as_pointer())


def _load(context: Any, builder: Any, kind: Any, text: Any, at: Any, unit: Any = _SPAN) -> Any:
    return builder.load(_pointer(context, builder, kind, text, at, unit), align=1)


def _as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(SPAN)), _WORD)


def _primitive(typer: Callable[..., Any]) -> Any:
    return intrinsic(typer)


@_primitive
def places_within(typing: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    """A bit for each byte of the span that is from `low` to `high`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def spread(byte: Any) -> Any:
            first = builder.insert_element(_SPAN(None), builder.trunc(byte, _BYTE), _WORD(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), SPAN)(None))

        above = builder.sub(_load(context, builder, text, *values[:2]), spread(values[2]))
        most = spread(builder.sub(values[3], values[2]))
        return _as_bits(builder, builder.icmp_unsigned("<=", above, most))

    return types.int64(text, types.intp, types.int64, types.int64), generate


@_primitive
def places_unlike(typing: Any, text: Any, at: Any, other: Any, start: Any) -> Any:
    """A bit for each byte in which two spans differ."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ours = _load(context, builder, text, *values[:2])
        theirs = _load(context, builder, other, *values[2:])
        return _as_bits(builder, builder.icmp_unsigned("!=", ours, theirs))

    return types.int64(text, types.intp, other, types.intp), generate


@_primitive
def _copy_span(typing: Any, out: Any, at: Any, text: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = _pointer(context, builder, out, values[0], values[1], _SPAN)
        builder.store(_load(context, builder, text, *values[2:]), target, align=1)

    return types.void(out, types.intp, text, types.intp), generate


@_primitive
def word_at(typing: Any, text: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _load(context, builder, text, values[0], values[1], _WORD)

    return types.uint64(text, types.intp), generate


@_primitive
def put_word(typing: Any, out: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = _pointer(context, builder, out, values[0], values[1], _WORD)
        builder.store(values[2], target, align=1)

    return types.void(out, types.intp, types.uint64), generate


@inline
def byte_at(text: Text, at: int) -> int:
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inline
def places_of(text: Text, at: int, byte: int) -> int:
    return places_within(text, at, byte, byte)  # type: ignore[no-any-return]


@inline
def line_end(text: Text, start: int) -> int:
    """Where the next line feed is. There must be one."""
    at, found = start - SPAN, 0
    while not found:
        at += SPAN
        found = places_of(text, at, 10)
    return at + low_zeros(found)  # type: ignore[no-any-return]


@inline
def copy(out: Text, at: int, text: Text, start: int, stop: int) -> int:
    """Returns the position after the copy. Up to a span after that is overwritten."""
    end = at + stop - start
    while True:
        _copy_span(out, at, text, start)
        at, start = at + SPAN, start + SPAN
        if start >= stop:
            return end
