"""Observations whose columns are of several kinds: readings, counts, symbols and inputs."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, shown
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.emissions.observations import Unexplained, columns_of
from streamhmm.emissions.parameters import check_texts
from streamhmm.emissions.vectors import READINGS, Domain, encode_numbers
from streamhmm.kernels.calls import Calls
from streamhmm.kernels.rows import take_cells

#: An input is often a flag, such as whether it is the weekend.
INPUTS = READINGS._replace(flags=True)


def encode_columns(
    values: Any, kinds: Sequence[Alphabet | Domain], names: Sequence[str]
) -> tuple[Floats, dict[int, str]]:
    """A row of floats for each observation, a symbol as its code, and why any is rejected."""
    columns, reasons = columns_of(values, len(kinds), names)
    encoded = np.empty((len(columns[0]), len(kinds)))
    for index, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        if isinstance(kind, Alphabet):
            codes, faults = kind.encode_leniently(column)
            encoded[:, index] = np.where(codes == kind.missing, np.nan, codes)
        else:
            encoded[:, index : index + 1], faults = encode_numbers(column, 1, None, kind)
        for position, fault in faults.items():
            if position not in reasons or isinstance(reasons[position], Unexplained):
                reasons[position] = type(fault)(f"{shown(names[index])}: {fault}")
    if reasons:
        encoded[list(reasons)] = np.nan
    return encoded, dict(sorted(reasons.items()))


def as_given(column: Floats, kind: Alphabet | Domain) -> list[Any]:
    """One encoded column as users write it, with None for missing."""
    if isinstance(kind, Alphabet):
        return kind.present(codes_in(column, kind))
    missing = np.isnan(column)
    cells = (np.where(missing, 0, column).astype(np.int64) if kind.whole else column).astype(object)
    cells[missing] = None
    cells[column == -np.inf] = "-inf"  # JSON has no number for it.
    return list(cells.tolist())


def codes_in(column: Floats, alphabet: Alphabet) -> NDArray[np.int32]:
    return np.fmin(column, alphabet.missing).astype(np.int32)


def input_names(inputs: Iterable[str] | None) -> tuple[str, ...]:
    if inputs is not None and not isinstance(inputs, Iterable):
        raise ModelError(f"inputs must be a list of names, not {brief(inputs)}")
    listed = [inputs] if isinstance(inputs, str) else () if inputs is None else inputs
    names = tuple(map(str, listed))
    check_texts(names, "inputs")
    return names


def checked_inputs(given: Floats | None, steps: int, inputs: Sequence[str]) -> Floats:
    """The inputs under which to sample. Those that are not given are held at 0."""
    rows = np.zeros((steps, len(inputs))) if given is None else np.asarray(given, np.float64)
    if rows.shape != (steps, len(inputs)):
        raise ModelError(f"the inputs need shape {(steps, len(inputs))}, not {rows.shape}")
    return rows


def side_by_side(blocks: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Samples as the columns of one array, in which symbols and counts keep their types."""
    blocks = [block for block in blocks if block.shape[1:] != (0,)]
    alike = len({block.dtype for block in blocks}) == 1
    rows = np.column_stack(blocks if alike else [block.astype(object) for block in blocks])
    return rows[:, 0] if rows.shape[1] == 1 else rows


def bind_columns(calls: Calls, row: Floats, columns: Integers) -> Floats:
    """A row in which the calls leave some columns of `row`."""
    if (np.diff(columns) == 1).all():
        return row[:, columns[0] : columns[-1] + 1]
    taken = np.zeros((1, len(columns)))
    calls.add(take_cells, row[0], columns, taken[0])
    return taken


class Part(NamedTuple):
    """An emission that reads some of the `width` columns of another's rows."""

    emission: Emission
    columns: Integers
    width: int

    def rows(self, outer: Floats) -> Encoded:
        """In the part's own encoding, with as much of their past as it needs and they have."""
        if self.emission.symbolic:
            return codes_in(outer[:, self.columns[0]], self.emission.alphabet)
        return outer.take(self._columns_in(outer), axis=1)

    def bind_row(self, calls: Calls, outer: Floats) -> Floats:
        return bind_columns(calls, outer, self._columns_in(outer))

    def _columns_in(self, outer: Floats) -> Integers:
        starts = np.arange(0, outer.shape[1], self.width)[: self.emission.order + 1]
        return (starts[:, None] + self.columns).ravel()

    def sample(
        self, path: Integers, rng: np.random.Generator, given: Floats, past: Floats | None
    ) -> NDArray[Any]:
        """The columns that it emits, given the inputs, which are the outer rows' last columns."""
        emission = self.emission
        inputs = given[:, self.columns[emission.emitted or 1 :] - self.width]
        before = self.rows(past) if past is not None and emission.order else None
        drawn = emission.sample_given(path, rng, inputs, before)
        return drawn[:, : emission.emitted] if drawn.ndim == 2 else drawn


class ColumnEmission(Emission):
    """An emission that reads each column by its own one of `column_kinds`."""

    def encode_leniently(self, values: Any) -> tuple[Encoded, dict[int, str]]:
        if self.features is None:  # Only numbers of one kind go without names.
            kind: Any = self.column_kinds[0]
            return encode_numbers(values, self.width, None, kind)
        return encode_columns(values, self.column_kinds, self.features)

    def present(self, encoded: Encoded) -> list[Any]:
        columns = [as_given(encoded[:, at], kind) for at, kind in enumerate(self.column_kinds)]
        if self.width == 1:
            return columns[0]
        nothing = (None,) * self.width
        return [None if row == nothing else list(row) for row in zip(*columns, strict=True)]

    def missing(self, encoded: Encoded) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(encoded[:, : self.emitted]).all(axis=1))

    def sample(self, path: Integers, rng: np.random.Generator) -> NDArray[Any]:
        return self.sample_given(path, rng)

    def facts(self) -> dict[str, Any]:
        own = {"order": self.order, "inputs": self.inputs}
        return super().facts() | {name: value for name, value in own.items() if value}
