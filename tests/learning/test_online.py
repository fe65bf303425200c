import tracemalloc

import numpy as np
import pytest

from streamhmm import HMM, Categorical, Gaussian, ModelError, ObservationError, OnlineEM, fit, load
from streamhmm.learning import online
from tests.support.learning import ONE_STATE, STICKY, M, assert_alike, draws
from tests.support.models import FAMILIES, random_model

SENSOR = HMM([0.5, 0.5], STICKY, Gaussian([0, 10], 1))


@pytest.mark.parametrize("family", FAMILIES)
def test_one_block_is_one_step_of_baum_welch(family):
    initial = random_model(family, 2)
    initial = initial.replace(transitions=initial.transitions * 0.98, end=[0.02, 0.02])
    sequences, _ = draws(random_model(family, 2), [90] * 10, holes=True)
    learner = OnlineEM(initial, prior=initial)
    for xs in sequences:
        learner.update(xs)
        learner.end()
    batch = fit(sequences, initial, iterations=1, prior=initial)
    assert_alike(learner.model, batch.model)
    assert learner.log_likelihood == pytest.approx(sum(map(initial.score, sequences)))


def test_it_approaches_the_truth():
    learner = OnlineEM(SENSOR.replace(transitions=[[0.5, 0.5]] * 2, emission=Gaussian([2, 7], 4)))
    learner.update(SENSOR.sample(50_000, seed=0)[0])
    assert_alike(learner.model, SENSOR, 0.05)


def test_the_steps_between_blocks_are_counted():
    """With states this plain to see, blocks of any size must give the counts of the path."""
    initial = SENSOR.replace(emission=Gaussian([0, 100], 1))
    xs, path = initial.sample(600, seed=0)
    counts = np.zeros((2, 2))
    np.add.at(counts, (path[:-1], path[1:]), 1)
    learner = OnlineEM(initial, block=1, smoothing=1e-9, frozen="emission")
    learner.update(xs)
    assert learner.model.transitions == pytest.approx(counts / counts.sum(axis=1, keepdims=True))


def test_chunking_and_looking_at_the_model_change_nothing():
    xs, _ = SENSOR.sample(2500, seed=0)
    whole, pieces = OnlineEM(SENSOR, half_life=500), OnlineEM(SENSOR, half_life=500)
    whole.update(xs)
    for part in np.split(xs, [1, 2, 250, 251, 1800]):
        pieces.update(part)
        assert pieces.model.n_states == 2
    assert whole.model.fingerprint == pieces.model.fingerprint


@pytest.mark.parametrize("most_waiting", [50, 1 << 20])
def test_interleaved_streams_are_kept_apart(most_waiting, monkeypatch):
    learner = OnlineEM(SENSOR, frozen="emission")
    monkeypatch.setattr(online, "_MOST_WAITING", most_waiting)
    for _ in range(200):
        learner.update([0.0], "low")
        learner.update([10.0], "high")
    assert learner.model.transitions == pytest.approx(np.eye(2), abs=1e-3)


def test_with_forgetting_it_follows_a_drift():
    xs, _ = SENSOR.sample(20_000, seed=0)
    forgetful, steady = OnlineEM(SENSOR, half_life=200), OnlineEM(SENSOR)
    for learner in (forgetful, steady):
        learner.update(xs + np.linspace(0, 4, len(xs)))
    assert forgetful.model.emission.means.ravel() == pytest.approx([4, 14], abs=0.25)
    assert steady.model.emission.means.ravel() == pytest.approx([2, 12], abs=0.25)


def test_an_observation_counts_half_after_a_half_life():
    learner = OnlineEM(ONE_STATE, half_life=100, block=100, smoothing=1e-9)
    learner.update("a" * 100 + "b" * 100)
    assert learner.model.emission.table[0] == pytest.approx([1 / 3, 2 / 3])


def test_a_state_that_has_not_been_seen_is_left_alone():
    learner = OnlineEM(SENSOR, half_life=50)
    learner.update(np.random.default_rng(0).normal(size=20_000))
    assert learner.model.emission.means[1] == 10
    assert learner.model.transitions[1] == pytest.approx(STICKY[1])


def test_end_probabilities_stay_until_a_sequence_ends():
    learner = OnlineEM(load("casino-with-end"), smoothing=0)
    learner.update(load("casino").sample(3000, seed=0)[0])
    assert learner.model.end == pytest.approx([0.01, 0.01])
    learner.end()
    assert 0 < learner.model.end.max() < 0.002


@pytest.mark.parametrize("ended", [False, True])
def test_an_impossible_observation_is_left_out(ended):
    initial = M.replace(emission=Categorical([[0.8, 0.2, 0], [0.3, 0.7, 0]], "abc"))
    clean, dirty = OnlineEM(initial), OnlineEM(initial)
    for learner, xs in ((clean, "aabbbaab" * 5), (dirty, "aabcbbaab" * 5)):
        learner.update(xs)
        if ended:
            learner.end()
    assert (clean.skipped, dirty.skipped) == (0, 5)
    assert_alike(dirty.model, clean.model)
    dirty.update("c" * 3000, "another")
    assert dirty.skipped == 3005


def test_a_transition_may_die_out_without_smoothing():
    learner = OnlineEM(SENSOR.replace(emission=Gaussian([0, 1000], 1)), block=20, smoothing=0)
    learner.update([0.0, 1.0] * 5 + [1000.0, 1001.0] * 50)
    assert learner.model.transitions == pytest.approx(np.array([[0.9, 0.1], [0, 1]]))


@pytest.mark.parametrize("bad", ["x", 1e200])
def test_a_bad_observation_changes_nothing(bad):
    learner = OnlineEM(SENSOR)
    with pytest.raises(ObservationError, match="position 2000"):
        learner.update([1.0] * 2000 + [bad])
    assert (learner.model, learner.count) == (SENSOR, 0)


@pytest.mark.parametrize("options", [{"half_life": 0}, {"block": 0}, {"prior": M}, {"frozen": "x"}])
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(ModelError):
        OnlineEM(SENSOR, **options)


def test_memory_does_not_grow_with_the_data():
    learner, (xs, _) = OnlineEM(SENSOR, block=10_000), SENSOR.sample(50_000, seed=0)
    learner.update(xs)
    tracemalloc.start()
    for _ in range(20):
        learner.update(xs)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * xs.nbytes / 3
