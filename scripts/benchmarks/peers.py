"""The same whole-sequence jobs in hmmlearn, dynamax and librosa, each on its best settings."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import librosa
import numpy as np
from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother
from hmmlearn import hmm
from jax.scipy import special, stats

from benchmarks.harness import Row, best_seconds
from streamhmm import HMM

jax.config.update("jax_enable_x64", True)

JOBS = ("score", "filter", "smooth", "viterbi")
Peer = tuple[str, Callable[[], Any]]


def in_hmmlearn(model: HMM, mode: str) -> Any:
    emission, options = model.emission, {"n_components": model.n_states, "implementation": mode}
    if emission.kind == "categorical":
        twin = hmm.CategoricalHMM(**options)
        twin.emissionprob_ = np.array(emission.table)
    elif emission.kind == "poisson":
        twin = hmm.PoissonHMM(**options)
        twin.lambdas_ = np.array(emission.rates)
    else:
        if emission.kind == "gaussian":
            twin = hmm.GaussianHMM(covariance_type="diag", **options)
        else:
            twin = hmm.GMMHMM(n_mix=emission.weights.shape[1], covariance_type="diag", **options)
            twin.weights_ = np.array(emission.weights)
        twin.means_, twin.covars_ = np.array(emission.means), np.array(emission.variances)
    twin.startprob_, twin.transmat_ = np.array(model.start), np.array(model.transitions)
    return twin


def jax_log_likelihoods(emission: Any, xs: Any) -> Any:
    if emission.kind == "categorical":
        return jnp.asarray(np.log(emission.table.T))[xs]
    xs = xs.reshape(len(xs), 1, -1)
    if emission.kind == "poisson":
        return stats.poisson.logpmf(xs, emission.rates).sum(-1)
    deviations = np.sqrt(emission.variances)
    if emission.kind == "gaussian":
        return stats.norm.logpdf(xs, emission.means, deviations).sum(-1)
    parts = stats.norm.logpdf(xs[:, :, None], emission.means, deviations).sum(-1)
    return special.logsumexp(parts + np.log(emission.weights), axis=-1)


def hmmlearn_peers(model: HMM, job: str, xs: Any, modes: tuple[str, ...]) -> Iterator[Peer]:
    column = xs.reshape(len(xs), -1)
    for mode in modes:
        twin = in_hmmlearn(model, mode)
        # hmmlearn has no public filter. Its `score` computes the same table and drops it.
        call = {"smooth": twin.predict_proba, "viterbi": twin.predict}.get(job, twin.score)
        yield f"hmmlearn {mode}", lambda call=call: call(column)


def all_peers(model: HMM, job: str, xs: Any, hmmlearn: bool = True) -> Iterator[Peer]:
    modes = ("scaling",) if job == "viterbi" else ("scaling", "log")
    yield from hmmlearn_peers(model, job, xs, modes if hmmlearn else ())

    # The model is compiled in: given as an argument, its matrix is transposed at every step,
    # which makes large models ten times slower.
    @jax.jit
    def in_dynamax(observations: Any) -> Any:
        logs = jax_log_likelihoods(model.emission, observations)
        arguments = model.start, model.transitions, logs
        if job == "viterbi":
            return hmm_posterior_mode(*arguments)
        if job == "smooth":
            return hmm_smoother(*arguments).smoothed_probs  # XLA drops what else it computes.
        result = hmm_filter(*arguments)
        return result.marginal_loglik if job == "score" else result.filtered_probs

    on_device = jnp.asarray(xs)
    yield "dynamax", lambda: in_dynamax(on_device).block_until_ready()
    if job == "viterbi" and model.emission.kind == "categorical":
        table, start, transitions = map(
            np.array, (model.emission.table, model.start, model.transitions)
        )
        yield "librosa", lambda: librosa.sequence.viterbi(table[:, xs], transitions, p_init=start)


def _path_score(model: HMM, xs: Any, path: Any) -> float:
    emitted = model.emission.log_likelihoods(model.emission.encode(xs))[np.arange(len(xs)), path]
    moves = np.log(model.transitions[path[:-1], path[1:]])
    return float(np.log(model.start[path[0]]) + moves.sum() + emitted.sum())


def _agrees(model: HMM, job: str, xs: Any, answer: Any) -> bool:
    answer = np.asarray(answer)
    if job == "viterbi":  # Paths that tie may differ.
        return bool(np.isclose(_path_score(model, xs, answer), model.viterbi(xs)[1], rtol=1e-9))
    ours = model.score(xs) if answer.ndim == 0 else getattr(model, job)(xs)
    return bool(np.allclose(answer, ours, rtol=1e-9, atol=1e-7))


def race(
    group: str, work: str, model: HMM, job: str, xs: Any, peers: Iterator[Peer], target: float
) -> Row:
    """Times one job beside the fastest of the peers. One that answers wrongly is named as such."""
    times: dict[str, float] = {}
    verdicts = []
    for name, call in peers:
        verdicts.append(_agrees(model, job, xs, call()))
        rival = min(times.values(), default=np.inf)
        times[name if verdicts[-1] else f"{name} (wrong)"] = best_seconds(call, 0.15, rival)
    referees = hmmlearn_peers(model, job, xs, ("scaling", "log"))
    if not any(verdicts) and not any(_agrees(model, job, xs, call()) for _, call in referees):
        raise AssertionError(f"no peer agrees on {work}")
    peer = min(times, key=times.__getitem__)
    ours = best_seconds(lambda: getattr(model, job)(xs), 0.15)
    return Row(
        group, work, peer, 1e9 * ours / len(xs), 1e9 * times[peer] / len(xs), "ns/obs", target
    )
