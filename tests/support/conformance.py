"""The families that the conformance suite runs on, and data for them."""

import numpy as np

from streamhmm.model.packed import with_past
from tests.support import models
from tests.support.own_family import Wald

FAMILIES = models.EVERY_FAMILY | {
    "wald": lambda rng, n: Wald(mean=rng.uniform(0.2, 5, n), shape=rng.uniform(5, 50, n)),
    "walds": lambda rng, n: Wald(
        mean=rng.uniform(0.2, 5, (n, 2)), shape=rng.uniform(5, 50, (n, 2)), features="ab"
    ),
}


def random_model(family, n=3, seed=0):
    return models.random_model(family, n, seed, FAMILIES)


def sticky(family):
    """Two states that last long enough to be told apart."""
    return random_model(family, 2).replace(transitions=[[0.98, 0.02], [0.02, 0.98]])


def drawn(emission, path, seed=0):
    """Observations from these states, under random inputs."""
    rng = np.random.default_rng(seed)
    return emission.sample_given(path, rng, rng.normal(size=(len(path), len(emission.inputs))))


def sampled(model, length, seed=0):
    path = model.sample(length, seed=seed)[1]
    return drawn(model.emission, path, seed), path


def rows_of(emission, xs):
    return with_past(emission, emission.encode(xs))


def with_holes(emission, xs, seed=1):
    """Encoded, with some observations missing and, where that is allowed, some features."""
    rng = np.random.default_rng(seed)
    encoded, rarity = emission.encode(xs).copy(), 1 + 2 * emission.order
    encoded[rng.random(len(xs)) < 0.15 / rarity] = (
        np.nan if emission.width else len(emission.symbols)
    )
    if emission.width and emission.kind != "scores":
        encoded[rng.random(encoded.shape) < 0.2 / rarity] = np.nan
    return encoded
