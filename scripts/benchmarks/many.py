"""Many sequences beside dynamax under `vmap`, and a pool of many streams beside one stream."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_filter

from benchmarks import models
from benchmarks.harness import Row, best_seconds
from benchmarks.peers import jax_log_likelihoods
from benchmarks.training import race_passes
from streamhmm import HMM, Decoder, DecoderPool

_MANY = 64


def _scoring(work: str, model: HMM, sequences: list[np.ndarray], target: float) -> Row:
    @jax.jit
    @jax.vmap
    def in_dynamax(xs: jax.Array) -> jax.Array:
        logs = jax_log_likelihoods(model.emission, xs)
        return hmm_filter(model.start, model.transitions, logs).marginal_loglik

    batch, scale = jnp.asarray(np.stack(sequences)), 1e9 / sum(map(len, sequences))
    assert np.allclose(in_dynamax(batch), model.score_many(sequences), rtol=1e-9, atol=0)
    theirs = scale * best_seconds(lambda: in_dynamax(batch).block_until_ready())
    ours = scale * best_seconds(lambda: model.score_many(sequences))
    return Row("Many sequences", f"score_many, {work}", "dynamax", ours, theirs, "ns/obs", target)


def _pool(name: str, model: HMM, length: int) -> Row:
    xs, keys = model.sample(length, models.rng)[0], models.rng.integers(_MANY, size=length)
    pool, decoder = DecoderPool(model), Decoder(model)
    ours = 1e9 * best_seconds(lambda: pool.update_many(keys, xs)) / length
    alone = 1e9 * best_seconds(lambda: decoder.update_many(xs)) / length
    work = f"pool of {_MANY} streams, {name}"
    return Row("Many streams", work, "itself, one stream", ours, alone, "ns/obs", 1.7)


def rows(quick: bool) -> Iterator[Row]:
    lengths = {128: 200} if quick else {2: 2000, 8: 1000, 32: 500, 128: 200, 512: 50}
    for n, length in lengths.items():
        model, work = models.dense(n), f"{_MANY} of {length:,}, {n} states"
        sequences = [model.sample(length, models.rng)[0] for _ in range(_MANY)]
        target = 2 if n <= 128 else 1.1
        yield _scoring(work, model, sequences, target)
        yield from race_passes("Many sequences", f"EM pass, {work}", model, sequences, target)
        if n >= 128:
            yield _pool(f"{n} states", model, _MANY * length)
