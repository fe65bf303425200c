"""What the intake asks of the decoders, in order: runs of rows, and markers between them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from streamhmm.engine.checked import Rows


class Run(NamedTuple):
    """Rows among which no stream changes its epoch."""

    rows: Rows
    start: int
    stop: int


@dataclass
class Marker:
    """Something that happens to a stream between two observations."""

    stream: str
    #: The row of the batch that brought it about, and that row's `Batch.lists`.
    cause: int = field(default=0, kw_only=True)
    payload: int = field(default=-1, kw_only=True)


@dataclass
class Gap(Marker):
    """Numbers from `first`, or steps, were missed. Unless they are `filled`, an epoch ends."""

    missed: int
    first: int | None = None
    modulus: int = 0
    filled: bool = False


@dataclass
class Interruption(Marker):
    """The sequence stops without ending."""


@dataclass
class Silence(Marker):
    """Nothing has come `since` then, and at `time` all has lapsed. Both are seconds since 1970."""

    since: float
    time: float


@dataclass
class Waking(Marker):
    """A reading ends a silence."""

    time: float | None


@dataclass
class Commit(Marker):
    """Every decision is due but those of the latest `spared` observations."""

    spared: int


#: A dictionary counts what became of the input, by the keys of `counts`.
Move = Run | Marker | dict[str, int]
