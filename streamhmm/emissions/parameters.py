"""Checks and conversions that the parameters of every kind of model share."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief


class StateError(ModelError):
    """A fault in one state's parameters, found by code that knows only the state's index."""

    def __init__(self, state: int, fault: str) -> None:
        super().__init__(state, fault)
        self.state = state
        self.fault = fault

    def __str__(self) -> str:
        return f"state {self.state}: {self.fault}"

    def named(self, states: Sequence[str]) -> ModelError:
        return ModelError(f"state {brief(states[self.state])}: {self.fault}")


class Immutable:
    """Each attribute can be set once."""

    #: The attributes that the class gives a default, which an instance may replace as it is made.
    _defaults: tuple[str, ...] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__ or (hasattr(type(self), name) and name not in self._defaults):
            self.__delattr__(name)
        self.__dict__[name] = value

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable: make another to change {name}")


Built = TypeVar("Built", bound=Immutable)


def unchecked_copy(like: Built, **attributes: Any) -> Built:
    """With other attributes, which the caller vouches for, and with nothing cached.

    It is for the passes of EM, in which a constructor's checks would take longer than the data.
    """
    kind: Any = type(like)
    twin: Built = object.__new__(kind)
    own = like.__dict__ | attributes
    for name in _cached_names(kind).intersection(own):
        del own[name]
    object.__setattr__(twin, "__dict__", own)
    return twin


@functools.cache
def _cached_names(kind: type) -> frozenset[str]:
    members = (member for parent in kind.__mro__ for member in vars(parent).items())
    return frozenset(
        name for name, member in members if isinstance(member, functools.cached_property)
    )


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that users cannot write to. Kernels get `array` itself, which is quicker to pass."""
    view = array.view()
    view.setflags(False)  # type: ignore[call-arg]  # A keyword would double the cost.
    return view


def float_array(values: ArrayLike, what: str, *dimensions: int) -> Floats:
    """A private, non-empty copy with one of the given numbers of dimensions."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise ModelError(f"{what} must be numbers, in rows of equal length") from None
    if array.ndim not in dimensions:
        wanted = " or ".join(map(str, dimensions))
        raise ModelError(f"{what} must be a {wanted}-dimensional array, not of shape {array.shape}")
    if array.size == 0:
        raise ModelError(f"{what} must not be empty")
    array += 0.0  # Turns -0.0 into 0.0, so that equal models have equal fingerprints.
    return array


def by_state(values: ArrayLike, what: str) -> Floats:
    """(states, features), from that or from one number a state."""
    array = float_array(values, what, 1, 2)
    return read_only(array.reshape(len(array), -1))


def require(valid: NDArray[np.bool_], values: Floats, fault: str) -> None:
    """Blames the first invalid value on its state, which is its index on the first axis."""
    if not valid.all():
        place = tuple(np.argwhere(~valid)[0])
        raise StateError(int(place[0]), fault.format(f"{values[place]:g}"))


def distinct_names(names: Iterable[object], count: int, what: str) -> tuple[str, ...]:
    if isinstance(names, str) and count == 1:
        names = [names]
    if not isinstance(names, Iterable):
        raise ModelError(f"{what} must be a list of names, not {brief(names)}")
    texts = tuple(map(str, names))
    if len(texts) != count:
        raise ModelError(f"{what} has {len(texts)} names but the model needs {count}")
    check_texts(texts, what)
    return texts


def check_texts(texts: Sequence[str], what: str) -> None:
    distinct = set(texts)
    if len(distinct) < len(texts):
        repeated = Counter(texts).most_common(1)[0][0]
        raise ModelError(f"{what} holds {brief(repeated)} twice; remove or rename one")
    if "" in distinct:
        raise ModelError(f"{what} holds an empty name; give it one")
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise ModelError(f"{what} holds a name that is not valid Unicode; rename it") from None
