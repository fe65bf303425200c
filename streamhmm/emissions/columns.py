"""Observations whose columns are of several kinds: readings, counts, symbols and inputs."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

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
from streamhmm.kernels.densities import count_unfit
from streamhmm.kernels.rows import add_cells, add_coded_rows, take_cells, take_codes, take_columns
from streamhmm.kernels.steps import LONG
from streamhmm.kernels.tape import perform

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


def summable(logs: Any) -> Floats:
    """As kernels may add to it, whatever a user's family gave."""
    array: Floats = np.ascontiguousarray(logs, np.float64)
    return array if array.flags.writeable else array.copy()


class Part:
    """An emission that reads some of the `width` columns of another's rows."""

    def __init__(self, emission: Emission, columns: Integers, width: int) -> None:
        self.emission, self.columns, self.width = emission, columns, width
        self.first = int(columns[0])
        self._with_past = (np.arange(emission.order + 1)[:, None] * width + columns).ravel()

    def of(self, emission: Emission) -> "Part":
        """For another emission that reads the same columns."""
        twin = object.__new__(Part)
        twin.__dict__ = {**self.__dict__, "emission": emission}
        return twin

    def rows(self, outer: Floats) -> Encoded:
        """In the part's own encoding, with as much of their past as it needs and they have."""
        is_long = len(outer) > LONG and outer.shape[1] >= self.width and outer.flags.carray
        if not self.emission.symbolic:
            columns = self._columns_in(outer)
            if not is_long:
                return outer.take(columns, axis=1)
            take_columns(outer, columns, taken := np.empty((len(outer), len(columns))))
            return taken
        if not is_long:
            return codes_in(outer[:, self.first], self.emission.alphabet)
        codes = np.empty(len(outer), np.int32)
        take_codes(outer, self.first, self.emission.alphabet.missing, codes)
        return codes

    def bind_row(self, calls: Calls, outer: Floats) -> Floats:
        return bind_columns(calls, outer, self._columns_in(outer))

    def _columns_in(self, outer: Floats) -> Integers:
        return self._with_past[: outer.shape[1] // self.width * len(self.columns)]

    def add_logs(self, outer: Floats, logs: Floats) -> None:
        """Adds its log-likelihoods of the rows."""
        table = getattr(self.emission, "logs_by_code", None)
        if table is not None and len(outer) > LONG and outer.flags.carray:
            perform(add_coded_rows, table, outer, self.first, logs)
        else:
            more = self.emission.log_likelihoods(self.rows(outer))
            perform(add_cells, summable(more), logs)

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
        if (rows := self._plain_rows(values)) is not None:
            return rows, {}
        return encode_columns(values, self.column_kinds, self.features)

    def _plain_rows(self, values: Any) -> Floats | None:
        """A long array of floats is encoded whole, unless anything in it needs a closer look."""
        is_table = type(values) is np.ndarray and values.shape[1:] == (self.width,)
        if not (is_table and values.dtype == np.float64 and len(values) > LONG):
            return None
        alphabets, domains = self._kinds_apart
        rows: Floats = values if values.flags.carray and not alphabets else values.copy()
        for column, alphabet in alphabets:
            if not alphabet.quick.recode(rows, column):
                return None
        for domain, columns in domains.items():
            # Codes lie within most domains, so a lone one is checked over all the columns.
            if count_unfit(rows if len(domains) == 1 else rows.take(columns, axis=1), *domain):
                return None
        return rows

    @cached_property
    def _kinds_apart(self) -> tuple[list[tuple[int, Alphabet]], dict[Any, list[int]]]:
        """Each column of symbols, and the columns of each domain."""
        alphabets, domains = [], dict[Any, list[int]]()
        for column, kind in enumerate(self.column_kinds):
            if isinstance(kind, Alphabet):
                alphabets.append((column, kind))
            else:
                domains.setdefault(kind[:3], []).append(column)
        return alphabets, domains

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
