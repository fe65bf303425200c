"""One pass of EM through `fit`, beside hmmlearn's and a jitted one on dynamax's smoother."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_smoother
from jax.scipy import stats

from benchmarks import models
from benchmarks.harness import Row, best_seconds
from benchmarks.peers import in_hmmlearn, jax_log_likelihoods
from streamhmm import HMM, fit

#: A pass gives the new transitions, and the new emission table, rates or means.
Pass = Callable[[], tuple[Any, Any]]
_PARAMETERS = {"categorical": ("table", "emissionprob_"), "poisson": ("rates", "lambdas_")}
_MEANS = "means", "means_"


def _ours(model: HMM, sequences: list[np.ndarray], threads: int | None) -> Pass:
    def one_pass() -> tuple[Any, Any]:
        # A copy, because a real pass also has to lay out the model that the last one made.
        result = fit(sequences, model.replace(), iterations=1, smoothing=0, threads=threads).model
        name, _ = _PARAMETERS.get(model.emission.kind, _MEANS)
        return result.edges.probabilities, getattr(result.emission, name)

    return one_pass


def _hmmlearn(model: HMM, sequences: list[np.ndarray], mode: str) -> Pass:
    """Its two steps alone, since its `fit` would cluster a mixture's data first."""
    column, lengths = np.concatenate(sequences), list(map(len, sequences))
    column = column.reshape(len(column), -1)

    def one_pass() -> tuple[Any, Any]:
        twin = in_hmmlearn(model, mode)
        twin._check()
        twin._do_mstep(twin._do_estep(column, lengths)[0])
        return twin.transmat_, getattr(twin, _PARAMETERS.get(model.emission.kind, _MEANS)[1])

    return one_pass


def _dynamax(model: HMM, sequences: list[np.ndarray]) -> Pass:
    """With the model compiled in, which is quicker than any real EM loop could be."""
    emission = model.emission

    def gather(xs: Any) -> tuple[Any, ...]:
        posterior = hmm_smoother(model.start, model.transitions, jax_log_likelihoods(emission, xs))
        weights, moves = posterior.smoothed_probs, posterior.trans_probs
        if emission.kind == "categorical":
            sums = jax.ops.segment_sum(weights, xs, len(emission.symbols)).T
            return moves, weights.sum(0), sums
        xs = xs.reshape(len(xs), -1)
        if emission.kind == "gaussian-mixture":
            parts = stats.norm.logpdf(xs[:, None, None], emission.means, emission.variances**0.5)
            shares = jax.nn.softmax(parts.sum(-1) + np.log(emission.weights))
            weights = (weights[:, :, None] * shares).reshape(len(xs), -1)
        squares = () if emission.kind == "poisson" else (weights.T @ xs**2,)
        return moves, weights.sum(0), weights.T @ xs, *squares

    @jax.jit
    def step(batch: Any) -> tuple[Any, ...]:
        if len(batch) == 1:
            moves, counts, *sums = gather(batch[0])
        else:
            each = jax.vmap(gather)(batch)
            moves, counts, *sums = (part.sum(0) for part in each)
        return moves / moves.sum(1, keepdims=True), *(part / counts[:, None] for part in sums)

    batch = jnp.asarray(np.stack(sequences))
    return lambda: jax.block_until_ready(step(batch))[:2]


def race_passes(
    group: str, work: str, model: HMM, sequences: list[np.ndarray], target: float
) -> Iterator[Row]:
    answer = _ours(model, sequences, 1)()
    peers = {"dynamax": _dynamax(model, sequences)}
    # Its log mode takes an exponential for every transition, and cannot win with many states.
    for mode in ("scaling", "log") if model.n_states <= 32 else ("scaling",):
        peers[f"hmmlearn {mode}"] = _hmmlearn(model, sequences, mode)
    times: dict[str, float] = {}
    for name, one_pass in peers.items():
        for ours, theirs in zip(answer, one_pass(), strict=True):
            # hmmlearn's default priors, and dynamax's floors, move the rarest states a little.
            close = np.isclose(ours.ravel(), np.ravel(theirs), rtol=1e-6, atol=1e-6)
            assert close.all(), f"{name} disagrees on {work}"
        times[name] = best_seconds(one_pass, 0.1, min(times.values(), default=np.inf))
    peer, scale = min(times, key=times.__getitem__), 1e9 / sum(map(len, sequences))
    for threads in (1, None) if len(sequences) > 1 else (None,):
        cores = "" if len(sequences) == 1 else ", one core" if threads else ", all cores"
        ours = best_seconds(_ours(model, sequences, threads), 0.15)
        yield Row(group, work + cores, peer, scale * ours, scale * times[peer], "ns/obs", target)
    if model.emission.kind == "gaussian" and peer == "dynamax":
        peer = min(times.keys() - {peer}, key=times.__getitem__)
        yield Row(group, work, peer, scale * ours, scale * times[peer], "ns/obs", 3)


def _sample(n: int, family: str, length: int, count: int = 1) -> tuple[HMM, list[np.ndarray]]:
    model = models.dense(n, family)
    return model, [model.sample(length, models.rng)[0] for _ in range(count)]


def rows(quick: bool) -> Iterator[Row]:
    lengths = {2: 200_000, 3: 200_000, 4: 200_000, 8: 100_000, 16: 50_000, 32: 20_000}
    lengths |= {128: 5_000, 512: 1_000}
    for n in (2, 8, 32) if quick else lengths:
        target = 3 if n in (2, 8, 32) else 2
        yield from race_passes(
            "EM pass", f"{n} states", *_sample(n, "categorical", lengths[n]), target
        )
    group = "EM pass, other emissions"
    for family in ("gaussian 1", "gaussian 8", "mixture", "poisson"):
        for n in (2,) if quick else (2, 8, 32):
            work = f"{family}, {n} states"
            yield from race_passes(group, work, *_sample(n, family, lengths[n]), 2)
    many = _sample(8, "categorical", 200, 2_000)
    yield from race_passes("EM pass, many sequences", "2,000 of 200, 8 states", *many, 2)
