"""Large models: sequences, pieces and streams that go through the matrix together, and Viterbi."""

import numba
import numpy as np
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import (
    HMM,
    AlertRule,
    Categorical,
    Decoder,
    DecoderPool,
    ObservationError,
    Scores,
    fit,
)
from streamhmm.model import pieces, workers
from streamhmm.model.sweep import Sweep
from tests.support.reference import Reference, possible_symbols, random_model

N = 70


def dense(rng, n=N, stay=0.0, emission=None):
    transitions = stay * np.eye(n) + (1 - stay) * rng.dirichlet(np.ones(n), n)
    emission = emission or Categorical(rng.dirichlet(np.ones(5), n))
    return HMM(rng.dirichlet(np.ones(n)), transitions, emission)


def two_islands(rng):
    """No transition joins its halves, so it never forgets which of them it favoured."""
    transitions = np.kron(np.eye(2), rng.dirichlet(np.ones(32), 32))
    return HMM(np.full(64, 1 / 64), transitions, Scores(64))


@pytest.fixture
def joins(monkeypatch):
    """Whether each join held, trials aside."""
    held, compare, trial = [], pieces.compare, pieces._try_forgetting

    def recording(*beliefs):
        distance, power = compare(*beliefs)
        held.append(distance <= pieces.CLOSE)
        return distance, power

    def unrecorded(*arguments):
        before, warm_up = len(held), trial(*arguments)
        del held[before:]
        return warm_up

    monkeypatch.setattr(pieces, "compare", recording)
    monkeypatch.setattr(pieces, "_try_forgetting", unrecorded)
    return held


def results(model, xs):
    expected = model.inference.expect(model.emission.encode(xs), [0, len(xs)])
    return model.score(xs), model.filter(xs), model.smooth(xs), expected.edges


def assert_as_in_sequence(model, xs, monkeypatch):
    found = results(model, xs)
    monkeypatch.setattr(pieces, "_LEAST_LENGTH", np.inf)
    for in_pieces, whole in zip(found, results(model, xs), strict=True):
        assert_allclose(in_pieces, whole, rtol=1e-11, atol=1e-290)


@pytest.mark.parametrize("n_states", [3, 21, N])
def test_many_sequences_get_the_bits_that_each_gets_alone(n_states):
    for seed in range(4):
        rng = np.random.default_rng([n_states, seed])
        model = random_model(rng, n_states, ends=False) if seed % 2 else dense(rng, n_states)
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
    model = dense(rng, 40, emission=Scores(40))
    sequences = [rng.normal(0, spread, (30, 40)) for spread in (1, 30, 100, 1000, 1, 300, 50)]
    for found, xs in zip(model.filter_many(sequences), sequences, strict=True):
        assert_array_equal(found, Decoder(model).update_many(xs).posteriors)


def test_expectations_together_equal_log_space():
    rng = np.random.default_rng(1)
    model = dense(rng, 21, emission=Scores(21))
    sequences = [rng.normal(0, rng.choice([1, 200]), (rng.integers(1, 30), 21)) for _ in range(23)]
    sequences[5][-1] = -np.inf
    bounds = np.cumsum([0, *map(len, sequences)])
    found = model.inference.expect(model.emission.encode(np.vstack(sequences)), bounds)
    references = [Reference(model, xs) for xs in sequences]
    assert_allclose(found.log_likelihoods, [each.score() for each in references], rtol=1e-9)
    del references[5]
    counts = sum(each.transition_counts() for each in references)
    assert_allclose(found.edges, counts.ravel(), rtol=1e-9, atol=1e-290)
    assert not found.weights[bounds[5] : bounds[6]].any()


def test_the_first_sequence_at_fault_is_named():
    model = dense(np.random.default_rng(2), emission=Scores(N))
    fine, impossible = np.zeros((4, N)), np.zeros((4, N))
    impossible[2] = -np.inf
    assert model.score_many([fine, impossible, iter(fine)])[1] == -np.inf
    for job in (model.filter_many, model.smooth_many):
        with pytest.raises(ObservationError, match=r"position 2.*sequence 1"):
            job([fine, impossible, [["x"] * N]])


def test_sequences_may_come_in_one_buffer():
    model, rows = dense(np.random.default_rng(3), emission=Scores(N)), np.zeros((5, N))

    def refilled():
        for value in range(6):
            rows[:] = -value
            yield rows

    assert_allclose(model.score_many(refilled()), -5.0 * np.arange(6), atol=1e-12)


def test_pieces_equal_log_space(joins):
    rng = np.random.default_rng(4)
    model = dense(rng)
    xs = model.sample(400, rng)[0]
    reference = Reference(model, xs)
    expected = reference.score(), reference.filter(), reference.smooth()
    counts = reference.transition_counts().ravel()
    for found, right in zip(results(model, xs), (*expected, counts), strict=True):
        assert_allclose(found, right, rtol=1e-9)
    assert joins
    assert all(joins)


@pytest.mark.parametrize(("stay", "spread"), [(0, 1), (0.8, 1), (0, 300), (0.99, 5)])
def test_pieces_equal_the_whole(stay, spread, joins, monkeypatch):
    rng = np.random.default_rng(spread)
    model = dense(rng, stay=stay, emission=Scores(N))
    assert_as_in_sequence(model, rng.normal(0, spread, (3000, N)), monkeypatch)
    assert any(joins)


def test_a_state_that_is_never_entered_spoils_no_join(joins, monkeypatch):
    rng = np.random.default_rng(5)
    transitions = np.column_stack([np.zeros(N), rng.dirichlet(np.ones(N - 1), N)])
    model = HMM(np.eye(N)[0], transitions, Scores(N))
    assert_as_in_sequence(model, rng.normal(0, 100, (600, N)), monkeypatch)
    assert joins
    assert all(joins)


@pytest.mark.parametrize(
    "silence", [slice(300, 620), slice(580, 900), slice(200, None), slice(590, 612)]
)
def test_a_join_that_has_not_converged_is_done_again(silence, joins, monkeypatch):
    rng = np.random.default_rng(6)
    xs = rng.normal(0, 20, (1200, N))
    xs[silence] = 0.0  # Only evidence makes so slow a chain forget.
    assert_as_in_sequence(dense(rng, stay=0.999, emission=Scores(N)), xs, monkeypatch)
    assert not all(joins)


def test_a_model_that_never_mixes_is_left_whole_after_a_short_trial(joins, monkeypatch):
    rng, steps, run = np.random.default_rng(7), [], Sweep.filter
    model, xs = two_islands(rng), rng.normal(size=(4000, 64))

    def counting(sweep, legs, *others):
        steps.append(np.diff(legs).sum())
        return run(sweep, legs, *others)

    monkeypatch.setattr(Sweep, "filter", counting)
    assert_array_equal(model.filter(xs), Decoder(model).update_many(xs).posteriors)
    assert not joins
    assert len(xs) < sum(steps) < 1.03 * len(xs)


@pytest.mark.parametrize("position", [0, 3, 149, 150, 290, 599])
def test_an_impossible_observation_is_found_in_any_piece(position):
    rng = np.random.default_rng(position)
    model, xs = dense(rng, emission=Scores(N)), rng.normal(size=(600, N))
    xs[position] = xs[599] = -np.inf
    assert model.score(xs) == -np.inf
    for job in (model.filter, model.smooth):
        with pytest.raises(ObservationError) as caught:
            job(xs)
        assert caught.value.position == position


def test_a_long_score_is_the_same_from_any_container_and_across_spans():
    rng = np.random.default_rng(8)
    model = dense(rng)
    xs = model.sample(model.inference.span + 700, rng)[0]
    score = model.score(xs)
    assert score == model.score(iter(xs.tolist())) == model.score_many([xs[:9], xs])[1]
    assert_allclose(score, Decoder(model).update_many(xs).log_likelihoods[-1], rtol=1e-14)


def test_threads_change_no_bit_of_a_long_sequence(joins, monkeypatch):
    monkeypatch.setattr(pieces, "_FOUR_WORK", 1)
    rng = np.random.default_rng(12)
    model = dense(rng)
    xs, found = model.sample(6000, rng)[0], []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(results(model, xs))
    np.testing.assert_equal(*found)
    assert joins == [True] * 2 * 6 * 15
    assert_as_in_sequence(model, xs, monkeypatch)


def test_a_job_that_is_given_one_thread_starts_no_other(monkeypatch):
    monkeypatch.setattr(pieces, "_FOUR_WORK", 1)
    rng = np.random.default_rng(14)
    model = dense(rng)
    xs = model.sample(6000, rng)[0]
    score = model.score(xs)
    monkeypatch.delattr(workers, "ThreadPoolExecutor")
    assert model.score_many([xs], threads=1) == score
    assert fit(xs, model, iterations=1, threads=1).log_likelihood > score


def test_training_does_not_depend_on_threads():
    rng = np.random.default_rng(9)
    model = dense(rng)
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
    model, other = (dense(rng, emission=Scores(N)) for _ in range(2))
    xs, each_step = rng.normal(size=(30, N)), np.tile(other.transitions, (29, 1, 1))
    right, _ = plain_viterbi(other.replace(start=model.start), xs)
    assert_array_equal(model.viterbi(xs, each_step)[0], right)


@pytest.mark.parametrize("n_states", [21, N])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_pool_gives_each_stream_what_it_would_get_alone(n_states, threads, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    rng = np.random.default_rng(n_states)
    model = dense(rng, n_states).replace(alert=AlertRule("0", 100))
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
    pool, keys = DecoderPool(dense(rng, emission=Scores(N))), np.arange(2000) % 20
    xs = rng.normal(size=(2000, N))
    pool.update_many(keys[:30], xs[:30])
    before, xs[1234] = list(map(pool.snapshot, range(20))), -np.inf
    with pytest.raises(ObservationError) as caught:
        pool.update_many(keys, xs)
    assert (caught.value.position, list(map(pool.snapshot, range(20)))) == (1234, before)


def test_a_backward_join_that_fails_leaves_no_trace(joins, monkeypatch):
    filter_in_pieces = pieces._filter_in_pieces

    def with_narrow_windows(*arguments):
        return filter_in_pieces(*arguments)[:, :1] + [0, 2]

    monkeypatch.setattr(pieces, "_filter_in_pieces", with_narrow_windows)
    rng = np.random.default_rng(13)
    assert_as_in_sequence(dense(rng, emission=Scores(N)), rng.normal(size=(600, N)), monkeypatch)
    assert not all(joins)
