"""Records the numerical steps of some work, so that they can be made again without its Python.

A pass of EM over small data spends longer on allocating arrays and choosing kernels than in the
kernels. But every pass makes the same choices. So the work is written once, as ordinary code that
does its arithmetic through the functions here, and while a `Tape` is open they note each call and
its arrays. A replay makes those calls alone, on whatever the arrays then hold.

Whatever is not noted is a constant of the tape, such as the logarithms of the data. Code that
branches on a number which may change gets it from `checked`. Code that works out such a number in
any other way calls `cannot_replay`.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self, TypeVar

import numpy as np

from streamhmm.base.arrays import Floats

Result = TypeVar("Result")


class _DivergedError(Exception):
    pass


class Tape:
    """Records within a `with` block, on that thread alone."""

    def __init__(self) -> None:
        self.calls: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self.is_whole = True

    def __enter__(self) -> Self:
        self._token = _OPEN.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _OPEN.reset(self._token)

    def replay(self) -> bool:
        """False if it stopped part of the way, because the work would now take another branch."""
        try:
            for function, arguments in self.calls:
                function(*arguments)
        except _DivergedError:
            return False
        return True


_OPEN: ContextVar[Tape | None] = ContextVar("tape", default=None)


def perform(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls a function that writes its results into some of its arguments."""
    if tape := _OPEN.get():
        tape.calls.append((function, arguments))
    return function(*arguments)


def checked(function: Callable[..., Result], *arguments: Any) -> Result:
    """`perform`, and a replay stops unless the function answers as it did."""
    answer = function(*arguments)
    if tape := _OPEN.get():
        tape.calls.append((_check, (answer, function, arguments)))
    return answer


def computed(function: Callable[..., Floats], *arguments: Any) -> Floats:
    """The new array that a function returns."""
    array = function(*arguments)
    if tape := _OPEN.get():
        tape.calls.append((_compute, (array, function, arguments)))
    return array


def zeros(shape: Any) -> Floats:
    """For sums, which each replay begins afresh."""
    return cleared(np.zeros(shape))


def cleared(array: Floats) -> Floats:
    """`zeros`, for an array that holds them already."""
    if tape := _OPEN.get():
        tape.calls.append((array.fill, (0.0,)))
    return array


def assign(target: Floats, source: Floats) -> None:
    perform(target.__setitem__, ..., source)


def contiguous(array: Floats) -> Floats:
    """As kernels take arrays."""
    if array.flags.c_contiguous:
        return array
    assign(copy := np.empty(array.shape), array)
    return copy


def cannot_replay() -> None:
    if tape := _OPEN.get():
        tape.is_whole = False


def _check(answer: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    if function(*arguments) != answer:
        raise _DivergedError


def _compute(array: Floats, function: Callable[..., Floats], arguments: tuple[Any, ...]) -> None:
    array[...] = function(*arguments)
