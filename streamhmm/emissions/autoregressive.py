"""Gaussian readings whose mean depends on the readings before them, and on inputs.

The *regressors* of an observation are its inputs, and then the emitted features of each earlier
observation, the latest first.
"""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.emissions.clustering import standardised
from streamhmm.emissions.columns import (
    INPUTS,
    ColumnEmission,
    bind_columns,
    checked_inputs,
    input_names,
    side_by_side,
)
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import MOST_PASSES, Estimator, Outline
from streamhmm.emissions.feature_rivals import reading_rivals
from streamhmm.emissions.file_keys import check_size, read_features
from streamhmm.emissions.free import Free, between, joined
from streamhmm.emissions.gaussian import GAUSSIAN, Gaussian, read_gaussians
from streamhmm.emissions.moments import Moments, bounded
from streamhmm.emissions.parameters import distinct_names, read_only, unchecked_copy
from streamhmm.emissions.regression import (
    best_slopes,
    joint_covariances,
    joint_means,
    joint_moments,
    unexplained,
)
from streamhmm.emissions.rivals import JoinedRivals, Rivals, Source
from streamhmm.emissions.rules import Rules, Smoothing, whole_number
from streamhmm.emissions.slopes import LARGEST_SLOPE, by_input, checked_slopes, read_lags
from streamhmm.emissions.vectors import READINGS, Density, Marginals, too_large
from streamhmm.kernels.calls import Calls, Run
from streamhmm.kernels.densities import pack_by_state, pack_terms
from streamhmm.kernels.estimates import is_within
from streamhmm.kernels.regression import linear_gaussian, run_recursion, subtract_regressors
from streamhmm.kernels.tape import cannot_replay, checked, contiguous, perform
from streamhmm.kernels.terms import regression_terms

MAX_ORDER = 256
_MOST_REGRESSORS = 1024


class Autoregressive(ColumnEmission):
    """A reading is normal about `means + ar @ earlier readings + coefficients @ inputs`.

    For one feature, `ar` is (states, order) and `coefficients` (states, inputs). For D features,
    `coefficients` is (states, inputs, D), and `ar` is (states, order, D) where each feature follows
    its own past, or (states, order, D, D) with a row for each feature that is predicted.
    The rest is as for `Gaussian`, whose family this is in a model file.
    """

    kind = "gaussian"
    file_format = 2
    file_keys = Gaussian.file_keys

    def __init__(
        self,
        means: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
        ar: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        inputs: Iterable[str] | None = None,
        features: Iterable[str] | None = None,
    ) -> None:
        #: The distribution of a reading less what the regressors add.
        self.noise = noise = Gaussian(means, variances, covariances=covariances, features=features)
        self.means, self.variances = noise.means, noise.variances
        self.covariances = noise.covariances
        self.n_states, emitted = n, _ = noise.means.shape
        self.inputs = input_names(inputs)
        self.width = emitted + len(self.inputs)
        names = noise.column_names + self.inputs
        self.features = (
            distinct_names(names, self.width, "features") if self.inputs else noise.features
        )
        self.column_kinds = (READINGS,) * emitted + (INPUTS,) * len(self.inputs)
        lags = checked_slopes(ar, "ar", n, emitted, matrices=True)
        factors = checked_slopes(coefficients, "coefficients", n, emitted)
        self.order = lags.shape[1]
        if factors.shape[1] != len(self.inputs):
            raise ModelError("give one of the coefficients for each of the inputs")
        if self.order > MAX_ORDER or not (self.order or self.inputs):
            raise ModelError(f"give `ar` for an order of up to {MAX_ORDER}, or inputs, or both")
        lags = lags.swapaxes(1, 2).reshape(n, emitted, -1)
        #: (states, emitted, regressors).
        self.slopes = read_only(np.concatenate([factors.swapaxes(1, 2), lags], axis=2).copy())
        earlier = np.arange(1, self.order + 1)[:, None] * self.width + np.arange(emitted)
        self._columns = np.append(np.arange(self.width), earlier)

    @property
    def ar(self) -> Floats:
        """(states, order, emitted, emitted)."""
        shape = self.n_states, self.emitted, self.order, self.emitted
        return self.slopes[:, :, len(self.inputs) :].reshape(shape).swapaxes(1, 2)

    @property
    def coefficients(self) -> Floats:
        """(states, inputs, emitted)."""
        return self.slopes[:, :, : len(self.inputs)].swapaxes(1, 2)

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        order = whole_number(top.value.get("order", 0), "order", 0, MAX_ORDER)
        inputs = input_names(read_features(top, "inputs"))
        emits = [state["emit"] for state in states]
        keys = ["ar"] * bool(order) + ["coefficients"] * bool(inputs)
        arguments = read_gaussians(top, emits, *keys)
        width = arguments["means"].shape[1]
        check_size(top, len(emits) * width * (order * width + len(inputs)))
        if order:
            arguments["ar"] = [read_lags(emit["ar"], order, width) for emit in emits]
        if inputs:
            fields = [by_input(emit["coefficients"], inputs) for emit in emits]
            arguments["coefficients"] = [
                [f.vector(width, "feature") for f in row] for row in fields
            ]
        return cls(**arguments, inputs=inputs, features=read_features(top))

    def write(self) -> tuple[Document, list[Any]]:
        top: Document = {"features": list(self.column_names[: self.emitted])} if self.inputs else {}
        emits = self.noise.write()[1]
        slopes = {"ar": self.ar} if self.order else {}
        slopes |= {"coefficients": self.coefficients} if self.inputs else {}
        for key, array in slopes.items():
            for emit, own in zip(emits, array, strict=True):
                emit[key] = (own.ravel() if self.emitted == 1 else own).tolist()
        top |= {"order": self.order} if self.order else {}
        return top | ({"inputs": list(self.inputs)} if self.inputs else {}), emits

    def parameters(self) -> dict[str, Any]:
        lags = {"ar": self.ar} if self.order else {}
        inputs = {"coefficients": self.coefficients, "inputs": self.inputs} if self.inputs else {}
        return self.noise.parameters() | lags | inputs

    @property
    def n_parameters(self) -> int:
        return self.noise.n_parameters + self.slopes.size

    def with_regressors(self, rows: Floats) -> Floats:
        """Each row's emitted features, and then its regressors."""
        self.require_rows(rows)
        return rows if len(self._columns) == rows.shape[1] else rows.take(self._columns, axis=1)

    def residuals(self, rows: Floats, state: int) -> Floats:
        """The readings less what one state makes of their regressors."""
        return self._centred(operator.call, self.with_regressors(rows), state, 0 * self.means)

    def _centred(self, run: Run, values: Floats, state: int, centres: Floats) -> Floats:
        out, slopes = np.empty((len(values), self.emitted)), self.slopes[state].copy()
        run(subtract_regressors, slopes, centres[state].copy(), np.ascontiguousarray(values), out)
        return out

    def log_likelihoods(self, encoded: Encoded) -> Floats:
        return self._density(self.with_regressors(encoded))

    def bind_logs(self, calls: Calls, row: Floats, out: Floats) -> None:
        self._density.bind(calls, bind_columns(calls, row, self._columns), out)

    def differences(self, rows: Encoded, reference: int) -> Floats:
        regressors = self.with_regressors(rows)[:, self.emitted :]
        shifts = np.nan_to_num(_applied(self.slopes - self.slopes[reference], regressors))
        return self.noise.differences(self.residuals(rows, reference), reference, shifts)

    def cumulative(self, rows: Encoded) -> tuple[Floats, Floats]:
        own, regressors = np.hsplit(self.with_regressors(rows), [self.emitted])
        return self.noise.cumulative(own, _applied(self.slopes, regressors))

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        regressors = self.with_regressors(row)[0, self.emitted :]
        return np.asarray(weights @ (self.means + self.slopes @ regressors))

    def sample_given(
        self, path: Integers, rng: Generator, given: Floats | None = None, past: Any = None
    ) -> NDArray[Any]:
        """Earlier readings that are not known are taken to be at the first state's level."""
        given = checked_inputs(given, len(path), self.inputs)
        path = np.arange(self.n_states).take(path)  # Checks bounds, which the kernel does not.
        values = np.full((self.order + len(path), self.emitted), np.nan)
        if past is not None and (kept := min(len(past), self.order)):
            values[self.order - kept : self.order] = past[-kept:, : self.emitted]
        if len(path):
            values = np.where(np.isnan(values), self.levels[path[0]], values)
        values[self.order :] = self.noise.sample(path, rng).reshape(len(path), self.emitted)
        run_recursion(self.slopes.copy(), path, np.ascontiguousarray(np.nan_to_num(given)), values)
        return side_by_side([values[self.order :], given])

    @cached_property
    def levels(self) -> Floats:
        """Where each state's readings settle with inputs of 0; or its intercept, if they do not."""
        sums = self.ar.sum(axis=1)
        settles = np.abs(np.linalg.eigvals(sums)).max(axis=1) < 0.999
        leaks = np.eye(self.emitted) - sums * settles[:, None, None]
        return read_only(np.linalg.solve(leaks, self.means[:, :, None])[:, :, 0])

    def rivals(self, baseline: int) -> Rivals:
        names = [f"the unpredicted part of {name}" for name in self.spoken_names[: self.emitted]]
        state = slice(baseline, baseline + 1)
        own = reading_rivals(np.ones(1), 0 * self.means[state], self.variances[state], names)
        centred = partial(self._centred, state=baseline, centres=self.means)
        source = Source(
            own,
            lambda rows: centred(operator.call, self.with_regressors(rows)),
            lambda calls, row: centred(calls.add, bind_columns(calls, row, self._columns)),
        )
        return JoinedRivals([source])

    def describe(self, state: int) -> str:
        if self.emitted > 1:
            terms = [f"{self.order} earlier"] * bool(self.order) + list(self.inputs)
            return f"{self.noise.describe(state)}, plus terms in {', '.join(terms)}"
        names = [*self.inputs, *(f"lag {lag + 1}" for lag in range(self.order))]
        terms = [f"{b:+.3g} x {name}" for b, name in zip(self.slopes[state, 0], names, strict=True)]
        return " ".join([self.noise.describe(state), *terms])

    @classmethod
    def untrainable(cls, encoded: Encoded) -> dict[int, str]:
        return too_large(encoded)

    @cached_property
    def _density(self) -> Density | Marginals:
        if self.emitted > 1:
            return Marginals(self._marginal, len(self._columns))
        terms = np.empty((len(self._columns) + 2, self.n_states, 1))
        perform(regression_terms, self.means, self.variances, self.slopes, terms)
        return Density(linear_gaussian, pack_terms(terms, len(terms)), self.n_states)

    def _marginal(self, present: NDArray[np.bool_]) -> Density:
        own, n = present[: self.emitted], self.n_states
        if not own.any() or not present[self.emitted :].all():
            return Density(linear_gaussian, pack_by_state(np.zeros((n, 1))), n)
        whitening, normalisers = self.noise.whitening(own)
        terms = np.concatenate([self.slopes, self.means[:, :, None]], axis=2)[:, own]
        rows = np.concatenate([whitening, -whitening @ terms], axis=2).reshape(n, -1)
        return Density(linear_gaussian, pack_by_state(np.hstack([normalisers[:, None], rows])), n)


def _applied(slopes: Floats, regressors: Floats) -> Floats:
    """(T, states, emitted), added in one order whatever T is."""
    terms = (slopes[:, :, at] * column[:, None, None] for at, column in enumerate(regressors.T))
    return np.asarray(sum(terms))


class AutoregressiveEstimator(Estimator[Autoregressive]):
    """The tally is the joint moments of the emitted features and their regressors."""

    options = GAUSSIAN.options
    freezable = GAUSSIAN.freezable

    def template(self, outline: Outline) -> Autoregressive:
        width, order = outline.width, whole_number(outline.order, "order", 0, MAX_ORDER)
        if (regressors := order * width + len(outline.inputs)) > _MOST_REGRESSORS:
            raise ModelError(
                f"order and inputs make {regressors:,} regressors, "
                f"and training takes up to {_MOST_REGRESSORS:,}"
            )
        return Autoregressive(
            np.ones((1, width)),
            1.0,
            ar=np.zeros((1, order, width)) if order else None,
            coefficients=np.zeros((1, len(outline.inputs), width)) if outline.inputs else None,
            inputs=outline.inputs,
            features=outline.features,
        )

    def scaled(self, rules: Rules, encoded: Encoded, emission: Any = None) -> Rules:
        return GAUSSIAN.scaled(rules, encoded[:, : emission.emitted])

    def pooled(self, template: Autoregressive, encoded: Encoded, rules: Rules) -> Autoregressive:
        if template.missing(encoded[~_lacks_regressors(template, encoded)]).all():
            raise ModelError(
                "there is nothing to train on: no observation has its inputs "
                f"and the {template.order} before it"
            )
        noise = GAUSSIAN.pooled(
            template.noise, encoded[:, : template.emitted], _own(template, rules)
        )
        return _regression(template, noise, template.slopes)

    def gather(self, emission: Autoregressive, encoded: Encoded, weights: Floats) -> Moments:
        values = emission.with_regressors(encoded)
        return bounded(joint_moments(emission.noise, emission.slopes, values, weights))

    def arrays_in(self, emission: Autoregressive, tally: Moments) -> Sequence[Floats]:
        return tally.arrays()

    def numbers_in(self, emission: Autoregressive) -> Sequence[Floats] | None:
        noise = GAUSSIAN.numbers_in(emission.noise)
        return None if noise is None or emission.emitted > 1 else (*noise, emission.slopes)

    def with_numbers(self, emission: Autoregressive, arrays: Iterator[Floats]) -> Autoregressive:
        return _with_noise(emission, GAUSSIAN.with_numbers(emission.noise, arrays), next(arrays))

    def estimate(self, emission: Autoregressive, tally: Moments, rules: Rules) -> Autoregressive:
        slopes = emission.slopes
        if "means" not in rules.frozen:
            slopes = best_slopes(slopes, tally, rules.least_count)
        left = unexplained(emission.noise, slopes, tally)
        noise = GAUSSIAN.estimate(emission.noise, left, _own(emission, rules))
        return _regression(emission, noise, slopes)

    def pseudo_counts(self, emission: Autoregressive) -> Moments:
        """Of readings about each state's level, with inputs about 0."""
        noise, slopes, inputs = emission.noise, emission.slopes, ((0, 0), (len(emission.inputs), 0))
        means = joint_means(noise, slopes, np.pad(np.tile(emission.levels, emission.order), inputs))
        spreads = np.pad(np.tile(noise.variances, emission.order), inputs, constant_values=1.0)
        ones = np.ones_like(means)
        return Moments(ones[:, 0], ones, means, joint_covariances(noise, slopes, spreads))

    def log_likelihood(self, emission: Autoregressive, tally: Moments) -> float:
        left = unexplained(emission.noise, emission.slopes, tally)
        return GAUSSIAN.log_likelihood(emission.noise, left)

    def centres(self, emission: Autoregressive) -> Floats:
        return GAUSSIAN.centres(emission.noise)

    def constrained(self, emission: Autoregressive, rules: Rules) -> Autoregressive:
        noise = GAUSSIAN.constrained(emission.noise, _own(emission, rules))
        return (
            emission if noise is emission.noise else _regression(emission, noise, emission.slopes)
        )

    def free_parameters(self, emission: Autoregressive, rules: Rules) -> int:
        slopes = emission.slopes.size * ("means" not in rules.frozen)
        return GAUSSIAN.free_parameters(emission.noise, rules) + slopes

    def free(self, emission: Autoregressive, rules: Rules) -> Free:
        pieces = {"noise": GAUSSIAN.free(emission.noise, rules)}
        pieces |= {} if "means" in rules.frozen else {"slopes": between(emission.slopes)}
        return joined(
            pieces,
            lambda own: _regression(emission, own["noise"], own.get("slopes", emission.slopes)),
        )

    def passes(self, emission: Autoregressive, encoded: Encoded) -> int:
        return MOST_PASSES

    def guess_path(
        self, emission: Autoregressive, sample: Encoded, restart: int, rng: Generator
    ) -> Integers:
        """States may differ in their level, or only in what one regression leaves unexplained."""
        values = sample[:, : emission.emitted]
        if restart % 2:
            one = self.reordered(emission, np.zeros(1, np.int64))
            tally = self.count(one, sample, np.zeros(len(sample), np.int64))
            fitted = self.estimate(one, tally, Rules(Smoothing.of(0), frozenset({"variances"})))
            values = fitted.residuals(sample, 0)
        return GAUSSIAN.guess_path(emission.noise, values, restart // 2, rng)

    def points(self, emission: Autoregressive, sample: Encoded) -> Floats:
        return standardised(sample[:, : emission.emitted])


def _own(emission: Autoregressive, rules: Rules) -> Rules:
    """Without any floors for the inputs."""
    floor = rules.variance_floor
    if floor is None or len(floor) == emission.emitted:
        return rules
    return rules._replace(variance_floor=floor[: emission.emitted])


def _lacks_regressors(emission: Autoregressive, rows: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.isnan(emission.with_regressors(rows)[:, emission.emitted :]).any(axis=1))


def _regression(like: Autoregressive, noise: Gaussian, slopes: Floats) -> Autoregressive:
    twin = _with_noise(like, noise, slopes)
    if checked(is_within, twin.slopes, LARGEST_SLOPE):
        return twin
    cannot_replay()
    return twin.replace()


def _with_noise(like: Autoregressive, noise: Gaussian, slopes: Floats) -> Autoregressive:
    spreads = {"variances": noise.variances, "covariances": noise.covariances}
    slopes = read_only(contiguous(slopes))
    return unchecked_copy(like, noise=noise, means=noise.means, slopes=slopes, **spreads)


Autoregressive.estimator = AutoregressiveEstimator()
