"""What goes through the matrix together: many sequences, a pool's streams, a long one's pieces."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_filter

from benchmarks import models
from benchmarks.harness import Row, best_seconds
from benchmarks.peers import all_peers, jax_log_likelihoods, race
from benchmarks.training import race_passes
from streamhmm import HMM, Decoder, DecoderPool
from streamhmm.model.workers import at_most

_MANY = 64


def _on_cores(row: Row, work: Callable[[], object], count: int) -> Iterator[Row]:
    """The row for one core, and with its target for all."""
    for threads, cores, target in ((1, "one core", 0), (None, "all cores", row.target)):
        with at_most(threads):
            ours = 1e9 * best_seconds(work) / count
        yield row._replace(work=f"{row.work}, {cores}", ours=ours, target=target)


def _scoring(work: str, model: HMM, sequences: list[np.ndarray], target: float) -> Iterator[Row]:
    @jax.jit
    @jax.vmap
    def in_dynamax(xs: jax.Array) -> jax.Array:
        logs = jax_log_likelihoods(model.emission, xs)
        return hmm_filter(model.start, model.transitions, logs).marginal_loglik

    batch, count = jnp.asarray(np.stack(sequences)), sum(map(len, sequences))
    assert np.allclose(in_dynamax(batch), model.score_many(sequences), rtol=1e-9, atol=0)
    theirs = 1e9 * best_seconds(lambda: in_dynamax(batch).block_until_ready()) / count
    row = Row("Many sequences", f"score_many, {work}", "dynamax", 0, theirs, "ns/obs", target)
    yield from _on_cores(row, lambda: model.score_many(sequences), count)


def _pool(model: HMM, length: int) -> Iterator[Row]:
    xs, keys = model.sample(length, models.rng)[0], models.rng.integers(_MANY, size=length)
    pool, decoder = DecoderPool(model), Decoder(model)
    alone = 1e9 * best_seconds(lambda: decoder.update_many(xs)) / length
    work = f"pool of {_MANY} streams, {model.n_states} states"
    row = Row("Many streams", work, "itself, one stream", 0, alone, "ns/obs", 1.7)
    yield from _on_cores(row, lambda: pool.update_many(keys, xs), length)


def _one_long(name: str, model: HMM, target: float) -> Iterator[Row]:
    xs, _ = model.sample(10_000)
    for job in ("score", "smooth"):
        peers = all_peers(model, job, xs, hmmlearn=False)
        row = race("One long sequence", f"{job}, {name}", model, job, xs, peers, target)
        yield from _on_cores(row, partial(getattr(model, job), xs), len(xs))


def _slow_to_forget(n: int) -> Iterator[Row]:
    model, islands = models.dense(n), np.kron(np.eye(2), models.distributions(n // 2, n // 2))
    sticky = model.replace(transitions=0.9 * np.eye(n) + 0.1 * model.transitions)
    yield from _one_long(f"{n} states that stay 0.9", sticky, 2)
    apart = model.replace(transitions=islands + 1e-100)  # Zeros would halve the work.
    yield from _one_long(f"{n} states in halves that stay apart", apart, 1)


def rows(quick: bool) -> Iterator[Row]:
    lengths = {128: 200} if quick else {2: 2000, 8: 1000, 32: 500, 128: 200, 512: 50}
    for n, length in lengths.items():
        model, work = models.dense(n), f"{_MANY} of {length:,}, {n} states"
        sequences = [model.sample(length, models.rng)[0] for _ in range(_MANY)]
        target = 2 if n <= 128 else 1.1
        yield from _scoring(work, model, sequences, target)
        yield from race_passes("Many sequences", f"EM pass, {work}", model, sequences, target)
        if n >= 128:
            yield from _pool(model, _MANY * length)
    for family in () if quick else ("gaussian 1", "poisson"):
        yield from _one_long(f"{family}, 128 states", models.dense(128, family), 2)
    for n in (128,) if quick else (128, 512):
        yield from _slow_to_forget(n)
