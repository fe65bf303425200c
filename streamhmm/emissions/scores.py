"""Emissions whose log-likelihoods the user works out."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import brief
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import Estimator, Outline
from streamhmm.emissions.file_keys import read_features
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import Domain, VectorEmission
from streamhmm.kernels.calls import Calls
from streamhmm.kernels.rows import take_cells

#: How many standard deviations set the true state's signal apart in `Scores.sample`.
_STAND_IN_SEPARATION = 2.0


class Scores(VectorEmission):
    """An observation is one log-likelihood for each state, from the user's own classifier.

    -inf rules a state out. Scores compare only with each other, so all or none may be missing.
    """

    kind = "scores"
    generative = False
    domain = Domain(-np.inf, 1e100, False, "a log-likelihood: a number up to 1e100, or -inf")

    def __init__(self, n_states: int, *, features: Iterable[str] | None = None) -> None:
        if not isinstance(n_states, int | np.integer) or n_states < 1:
            raise ModelError(f"Scores takes the number of states, not {brief(n_states)}")
        super().__init__(int(n_states), int(n_states), features)

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        for state in states:
            if "emit" in state:
                state["emit"].fail(
                    "with scores, each observation brings its likelihoods; remove it"
                )
        return cls(len(states), features=read_features(top))

    def write(self) -> tuple[Document, list[Any]]:
        return {}, []

    def parameters(self) -> dict[str, Any]:
        return {}

    @property
    def n_parameters(self) -> int:
        return 0

    def encode_leniently(self, values: Any) -> tuple[Encoded, dict[int, str]]:
        encoded, reasons = super().encode_leniently(values)
        missing = np.isnan(encoded)
        if missing.any():
            partial = np.asarray(missing.any(axis=1) & ~missing.all(axis=1))
            reason = "some states have no score; give all or none, with -inf to rule one out"
            reasons |= dict.fromkeys(np.flatnonzero(partial).tolist(), reason)
            reasons = dict(sorted(reasons.items()))
            encoded = np.where(partial[:, None], np.nan, encoded)
        return encoded, reasons

    def _density(self, xs: Floats) -> Floats:
        return np.where(np.isnan(xs), 0.0, xs)

    def bind_logs(self, calls: Calls, row: Floats, out: Floats) -> None:
        calls.add(take_cells, row[0], np.arange(self.width), out)

    def sample(self, path: Integers, rng: Generator) -> NDArray[Any]:
        """The scores of a stand-in classifier, which sees one noisy signal for each state.

        They exercise a pipeline, and say nothing of how good the user's own classifier is.
        """
        signals = rng.standard_normal((len(path), self.n_states))
        signals[np.arange(len(path)), path] += _STAND_IN_SEPARATION
        return self._as_given(_STAND_IN_SEPARATION * (signals - _STAND_IN_SEPARATION / 2))

    def describe(self, state: int) -> str:
        return "your classifier's scores"

    @classmethod
    def encode_without_model(cls, values: Any, width: int) -> tuple[Encoded, dict[int, str]]:
        return cls(width).encode_leniently(values)


class ScoresEstimator(Estimator[Scores]):
    """The user's classifier has nothing here to learn, and it fixes the order of the states."""

    takes_rows = features_name_states = True
    is_unbounded = False

    def template(self, outline: Outline) -> Scores:
        return Scores(outline.width, features=outline.features)

    def pooled(self, template: Scores, encoded: Encoded, rules: Rules) -> Scores:
        return template

    def starts_differ(self, n_states: int) -> bool:
        return False

    def guess_path(
        self, emission: Scores, sample: Encoded, restart: int, rng: Generator
    ) -> Integers:
        return np.asarray(np.nan_to_num(sample).argmax(axis=1))

    def gather(self, emission: Scores, encoded: Encoded, weights: Floats) -> float:
        return 0.0

    def estimate(self, emission: Scores, tally: float, rules: Rules) -> Scores:
        return emission

    def pseudo_counts(self, emission: Scores) -> float:
        return 0.0

    def log_likelihood(self, emission: Scores, tally: float) -> float:
        return 0.0

    def centres(self, emission: Scores) -> Floats:
        return np.arange(emission.n_states, dtype=np.float64)[:, None]

    def reordered(self, emission: Scores, order: Integers) -> Scores:
        if len(order) != emission.width:
            raise ModelError(
                f"there are {len(order)} states, but {emission.width} scores in each observation"
            )
        return emission


Scores.estimator = ScoresEstimator()
