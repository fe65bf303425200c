"""The kernels against path enumeration and plain log space, on seeded random models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import HMM, ObservationError, Scores
from streamhmm.kernels.matrix import choose_layout
from tests.support.reference import Reference, logsumexp, possible_symbols, random_model

# One size for each kernel layout, and the smallest model there is.
SIZES = [1, 2, 3, 7, 13, 21, 90]


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def assert_same_probabilities(actual, expected):
    """Relative even for the tiny ones, down to where floats run out."""
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-290)


def test_the_sizes_cover_every_layout():
    models = [random_model(np.random.default_rng(0), size) for size in SIZES]
    assert len({choose_layout(model.n_states, *model.edges[:2]) for model in models}) == 6


@pytest.mark.parametrize("n_states", [1, 2, 3, 4])
def test_short_input_equals_path_enumeration(n_states):
    for seed in range(60):
        rng = np.random.default_rng([n_states, seed])
        model = random_model(rng, n_states)
        symbols = rng.integers(model.emission.table.shape[1], size=rng.integers(1, 6))
        reference = Reference(model, symbols)
        paths, scores = reference.every_path()
        assert_close(model.score(symbols), logsumexp(scores))
        assert_close(reference.score(), logsumexp(scores))
        if scores.max() == -np.inf:
            for method in (model.viterbi, model.smooth):
                with pytest.raises(ObservationError):
                    method(symbols)
            continue
        path, score = model.viterbi(symbols)
        assert_close([score, reference.path_score(path)], scores.max())
        weights = np.exp(scores - logsumexp(scores))
        smoothed = [np.bincount(column, weights, n_states) for column in paths.T]
        assert_same_probabilities(model.smooth(symbols), smoothed)


def assert_equals_log_space(model, observations):
    reference = Reference(model, observations)
    assert_close(model.score(observations), reference.score())
    assert_close(model.forward(observations), reference.forward())
    assert_close(model.backward(observations), reference.backward())
    assert_same_probabilities(model.filter(observations), reference.filter())
    if reference.score() == -np.inf:
        return
    assert_same_probabilities(model.smooth(observations), reference.smooth())
    path, score = model.viterbi(observations)
    best = (reference.best_scores()[-1] + reference.end).max()
    assert_close([score, reference.path_score(path)], best)
    expected = model.inference.expect(model.emission.encode(observations), [0, len(observations)])
    counts = reference.transition_counts()[model.edges.sources, model.edges.targets]
    assert_close(expected.edges, counts)


@pytest.mark.parametrize("n_states", SIZES)
def test_long_input_equals_log_space(n_states):
    for seed in range(25 if n_states < 20 else 8):
        rng = np.random.default_rng([n_states, seed])
        model = random_model(rng, n_states)
        assert_equals_log_space(model, possible_symbols(rng, model, 300))


@pytest.mark.parametrize("n_states", [2, 3, 21])
@pytest.mark.parametrize("spread", [1, 100, 1000])
def test_likelihoods_far_apart_equal_log_space(n_states, spread):
    for seed in range(8):
        rng = np.random.default_rng([n_states, seed])
        model = random_model(rng, n_states).replace(emission=Scores(n_states))
        assert_equals_log_space(model, rng.normal(0, spread, (150, n_states)))


@pytest.mark.parametrize("n_states", [2, 3])
def test_the_block_size_changes_no_bit(n_states):
    rng = np.random.default_rng(n_states)
    model = random_model(rng, n_states, ends=False)
    symbols = possible_symbols(rng, model, 200)

    def results():
        tables = [run(symbols) for run in (model.filter, model.forward, model.backward)]
        return [
            *tables,
            model.score(symbols),
            model.score(iter(symbols)),
            model.viterbi(symbols)[0],
        ]

    whole = results()
    model.inference.block = 7
    for in_blocks, expected in zip(results(), whole, strict=True):
        assert_array_equal(in_blocks, expected)


def test_expectations_of_many_sequences_add_up_and_skip_the_impossible():
    rng = np.random.default_rng(5)
    model = random_model(rng, 3).replace(emission=Scores(3))
    sequences = [rng.normal(size=(length, 3)) for length in (5, 0, 4, 1, 9)]
    sequences[2][1] = -np.inf
    bounds = np.cumsum([0, *map(len, sequences)])
    expected = model.inference.expect(model.emission.encode(np.vstack(sequences)), bounds)
    counted = [Reference(model, sequences[index]) for index in (0, 3, 4)]
    assert_close(expected.log_likelihoods, [model.score(sequence) for sequence in sequences])
    assert expected.log_likelihoods[2] == -np.inf
    assert_close(expected.start, sum(one.smooth()[0] for one in counted))
    assert_close(expected.end, sum(one.smooth()[-1] for one in counted))
    counts = sum(one.transition_counts() for one in counted)
    assert_close(expected.edges, counts[model.edges.sources, model.edges.targets])


def test_a_wild_reading_that_only_an_unreachable_state_explains_costs_no_precision():
    model = HMM([0.3, 0.7, 0], [[0.9, 0.1, 0], [0.2, 0.8, 0], [0, 0, 1]], Scores(3))
    tame = np.random.default_rng(0).normal(size=(20, 3))
    wild = tame.copy()
    tame[9], wild[9] = 0, [-1e18, -1e18, 0]
    assert_close(model.filter(wild), model.filter(tame))
    assert_close(model.smooth(wild), model.smooth(tame))
    assert_array_equal(model.viterbi(wild)[0], model.viterbi(tame)[0])
