"""Transitions that differ from step to step, against the enumeration of all paths."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from streamhmm import HMM, Categorical, Decoder, Gaussian, InputTransitions, ModelError, load

FILE = """
format = 2
emission = "gaussian"
features = ["power"]
transition_inputs = ["hour"]
start = "stationary"

[states.off]
to.on = { logit = -3.1, hour = 0.2 }
emit = { mean = 0, variance = 1 }

[states.on]
to.off = { logit = -2 }
emit = { mean = 3, variance = 1 }
"""


def driven(seed, n=3, length=6):
    """A model, some rows for it, their log-likelihoods, and the matrix into each."""
    rng = np.random.default_rng(seed)
    logits = np.where((rng.random((n, n)) < 0.2) & ~np.eye(n, dtype=bool), -np.inf, 0.0)
    logits += rng.normal(size=(n, n))
    slopes = {name: rng.normal(size=(n, n)) * rng.choice([1, 60]) for name in "ab"}
    emission = Gaussian(rng.normal(size=n) * rng.choice([1, 40]), 1.0, features=["x"])
    model = HMM(rng.dirichlet(np.ones(n)), InputTransitions(logits, slopes, {"b": 0.5}), emission)
    rows = rng.normal(size=(length, 3))
    rows[rng.random(rows.shape) < 0.15] = np.nan
    a, b = np.nan_to_num(rows[:, 1]), np.nan_to_num(rows[:, 2], nan=0.5)
    terms = logits + a[:, None, None] * slopes["a"] + b[:, None, None] * slopes["b"]
    return model, rows, emission.log_likelihoods(rows[:, :1].copy()), softmax(terms, axis=2)


def enumerate_paths(start, logs, matrices):
    paths = np.array(list(itertools.product(range(len(start)), repeat=len(logs))))
    steps = np.arange(len(logs))
    with np.errstate(divide="ignore"):
        moves = np.log(matrices[steps[1:], paths[:, :-1], paths[:, 1:]])
    return paths, np.log(start)[paths[:, 0]] + moves.sum(axis=1) + logs[steps, paths].sum(axis=1)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("given", [False, True])
def test_every_recursion_equals_the_enumeration(seed, given):
    model, rows, logs, matrices = driven(seed)
    paths, joint = enumerate_paths(model.start, logs, matrices)
    chances = softmax(joint)
    plain = HMM(model.start, np.eye(3), model.emission)
    judge, xs = (plain, (rows[:, 0], matrices[seed % 2 :])) if given else (model, (rows,))
    smoothed = np.stack([chances @ (paths == state) for state in range(3)], axis=1)
    assert judge.score(*xs) == pytest.approx(logsumexp(joint), rel=1e-11)
    assert_allclose(judge.smooth(*xs), smoothed, atol=1e-10)
    assert_allclose(judge.filter(*xs)[-1], smoothed[-1], atol=1e-10)
    assert_allclose(logsumexp(judge.forward(*xs) + judge.backward(*xs), axis=1), logsumexp(joint))
    assert judge.viterbi(*xs)[1] == pytest.approx(joint.max(), rel=1e-11)

    moves = model.inference.expect(model.observed.encode(rows), [0, 6]).moves
    for edge, (source, target) in enumerate(zip(*model.edges[:2], strict=True)):
        taken = chances @ ((paths[:, :-1] == source) & (paths[:, 1:] == target))
        assert_allclose(moves[:, edge], [0, *taken], atol=1e-10)


@pytest.mark.parametrize("n", [2, 4, 7, 19])
@pytest.mark.parametrize("seed", range(4))
def test_the_least_expected_move_keeps_its_digits_through_narrow_and_wide_steps(seed, n):
    model, rows, _, matrices = driven(seed, n, 200)
    rows[::37, 0] *= 300
    logs = model.emission.log_likelihoods(rows[:, :1].copy())
    with np.errstate(divide="ignore"):
        steps = np.log(matrices[1:]) + logs[1:, None]
    joint = model.forward(rows)[:-1, :, None] + steps + model.backward(rows)[1:, None]
    right = np.exp(joint - model.score(rows))[:, *model.edges[:2]]
    found = model.inference.expect(model.observed.encode(rows), [0, 200]).moves
    assert_allclose(found[1:], right, rtol=1e-8, atol=1e-100)


@pytest.mark.parametrize(("seed", "n"), [(0, 3), (1, 3), (2, 3), (3, 19)])
def test_a_decoder_equals_the_whole_sequence_through_snapshots(seed, n):
    model, rows, _, _ = driven(seed, n, 30)
    whole = Decoder(model, 4, confidence=True).update_many(rows)
    decoder, decisions = Decoder(model, 4, confidence=True), []
    for t, row in enumerate(rows):
        decoder = Decoder.restore(model, decoder.snapshot())
        update = decoder.update(row)
        assert_array_equal(update.posterior, whole.posteriors[t])
        for decision in update.decisions:
            assert decision.state_index == model.viterbi(rows[: t + 1])[0][decision.t]
            smoothed = model.smooth(rows[: t + 1])[decision.t, decision.state_index]
            assert decision.confidence == pytest.approx(smoothed, abs=1e-10)
            decisions.append(decision.confidence)
    assert decisions == whole.decisions["confidence"].tolist()
    assert_allclose(whole.posteriors, model.filter(rows), atol=1e-12)


def test_paths_are_drawn_as_often_as_they_are_likely():
    model, rows, logs, matrices = driven(1, length=3)
    _, joint = enumerate_paths(model.start, logs, matrices)
    drawn = model.sample_paths(rows, n=20_000, seed=0) @ [9, 3, 1]
    assert_allclose(np.bincount(drawn, minlength=27) / 20_000, softmax(joint), atol=0.015)


def test_symbols_too_are_sampled_under_the_inputs_that_are_given():
    transitions = InputTransitions([[0, -9], [0, 0]], {"on": [[0, 18], [-9, 0]]})
    model = HMM([1, 0], transitions, Categorical(np.eye(2), "ab", features=["letter"]))
    rows, path = model.sample(200, seed=0, inputs={"on": np.arange(200) >= 100})
    assert path.tolist() == [0] * 100 + [1] * 100
    assert_array_equal(model.viterbi(rows)[0], path)


@pytest.mark.parametrize("suffix", [".toml", ".json"])
def test_the_file_holds_logits_against_staying(tmp_path, suffix):
    (tmp_path / "m.toml").write_text(FILE)
    model = load(tmp_path / "m.toml")
    assert model.input_transitions.matrices([15.5])[0, 0].tolist() == pytest.approx([0.5, 0.5])
    assert_allclose(model.start @ model.transitions, model.start)
    assert model.n_parameters == 8
    for each in (model, driven(0)[0]):
        each.save(tmp_path / f"saved{suffix}")
        assert load(tmp_path / f"saved{suffix}").fingerprint == each.fingerprint
        assert pickle.loads(pickle.dumps(each)).fingerprint == each.fingerprint


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("hour = 0.2", "huor = 0.2", "did you mean 'hour'"),
        ("to.off =", "to.on =", "against staying"),
        ('["hour"]', '["hour", "power"]', "is emitted"),
        ("[states.on]", "[states.on]\nstart = 1", "the start is stationary"),
        ('"stationary"', '"steady"', 'write "stationary"'),
        ("format = 2", "range = { power = [5, 1] }", "lower first"),
        ("format = 2", "every = 10", "a number and a unit"),
        ("format = 2", 'combine = "mean"', "give `every`"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, old, new, fault):
    (tmp_path / "m.toml").write_text(FILE.replace(old, new))
    with pytest.raises(ModelError, match=fault):
        load(tmp_path / "m.toml")


def test_given_matrices_are_checked():
    casino = load("casino")
    with pytest.raises(ModelError, match=r"need transitions of shape \(2, 2, 2\)"):
        casino.score([1, 2, 3], [np.eye(2)])
    with pytest.raises(ModelError, match="into position 2"):
        casino.score([1, 2, 3], [np.eye(2), np.ones((2, 2))])
