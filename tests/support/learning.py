"""Data for training tests, and ways to compare models."""

import numpy as np

from streamhmm import HMM, Categorical

M = HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Categorical([[0.8, 0.2], [0.3, 0.7]], "ab"))
ONE_STATE = HMM([1], [[1]], Categorical([[0.5, 0.5]], "ab"))
STICKY = [[0.95, 0.05], [0.1, 0.9]]


def with_holes(model, xs, rng, share=0.1):
    """Some observations go missing, and some features of others."""
    if not model.emission.width:
        return [None if rng.random() < share else x for x in xs.tolist()]
    xs = np.array(xs, float)
    xs[rng.random(len(xs)) < share] = np.nan
    if model.emission.kind != "scores":
        xs[rng.random(xs.shape) < share] = np.nan
    return xs


def draws(model, lengths, seed=0, holes=False):
    """Sequences and their paths."""
    rng = np.random.default_rng(seed)
    sequences, paths = zip(*(model.sample(length, rng) for length in lengths), strict=True)
    return [with_holes(model, xs, rng) if holes else xs for xs in sequences], list(paths)


def parameters(model):
    names = ("table", "rates", "weights", "means", "variances", "covariances")
    found = {name: getattr(model.emission, name, None) for name in names}
    found |= {"start": model.start, "transitions": model.transitions, "end": model.end}
    return {name: values for name, values in found.items() if values is not None}


def assert_never_falls(history):
    assert np.isfinite(history).all()
    assert np.diff(history).min(initial=0) >= -1e-10 * np.abs(history).max()


def assert_alike(model, other, tolerance=1e-9, ignore=()):
    ours, theirs = parameters(model), parameters(other)
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - set(ignore):
        np.testing.assert_allclose(ours[name], theirs[name], tolerance, tolerance, err_msg=name)
