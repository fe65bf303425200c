"""`fit`: training without labels, and choosing the number of states."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.emissions.alphabet import Symbol
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.registry import DEFAULT_FAMILY
from streamhmm.emissions.rules import Smoothing, number, one_of, whole_number
from streamhmm.learning.baum_welch import BaumWelch, EMProgress, EMRun
from streamhmm.learning.corpus import encode_sequences, sequences_for
from streamhmm.learning.guesses import first_guess
from streamhmm.learning.initial import (
    MAX_DENSE_STATES,
    EmissionSpec,
    pooled,
    require_evidence,
    uniform_model,
)
from streamhmm.learning.update import constrained, prior_statistics, rules_for
from streamhmm.model import HMM, Emission
from streamhmm.model.sampling import Seed, generator


class Candidate(NamedTuple):
    """How well one number of states did. For AIC and BIC, less is better."""

    n_states: int
    log_likelihood: float
    n_parameters: int
    aic: float
    bic: float
    converged: bool


class FitResult:
    """What `fit` returns: the trained `model`, and how training went.

    `history` has EM's objective before each update, and `converged` says whether that stopped
    rising. `log_likelihood`, `n_parameters`, `aic` and `bic` compare it with other models.
    """

    def __init__(self, trainer: BaumWelch, run: EMRun, n_parameters: int) -> None:
        self._trainer, self._run = trainer, run
        self.model = run.model
        #: The objective before each update: the log-likelihood, plus the terms of smoothing and
        #: of the prior. It never falls.
        self.history = run.history
        #: True only if the objective stopped rising, and not if the iterations ran out.
        self.converged = run.converged
        #: Counted before training, since a probability that fell to zero was still estimated.
        self.n_parameters = n_parameters
        self._others: list[Candidate] = []

    @cached_property
    def log_likelihood(self) -> float:
        """Of the training data under `model`. Unless EM converged, it takes one more pass."""
        known = self._run.log_likelihood
        return self._trainer.log_likelihood(self.model) if known is None else known

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Less is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @cached_property
    def bic(self) -> float:
        """The Bayesian information criterion, over the steps that are not missing."""
        missing = self.model.emission.missing(self._trainer.corpus.encoded)
        return math.log((~missing).sum()) * self.n_parameters - 2 * self.log_likelihood

    @property
    def candidates(self) -> list[Candidate]:
        """Each number of states that was tried."""
        sizes = self.model.n_states, self.log_likelihood, self.n_parameters
        return sorted([*self._others, Candidate(*sizes, self.aic, self.bic, self.converged)])

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "not converged"
        return f"<FitResult: {self.model!r}, {outcome} after {len(self.history)} iterations>"


def fit(
    sequences: Any,
    initial: HMM | None = None,
    *,
    n_states: int | Iterable[int] | None = None,
    emission: str | None = None,
    iterations: int = 1000,
    tolerance: float = 1e-8,
    smoothing: float | Mapping[str, float] | Smoothing = 0.01,
    restarts: int | None = None,
    seed: Seed = 0,
    criterion: str = "bic",
    end: bool = False,
    symbols: Iterable[Any] | None = None,
    unknown: Symbol | None = None,
    features: Sequence[str] | None = None,
    components: int | None = None,
    covariance: str | None = None,
    variance_floor: float | Sequence[float] | None = None,
    frozen: str | Iterable[str] = (),
    prior: HMM | None = None,
    prior_weight: float = 10.0,
    threads: int | None = None,
    progress: Callable[[EMProgress], None] | None = None,
) -> FitResult:
    """Baum-Welch on one sequence or a list of them.

    It refines `initial`, whose zeros stay zero, or else finds a model of `n_states` with the
    `emission` family (categorical by default) as the best of some `restarts`. Given several
    numbers of states, the `criterion` chooses. It has converged once an iteration gains less than
    `tolerance` for each observation. The result is the same on any number of `threads`.
    docs/training.md describes every option.
    """
    limits = whole_number(iterations, "iterations", 1), number(tolerance, "tolerance", 0)
    one_of(criterion, ("aic", "bic"), "a criterion")
    if initial is None:
        if frozen or prior is not None:
            raise ModelError("frozen parts and a prior need an initial model to refer to")
        sizes = _checked_sizes(n_states)
        restarts = whole_number(10 if restarts is None else restarts, "restarts", 1, 1000)
        spec = EmissionSpec(emission or DEFAULT_FAMILY, symbols, unknown, features, components)
        family, corpus = spec.read(spec.sequences(sequences)[0])
        if unknown is not None and symbols is None:
            family, encoded = estimator_of(family).without_rare(family, corpus.encoded)
            corpus = corpus._replace(encoded=encoded)
    else:
        given = {"symbols": symbols, "unknown": unknown, "features": features, "end": end or None}
        _check_initial(initial, n_states, emission, given | {"components": components})
        if restarts not in (None, 1):
            raise ModelError("every restart from one initial model would be the same; drop either")
        family = initial.emission
        corpus = encode_sequences(sequences_for(sequences, family)[0], family)
        require_evidence(family, corpus.encoded)
    rules = rules_for(family, smoothing, frozen, covariance, variance_floor)
    rules = estimator_of(family).scaled(rules, corpus.encoded)
    trainer = BaumWelch(corpus, rules, *limits, threads, progress)
    if initial is None:
        tried = list(_search(trainer, family, sizes, end, restarts or 1, seed))
        best = min(tried, key=lambda result: getattr(result, criterion)) if tried[1:] else tried[0]
        best._others = [result.candidates[0] for result in tried if result is not best]
        return best
    model = constrained(initial, rules)
    if prior is not None:
        trainer = replace(trainer, prior=prior_statistics(prior, prior_weight, model, rules))
    return FitResult(trainer, trainer.best_of([model]), _free_parameters(model, trainer))


def _checked_sizes(n_states: int | Iterable[int] | None) -> list[int]:
    if n_states is None:
        raise ModelError("give either n_states, to train from nothing, or an initial model")
    listed = n_states if isinstance(n_states, Iterable) else [n_states]
    sizes = sorted({whole_number(n, "the number of states", 1, MAX_DENSE_STATES) for n in listed})
    if not sizes:
        raise ModelError("the range of numbers of states is empty")
    return sizes


def _check_initial(initial: Any, n_states: Any, kind: str | None, given: dict[str, Any]) -> None:
    if not isinstance(initial, HMM):
        raise ModelError("initial must be an HMM, such as load('casino'); or give n_states")
    if n_states is not None and not np.array_equal(n_states, initial.n_states):
        given["the number of states"] = n_states
    if kind not in (None, initial.emission.kind):
        given["the emission family"] = kind
    for name, value in given.items():
        if value is not None:
            raise ModelError(f"the initial model settles {name}; leave out one or the other")


def _search(
    trainer: BaumWelch, template: Emission, sizes: list[int], end: bool, restarts: int, seed: Seed
) -> Iterable[FitResult]:
    corpus, rules = trainer.corpus, trainer.rules
    emission = pooled(template, corpus.encoded, rules)
    if (points := int((~template.missing(corpus.encoded)).sum())) < sizes[-1]:
        raise ModelError(
            f"{sizes[-1]} states need at least as many observations, and there are {points}"
        )
    entropy = int(generator(seed).integers(2**63))
    for n in sizes:
        uniform = uniform_model(emission, n, end)
        alike = not estimator_of(emission).starts_differ(n)
        rngs = (np.random.default_rng([entropy, n, i]) for i in range(1 if alike else restarts))
        run = trainer.best_of(
            [first_guess(uniform, corpus, rules, *each) for each in enumerate(rngs)]
        )
        run.model = _in_order(run.model)
        yield FitResult(trainer, run, _free_parameters(uniform, trainer))


def _in_order(model: HMM) -> HMM:
    """Sorts the states by what they emit, so that fits from any seed name them alike."""
    estimator = estimator_of(model.emission)
    order = np.lexsort(estimator.centres(model.emission).T[::-1])
    emission = estimator.reordered(model.emission, order)
    end = None if model.end is None else model.end[order]
    return HMM(model.start[order], model.transitions[np.ix_(order, order)], emission, end=end)


def _free_parameters(model: HMM, trainer: BaumWelch) -> int:
    """`model.n_parameters`, less those that are frozen or shared."""
    frozen, emission = trainer.rules.frozen, model.emission
    counts = {"start": int(np.count_nonzero(model.start)) - 1, "emission": emission.n_parameters}
    counts["transitions"] = model.n_parameters - sum(counts.values())
    counts["emission"] = estimator_of(emission).free_parameters(emission, trainer.rules)
    return int(sum(count for part, count in counts.items() if part not in frozen))
