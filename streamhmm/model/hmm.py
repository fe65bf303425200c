"""The hidden Markov model."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, suggestion
from streamhmm.emissions.distributions import NOT_A_PROBABILITY, checked_rows, is_probability
from streamhmm.emissions.emission import Emission
from streamhmm.emissions.hmmlearn_import import emission_of
from streamhmm.emissions.parameters import (
    Immutable,
    StateError,
    distinct_names,
    float_array,
    read_only,
    require,
)
from streamhmm.emissions.registry import require_registered
from streamhmm.model.alert_rule import AlertRule
from streamhmm.model.edges import MAX_STATES, checked_edges
from streamhmm.model.files.hmm_format import hmm_arguments, hmm_document
from streamhmm.model.files.text import decode_document, write_document
from streamhmm.model.fingerprint import fingerprint_of
from streamhmm.model.inference import Inference
from streamhmm.model.sampling import Sampler, Seed, Walker
from streamhmm.model.timing import Timing


class HMM(Immutable):
    """An immutable hidden Markov model.

    `start` has the probability of beginning in each state, and `emission` says what each state
    emits: a `Categorical`, a `Gaussian` or another family. `alert` is an `AlertRule`.
    `transitions` is a matrix whose row i leads on from state i: dense, SciPy sparse, or `Edges`.
    With `end`, each row and its state's end probability sum to 1 together. States are named
    "0", "1"... by default. A distribution within 0.001 of summing to 1 is rescaled.

    The methods take a whole sequence `xs` of T observations, as a list, array or column, with None
    or NaN for a missing one. N is the number of states, and logarithms are natural. For a sequence
    that is still arriving, use a `Decoder`.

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
        every: Any = None,
        hold: Any = None,
        combine: str | None = None,
    ) -> None:
        first = float_array(start, "the start probabilities", 1)
        n = self.n_states = len(first)
        if n > MAX_STATES:
            raise ModelError(f"the model has {n:,} states; the limit is {MAX_STATES:,}")
        self.states = distinct_names(range(n) if states is None else states, n, "states")
        self.emission = _checked_emission(emission, n)
        try:
            self.start: Floats = read_only(_checked_start(first))
            self.edges, self.end = checked_edges(transitions, _checked_end(end, n), n)
        except StateError as error:
            raise error.named(self.states) from None
        self.alert = _checked_alert(alert, self.states)
        self.timing = Timing.checked(every, hold, combine)
        #: Reads, presents and weighs all that the model takes in at a step.
        self.observed = self.emission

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
        return int(np.count_nonzero(self.start) - 1 + leaving + self.emission.n_parameters)

    def replace(self, **changes: Any) -> "HMM":
        """A model with the given arguments of the constructor changed."""
        names = ("start", "emission", "states", "end", "alert")
        kept: dict[str, Any] = {name: getattr(self, name) for name in names}
        kept["transitions"] = self.edges
        return HMM(**(kept | self.timing._asdict() | changes))

    @cached_property
    def inference(self) -> Inference:
        """The model laid out for the kernels. It is no part of the public API."""
        return Inference(self.start, self.edges, self.end, self.observed)

    def score(self, xs: Any) -> float:
        """log P(xs); -inf if the model cannot produce them."""
        return self.inference.score(xs)

    def forward(self, xs: Any) -> Floats:
        """(T, N) log P(xs[:t + 1], state at t)."""
        return self.inference.forward(xs)

    def backward(self, xs: Any) -> Floats:
        """(T, N) log P(xs[t + 1:] and the end | state at t)."""
        return self.inference.backward(xs)

    def filter(self, xs: Any) -> Floats:
        """(T, N) P(state at t | xs[:t + 1])."""
        return self.inference.filter(xs)

    def smooth(self, xs: Any) -> Floats:
        """(T, N) P(state at t | xs)."""
        return self.inference.smooth(xs)

    def viterbi(self, xs: Any) -> tuple[NDArray[Any], float]:
        """The state indices of the best path, and log P(xs, that path)."""
        return self.inference.viterbi(xs)

    def sample(
        self, length: int, seed: Seed = None, *, ends: bool = True
    ) -> tuple[NDArray[Any], Integers]:
        """Observations and their state indices.

        A model with end probabilities stops when it ends, which may be before `length`.
        With `ends=False` it goes on for as long as a transition is open.
        """
        walker = self.walker if ends else Walker(self.start, self.edges, self.end, ends=False)
        return Sampler(walker, self.emission, seed).draw(length)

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
        emission, alert = self.emission, self.alert
        return fingerprint_of(
            {
                "states": self.states,
                "start": self.start,
                "sources": self.edges.sources,
                "targets": self.edges.targets,
                "transitions": self.edges.probabilities,
                "end": self.end,
                "alert": alert and (alert.baseline, alert.false_alarm_every),
                **self.timing.written(),
                "family": emission.kind,
                "features": emission.features,
                **{f"emission.{name}": value for name, value in emission.parameters().items()},
            }
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return HMM.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<HMM with {self.emission.kind} emissions and states {brief(self.states)}>"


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


def _checked_alert(alert: object, states: tuple[str, ...]) -> AlertRule | None:
    if alert is None:
        return None
    if not isinstance(alert, AlertRule):
        raise ModelError("alert must be an AlertRule(baseline, false_alarm_every)")
    if alert.baseline not in states:
        remedy = suggestion(alert.baseline, states)
        raise ModelError(f"the alert's baseline {brief(alert.baseline)} is not a state; {remedy}")
    return alert
