"""Scoring and whole fits of the other families, beside dynamax, statsmodels and pomegranate.

Every fit starts from the same rough model, stops by the same rule, and must end at the same
likelihood. dynamax lacks most of these families, so its filter is given their densities. It climbs
by an EM loop compiled whole where the update has a formula, and otherwise by L-BFGS. Compiling is
not timed, though its own `fit_em` compiles at every call. statsmodels and pomegranate, which are
slower, run on the short series alone, and pomegranate only scores.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from dynamax.hidden_markov_model import BernoulliHMM, hmm_filter, hmm_smoother
from jax.flatten_util import ravel_pytree
from pomegranate.hmm import DenseHMM
from scipy.optimize import minimize
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from benchmarks.family_cases import CASES, POSITIVE, Case, Parameters
from benchmarks.harness import Row, best_seconds
from benchmarks.models import rng
from streamhmm import HMM, fit

jax.config.update("jax_enable_x64", True)

_LONG, _SHORT = 100_000, 2_000
_TOLERANCE = 1e-8
#: A call that takes more seconds than this is timed once. So each is compiled beforehand.
_SLOW = 0.5
#: Each peer's call, which gives a log-likelihood, and how far from ours that may be.
Peers = dict[str, tuple[Callable[[], Any], float]]


def _matrices(case: Case, logits: Any, slopes: Any, xs: Any) -> Any:
    return jax.nn.softmax(logits + slopes * xs[1:, -1, None, None] if case.driven else logits)


def _filtered(case: Case, parameters: Parameters, logits: Any, slopes: Any, xs: Any) -> Any:
    start, matrices = jnp.full(len(logits), 1 / len(logits)), _matrices(case, logits, slopes, xs)
    return hmm_filter(start, matrices, case.density(xs, **parameters)).marginal_loglik


def _by_gradient(case: Case, rough: Parameters, logits: Any, xs: Any) -> Callable[[], float]:
    def mapped(parameters: Parameters, positive: Any, share: Any) -> Parameters:
        forms = dict.fromkeys(POSITIVE, positive) | {"p": share}
        return {key: forms.get(key, jnp.asarray)(values) for key, values in parameters.items()}

    first, parts = ravel_pytree(
        (mapped(rough, jnp.log, jax.scipy.special.logit), logits, 0 * logits)
    )

    @jax.jit
    @jax.value_and_grad
    def cost(vector: Any, xs: Any) -> Any:
        free, *chain = parts(vector)
        return -_filtered(case, mapped(free, jnp.exp, jax.nn.sigmoid), *chain, xs) / len(xs)

    cost(first, xs)

    def climb() -> float:
        def both(vector: Any) -> tuple[Any, ...]:
            return tuple(map(np.asarray, cost(jnp.asarray(vector), xs)))

        found = minimize(both, first, jac=True, method="L-BFGS-B", options={"ftol": _TOLERANCE})
        return -found.fun * len(xs)

    return climb


def _by_em(case: Case, rough: Parameters, logits: Any, xs: Any) -> Callable[[], float]:
    start = jnp.full(len(logits), 1 / len(logits))

    @jax.jit
    def climb(xs: Any) -> Any:
        def one_pass(state: Any) -> Any:
            parameters, matrix, score, _ = state
            found = hmm_smoother(start, matrix, case.density(xs, **parameters))
            weights, moves = found.smoothed_probs, found.trans_probs
            parameters = case.estimate(xs, weights / weights.sum(axis=0))
            return parameters, moves / moves.sum(1, keepdims=True), found.marginal_loglik, score

        first = rough, jax.nn.softmax(logits), -1e30, -1e300
        return jax.lax.while_loop(lambda s: s[2] - s[3] >= _TOLERANCE * len(xs), one_pass, first)[2]

    climb(xs).block_until_ready()
    return lambda: float(climb(xs))


def _by_fit_em(first: HMM, xs: Any) -> Callable[[], float]:
    """As its users call it, compiling and all. It has no rule to stop by, so it is told when."""
    passes = len(fit(np.asarray(xs), first, smoothing=0, frozen="start", iterations=100).history)
    twin = BernoulliHMM(first.n_states, 1)
    parameters, properties = twin.initialize(
        initial_probs=jnp.asarray(first.start),
        transition_matrix=jnp.asarray(first.transitions),
        emission_probs=jnp.asarray(first.emission.parameters()["p"]),
    )
    properties.initial.probs.trainable = False

    def climb() -> float:
        fitted, _ = twin.fit_em(parameters, properties, xs, num_iters=passes, verbose=False)
        return float(twin.marginal_log_prob(fitted, xs))

    climb()
    return climb


def _in_statsmodels(case: Case, xs: Any) -> Any:
    if case.driven:
        inputs = np.column_stack([np.ones(len(xs)), xs[:, 1]])
        twin = MarkovRegression(xs[:, 0], 2, exog_tvtp=inputs, switching_variance=True)
        twin.initialize_known([0.5, 0.5])
        return twin
    return MarkovRegression(xs[1:, 0], 2, exog=xs[:-1], switching_variance=True)


def _statsmodels_vector(model: HMM, parameters: Parameters) -> Any:
    """It has the odds of going to the first state against the second."""
    if driven := model.input_transitions:
        terms = driven.logits, driven.coefficients["u"]
        chain = np.concatenate([each[:, 0] - each[:, 1] for each in terms])
    else:
        chain = model.transitions[:, 0]
    keys = (key for key in ("mean", "ar", "variance") if key in parameters)
    return np.concatenate([chain, *(parameters[key] for key in keys)])


def _in_pomegranate(case: Case, model: HMM, xs: Any) -> Callable[[], float]:
    states = [{k: v[i] for k, v in case.truth.items()} for i in range(model.n_states)]
    twin = DenseHMM([case.in_pomegranate(**state) for state in states], check_data=False).double()
    twin.edges, twin.starts = torch.tensor(model.transitions).log(), torch.tensor(model.start).log()
    twin.ends, batch = torch.zeros_like(twin.starts), torch.tensor(xs[None])
    return lambda: float(twin.log_probability(batch))


def _race(
    group: str, work: str, ours: Callable[[], float], peers: Peers, scale: float, unit: str
) -> Row:
    """Beside the fastest peer that gets our answer; failing that, one that stops short of it."""
    answer, times, short = ours(), {}, {}
    for name, (call, slack) in peers.items():
        with warnings.catch_warnings(action="ignore"):
            try:
                began, found = time.perf_counter(), float(call())
            except (RuntimeError, np.linalg.LinAlgError):  # statsmodels now and then diverges.
                continue
            seconds = time.perf_counter() - began
            assert found < answer + slack, f"{name} does better on {work}: {found}, not {answer}"
            seconds = seconds if seconds > _SLOW else best_seconds(call, 0.15)
        if found > answer - slack:
            times[name] = seconds
        else:
            short[f"{name} ({answer - found:.2g} short)"] = seconds
    finished = times or short or {"none finished": np.nan}
    peer, seconds = min(finished.items(), key=lambda item: item[1])
    return Row(group, work, peer, scale * best_seconds(ours, 0.15), scale * seconds, unit, 2)


def _rows_of(case: Case, length: int) -> Iterator[Row]:
    truth = {key: np.array(values, float) for key, values in case.truth.items()}
    n = len(next(iter(truth.values())))
    logits = (1 - np.eye(n)) * rng.uniform(-3.5, -2.5, (n, n))
    slopes = np.triu(np.ones((n, n)), 1) - np.tril(np.ones((n, n)), -1)
    model = case.model(truth, logits, slopes)
    xs = np.array(model.sample(length, rng)[0], float).reshape(length, -1)
    rough = {key: values * rng.uniform(0.85, 1.15, n) for key, values in truth.items()}
    first, on_device = case.model(rough, logits / 2, 0 * slopes), jnp.asarray(xs)

    score = jax.jit(lambda xs: _filtered(case, truth, logits, slopes, xs))
    score(on_device)
    scorers: Peers = {"dynamax": (lambda: float(score(on_device)), 1e-5)}
    way, climb = ("EM", _by_em) if case.estimate else ("L-BFGS", _by_gradient)
    fitters: Peers = {f"dynamax, {way}": (climb(case, rough, logits / 2, on_device), 0.1)}
    if case.in_pomegranate and length == _SHORT:
        scorers["pomegranate"] = _in_pomegranate(case, model, xs), 0.05
    if (case.driven or "ar" in truth) and length == _SHORT:
        # It treats the start otherwise, which moves the likelihood of the first step.
        twin, vector = _in_statsmodels(case, xs), _statsmodels_vector(first, rough)
        scorers["statsmodels"] = lambda: twin.loglike(_statsmodels_vector(model, truth)), 3.0
        fitters["statsmodels"] = lambda: twin.fit(vector, cov_type="none").llf, 3.0

    def ours() -> float:
        return fit(xs, first, smoothing=0, frozen="start", threads=1).log_likelihood

    work = f"{case.name}, {n} states, {length:,} steps"
    yield _race(
        "Other families, score", work, lambda: model.score(xs), scorers, 1e9 / length, "ns/obs"
    )
    yield _race("Other families, fit", work, ours, fitters, 1e3, "ms")
    if case.name == "Bernoulli" and length == _SHORT:
        own: Peers = {"dynamax's own fit_em": (_by_fit_em(first, on_device), 0.1)}
        yield _race("Other families, fit", work, ours, own, 1e3, "ms")
    if "statsmodels" in fitters:
        yield _from_nothing(case, xs[:300])


def _from_nothing(case: Case, xs: Any) -> Row:
    """A short series as an economist has it, by default: our many starts against its one."""
    form = (
        {"transition_inputs": ["u"], "features": ["x", "u"]}
        if case.driven
        else {"order": 1, "start": "stationary"}
    )

    def ours() -> float:
        return fit(xs, n_states=2, emission="gaussian", smoothing=0, **form).log_likelihood

    def theirs() -> float:
        return _in_statsmodels(case, xs).fit(cov_type="none").llf

    work = f"{case.name}, 2 states, {len(xs)} steps, from nothing"
    peers: Peers = {"statsmodels": (theirs, 3.0 if case.driven else 0.05)}
    return _race("Other families, fit", work, ours, peers, 1e3, "ms")


def rows(quick: bool) -> Iterator[Row]:
    for case in CASES[:: 4 if quick else 1]:
        for length in (_LONG,) if quick else (_LONG, _SHORT):
            yield from _rows_of(case, length)
