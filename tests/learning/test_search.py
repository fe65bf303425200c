"""Many starts, and no collapsed state."""

import numpy as np
import pytest

from streamhmm import HMM, Gaussian, fit
from streamhmm.emissions.estimator import estimator_of
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.stack import Stack
from tests.support.learning import STICKY, draws
from tests.support.models import random_model


@pytest.mark.parametrize("family", ["dice", "full", "mixture"])
@pytest.mark.parametrize(("count", "n"), [(1, 2), (8, 1), (11, 3)])
def test_models_side_by_side_expect_what_each_does_alone(family, count, n):
    rng = np.random.default_rng(count)
    emission = random_model(family, count * n).emission
    stack = Stack(emission, rng.dirichlet(np.ones(n), (count, n + 1)))
    sequences, _ = draws(random_model(family, count * n), [1, 40, 0, 7], holes=True)
    corpus = Corpus.of(list(map(emission.encode, sequences)))
    corpus = corpus._replace(known=np.where(rng.random(48) < 0.1, rng.integers(n, size=48), -1))
    scores, weights, counts = stack.expect(corpus)
    for r, chain in enumerate(stack.chains):
        states = np.arange(r * n, r * n + n)
        model = HMM(chain[n], chain[:n], estimator_of(emission).reordered(emission, states))
        alone = model.inference.expect(corpus.encoded, corpus.bounds, known=corpus.known)
        assert scores[r] == pytest.approx(alone.log_likelihoods.sum())
        assert weights[:, states] == pytest.approx(alone.weights, abs=1e-9)
        assert counts[r].ravel() == pytest.approx(np.append(alone.edges, alone.start), abs=1e-9)


def test_every_seed_finds_the_same_peak_of_a_rugged_likelihood():
    steps = np.random.default_rng(3).normal(size=(150, 2))
    results = [
        fit(steps.cumsum(axis=0), n_states=3, emission="gaussian", covariance="full", seed=seed)
        for seed in range(4)
    ]
    assert np.ptp([result.log_likelihood for result in results]) < 0.01
    assert all(1 <= result.reached_best < result.starts for result in results)
    assert f"{results[0].reached_best} of {results[0].starts} starts" in repr(results[0])


def test_on_a_plain_problem_most_starts_arrive_whether_they_are_screened_or_not():
    truth = HMM([0.5, 0.5], STICKY, Gaussian([0, 6], 1))
    for length in (300, 120_000):
        result = fit(truth.sample(length, seed=0)[0], n_states=2, emission="gaussian")
        assert result.reached_best > result.starts / 2 >= 5


def test_no_state_collapses_on_values_that_were_rounded():
    rng = np.random.default_rng(0)
    truth = HMM([0.5, 0.5], [[0.05, 0.95], [0.6, 0.4]], Gaussian([2, 4.2], [0.06, 0.16]))
    xs = truth.sample(300, rng)[0].round(2)
    xs = np.where((rng.random(300) < 0.25) & (xs > 3), 4.0, xs)
    result = fit(xs, n_states=range(2, 5), emission="gaussian")
    assert result.model.emission.variances.min() > 0.05**2
    assert not result.collapsed
    five = fit(xs, n_states=5, emission="gaussian")
    assert not five.collapsed
    assert five.log_likelihood > result.log_likelihood - 0.5
    spike = HMM(np.ones(3) / 3, np.ones((3, 3)) / 3, Gaussian([2, 4, 4.2], [0.1, 1e-4, 0.2]))
    collapsed = fit(xs, spike)
    assert collapsed.bic < result.bic
    assert collapsed.collapsed == ("1",)


@pytest.mark.parametrize(
    ("moves", "level"), [(STICKY, 10.0), ([[0.5, 0.5], [0.5, 0.5]], 0.0)], ids=["lasts", "a zero"]
)
def test_a_state_may_hold_one_value(moves, level):
    xs, states = HMM([0.5, 0.5], moves, Gaussian([0, 10], 9)).sample(600, seed=0)
    result = fit(np.where(states, np.abs(xs), level), n_states=2, emission="gaussian")
    assert result.model.emission.variances.min() < 1e-3
    assert not result.collapsed


def test_a_few_readings_make_a_state_only_if_they_lie_apart():
    xs = np.random.default_rng(0).normal(size=200)
    for level, collapsed in ((1.0, ("1",)), (50.0, ())):
        xs[[50, 150]] = level
        spike = HMM([1, 0], [[0.99, 0.01], [0.9, 0.1]], Gaussian([0, level], [1, 1e-6]))
        assert fit(xs, spike, keep_wild=True).collapsed == collapsed
