"""Filtering alone gives the scores that decoding does."""

import numpy as np
import pytest

from streamhmm import HMM, Categorical, Gaussian, load
from streamhmm.jobs.scorers import DecodingScorer, FilteringScorer


def ring(n_states):
    """Each state emits two symbols and leads to two states, so many rows are impossible."""
    stay = np.eye(n_states)
    table = np.eye(4)[np.arange(n_states) % 4]
    moves, emits = (stay + np.roll(stay, 1, 1)) / 2, (table + np.roll(table, 1, 1)) / 2
    return HMM(stay[0], moves, Categorical(emits, range(4)))


def dense(n_states):
    moves = np.random.default_rng(0).dirichlet(np.ones(n_states), n_states)
    return HMM(moves[0], moves, Gaussian(np.arange(n_states) / 9, np.ones(n_states)))


@pytest.mark.parametrize("n_streams", [1, 7, 500])
@pytest.mark.parametrize("model", [ring(4), ring(40), dense(2), dense(70), load("casino-with-end")])
def test_the_scores_and_the_impossible_rows_are_the_same(model, n_streams):
    rng, scorers = np.random.default_rng(0), (FilteringScorer(model), DecodingScorer(model, False))
    for size in 0, 1, 300, 5000, 2:
        streams = rng.integers(n_streams, size=size)
        encoded = model.observed.encode(rng.integers(1, 4, size))
        ours, theirs = (sorted(scorer.advance(streams, encoded)) for scorer in scorers)
        assert ours == theirs
        for stream in range(0, n_streams + 1, 3):
            ours, theirs = (scorer.close(stream, stream % 2 == 0, False) for scorer in scorers)
            assert ours == pytest.approx(theirs, rel=1e-12, abs=1e-12)


def test_a_score_does_not_depend_on_the_batches_or_on_other_streams():
    model, rng = dense(70), np.random.default_rng(0)
    streams, encoded = rng.integers(5, size=9000), model.observed.encode(rng.normal(4, 2, 9000))
    together, alone = FilteringScorer(model), FilteringScorer(model)
    together.advance(streams, encoded)
    for part in np.array_split(np.flatnonzero(streams == 3), 7):
        alone.advance(streams[part], encoded[part])
    assert together.close(3, True, True) == alone.close(3, True, True)
