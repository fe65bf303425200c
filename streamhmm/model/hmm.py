"""The hidden Markov model."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief
from streamhmm.emissions.distributions import NOT_A_PROBABILITY, checked_rows, is_probability
from streamhmm.emissions.emission import Emission
from streamhmm.emissions.hmmlearn_import import emission_of
from streamhmm.emissions.observed import observe
from streamhmm.emissions.parameters import (
    Immutable,
    StateError,
    distinct_names,
    float_array,
    read_only,
    require,
)
from streamhmm.emissions.registry import require_registered
from streamhmm.emissions.symbol_rivals import declared_shapes
from streamhmm.model import many, posterior
from streamhmm.model.alert_rule import AlertRule
from streamhmm.model.behaviour import long_run, stationary_start
from streamhmm.model.edges import MAX_STATES, checked_edges
from streamhmm.model.files.hmm_format import hmm_arguments, hmm_document
from streamhmm.model.files.text import decode_document, write_document
from streamhmm.model.fingerprint import fingerprint_of
from streamhmm.model.frames import decode_frame
from streamhmm.model.given_transitions import with_transitions
from streamhmm.model.inference import Inference
from streamhmm.model.input_transitions import InputTransitions
from streamhmm.model.sampling import Sampler, Seed, Walker, checked_length, generator
from streamhmm.model.timing import Timing

Result = TypeVar("Result")
_STATES_SHOWN = 8


class HMM(Immutable):
    """An immutable hidden Markov model.

    `start` has the probability of beginning in each state, and `emission` says what each state
    emits: a `Categorical`, a `Gaussian` or another family. `alert` is an `AlertRule`.
    `transitions` is a matrix whose row i leads on from state i: dense, SciPy sparse, or `Edges`.
    With `end`, each row and its state's end probability sum to 1 together. States are named
    "0", "1"... by default. A distribution within 0.001 of summing to 1 is rescaled.

    `start="stationary"` begins as the transitions go on. `transitions` may be `InputTransitions`.
    `range` has each feature's (lowest, highest) reading: one outside is wild, and carries little
    evidence. `every`, `hold` and `combine` say how readings in time become steps (docs/time.md).

    The methods take a whole sequence `xs` of T observations, as a list, array or column, with None
    or NaN for a missing one. N is the number of states, and logarithms are natural. For a sequence
    that is still arriving, use a `Decoder`. Their `transitions`, (T - 1, N, N), gives each step a
    matrix of its own, in place of the model's transitions and ends.

    >>> coin = HMM([1, 0], [[0.9, 0.1], [0, 1]], Categorical([[0.5, 0.5], [1, 0]], "HT"))
    >>> coin.viterbi("THHHHHHH")[0]
    array([0, 1, 1, 1, 1, 1, 1, 1])
    """

    def __init__(
        self,
        start: ArrayLike,
        transitions: Any,
        emission: Emission,
        states: Iterable[Any] | None = None,
        end: ArrayLike | None = None,
        alert: AlertRule | None = None,
        *,
        range: Mapping[str, Any] | None = None,
        every: Any = None,
        hold: Any = None,
        combine: str | None = None,
    ) -> None:
        self.stationary_start = isinstance(start, str) and start == "stationary"
        first = None if self.stationary_start else float_array(start, "the start probabilities", 1)
        n = self.n_states = getattr(emission, "n_states", 1) if first is None else len(first)
        if n > MAX_STATES:
            raise ModelError(f"the model has {n:,} states; the limit is {MAX_STATES:,}")
        self.states = distinct_names(np.arange(n) if states is None else states, n, "states")
        self.emission = _checked_emission(emission, n)
        driven = transitions if isinstance(transitions, InputTransitions) else None
        if end is not None and (driven or first is None):
            raise ModelError("end probabilities cannot go with a stationary start or with inputs")
        if driven and len(driven.logits) != n:
            raise ModelError(f"start has {n} states but the logits have {len(driven.logits)}")
        try:
            given = None if first is None else _checked_start(first)
            listed = driven.edges if driven else transitions
            self.edges, self.end = checked_edges(listed, _checked_end(end, n), n)
        except StateError as error:
            raise error.named(self.states) from None
        self.start: Floats = read_only(stationary_start(self.edges, n) if given is None else given)
        self.input_transitions = driven
        self.timing = Timing.checked(every, hold, combine)
        self.range = _checked_range(range)
        #: Reads, presents and weighs all that the model takes in at a step.
        self.observed = _observed(self.emission, driven.inputs if driven else (), self.range)
        self.alert = _checked_alert(alert, self.states, self.observed)

    @cached_property
    def transitions(self) -> Floats:
        """The dense (N, N) matrix. `edges` holds the same in space that follows the non-zeros."""
        matrix = np.zeros((self.n_states, self.n_states))
        matrix[self.edges.sources, self.edges.targets] = self.edges.probabilities
        return read_only(matrix)

    @property
    def n_parameters(self) -> int:
        """Free parameters, as AIC and BIC count them. A zero is structure, not a parameter."""
        ends = 0 if self.end is None else np.count_nonzero(self.end)
        leaving = len(self.edges.sources) + ends - self.n_states
        leaving *= 1 + len(self.input_transitions.inputs if self.input_transitions else ())
        starting = 0 if self.stationary_start else np.count_nonzero(self.start) - 1
        return int(starting + leaving + self.emission.n_parameters)

    @cached_property
    def stationary(self) -> Floats:
        """The share of time in each state in the long run. Inputs count as missing."""
        return read_only(long_run(self).stationary)

    @cached_property
    def mean_stay(self) -> Floats:
        """The mean number of steps in one visit to each state; inf for one that is never left."""
        return read_only(long_run(self).mean_stay)

    def replace(self, **changes: Any) -> "HMM":
        """A model with the given arguments of the constructor changed."""
        names = ("emission", "states", "end", "alert", "range")
        kept: dict[str, Any] = {name: getattr(self, name) for name in names}
        kept["start"] = "stationary" if self.stationary_start else self.start
        kept["transitions"] = self.input_transitions or self.edges
        return HMM(**(kept | self.timing._asdict() | changes))

    @cached_property
    def inference(self) -> Inference:
        """The model laid out for the kernels. It is no part of the public API."""
        return Inference(self.start, self.edges, self.end, self.observed, self._varying())

    def inference_like(self, other: Inference) -> Inference:
        """For EM, from that of a model with the same edges. It is no part of the public API."""
        return other.refilled(self.start, self.edges, self.end, self.observed, self._varying())

    def _varying(self) -> Callable[..., Floats] | None:
        if not (driven := self.input_transitions):
            return None
        observed, columns = self.observed, self.observed.positions(driven.inputs)
        return lambda rows, table=None: driven.of_rows(observed.tamed(rows), columns, table)

    def _run(self, job: Callable[[Inference, Any], Result], xs: Any, transitions: Any) -> Result:
        if transitions is None:
            return job(self.inference, xs)
        return job(*with_transitions(self.inference, self.start, xs, transitions))

    def score(self, xs: Any, transitions: Any = None) -> float:
        """log P(xs); -inf if the model cannot produce them."""
        return self._run(Inference.score, xs, transitions)

    def forward(self, xs: Any, transitions: Any = None) -> Floats:
        """(T, N) log P(xs[:t + 1], state at t)."""
        return self._run(Inference.forward, xs, transitions)

    def backward(self, xs: Any, transitions: Any = None) -> Floats:
        """(T, N) log P(xs[t + 1:] and the end | state at t)."""
        return self._run(Inference.backward, xs, transitions)

    def filter(self, xs: Any, transitions: Any = None) -> Floats:
        """(T, N) P(state at t | xs[:t + 1])."""
        return self._run(Inference.filter, xs, transitions)

    def smooth(self, xs: Any, transitions: Any = None) -> Floats:
        """(T, N) P(state at t | xs)."""
        return self._run(Inference.smooth, xs, transitions)

    def viterbi(self, xs: Any, transitions: Any = None) -> tuple[NDArray[Any], float]:
        """The state indices of the best path, and log P(xs, that path)."""
        return self._run(Inference.viterbi, xs, transitions)

    def score_many(self, sequences: Iterable[Any], threads: int | None = None) -> Floats:
        """`score` of each of several sequences, whose lengths may differ.

        They are shared among `threads`, by default one a core, which changes no bit.
        """
        return many.score_many(self.inference, sequences, threads)

    def filter_many(self, sequences: Iterable[Any], threads: int | None = None) -> list[Floats]:
        """`filter` of each of several sequences."""
        return many.filter_many(self.inference, sequences, threads)

    def smooth_many(self, sequences: Iterable[Any], threads: int | None = None) -> list[Floats]:
        """`smooth` of each of several sequences."""
        return many.smooth_many(self.inference, sequences, threads)

    def viterbi_many(self, sequences: Iterable[Any]) -> list[tuple[NDArray[Any], float]]:
        """`viterbi` of each of several sequences."""
        return many.one_by_one(self.inference.viterbi, sequences)

    def decode(self, frame: Any, by: str | Sequence[str] | None = None) -> Any:
        """A frame with the same rows and index: the `state` on the best path, and each state's
        smoothed probability as `posterior.NAME`. Rows that agree in `by` are one sequence.
        """
        return decode_frame(self.inference, self.states, frame, by)

    def residuals(self, xs: Any) -> Floats:
        """(T,) or (T, features): where each value fell in its forecast from those before it, as a
        normal score. If the model fits they are independent and standard normal. NaN if missing.
        """
        return posterior.residuals(self.inference, self.start, self.edges, self.observed.encode(xs))

    def sample_paths(self, xs: Any, n: int = 100, seed: Seed = None) -> Integers:
        """(n, T) state indices: paths drawn in proportion to their probability given `xs`."""
        count = checked_length(n)
        return posterior.sample_paths(
            self.inference, self.edges, self.observed.encode(xs), count, generator(seed)
        )

    def sample(
        self, length: int, seed: Seed = None, *, ends: bool = True, inputs: Any = None
    ) -> tuple[NDArray[Any], Integers]:
        """Observations and their state indices.

        A model with end probabilities stops when it ends, which may be before `length`.
        With `ends=False` it goes on for as long as a transition is open. `inputs` has a column for
        each of the model's inputs, by name. Without it they are drawn, with a variance of 1.
        """
        return Sampler(self, seed, ends=ends).draw(length, inputs)

    @cached_property
    def walker(self) -> Walker:
        """The model laid out for sampling."""
        return Walker(self.start, self.edges, self.end, ends=True)

    @staticmethod
    def from_hmmlearn(
        fitted: Any, states: Iterable[Any] | None = None, symbols: Iterable[Any] | None = None
    ) -> "HMM":
        """The same model as a fitted one of hmmlearn's, optionally with names."""
        emission = emission_of(fitted, symbols)
        return HMM(fitted.startprob_, fitted.transmat_, emission, states)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes TOML or JSON, by extension. The file is replaced whole or not at all."""
        write_document(hmm_document(self), path)

    def to_bytes(self) -> bytes:
        """The JSON model file."""
        return msgspec.json.encode(hmm_document(self))

    @staticmethod
    def from_bytes(data: bytes) -> "HMM":
        """The model that `to_bytes` wrote, bit for bit."""
        return HMM(**hmm_arguments(decode_document(data, ".json")))

    @cached_property
    def fingerprint(self) -> bytes:
        """16 bytes that differ if any name, parameter or setting does."""
        emission, alert, driven = self.emission, self.alert, self.input_transitions
        return fingerprint_of(
            {
                "states": self.states,
                "start": "stationary" if self.stationary_start else self.start,
                "sources": self.edges.sources,
                "targets": self.edges.targets,
                "transitions": driven.weights if driven else self.edges.probabilities,
                "transition_inputs": driven and list(driven.missing.items()),
                "range": self.range and sorted(self.range.items()),
                "end": self.end,
                "alert": alert and (alert.baseline, alert.false_alarm_every),
                "alert.more": alert.written() if alert and alert.file_format > 1 else None,
                **self.timing.written(),
                "family": emission.kind,
                "features": emission.features,
                **{f"emission.{name}": value for name, value in emission.parameters().items()},
            }
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return HMM.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        lines = [f"<HMM with {self.emission.kind} emissions and states {brief(self.states)}"]
        sources, targets, chances = self.edges
        for state, name in enumerate(self.states[:_STATES_SHOWN]):
            stays = chances[(sources == state) & (targets == state)].sum()
            lines.append(f"  {name}: stays {stays:.4g}, emits {self.emission.describe(state)}")
        return "\n".join(lines + ["  ..."] * (self.n_states > _STATES_SHOWN)) + ">"


def _checked_range(given: Any) -> dict[str, tuple[float, float]] | None:
    if given is None:
        return None
    try:
        limits = {str(name): (float(low), float(high)) for name, (low, high) in given.items()}
    except (AttributeError, TypeError, ValueError):
        raise ModelError(
            f"range is {brief(given)}; give each feature's [lowest, highest]"
        ) from None
    for name, (low, high) in limits.items():
        if not -np.inf < low <= high < np.inf:
            raise ModelError(f"the range of {brief(name)} must be two finite numbers, lower first")
    return limits or None


def _observed(emission: Emission, inputs: tuple[str, ...], limits: Any) -> Emission:
    for name in inputs:
        if name in (emission.features or ()) and name not in emission.inputs:
            raise ModelError(
                f"{brief(name)} is emitted, so it cannot drive the step into its own observation; "
                "give its previous value a column of its own"
            )
    return observe(emission, inputs, limits) if inputs or limits else emission


def _checked_emission(emission: object, n: int) -> Emission:
    if not isinstance(emission, Emission):
        raise ModelError("the emission must be a family, such as Categorical(table)")
    require_registered(type(emission))
    if emission.n_states != n:
        raise ModelError(f"start has {n} states but the emission has {emission.n_states}")
    return emission


def _checked_start(start: Floats) -> Floats:
    require(is_probability(start), start, f"start = {NOT_A_PROBABILITY}")
    try:
        return checked_rows(start[None], "start probabilities").ravel()
    except StateError as error:
        raise ModelError(error.fault) from None


def _checked_end(end: ArrayLike | None, n: int) -> Floats | None:
    if end is None:
        return None
    last = float_array(end, "the end probabilities", 1)
    if len(last) != n:
        raise ModelError(f"start has {n} states but end has {len(last)}")
    require(is_probability(last), last, f"end = {NOT_A_PROBABILITY}")
    if not last.any():
        raise ModelError("every end probability is 0, so no sequence could end; leave them out")
    return last


def _checked_alert(alert: object, states: tuple[str, ...], observed: Emission) -> AlertRule | None:
    if alert is None:
        return None
    if not isinstance(alert, AlertRule):
        raise ModelError("alert must be an AlertRule(baseline, false_alarm_every)")
    normal = alert.normal_states(states)
    if alert.groups or alert.ring:
        if not observed.symbolic:
            raise ModelError("an alert's groups and ring are for a model of single symbols")
        declared_shapes(observed.alphabet, alert.groups, alert.ring)
    if bands := alert.calibration and alert.calibration.bands:
        wanted = [(states[state], name) for state in normal for name in observed.column_names]
        is_covered = set(wanted) <= {(band.state, band.feature) for band in bands}
        if observed.symbolic or observed.order or not is_covered:
            raise ModelError(
                "the alert was calibrated for other states or features; calibrate again"
            )
    return alert
