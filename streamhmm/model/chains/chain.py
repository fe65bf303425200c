"""A Markov chain over visible symbols, such as words."""

import os
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError, ObservationError
from streamhmm.base.wording import brief
from streamhmm.emissions.alphabet import Alphabet, Symbol
from streamhmm.emissions.distributions import checked_smoothing, log_of, probabilities_from_counts
from streamhmm.emissions.parameters import Immutable, StateError, float_array, read_only, require
from streamhmm.emissions.quick_codes import Codes
from streamhmm.model.chains.counter import PairCounter, PairCounts
from streamhmm.model.chains.format import chain_document
from streamhmm.model.edges import Edges, listed_edges
from streamhmm.model.files.text import write_document
from streamhmm.model.sampling import Seed, Walker, checked_length, generator

_MOST_SYMBOLS_FOR_A_DENSE_TABLE = 512
_NOT_A_COUNT = "a count is {}; use a number from 0 to 1e100"


class MarkovChain(Immutable):
    """A model of symbols in which each depends on the one before, and nothing is hidden.

    `fit` counts one. It holds counts of first symbols and of pairs, to which `smoothing` is added.
    Only pairs that were seen take memory. `counts` is a matrix, dense or SciPy sparse, or `Edges`.
    With no smoothing, a symbol that was never followed leads to all alike.
    """

    def __init__(
        self,
        symbols: Iterable[Any] | Alphabet,
        start_counts: ArrayLike,
        counts: Any,
        smoothing: float = 0.0,
    ) -> None:
        self.alphabet = symbols if isinstance(symbols, Alphabet) else Alphabet(symbols)
        self.symbols = self.alphabet.symbols
        size = len(self.symbols)
        if np.ndim(amount := checked_smoothing(smoothing)):
            raise ModelError("a chain's smoothing must be one number")
        self.smoothing = float(amount)
        firsts = float_array(start_counts, "the start counts", 1)
        if len(firsts) != size:
            raise ModelError(f"there are {size} symbols but {len(firsts)} start counts")
        try:
            require((firsts >= 0) & (firsts <= 1e100), firsts, _NOT_A_COUNT)
            edges = Edges(*counts) if isinstance(counts, PairCounts) else counts
            sources, targets, seen = listed_edges(edges, size)
            if (wrong := np.flatnonzero(~((seen > 0) & (seen <= 1e100)))).size:
                raise StateError(int(sources[wrong[0]]), _NOT_A_COUNT.format(seen[wrong[0]]))
        except StateError as error:
            raise error.named(self.alphabet.spellings) from None
        self.start_counts: Floats = read_only(firsts)
        self.counts = PairCounts(*map(read_only, (sources, targets, seen)))
        self.start: Floats = read_only(probabilities_from_counts(firsts, self.smoothing))

    @staticmethod
    def fit(
        sequences: Iterable[Any],
        symbols: Iterable[Any] | None = None,
        smoothing: float = 1.0,
        *,
        unknown: Symbol | None = None,
        verbatim: bool = False,
    ) -> "MarkovChain":
        """Counts the sequences. See `ChainCounter`, which does so piece by piece."""
        checked_smoothing(smoothing)
        if isinstance(sequences, str) or not isinstance(sequences, Iterable):
            raise ModelError(f"expected a list of sequences, not {brief(sequences)}")
        counter = ChainCounter(symbols, unknown=unknown, verbatim=verbatim)
        for index, sequence in enumerate(sequences):
            try:
                counter.add(sequence)
            except ObservationError as error:
                reason = f"{error.reason} (in sequence {index})"
                raise ObservationError(reason, error.position) from None
            counter.end()
        return counter.chain(smoothing)

    @property
    def n_parameters(self) -> int:
        return len(self.symbols) ** 2 - 1

    def following(self, symbol: Any) -> Floats:
        """The probability of each of `symbols` just after `symbol`."""
        code = int(self.alphabet.encode([symbol])[0])
        if code == self.alphabet.missing:
            raise ObservationError(f"{brief(symbol)} is a missing value, not a symbol")
        return self._row(code)

    def score(self, sequence: Any) -> float:
        """log P(sequence), summed over whatever a missing symbol may have been."""
        return self.scorer().update(sequence)

    def scorer(self) -> "ChainScorer":
        """Scores one sequence piece by piece, in constant memory."""
        return ChainScorer(self)

    def sample(self, length: int, seed: Seed = None, *, after: Any = None) -> NDArray[Any]:
        """A sequence of symbols: a new one, or one that goes on `after` a symbol."""
        rng, length = generator(seed), checked_length(length)
        state = self._walker.origin if after is None else self.alphabet.find(after)
        if state is None:
            raise ObservationError(f"{brief(after)} is not one of the chain's symbols")
        path = self._walker.walk(state, 2 * length, rng)
        return self.alphabet.array[path[path < len(self.symbols)][:length]]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes TOML or JSON, by extension. The file is replaced whole or not at all."""
        document = chain_document(self.alphabet, self.start_counts, self.counts, self.smoothing)
        write_document(document, path)

    def with_hub(self) -> tuple[Floats, Edges]:
        """The same chain in sparse form, as start probabilities and edges.

        What smoothing spreads over all symbols goes through one extra last state, the hub.
        """
        size, (sources, targets, _) = len(self.symbols), self.counts
        seen, unseen = self._probabilities
        everyone, hub = np.arange(size), np.full(size, size)
        masses = [np.maximum(seen - unseen[sources], 0.0), unseen * size, np.full(size, 1 / size)]
        return np.append(self.start, 0.0), Edges(
            np.concatenate([sources, everyone, hub]),
            np.concatenate([targets, hub, everyone]),
            np.concatenate(masses),
        )

    def pair_probabilities(self, sources: NDArray[Any], targets: NDArray[Any]) -> Floats:
        """P(target | source), for arrays of codes."""
        seen, unseen = self._probabilities
        if not len(seen):
            return unseen.take(sources)
        wanted = sources.astype(np.int64) * len(self.symbols) + targets
        places = np.minimum(np.searchsorted(self._cells, wanted), len(seen) - 1)
        return np.where(self._cells.take(places) == wanted, seen.take(places), unseen.take(sources))

    @cached_property
    def _probabilities(self) -> tuple[Floats, Floats]:
        """That of each pair seen; and for each symbol, that of any one pair not seen."""
        size, (sources, _, seen) = len(self.symbols), self.counts
        others = size - np.bincount(sources, minlength=size)
        # All of a row's unseen pairs make one more cell.
        cells = probabilities_from_counts(
            np.append(seen + self.smoothing, others * self.smoothing),
            fallback=np.append(np.zeros(len(seen)), others),
            rows=np.append(sources, np.arange(size)),
        )
        return cells[: len(seen)], cells[len(seen) :] / np.maximum(others, 1)

    @cached_property
    def _cells(self) -> Integers:
        return self.counts.sources * len(self.symbols) + self.counts.targets

    @cached_property
    def _walker(self) -> Walker:
        return Walker(*self.with_hub(), end=None, ends=False)

    @cached_property
    def _dense_logs(self) -> Floats:
        size = len(self.symbols)
        return log_of(self.pair_probabilities(*np.divmod(np.arange(size * size), size)))

    def _pair_logs(self, sources: Codes, targets: Codes) -> Floats:
        if len(self.symbols) <= _MOST_SYMBOLS_FOR_A_DENSE_TABLE:
            return self._dense_logs.take(sources * len(self.symbols) + targets)
        return log_of(self.pair_probabilities(sources, targets))

    def _row(self, source: int) -> Floats:
        size = len(self.symbols)
        return self.pair_probabilities(np.full(size, source), np.arange(size))

    def _across_gap(self, source: int | None, skipped: int, target: int) -> float:
        """log P(target), after `source` or else the start, and then `skipped` missing symbols."""
        size, (sources, targets, _) = len(self.symbols), self.counts
        belief = self.start if source is None else self._row(source)
        if not skipped:
            return float(log_of(np.array(belief[target])))
        seen, unseen = self._probabilities
        for _ in range(skipped - 1):
            flows = belief[sources] * (seen - unseen[sources])
            before, belief = belief, np.bincount(targets, flows, size) + (belief * unseen).sum()
            if (np.abs(belief - before) <= 1e-15 * belief).all():
                break
        arriving = self.pair_probabilities(np.arange(size), np.full(size, target))
        return float(log_of(np.array((belief * arriving).sum())))

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.symbols, self.alphabet.unknown, self.start_counts, self.smoothing
        return _unpickled, (*parts, *self.counts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Format 1 pickled a chain's attributes, caches and all."""
        names = "alphabet", "start_counts", "counts", "smoothing"
        MarkovChain.__init__(self, *(state[name] for name in names))

    def __repr__(self) -> str:
        return f"<MarkovChain of {len(self.symbols):,} symbols>"


def _unpickled(
    symbols: Any, unknown: Any, start: Floats, smoothing: float, *pairs: Any
) -> MarkovChain:
    """Stored pickles name this function, and give it plain values."""
    return MarkovChain(Alphabet(symbols, unknown), start, PairCounts(*pairs), smoothing)


class ChainCounter(PairCounter):
    """Trains a `MarkovChain` on sequences that arrive in pieces, perhaps interleaved.

    Without `symbols` the alphabet is whatever occurs (see `Alphabet.from_values`), and `unknown`
    takes its counts from the symbols seen only once. A pair with a missing member is not counted.
    """

    def chain(self, smoothing: float = 1.0) -> MarkovChain:
        """The chain for the counts so far."""
        return MarkovChain(*self._totals(), smoothing)


class ChainScorer:
    """The running log-probability of one sequence, the same however it is cut into pieces."""

    def __init__(self, chain: MarkovChain) -> None:
        self.chain = chain
        self.count = 0
        self._total = np.longdouble(0)
        self._last: int | None = None
        self._last_position = -1

    @property
    def log_likelihood(self) -> float:
        return float(self._total)

    def update(self, values: Any) -> float:
        """Takes the next symbols, and returns the log-probability of all so far."""
        return self.advance(self.chain.alphabet.encode(values))

    def advance(self, codes: Codes) -> float:
        """The same for codes from the chain's alphabet."""
        chain = self.chain
        positions = np.flatnonzero(codes != chain.alphabet.missing)
        if len(positions):
            present = codes[positions]
            skipped = np.diff(positions, prepend=self._last_position - self.count) - 1
            logs = np.empty(len(present) + 1, np.longdouble)
            logs[0] = self._total
            logs[1:] = chain._pair_logs(np.append(self._last or 0, present[:-1]), present)
            special = skipped > 0
            special[0] |= self._last is None
            across_gap = cache(chain._across_gap)
            for index in np.flatnonzero(special).tolist():
                source = int(present[index - 1]) if index else self._last
                logs[index + 1] = across_gap(source, int(skipped[index]), int(present[index]))
            self._total = np.cumsum(logs)[-1]  # In order, unlike `sum`.
            self._last, self._last_position = int(present[-1]), self.count + int(positions[-1])
        self.count += len(codes)
        return self.log_likelihood
