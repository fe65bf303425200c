"""Faults that other software has had, and estimates that can be worked out by hand."""

import itertools

import numpy as np
import pytest

from streamhmm import HMM, Categorical, Gaussian, OnlineEM, Poisson, fit, fit_labelled, load
from tests.support.learning import ONE_STATE, M


def test_smoothing_keeps_an_unseen_symbol_possible():
    initial = HMM([1], [[1]], Categorical([[1 / 3] * 3], "abc"))
    for model in (
        fit([["a", "a", "b"]], initial=initial, smoothing=0.5).model,
        fit(["aab"], n_states=1, symbols="abc", smoothing=0.5).model,
        fit_labelled(["aab"], ["sss"], symbols="abc", smoothing=0.5),
    ):
        assert model.emission.table[0] == pytest.approx([5 / 9, 3 / 9, 1 / 9])


def test_by_default_no_allowed_symbol_ends_up_impossible():
    assert fit([1, 2, 1, 1, 2] * 20, load("casino")).model.emission.table.min() > 0


def test_an_unvisited_state_keeps_its_rows():
    initial = M.replace(start=[1, 0], transitions=[[1, 0], [0.5, 0.5]])
    model = fit(["aab"], initial=initial, iterations=1, smoothing=0).model
    assert model.emission.table == pytest.approx(np.array([[2 / 3, 1 / 3], [0.3, 0.7]]))
    assert model.transitions.tolist() == [[1, 0], [0.5, 0.5]]


@pytest.mark.parametrize("covariance", ["diagonal", "full", "spherical", "tied"])
def test_no_variance_falls_below_the_floor(covariance):
    xs = [0] * 20 + [4, 5, 6] * 7
    options = {"emission": "gaussian", "variance_floor": 0.1, "covariance": covariance}
    emission = fit(xs, n_states=2, **options).model.emission
    assert emission.variances.min() >= 0.1
    assert emission.means.ravel() == pytest.approx([0, 5], abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_states_come_in_the_same_order_for_every_seed(seed):
    result = fit([0, 1, 0, 1, 9, 10, 9, 10] * 3, n_states=2, emission="gaussian", seed=seed)
    assert result.model.emission.means.ravel() == pytest.approx([0.5, 9.5])


def test_learning_more_does_not_forget_the_old():
    for block in (1, 10, None):
        learner = OnlineEM(ONE_STATE, smoothing=0, block=block and 10 * block)
        learner.update("aaaaaaaaab")
        assert learner.model.emission.table[0, 0] == pytest.approx(0.9)
        learner.update("b" * 10)
        assert learner.model.emission.table[0, 0] == pytest.approx(0.45)


def test_one_step_with_end_probabilities_equals_path_enumeration():
    model = M.replace(transitions=[[0.89, 0.1], [0.1, 0.4]], end=[0.01, 0.5])
    sequences = [[0, 1, None, 1], [1], [0, 0, 1]]
    start, leaving, emitted = np.zeros(2), np.zeros((2, 3)), np.zeros((2, 2))
    ways = np.column_stack([model.transitions, model.end])
    for xs in sequences:
        paths = list(itertools.product(range(2), repeat=len(xs)))
        steps = [list(zip(path, [*path[1:], 2], xs, strict=True)) for path in paths]
        chances = np.array([model.start[path[0]] for path in paths])
        for index, path in enumerate(steps):
            for state, following, x in path:
                emits = 1 if x is None else model.emission.table[state, x]
                chances[index] *= ways[state, following] * emits
        for path, chance in zip(steps, chances / chances.sum(), strict=True):
            start[path[0][0]] += chance
            for state, following, x in path:
                leaving[state, following] += chance
                if x is not None:
                    emitted[state, x] += chance
    spelt = [[None if x is None else "ab"[x] for x in xs] for xs in sequences]
    trained = fit(spelt, model, iterations=1, smoothing=0).model
    leaving /= leaving.sum(axis=1, keepdims=True)
    assert trained.start == pytest.approx(start / 3)
    assert np.column_stack([trained.transitions, trained.end]) == pytest.approx(leaving)
    assert trained.emission.table == pytest.approx(emitted / emitted.sum(axis=1, keepdims=True))


def test_a_prior_counts_as_so_many_observations():
    prior = HMM([1], [[1]], Gaussian([0], [4]))
    emission = fit(
        [9.0, 11.0], prior, prior=prior, prior_weight=2, variance_floor=0.1
    ).model.emission
    assert (emission.means[0, 0], emission.variances[0, 0]) == pytest.approx((5, 25 + (4 + 1) / 2))
    prior = HMM([1], [[1]], Poisson([2]))
    assert fit([10, 10], prior, prior=prior, prior_weight=6).model.emission.rates == pytest.approx(
        4
    )
    table = fit("aa", ONE_STATE, prior=ONE_STATE, prior_weight=4, smoothing=0).model.emission.table
    assert table[0] == pytest.approx([4 / 6, 2 / 6])
