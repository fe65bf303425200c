"""Emissions that are normally distributed readings."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.emissions.clustering import default_floor, locate
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import Estimator, Outline, estimator_of
from streamhmm.emissions.feature_rivals import reading_rivals
from streamhmm.emissions.file_keys import check_size, lone_or_list, read_features, read_width
from streamhmm.emissions.free import Free, between, joined
from streamhmm.emissions.free import spreads as free_spreads
from streamhmm.emissions.moments import Moments, bounded, incomplete_rows, measure
from streamhmm.emissions.parameters import by_state, float_array, read_only, require, unchecked_copy
from streamhmm.emissions.registry import built_in_class
from streamhmm.emissions.rivals import Rivals
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import Density, Marginals, VectorEmission, too_large
from streamhmm.kernels.densities import diagonal_gaussian, full_gaussian, pack_by_state, pack_terms
from streamhmm.kernels.estimates import estimate_variances, take_visited
from streamhmm.kernels.tape import checked, computed, contiguous, perform
from streamhmm.kernels.terms import LOG_ROOT_TWO_PI, normal_terms

#: Below this eigenvalue of a correlation matrix, rounding would decide the density.
_LEAST_EIGENVALUE = 1e-14
#: Keeps a covariance invertible when one wild reading dwarfs everything else.
_LEAST_EIGENVALUE_SHARE = 1e-12


class Gaussian(VectorEmission):
    """An observation is a normally distributed reading, or several.

    `means` is (states,) or (states, features).
    Give either `variances` (one in all, one a state, or shaped like the means) for independent
    features, or `covariances`, one matrix a state. `features` names the columns to read.
    """

    kind = "gaussian"
    file_keys = ("order", "inputs")

    def __init__(
        self,
        means: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
        features: Iterable[str] | None = None,
    ) -> None:
        self.means = by_state(means, "the means")
        fault = "a mean is {}; use a number within 1e300 of 0"
        require(np.abs(self.means) <= 1e300, self.means, fault)
        n, width = self.means.shape
        super().__init__(n, width, features)
        if covariances is not None and variances is None:
            matrices = _checked_covariances(covariances, n, width)
            spreads = np.diagonal(matrices, axis1=1, axis2=2).copy()
        elif variances is not None and covariances is None:
            matrices, spreads = None, _checked_variances(variances, n, width)
        else:
            raise ModelError("a Gaussian needs either variances or covariances")
        self.variances: Floats = read_only(spreads)
        #: (states, features, features), or None if the features are independent.
        self.covariances: Floats | None = None if matrices is None else read_only(matrices)

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Any:
        if top.value.get("order", 0) != 0 or "inputs" in top:
            if cls is not Gaussian:
                top.fail(f"a {cls.kind} model has no `order` or `inputs`; remove them")
            return built_in_class("Autoregressive").read(top, states)
        arguments = read_gaussians(top, [state["emit"] for state in states])
        return cls(**arguments, features=read_features(top))

    def write(self) -> tuple[Document, list[Any]]:
        if self.covariances is None:
            spreads = [{"variance": lone_or_list(variances)} for variances in self.variances]
        else:
            spreads = [{"covariance": matrix} for matrix in self.covariances.tolist()]
        pairs = zip(self.means, spreads, strict=True)
        return {}, [{"mean": lone_or_list(means), **spread} for means, spread in pairs]

    def parameters(self) -> dict[str, Any]:
        spread = "variances" if self.covariances is None else "covariances"
        return {"means": self.means, spread: spreads_of(self)}

    @property
    def n_parameters(self) -> int:
        spread = self.width if self.covariances is None else self.width * (self.width + 1) // 2
        return self.n_states * (self.width + spread)

    def sample(self, path: Integers, rng: Generator) -> NDArray[Any]:
        noise: Any = rng.standard_normal((len(path), self.width))
        if self.covariances is not None:
            factors = np.linalg.cholesky(_correlations(self.covariances))
            noise = sum(factors[path, :, j] * noise[:, j, None] for j in range(self.width))
        return self._as_given(self.means[path] + np.sqrt(self.variances)[path] * noise)

    def rivals(self, baseline: int) -> Rivals:
        state = slice(baseline, baseline + 1)
        names = self.spoken_names
        return reading_rivals(np.ones(1), self.means[state], self.variances[state], names)

    def differences(self, rows: Encoded, reference: int, shifts: Any = 0.0) -> Floats:
        """As (a - b)(a + b) for a**2 - b**2. `shifts` move the means, by row and state."""
        offsets = rows - self.means[reference]
        gaps = np.broadcast_to(
            self.means[reference] - self.means - shifts, (len(rows), *self.means.shape)
        )
        logs = np.zeros((len(rows), self.n_states))
        complete = np.flatnonzero(~np.isnan(rows).any(axis=1)), np.ones(self.width, np.bool_)
        for alike, present in (complete, *incomplete_rows(rows)):
            own, apart = offsets[alike][:, None, present], gaps[alike][:, :, present]
            factors, normalisers = self._factors(present)
            b = _whitened(factors[reference, None], own)
            excess = _whitened(factors - factors[reference], own) + _whitened(factors, apart)
            squares = np.ascontiguousarray(excess * (excess + 2 * b)).sum(axis=2)
            logs[alike] = normalisers[reference] - normalisers - squares
        return logs

    def cumulative(self, rows: Encoded, shifts: Any = 0.0) -> tuple[Floats, Floats]:
        from scipy.special import ndtr

        with np.errstate(over="ignore"):
            below = ndtr((rows[:, None] - self.means - shifts) / np.sqrt(self.variances))
        return below, below

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        return weights @ self.means

    def describe(self, state: int) -> str:
        return self._by_feature(describe_readings(self.means[state], self.variances[state]))

    @classmethod
    def untrainable(cls, encoded: Encoded) -> dict[int, str]:
        return too_large(encoded)

    @cached_property
    def _density(self) -> Callable[[Floats], Floats]:
        if self.covariances is not None:
            return Marginals(self._full_density, self.width)
        perform(normal_terms, self.means, self.variances, terms := np.empty((3, *self.means.shape)))
        return Density(diagonal_gaussian, pack_terms(terms, 3), self.n_states)

    def _full_density(self, present: NDArray[np.bool_]) -> Density:
        whitening, normalisers = self.whitening(present)
        rows, columns = np.tril_indices(whitening.shape[1])
        parts = [normalisers[:, None], self.means[:, present], whitening[:, rows, columns]]
        return Density(full_gaussian, pack_by_state(np.hstack(parts)), self.n_states)

    def whitening(self, present: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """For each state, W and c such that the log-density is -c - |W (x - mean)|**2."""
        factors, normalisers = self._factors(present)
        is_diagonal = factors.ndim == 2
        return factors[:, None] * np.eye(factors.shape[1]) if is_diagonal else factors, normalisers

    def _factors(self, present: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """`whitening`, with only the diagonal of W if the features are independent."""
        deviations = np.sqrt(self.variances[:, present])
        factors, logs = math.sqrt(0.5) / deviations, np.log(deviations)
        if self.covariances is not None:
            lower = np.linalg.cholesky(_correlations(self.covariances[:, present][:, :, present]))
            factors = np.linalg.inv(lower) * factors[:, None, :]
            logs += np.log(np.diagonal(lower, axis1=1, axis2=2))
        return factors, (logs + LOG_ROOT_TWO_PI).sum(axis=1)


def _whitened(factors: Floats, offsets: Floats) -> Any:
    """Adds in one order, whatever the number of rows."""
    if factors.ndim == 2:
        return factors * offsets
    columns = (factors[:, :, j] * offsets[:, :, j, None] for j in range(factors.shape[2]))
    return sum(columns, 0.0 * offsets)


def describe_readings(means: Floats, variances: Floats) -> list[str]:
    return [f"{m:.5g} (sd {sd:.2g})" for m, sd in zip(means, np.sqrt(variances), strict=True)]


def _require_positive(variances: Floats) -> None:
    valid = (variances > 0) & (variances <= 1e300)
    require(valid, variances, "a variance is {}; use a number above 0 and up to 1e300")


def _checked_variances(variances: ArrayLike, n: int, width: int) -> Floats:
    spreads = float_array(variances, "the variances", 0, 1, 2)
    if spreads.shape not in ((), (n,), (n, 1), (n, width)):
        raise ModelError(f"the means have shape {(n, width)} but the variances {spreads.shape}")
    spreads = np.broadcast_to(spreads[:, None] if spreads.ndim == 1 else spreads, (n, width)).copy()
    _require_positive(spreads)
    return spreads


def _checked_covariances(covariances: ArrayLike, n: int, width: int) -> Floats:
    matrices = float_array(covariances, "the covariances", 3)
    if matrices.shape != (n, width, width):
        raise ModelError(f"the covariances need shape {(n, width, width)}, not {matrices.shape}")
    _require_positive(np.diagonal(matrices, axis1=1, axis2=2))
    with np.errstate(over="ignore"):
        scaled = _correlations(matrices)
    fault = "the covariance implies a correlation of {}; keep each between -1 and 1"
    require(np.abs(scaled) <= 1 + 1e-9, scaled, fault)
    fault = "the covariance is not symmetric at {}; make row i, column j equal row j, column i"
    require(np.abs(scaled - scaled.swapaxes(1, 2)) <= 1e-6, matrices, fault)
    matrices = (matrices + matrices.swapaxes(1, 2)) / 2
    least: Any = np.linalg.eigvalsh(_correlations(matrices))[:, 0]
    fault = "the covariance is not positive definite; enlarge its diagonal or drop a feature"
    require(least > _LEAST_EIGENVALUE, least, fault)
    return matrices


def _correlations(covariances: Floats) -> Floats:
    """Factorising these, and not the covariances, makes the features' units irrelevant."""
    deviations = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    return np.asarray(covariances / deviations[:, :, None] / deviations[:, None, :])


def read_gaussians(top: Field, parts: list[Field], *other_keys: str) -> dict[str, Any]:
    """The arguments of `Gaussian`. If any has a covariance, the others' variances become one."""
    for part in parts:
        part.table(("mean", "variance", "covariance", *other_keys))
        if ("variance" in part) == ("covariance" in part):
            part.fail("give either `variance` or `covariance`")
    width = read_width(top, parts[0]["mean"])
    full = any("covariance" in part for part in parts)
    check_size(top, len(parts) * width * (width if full else 1))
    means = [part["mean"].vector(width, "feature") for part in parts]
    spreads = [_read_spread(part, width, full) for part in parts]
    return {"means": np.array(means), "covariances" if full else "variances": np.array(spreads)}


def _read_spread(part: Field, width: int, full: bool) -> Any:
    if "covariance" in part:
        rows = part["covariance"].items()
        if len(rows) != width:
            part["covariance"].fail(f"found {len(rows)} rows; give {width}, one for each feature")
        return [row.vector(width, "feature") for row in rows]
    field = part["variance"]
    is_list = isinstance(field.value, list)
    variances = field.vector(width, "feature") if is_list else [field.number()] * width
    return np.diag(variances) if full else variances


def spreads_of(gaussian: Gaussian) -> Floats:
    return gaussian.variances if gaussian.covariances is None else gaussian.covariances


def gaussian_of(means: Floats, spreads: Floats, features: Sequence[str] | None) -> Gaussian:
    variances, covariances = (spreads, None) if spreads.ndim == 2 else (None, spreads)
    return Gaussian(means, variances, covariances=covariances, features=features)


def _floored_matrices(matrices: Floats, floor: Floats) -> Floats:
    """The likeliest covariances with at least the floor's variance in every direction."""
    units = np.outer(np.sqrt(floor), np.sqrt(floor))
    matrices = (matrices + matrices.swapaxes(1, 2)) / 2
    sizes, axes = np.linalg.eigh(matrices / units)
    lacking = np.maximum(np.maximum(1.0, _LEAST_EIGENVALUE_SHARE * sizes[:, -1:]) - sizes, 0.0)
    matrices += (axes * lacking[:, None]) @ axes.swapaxes(1, 2) * units
    diagonal = np.arange(len(floor))
    matrices[:, diagonal, diagonal] = np.maximum(matrices[:, diagonal, diagonal], floor)
    return matrices


def _pooled(sums: Floats, rules: Rules) -> Floats:
    """Each cell's total over the cells that share its spread."""
    if rules.covariance == "spherical":
        return np.asarray(sums.sum(axis=1, keepdims=True).repeat(sums.shape[1], axis=1))
    return rules.over_states(sums) if rules.covariance == "tied" else sums


class GaussianEstimator(Estimator[Gaussian]):
    options: tuple[str, ...] = ("covariance", "variance_floor", "order", "inputs")
    freezable = ("means", "variances")

    def template(self, outline: Outline) -> Any:
        if outline.order or outline.inputs:
            return estimator_of(built_in_class("Autoregressive")).template(outline)
        return Gaussian(np.ones((1, outline.width)), 1.0, features=outline.features)

    def pooled(self, template: Gaussian, encoded: Encoded, rules: Rules) -> Gaussian:
        medians, spreads, _ = locate(encoded)
        assert rules.variance_floor is not None
        variances = np.maximum(spreads**2, rules.variance_floor)
        one = gaussian_of(medians[None], variances[None], template.features)
        return self.constrained(one, rules)

    def scaled(self, rules: Rules, encoded: Encoded, emission: Any = None) -> Rules:
        given = rules.variance_floor is not None
        return rules if given else rules._replace(variance_floor=default_floor(encoded))

    def passes(self, emission: Gaussian, encoded: Encoded) -> int:
        """One at least, since moments keep their precision only about nearby means."""
        return super().passes(emission, encoded) or 1

    def free_parameters(self, emission: Gaussian, rules: Rules) -> int:
        n, means = emission.n_states, emission.means.size
        spreads = emission.n_parameters - means
        spreads = {"spherical": n, "tied": spreads // n}.get(rules.covariance or "", spreads)
        return means * ("means" not in rules.frozen) + spreads * ("variances" not in rules.frozen)

    def free(self, emission: Gaussian, rules: Rules) -> Free:
        now = {"means": emission.means, "spreads": spreads_of(emission)}
        pieces = {} if "means" in rules.frozen else {"means": between(emission.means)}
        if "variances" not in rules.frozen:
            pieces["spreads"] = free_spreads(now["spreads"], rules.covariance)
        return joined(pieces, lambda own: gaussian_of(**now | own, features=emission.features))

    def gather(self, emission: Gaussian, encoded: Encoded, weights: Floats) -> Moments:
        return bounded(measure(emission.means, emission.covariances, encoded, weights))

    def arrays_in(self, emission: Gaussian, tally: Moments) -> Sequence[Floats]:
        return tally.arrays()

    def numbers_in(self, emission: Gaussian) -> Sequence[Floats] | None:
        return (emission.means, emission.variances) if emission.covariances is None else None

    def with_numbers(self, emission: Gaussian, arrays: Iterator[Floats]) -> Gaussian:
        means, variances = read_only(next(arrays)), read_only(next(arrays))
        return unchecked_copy(emission, means=means, variances=variances)

    def estimate(self, emission: Gaussian, tally: Moments, rules: Rules) -> Gaussian:
        means, spreads, least = emission.means, spreads_of(emission), rules.least_count
        scatter, weights, fits = tally.scatter, contiguous(tally.weights), True
        if "means" not in rules.frozen:
            found, means = read_only(contiguous(tally.means)), np.empty(means.shape)
            perform(take_visited, found, emission.means, weights, least, means)
        if "variances" not in rules.frozen:
            floor = rules.variance_floor
            assert floor is not None
            if "means" in rules.frozen or rules.covariance in ("tied", "spherical"):
                scatter = computed(tally.scatter_about, means)
                scatter, weights = (computed(_pooled, each, rules) for each in (scatter, weights))
                floor = (
                    np.full_like(floor, floor.max()) if rules.covariance == "spherical" else floor
                )
            if spreads.ndim == 3:
                weights = weights[:, :, None]
                spreads = np.divide(scatter, weights, out=spreads.copy(), where=weights > least)
                spreads = _floored_matrices(spreads, floor)
            else:
                given, spreads = (
                    (read_only(contiguous(scatter)), spreads, weights),
                    np.empty(means.shape),
                )
                fits = checked(estimate_variances, *given, least, floor, spreads)
        if spreads.ndim == 2 and fits:
            return self.with_numbers(emission, iter((means, spreads)))
        return gaussian_of(means, spreads, emission.features)

    def pseudo_counts(self, emission: Gaussian) -> Moments:
        ones = np.ones_like(emission.means)
        return Moments(ones[:, 0], ones, emission.means, spreads_of(emission))

    def log_likelihood(self, emission: Gaussian, tally: Moments) -> float:
        scatter, matrices = tally.scatter_about(emission.means), emission.covariances
        if matrices is None:
            costs = tally.weights * np.log(emission.variances) + scatter / emission.variances
        else:
            distances = np.trace(np.linalg.solve(matrices, scatter), axis1=1, axis2=2)
            costs = tally.weights[:, 0] * np.linalg.slogdet(matrices)[1] + distances
        return -0.5 * float(costs.sum())

    def centres(self, emission: Gaussian) -> Floats:
        return np.hstack([emission.means, emission.variances])

    def constrained(self, emission: Gaussian, rules: Rules) -> Gaussian:
        if "variances" in rules.frozen:
            return emission
        if rules.covariance is None and emission.covariances is None:
            is_above = (
                rules.variance_floor is not None and emission.variances >= rules.variance_floor
            )
            if np.count_nonzero(is_above) == emission.variances.size:
                return emission
        shaped = emission
        if rules.covariance in ("diagonal", "spherical"):
            shaped = gaussian_of(emission.means, emission.variances, emission.features)
        elif rules.covariance and emission.covariances is None:
            matrices = emission.variances[:, :, None] * np.eye(emission.width)
            shaped = gaussian_of(emission.means, matrices, emission.features)
        allowed = self.estimate(shaped, self.pseudo_counts(shaped), rules._replace(least_count=0.0))
        return emission if np.array_equal(spreads_of(allowed), spreads_of(emission)) else allowed


GAUSSIAN = Gaussian.estimator = GaussianEstimator()
