"""What training needs from each emission family.

EM alternates `gather`, which reduces weighted observations to a tally, and `estimate`, which turns
a tally into parameters. Tallies add up, so shards, priors and online blocks need nothing more.
From nothing, it starts at `template`, which can encode the data; `pooled` fits one state to all
of it, `reordered` copies that to every state, and `guess_path` sets the states apart.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.clustering import cluster_windows, standardised, window_means, window_size
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.emissions.free import Free
from streamhmm.emissions.moments import zero_weights
from streamhmm.emissions.parameters import read_only
from streamhmm.emissions.rules import Rules
from streamhmm.kernels.estimates import estimate_rows
from streamhmm.kernels.tape import contiguous, perform

Family = TypeVar("Family", bound=Emission)
#: A family's sufficient statistics. They can be added together, and multiplied by a number.
Tally = Any

#: The index of a step whose state is not known.
UNLABELLED = -1
#: Of EM over what labels leave hidden.
MOST_PASSES = 200
_SETTLED = 1e-8
_WEIGHTS_AT_ONCE = 1 << 20
_NO_ROWS = read_only(np.empty(0, np.int64))
_WINDOWS = (1, 8, 1, 1, 32, 1, 3)


class Outline(NamedTuple):
    """What is known of an emission before any of its parameters."""

    #: This and `features` leave out the inputs.
    width: int
    features: Sequence[str] | None
    alphabet: Alphabet | None
    components: int | None
    order: int = 0
    inputs: Sequence[str] = ()
    #: Where each feature has a family of its own: its name, and its alphabet if it has one.
    kinds: Mapping[str, str] | None = None
    alphabets: Mapping[str, Alphabet] | None = None


class Estimator(ABC, Generic[Family]):
    #: Which of symbols, unknown, components, covariance, variance_floor, order and inputs it takes.
    options: tuple[str, ...] = ()
    #: The parts that can be frozen on their own.
    freezable: tuple[str, ...] = ()
    #: Whether an observation is always a row of numbers.
    takes_rows = False
    #: Whether a feature's name may be that of a state.
    features_name_states = False
    #: Whether the tally is counts in the shape of `smoothed`, which smoothing alone can settle.
    tally_is_table = False
    #: The answer of `readings` for each feature.
    is_unbounded = True

    @abstractmethod
    def template(self, outline: Outline) -> Family:
        """An emission that can encode the data, whatever its parameters."""

    @abstractmethod
    def pooled(self, template: Family, encoded: Encoded, rules: Rules) -> Family:
        """One state that describes all of the data and rules out nothing."""

    @abstractmethod
    def gather(self, emission: Family, encoded: Encoded, weights: Floats) -> Tally:
        """The tally of observations that belong to the states as the padded `weights` say."""

    @abstractmethod
    def estimate(self, emission: Family, tally: Tally, rules: Rules) -> Family:
        """The likeliest parameters that the rules allow."""

    @abstractmethod
    def pseudo_counts(self, emission: Family) -> Tally:
        """The tally that one observation from each state is expected to give."""

    @abstractmethod
    def log_likelihood(self, emission: Family, tally: Tally) -> float:
        """Of the observations behind `tally`, less terms that no parameter changes."""

    @abstractmethod
    def centres(self, emission: Family) -> Floats:
        """A row for each state, by which states are sorted."""

    def reordered(self, emission: Family, order: Integers) -> Family:
        """State i of the result is state `order[i]`, which may repeat."""
        named = emission.parameters().items()
        return emission.replace(**{k: v[order] for k, v in named if isinstance(v, np.ndarray)})

    def arrays_in(self, emission: Family, tally: Tally) -> Sequence[Floats] | None:
        """Those of a tally from `gather`, if EM may extrapolate them in place: see `leaps`.

        `estimate` must then give a sound emission for any numbers whose signs are as they were.
        """
        return None

    def numbers_in(self, emission: Family) -> Sequence[Floats] | None:
        """The arrays that `estimate` changes, if EM may replay its passes: see `kernels.tape`.

        The density, `gather` and `estimate` must then note all that they work out from those.
        """
        return None

    def with_numbers(self, emission: Family, arrays: Iterator[Floats]) -> Family:
        """Unchecked, and made of views of the next `arrays`, which are like `numbers_in`."""
        raise NotImplementedError

    def smoothed(self, emission: Family) -> Floats:
        """The probabilities to whose counts smoothing is added."""
        return np.empty(0)

    def constrained(self, emission: Family, rules: Rules) -> Family:
        """The nearest parameters that `estimate` could give."""
        return emission

    def scaled(self, rules: Rules, encoded: Encoded, emission: Any = None) -> Rules:
        """The rules with any default that depends on the data; `rules` itself if there is none."""
        return rules

    def free_parameters(self, emission: Family, rules: Rules) -> int:
        """`n_parameters`, less those that are frozen or shared."""
        return emission.n_parameters

    def free(self, emission: Family, rules: Rules) -> Free:
        """The parameters that `free_parameters` counts, and the way back to an emission."""
        return Free(np.empty(0), lambda _: emission)

    def options_of(self, emission: Family) -> set[str]:
        """The `options` and `freezable` parts that mean something for this emission."""
        return {*self.options, *self.freezable}

    def readings(self, emission: Family) -> NDArray[np.bool_]:
        """Which emitted features are numbers without bounds, whose range is worth learning."""
        return np.full(emission.emitted or 1, self.is_unbounded)

    def continuous(self, emission: Family) -> NDArray[np.bool_]:
        """Which emitted features have a density, which could collapse on equal values."""
        kinds = emission.column_kinds[: emission.emitted or 1]
        return np.array(
            [not getattr(kind, "whole", True) and emission.generative for kind in kinds]
        )

    def least_shard(self, emission: Family) -> int:
        """With fewer observations than this, a tally would cost more than they do."""
        return 0

    def starts_differ(self, n_states: int) -> bool:
        """Whether a restart can find anything new."""
        return n_states > 1

    def points(self, emission: Family, sample: Encoded) -> Floats:
        """The observations on a scale where distance means difference."""
        return standardised(sample)

    def guess_path(
        self, emission: Family, sample: Encoded, restart: int, rng: Generator
    ) -> Integers:
        """A state for each step, which differs from one restart to the next."""
        points, n = self.points(emission, sample), emission.n_states
        if (window := window_size(_WINDOWS, restart, len(sample), n)) > 1:
            means, squares = window_means(points, window), window_means(points**2, window)
            points = np.hstack([means, np.sqrt(np.maximum(squares - means**2, 0.0))])
        return cluster_windows(points, window, n, restart, rng)[: len(sample)]

    def doubt(self, steps: int, n_states: int) -> float:
        """How many pooled observations each state gets beside its share of `guess_path`'s."""
        return 1.0

    def seeded(
        self, emission: Family, encoded: Encoded, path: Integers, rules: Rules, rng: Generator
    ) -> Family:
        """With a start for whatever stays hidden even once the states are known."""
        return emission

    def passes(self, emission: Family, encoded: Encoded) -> int:
        """The most that `settled` needs. Features that are missing take EM."""
        return MOST_PASSES if emission.width > 1 and np.isnan(encoded).any() else 0

    def settled(self, emission: Family, encoded: Encoded, path: Integers, rules: Rules) -> Family:
        """Parameters from which one more `count` and `estimate` give the best for known states."""
        before = np.inf
        for _ in range(self.passes(emission, encoded)):
            tally = self.count(emission, encoded, path)
            emission = self.estimate(emission, tally, rules)
            after = self.log_likelihood(emission, tally)
            if abs(after - before) < _SETTLED * len(encoded):
                break
            before = after
        return emission

    def without_rare(self, emission: Family, encoded: Encoded) -> tuple[Family, Encoded]:
        """The template and the data, with the unknown symbol in place of those seen once."""
        return emission, encoded

    def count_for_unseen(
        self, emission: Family, tally: Tally, encoded: Encoded, path: Integers
    ) -> None:
        """Adds to `count`'s tally an allowance for values that the data does not hold."""

    def hide_unseen(self, emission: Family, tally: Tally, learnt: Tally) -> None:
        """Recounts a held-out tally as a model that knew only `learnt` would see it."""

    def count(self, emission: Family, encoded: Encoded, path: Integers) -> Tally:
        """`gather` for states that are known."""
        tally, size = None, _WEIGHTS_AT_ONCE // emission.n_states
        for offset in range(0, len(path), size):
            part = path[offset : offset + size]
            weights = zero_weights(len(part), emission.n_states)
            weights[np.arange(len(part)), part] = part != UNLABELLED
            more = self.gather(emission, encoded[offset : offset + size], weights)
            tally = more if tally is None else tally + more
        return tally


def estimator_of(family: Emission | type[Emission]) -> Estimator[Any]:
    estimator: Estimator[Any] | None = family.estimator
    if estimator is None:
        raise ModelError(f"the {family.kind} family has no estimator, so it cannot be trained")
    return estimator


def updated_rows(
    current: Floats, counts: Floats, smoothing: float, rules: Rules, rows: Integers | None = None
) -> Floats:
    """Add-epsilon estimates in which zeros stay zero, and rows that were not visited stay put.

    Rows run along the last axis, unless `rows` gives the row of each cell, and leaves none empty.
    """
    if rows is None:
        places, count = _NO_ROWS, current.size // current.shape[-1]
    else:
        places, count = read_only(rows), len(rows)
    estimates, given = np.empty(current.shape), (read_only(contiguous(current)), contiguous(counts))
    choices = smoothing, rules.least_count
    perform(estimate_rows, *given, places, *choices, np.empty(2 * count), estimates)
    return estimates


def weighted_logs(counts: Floats | float, probabilities: Floats) -> float:
    """The sum of count * log(probability) over the probabilities that are not zero."""
    return float((counts * np.log(np.where(probabilities > 0, probabilities, 1.0))).sum())
