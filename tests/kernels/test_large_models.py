"""Large models: sequences and streams that go through the matrix together, and Viterbi."""

import numba
import numpy as np
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import (
    HMM,
    AlertRule,
    Decoder,
    DecoderPool,
    ObservationError,
    Scores,
    fit,
)
from tests.support.reference import dense_model, possible_symbols, random_model

N = 70


@pytest.mark.parametrize("n_states", [3, 21, N])
def test_many_sequences_get_the_bits_that_each_gets_alone(n_states):
    for seed in range(4):
        rng = np.random.default_rng([n_states, seed])
        model = random_model(rng, n_states, ends=False) if seed % 2 else dense_model(rng, n_states)
        lengths = [0, 1, 600, *rng.integers(2, 60, 20 + seed), 300]
        sequences = [possible_symbols(rng, model, 600)[:length] for length in lengths]
        for job in ("score", "filter", "smooth"):
            alone = list(map(getattr(model, job), sequences))
            for threads in (1, 3):
                found = getattr(model, f"{job}_many")(iter(sequences), threads)
                for one, other in zip(found, alone, strict=True):
                    assert_array_equal(one, other)


def test_sunken_sequences_together_get_a_decoders_bits():
    rng = np.random.default_rng(0)
    model = dense_model(rng, 40, emission=Scores(40))
    sequences = [rng.normal(0, spread, (30, 40)) for spread in (1, 30, 100, 1000, 1, 300, 50)]
    for found, xs in zip(model.filter_many(sequences), sequences, strict=True):
        assert_array_equal(found, Decoder(model).update_many(xs).posteriors)


def test_the_first_sequence_at_fault_is_named():
    model = dense_model(np.random.default_rng(2), N, emission=Scores(N))
    fine, impossible = np.zeros((4, N)), np.zeros((4, N))
    impossible[2] = -np.inf
    assert model.score_many([fine, impossible, iter(fine)])[1] == -np.inf
    for job in (model.filter_many, model.smooth_many):
        with pytest.raises(ObservationError, match=r"position 2.*sequence 1"):
            job([fine, impossible, [["x"] * N]])


def test_sequences_may_come_in_one_buffer():
    model, rows = dense_model(np.random.default_rng(3), N, emission=Scores(N)), np.zeros((5, N))

    def refilled():
        for value in range(6):
            rows[:] = -value
            yield rows

    assert_allclose(model.score_many(refilled()), -5.0 * np.arange(6), atol=1e-12)


def test_training_does_not_depend_on_threads():
    rng = np.random.default_rng(9)
    model = dense_model(rng, N)
    sequences = [model.sample(length, rng)[0] for length in (2500, *[150] * 30, 900)]
    one, two = (fit(sequences, model, iterations=2, threads=n).model for n in (1, 2))
    assert one.fingerprint == two.fingerprint


def plain_viterbi(model, xs):
    """Tries every transition, and gives a tie to the first state."""
    with np.errstate(divide="ignore"):
        moves, scores, pointers = np.log(model.transitions), np.log(model.start) + xs[0], []
    for row in xs[1:]:
        ways = scores[:, None] + moves
        pointers.append(ways.argmax(axis=0))
        scores = ways.max(axis=0) + row
    path = [scores.argmax()]
    for back in reversed(pointers):
        path.append(back[path[-1]])
    return path[::-1], scores.max()


@pytest.mark.parametrize("n_states", [64, 65, 81, 150])
def test_viterbi_passes_over_no_tile_that_could_win(n_states):
    for seed in range(6):
        rng = np.random.default_rng([n_states, seed])
        weights = rng.dirichlet(np.ones(n_states), n_states) ** rng.choice([1, 8])
        weights *= rng.random(weights.shape) < rng.choice([0.3, 1])
        weights += np.eye(n_states) * rng.choice([1e-9, 30])
        weights[:, seed] *= seed % 2
        weights[:, -1] += 1e-30
        transitions = weights / weights.sum(axis=1, keepdims=True)
        model = HMM(np.eye(n_states)[-1], transitions, Scores(n_states))
        xs = rng.normal(0, rng.choice([0.1, 3, 50]), (60, n_states))
        xs[:, :-1][rng.random((60, n_states - 1)) < rng.choice([0, 0.9])] = -np.inf
        (path, score), (right_path, right_score) = model.viterbi(xs), plain_viterbi(model, xs)
        assert_array_equal(path, right_path)
        assert_allclose(score, right_score, rtol=1e-12)


def test_a_tie_in_a_large_model_goes_to_the_first_state():
    model, xs = HMM(np.full(N, 1 / N), np.full((N, N), 1 / N), Scores(N)), np.zeros((4, N))
    xs[1, :17] = xs[2, :66] = -1.0
    assert model.viterbi(xs)[0].tolist() == [0, 17, 66, 0]


def test_viterbi_follows_a_large_matrix_that_changes():
    rng = np.random.default_rng(10)
    model, other = (dense_model(rng, N, emission=Scores(N)) for _ in range(2))
    xs, each_step = rng.normal(size=(30, N)), np.tile(other.transitions, (29, 1, 1))
    right, _ = plain_viterbi(other.replace(start=model.start), xs)
    assert_array_equal(model.viterbi(xs, each_step)[0], right)


@pytest.mark.parametrize("n_states", [21, N])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_pool_gives_each_stream_what_it_would_get_alone(n_states, threads, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    rng = np.random.default_rng(n_states)
    model = dense_model(rng, n_states).replace(alert=AlertRule("0", 100))
    keys = np.concatenate([rng.integers(40, size=2500), np.arange(6).repeat(100)])
    xs, pool = rng.integers(5, size=len(keys)), DecoderPool(model, 5, early=True)
    together, alone = pool.update_many(keys, xs), DecoderPool(model, 5, early=True)
    each = [alone.update(key, x) for key, x in zip(keys.tolist(), xs.tolist(), strict=True)]
    assert together.t.tolist() == [one.t for one in each]
    assert_array_equal(together.posteriors, [one.posterior for one in each])
    assert together.log_likelihoods.tolist() == [one.log_likelihood for one in each]
    assert together.decisions[["position", "t", "state_index", "certain"]].tolist() == [
        (at, d.t, d.state_index, d.certain) for at, one in enumerate(each) for d in one.decisions
    ]
    alerts = [replace(a, position=at) for at, one in enumerate(each) for a in one.alerts]
    assert together.alerts == alerts != []
    assert all(pool.snapshot(key) == alone.snapshot(key) for key in range(40))


def test_an_impossible_observation_among_many_streams_takes_nothing():
    rng = np.random.default_rng(11)
    pool, keys = DecoderPool(dense_model(rng, N, emission=Scores(N))), np.arange(2000) % 20
    xs = rng.normal(size=(2000, N))
    pool.update_many(keys[:30], xs[:30])
    before, xs[1234] = list(map(pool.snapshot, range(20))), -np.inf
    with pytest.raises(ObservationError) as caught:
        pool.update_many(keys, xs)
    assert (caught.value.position, list(map(pool.snapshot, range(20)))) == (1234, before)
