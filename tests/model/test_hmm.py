"""Building, sampling and describing a model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from streamhmm import (
    HMM,
    AlertRule,
    Categorical,
    Gaussian,
    GaussianMixture,
    MarkovChain,
    ModelError,
    Multinomial,
    Poisson,
    Scores,
    load,
)
from streamhmm.model import Edges, Sampler, long_run, probabilities_from_counts
from tests.support.cases import model_m

pytestmark = pytest.mark.filterwarnings("error")


def plain(start, transitions, **others):
    return HMM(start, transitions, Categorical(np.ones((len(start), 1))), **others)


@pytest.mark.parametrize("row", [(0.9, 0.2), (1.1, -0.1), (np.nan, 1), (np.inf, 0), (0, 0)])
def test_a_bad_row_is_refused_naming_its_state(row):
    with pytest.raises(ModelError, match="state 'wet'"):
        plain([1, 0], [[1, 0], row], states=["dry", "wet"])
    with pytest.raises(ModelError, match="state 1"):
        Categorical([[1, 0], row])
    with pytest.raises(ModelError, match="start"):
        plain(row, np.eye(2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": []}, "empty"),
        ({"start": [1, 0, 0], "states": None}, "emission has 2"),
        ({"start": np.ones(65_536) / 65_536}, "limit is 65,535"),
        ({"transitions": [[1, 0], [1]]}, "equal length"),
        ({"transitions": np.eye(3)}, "shape"),
        ({"transitions": Edges([0, 1], [0, 2], [1, 1])}, "from 0 to 1"),
        ({"transitions": Edges([0, 0, 1], [0, 0, 1], [0.5, 0.5, 1])}, "twice"),
        ({"emission": np.eye(2)}, "Categorical"),
        ({"states": ["a", "a"]}, "twice"),
        ({"states": ["a", ""]}, "empty name"),
        ({"states": ["a", "\ud800"]}, "Unicode"),
        ({"end": [0.5, 0.5]}, "end probability sum to 1.5"),
        ({"end": [0, 0]}, "no sequence could end"),
        ({"alert": AlertRule("honest")}, "not a state"),
    ],
)
def test_a_wrong_argument_is_explained(changes, message):
    with pytest.raises(ModelError, match=message):
        model_m().replace(**changes)


def test_nearly_right_sums_are_rescaled_once_and_for_all():
    rng = np.random.default_rng(0)
    for n in (1, 2, 3, 50, 300):
        rows = rng.dirichlet(np.full(n, 0.3), 2 * n + 1) * rng.uniform(0.999, 1.001, (2 * n + 1, 1))
        model = HMM(rows[0], rows[1 : n + 1] * 0.9, Categorical(rows[n + 1 :]), end=[0.1] * n)
        assert_allclose(model.transitions.sum(axis=1) + model.end, 1, rtol=1e-13)
        assert HMM.from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()
    assert_allclose(Categorical([[0.333] * 3]).table, 1 / 3, rtol=1e-15)


def test_dense_sparse_and_listed_transitions_make_one_model():
    dense = np.array([[0.5, 0.5], [-0.0, 1]])
    forms = dense, sparse.csr_array(dense), Edges([1, 0, 1, 0], [1, 1, 0, 0], [1, 0.5, 0, 0.5])
    assert len({plain([1, 0], form).fingerprint for form in forms}) == 1


def test_a_model_keeps_its_own_copy():
    start, edges = np.array([1.0]), Edges(np.array([0]), np.array([0]), np.array([1.0]))
    model = plain(start, edges)
    start[0] = edges.probabilities[0] = edges.targets[0] = 7
    assert (model.start.tolist(), model.transitions.tolist()) == ([1], [[1]])


def test_the_fingerprint_covers_everything():
    casino = load("casino")
    table = casino.emission.table
    changes = [
        {},
        {"start": [0.5 + 1e-15, 0.5 - 1e-15]},
        {"transitions": np.eye(2)},
        {"states": ["fair", "bent"]},
        {"alert": None},
        {"alert": AlertRule("fair", 99)},
        {"emission": Categorical(table)},
        {"emission": Categorical(table, "123456")},
        {"emission": Categorical(table, range(1, 7), unknown=6)},
    ]
    assert len({casino.replace(**change).fingerprint for change in changes}) == len(changes)
    assert casino.replace().fingerprint == casino.fingerprint


def test_fingerprints_stay_what_stored_snapshots_hold():
    table, start = [[0.25, 0.75]], ([1], [[1]])
    emissions = [
        Categorical(table, "ab", unknown="b"),
        Gaussian([0], 1),
        Gaussian([0], covariances=[[[1]]]),
        GaussianMixture(table, [[0, 1]], 1),
        Poisson([2]),
        Multinomial(table),
        Scores(1),
    ]
    models = [load("casino"), *(HMM(*start, emission) for emission in emissions)]
    assert [model.fingerprint.hex()[:8] for model in models] == [
        "64d45d60",
        "dd37681d",
        "008b8e8e",
        "7d11d146",
        "82d07856",
        "2eac59e7",
        "1b2a3bc7",
        "68f2c715",
    ]


def test_samples_follow_the_transitions_and_emissions():
    casino = load("casino")
    xs, path = casino.sample(400_000, seed=0)
    pairs = np.bincount(2 * path[:-1] + path[1:]).reshape(2, 2)
    assert_allclose(probabilities_from_counts(pairs), casino.transitions, atol=0.003)
    faces = np.bincount(6 * path + xs - 1).reshape(2, 6)
    assert_allclose(probabilities_from_counts(faces), casino.emission.table, atol=0.005)


def test_sampling_in_pieces_continues_one_sequence():
    casino = load("casino")
    sampler = Sampler(casino, seed=5)
    pieces = [sampler.draw(length) for length in (1, 0, 7, 3000)]
    assert_array_equal(np.hstack(pieces), load("casino").sample(3008, seed=5))


def test_a_sample_stops_where_the_model_ends():
    model, rng = load("casino-with-end"), np.random.default_rng(0)
    lengths = [len(model.sample(10**12, rng)[0]) for _ in range(1000)]
    assert np.mean(lengths) == pytest.approx(100, rel=0.1)
    assert len(model.sample(5000, rng, ends=False)[0]) == 5000
    dead_end = plain([1, 0], [[0, 1], [0, 0]], end=[0, 1])
    assert dead_end.sample(9, ends=False)[1].tolist() == [0, 1]


@pytest.mark.parametrize(("length", "seed"), [(-1, 0), (1.5, 0), (1, -1), (1, "x")])
def test_a_wrong_length_or_seed_is_explained(length, seed):
    with pytest.raises(ModelError, match="whole number"):
        load("casino").sample(length, seed)


def test_counts_become_probabilities():
    assert_allclose(probabilities_from_counts([2, 1, 0], 0.5), [5 / 9, 3 / 9, 1 / 9])
    kept = probabilities_from_counts([2, 1, 0], 1, allowed=[True, True, False])
    assert kept.tolist() == [0.6, 0.4, 0]
    assert probabilities_from_counts([[0, 0], [1, 3]]).tolist() == [[0.5, 0.5], [0.25, 0.75]]
    listed = probabilities_from_counts([0, 0, 4], rows=np.array([0, 0, 1]), fallback=[0.9, 0.1, 1])
    assert listed.tolist() == [0.9, 0.1, 1]
    for wrong in (-1, np.nan, np.inf, "1", None):
        with pytest.raises(ModelError, match="smoothing"):
            probabilities_from_counts([1], wrong)


@pytest.mark.parametrize(
    ("start", "transitions", "stationary"),
    [
        ([1, 0], [[0.9, 0.1], [0.2, 0.8]], [2 / 3, 1 / 3]),
        ([1, 0], [[0, 1], [1, 0]], [0.5, 0.5]),
        ([0.3, 0.7], np.eye(2), [0.3, 0.7]),
        ([1, 0, 0], [[0.6, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [0, 0.25, 0.75]),
        ([1, 0], [[1, 3e-200], [1e-200, 1]], [0.25, 0.75]),
    ],
    ids=["mixing", "periodic", "apart", "absorbing", "very slow"],
)
def test_the_stationary_distribution_is_the_long_run_from_the_start(start, transitions, stationary):
    assert_allclose(long_run(plain(start, transitions)).stationary, stationary, atol=1e-12)


def test_a_large_chain_has_a_stationary_distribution():
    words = np.random.default_rng(0).zipf(1.3, 20_000) % 700
    chain = MarkovChain.fit([words], symbols=range(700), smoothing=0.01)
    matrix = np.array([chain.following(word) for word in range(700)])
    behaviour = long_run(chain)
    assert behaviour.settled
    assert_allclose(behaviour.stationary @ matrix, behaviour.stationary, atol=1e-9)
    assert_allclose(behaviour.mean_stay, 1 / (1 - matrix.diagonal()))
