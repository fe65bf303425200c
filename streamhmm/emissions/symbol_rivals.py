"""Rivals for single symbols: each alone, and groups that are shaped like the game."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, shown
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.rivals import Rivals, group_key, name_group, percent, symbol_groups
from streamhmm.kernels.calls import Calls
from streamhmm.kernels.rows import take_row

#: Factors on the odds of some symbols, and the share of their weight that each gets. The largest
#: hardly quickens an alert. It fits a gross bias, and so sees promptly when that stops.
_FACTORS = {5 / 3: 0.68, 1.2: 0.14, 0.5: 0.14, 5.0: 0.04}
_SECTOR_FACTORS = {1.4: 1.0}
_SECTOR_SIZES = (3, 5, 9, 18)
#: Symbols beyond this many are watched in groups, by how common they are.
_MOST_ALONE = 128
_MOST_DECLARED = 128
#: The weight of a group against a symbol's. A ring's sectors share one symbol's for each pocket.
_GROUP_WEIGHT = 12.0


class Shape(NamedTuple):
    """Some symbols that may be favoured together."""

    key: str
    subject: str
    #: For each symbol, the chance that it is one of them: a total of 8 hides a six once in five.
    shares: Floats
    factors: Mapping[float, float]
    weight: float = 1.0


class SymbolRivals(Rivals):
    """Each shape becomes more or less likely against all else."""

    def __init__(
        self, probabilities: Floats, names: Sequence[str], declared: Sequence[Shape] = ()
    ) -> None:
        own = []
        for group in symbol_groups(probabilities, _MOST_ALONE):
            shares = np.bincount(group, minlength=len(names)).astype(np.float64)
            own.append(
                Shape(f"odds[{group_key(group)}]", name_group(group, names), shares, _FACTORS)
            )
        shapes = [*own, *declared]
        total = sum(shape.weight for shape in shapes)
        each = [
            (shape, factor, shape.weight * share / total)
            for shape in shapes
            for factor, share in shape.factors.items()
        ]
        self._shapes = [shape for shape, _, _ in each]
        self._probabilities = probabilities
        self._factors = np.array([factor for _, factor, _ in each])
        self.weights = np.array([weight for _, _, weight in each])
        self.keys = [f"{shape.key}*{factor:.4g}" for shape, factor, _ in each]
        #: A row for each symbol, and last one for a missing observation.
        self._shares = np.full((len(names) + 1, len(each)), np.nan)
        self._shares[:-1] = np.column_stack([shape.shares for shape in self._shapes])
        self._expected = np.array([(probabilities * shape.shares).sum() for shape in self._shapes])

    def measure(self, encoded: NDArray[Any]) -> tuple[Floats, Floats]:
        shares, gain = self._shares[encoded], self._factors - 1
        logs = np.log1p(gain * shares) - np.log1p(gain * self._expected)
        logs[np.append(self._probabilities, 0.0)[encoded] == 0] = 0.0
        return logs, shares

    def bind(self, calls: Calls, row: Floats, logs: Floats, statistics: Floats) -> None:
        tables = self.measure(np.arange(len(self._shares)))
        for table, out in zip(tables, (logs, statistics), strict=True):
            calls.add(take_row, table, row[0], out)

    def describe(self, k: int, mean_statistic: float) -> str:
        shape, expected = self._shapes[k], self._expected[k]
        if (shape.shares % 1).any():  # A hidden face moves its mean share less than itself.
            told = self._probabilities @ (shape.shares - expected) ** 2 / (expected - expected**2)
            mean_statistic = np.clip(expected + (mean_statistic - expected) / told, 0, 1)
        seen = percent(mean_statistic)
        return f"{shape.subject} came up {seen} of the time, expected {percent(expected)}"


def declared_shapes(
    alphabet: Alphabet, groups: Mapping[str, Any] | None, ring: Sequence[Any] | None
) -> list[Shape]:
    """From an alert's `groups`, each a list of symbols or {symbol: share}, and its `ring`."""
    if max(len(groups or ()), len(ring or ())) > _MOST_DECLARED:
        raise ModelError(f"an alert has at most {_MOST_DECLARED} groups, or symbols in its ring")
    shapes = []
    for index, (name, members) in enumerate((groups or {}).items()):
        shares, what = np.zeros(len(alphabet)), f"the group {brief(name)}"
        if not isinstance(members, Iterable) or isinstance(members, str):
            raise ModelError(f"{what} must be a list of symbols")
        codes = _codes(alphabet, members, what)
        shares[codes] = list(members.values()) if isinstance(members, Mapping) else 1.0
        if not (0 <= shares.min() < shares.max() <= 1):
            raise ModelError(f"{what} must hold some of the symbols, with shares from 0 to 1")
        shapes.append(Shape(f"group[{index}]", str(name), shares, _FACTORS, _GROUP_WEIGHT))
    return shapes + list(_sectors(alphabet, _codes(alphabet, ring or (), "the ring")))


def _sectors(alphabet: Alphabet, ring: list[int]) -> Iterator[Shape]:
    weight = 1 / len(_SECTOR_SIZES)
    for size in (size for size in _SECTOR_SIZES if 2 * size <= len(ring)):
        for first in range(len(ring)):
            codes = (ring + ring)[first : first + size]
            names = [shown(alphabet.spellings[code]) for code in codes]
            subject = f"the sector of {size} from {names[0]} to {names[-1]}"
            subject = f"the sector {', '.join(names)}" if size <= 5 else subject
            shares = np.bincount(codes, minlength=len(alphabet)).astype(np.float64)
            yield Shape(f"ring[{first}+{size}]", subject, shares, _SECTOR_FACTORS, weight)


def _codes(alphabet: Alphabet, symbols: Iterable[Any], what: str) -> list[int]:
    codes: dict[int, None] = {}
    for symbol in symbols:
        code = alphabet.find(symbol)
        if code is None or code in codes:
            fault = "is not one of the symbols" if code is None else "comes twice"
            raise ModelError(f"in {what}, {brief(symbol)} {fault}")
        codes[code] = None
    return list(codes)
