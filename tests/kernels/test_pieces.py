"""One long sequence in pieces, and the legs of small models in pairs."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import HMM, Decoder, Gaussian, ObservationError, Scores, fit, load
from streamhmm.model import pieces, sweep, workers
from tests.support.reference import Reference, dense_model, possible_symbols, random_model


@pytest.fixture(params=[2, 3, 7, 13, 21, 70])
def n(request, monkeypatch):
    """A number of states in each layout, whose sequences are cut and paired even if short."""
    monkeypatch.setattr(pieces, "least_cut", lambda padded: 256)
    monkeypatch.setattr(sweep, "_LEAST_PAIRED", 0)
    return request.param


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
    monkeypatch.setattr(pieces, "least_cut", lambda padded: np.inf)
    for in_pieces, whole in zip(found, results(model, xs), strict=True):
        assert_allclose(in_pieces, whole, rtol=1e-11, atol=1e-290)


def test_pieces_equal_log_space(n, joins):
    rng = np.random.default_rng(4)
    model = dense_model(rng, n)
    xs = model.sample(400 if n > 16 else 1500, rng)[0]
    reference = Reference(model, xs)
    expected = reference.score(), reference.filter(), reference.smooth()
    counts = reference.transition_counts().ravel()
    for found, right in zip(results(model, xs), (*expected, counts), strict=True):
        assert_allclose(found, right, rtol=1e-9)
    assert joins
    assert all(joins)


@pytest.mark.parametrize(("stay", "spread"), [(0, 1), (0.8, 1), (0, 300), (0.99, 5)])
def test_pieces_equal_the_whole(n, stay, spread, joins, monkeypatch):
    rng = np.random.default_rng(spread)
    model = dense_model(rng, n, stay, Scores(n))
    assert_as_in_sequence(model, rng.normal(0, spread, (3000, n)), monkeypatch)
    assert any(joins)


@pytest.mark.parametrize("seed", range(5))
def test_pieces_equal_the_whole_with_zeros_ends_and_tiny_probabilities(n, seed, monkeypatch):
    rng = np.random.default_rng([n, seed])
    model = random_model(rng, n, ends=False)
    if seed % 2:
        model = model.replace(transitions=0.9 * model.transitions, end=np.full(n, 0.1))
    assert_as_in_sequence(model, possible_symbols(rng, model, 1500), monkeypatch)


def test_a_state_that_is_never_entered_spoils_no_join(n, joins, monkeypatch):
    rng = np.random.default_rng(5)
    transitions = np.column_stack([np.zeros(n), rng.dirichlet(np.ones(n - 1), n)])
    model = HMM(np.eye(n)[0], transitions, Scores(n))
    assert_as_in_sequence(model, rng.normal(0, 100, (600, n)), monkeypatch)
    assert joins
    assert all(joins)


@pytest.mark.parametrize(
    "silence", [slice(300, 620), slice(580, 900), slice(200, None), slice(590, 612)]
)
def test_a_join_that_has_not_converged_is_done_again(n, silence, joins, monkeypatch):
    rng = np.random.default_rng(6)
    xs = rng.normal(0, 20, (1200, n))
    xs[silence] = 0.0  # Only evidence makes so slow a chain forget.
    assert_as_in_sequence(dense_model(rng, n, 0.999, Scores(n)), xs, monkeypatch)
    assert not all(joins)


def test_a_backward_join_that_fails_leaves_no_trace(n, joins, monkeypatch):
    filter_in_pieces = pieces._filter_in_pieces

    def with_narrow_windows(*arguments):
        return filter_in_pieces(*arguments)[:, :1] + [0, 2]

    monkeypatch.setattr(pieces, "_filter_in_pieces", with_narrow_windows)
    rng = np.random.default_rng(13)
    model = dense_model(rng, n, emission=Scores(n))
    assert_as_in_sequence(model, rng.normal(size=(1000, n)), monkeypatch)
    assert not all(joins)


@pytest.mark.parametrize("leak", [0, 1e-100])
def test_a_model_that_never_mixes_is_left_whole_after_a_short_trial(n, leak, joins, monkeypatch):
    rng, steps, run = np.random.default_rng(7), [], sweep.Sweep.filter
    half = min(n // 2, 32)
    islands = np.kron(np.eye(2), rng.dirichlet(np.ones(half), half)) + leak
    model = HMM(np.full(2 * half, 0.5 / half), islands, Scores(2 * half))
    xs = rng.normal(size=(4000, 2 * half))

    def counting(own, legs, *others):
        steps.append(np.diff(legs).sum())
        return run(own, legs, *others)

    monkeypatch.setattr(sweep.Sweep, "filter", counting)
    assert_array_equal(model.filter(xs), Decoder(model).update_many(xs).posteriors)
    assert not joins
    assert len(xs) < sum(steps) < 1.03 * len(xs)


@pytest.mark.parametrize("position", [0, 3, 249, 250, 490, 999])
def test_an_impossible_observation_is_found_in_any_piece(n, position):
    rng = np.random.default_rng(position)
    model, xs = dense_model(rng, n, emission=Scores(n)), rng.normal(size=(1000, n))
    xs[position] = xs[999] = -np.inf
    assert model.score(xs) == -np.inf
    for job in (model.filter, model.smooth):
        with pytest.raises(ObservationError) as caught:
            job(xs)
        assert caught.value.position == position


def test_sequences_side_by_side_get_the_bits_that_each_gets_alone(n):
    rng = np.random.default_rng(n)
    model = dense_model(rng, n, emission=Scores(n))
    lengths = [0, 1, 900, *rng.integers(2, 60, 21), 300]
    sequences = [rng.normal(0, rng.choice([1, 200]), (length, n)) for length in lengths]
    for job in ("score", "filter", "smooth"):
        alone = list(map(getattr(model, job), sequences))
        np.testing.assert_equal(list(getattr(model, f"{job}_many")(sequences)), alone)


def test_expectations_side_by_side_equal_log_space(n):
    rng = np.random.default_rng(1)
    model = dense_model(rng, n, emission=Scores(n))
    sequences = [rng.normal(0, rng.choice([1, 200]), (rng.integers(9, 30), n)) for _ in range(23)]
    sequences[5][-1] = sequences[8][2] = -np.inf
    bounds = np.cumsum([0, *map(len, sequences)])
    found = model.inference.expect(model.emission.encode(np.vstack(sequences)), bounds)
    references = [Reference(model, xs) for xs in sequences]
    assert_allclose(found.log_likelihoods, [each.score() for each in references], rtol=1e-9)
    del references[8], references[5]
    counts = sum(each.transition_counts() for each in references)
    assert_allclose(found.edges, counts.ravel(), rtol=1e-9, atol=1e-290)
    assert not found.weights[bounds[5] : bounds[6]].any()


def test_threads_change_no_bit_of_a_long_sequence(n, joins, monkeypatch):
    monkeypatch.setattr(pieces, "_LEAST_WORK", 1)
    rng = np.random.default_rng(12)
    model = dense_model(rng, n)
    xs, found = model.sample(12_000, rng)[0], []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(results(model, xs))
    np.testing.assert_equal(*found)
    assert joins == [True] * 2 * 6 * 15
    assert_as_in_sequence(model, xs, monkeypatch)


@pytest.mark.parametrize("n_states", [2, 70])
def test_a_long_score_is_the_same_from_any_container_and_across_spans(n_states, joins):
    rng = np.random.default_rng(8)
    model = dense_model(rng, n_states)
    xs = model.sample(model.inference.span + 700, rng)[0]
    score = model.score(xs)
    assert joins
    assert score == model.score(iter(xs.tolist())) == model.score_many([xs[:9], xs])[1]
    assert_allclose(score, Decoder(model).update_many(xs).log_likelihoods[-1], rtol=1e-14)


def test_a_long_night_at_the_casino_is_a_decoders_but_for_the_last_digits(joins):
    model = load("casino")
    xs = model.sample(200_000, 0)[0]
    live = Decoder(model).update_many(xs).posteriors
    assert_array_equal(model.filter(xs[:80_000]), live[:80_000])
    assert not joins
    assert_allclose(model.filter(xs), live, rtol=1e-12)
    assert joins == [True] * 7


def test_readings_that_are_weighed_on_threads_train_the_same_model(joins):
    model = dense_model(np.random.default_rng(15), 3, emission=Gaussian([0, 2, 5], [1, 1, 2]))
    xs = model.sample(130_000, 0)[0]
    one, three = (fit(xs, model, iterations=3, threads=count) for count in (1, 3))
    assert joins
    assert one.model.fingerprint == three.model.fingerprint
    assert one.history == three.history


def test_training_that_would_be_replayed_still_learns_from_pieces(n, joins, monkeypatch):
    rng = np.random.default_rng(16)
    model = dense_model(rng, n)
    xs = model.sample(2000, rng)[0]
    in_pieces = fit(xs, model, iterations=4).history
    assert joins
    monkeypatch.setattr(pieces, "least_cut", lambda padded: np.inf)
    assert_allclose(in_pieces, fit(xs, model.replace(), iterations=4).history, rtol=1e-12)


def test_a_job_that_is_given_one_thread_asks_for_no_other(n, monkeypatch):
    monkeypatch.setattr(pieces, "_LEAST_WORK", 1)
    rng = np.random.default_rng(14)
    model = dense_model(rng, n)
    xs = model.sample(6000, rng)[0]
    score = model.score(xs)
    monkeypatch.delattr(workers, "_helpers")
    assert model.score_many([xs], threads=1) == score
    assert fit(xs, model, iterations=1, threads=1).log_likelihood > score
