"""Replayed passes and leaps, which may change how long EM takes and nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamhmm import HMM, Categorical, Composite, Gamma, Gaussian, fit, load
from streamhmm.kernels.tape import Tape
from streamhmm.learning import baum_welch, leaps
from tests.support.conformance import FAMILIES, sampled, sticky, with_holes
from tests.support.learning import STICKY, assert_never_falls

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def short_runs_leap_too(monkeypatch):
    monkeypatch.setattr(baum_welch, "_MOST_COUNTED", 0)


@pytest.fixture
def replays(monkeypatch):
    """Whether each replay went through."""
    outcomes, replay = [], Tape.replay
    monkeypatch.setattr(Tape, "replay", lambda tape: outcomes.append(replay(tape)) or outcomes[-1])
    return outcomes


def assert_replays_change_no_bit(monkeypatch, *arguments, **options):
    replayed = fit(*arguments, **options)
    with monkeypatch.context() as patch:
        patch.setattr(baum_welch, "_MOST_RECORDED_CELLS", 0)
        ordinary = fit(*arguments, **options)
    assert replayed.history == ordinary.history
    assert replayed.model.fingerprint == ordinary.model.fingerprint
    # Updates skip the constructors' checks, which must have nothing to refuse or mend.
    assert HMM.from_bytes(replayed.model.to_bytes()).fingerprint == replayed.model.fingerprint
    assert_never_falls(replayed.history)


@pytest.mark.parametrize("steps", [60, 700])
@pytest.mark.parametrize("family", FAMILIES)
def test_replays_change_no_bit(family, steps, monkeypatch):
    truth = sticky(family)
    xs, path = sampled(truth, steps)
    holed = truth.emission.present(with_holes(truth.emission, xs))
    labels = [state if t % 9 == 0 else None for t, state in enumerate(path.tolist())]
    ending = truth.replace(transitions=truth.transitions * 0.9, end=[0.1, 0.1])
    before = truth.fingerprint
    for data, first, options in [
        ([xs], truth, {"smoothing": 0}),
        ([holed[:25], holed[25:]], ending, {}),
        ([holed], truth, {"labels": [labels], "frozen": "transitions"}),
        ([xs], truth, {"frozen": "emission"}),
    ]:
        assert_replays_change_no_bit(monkeypatch, data, first, iterations=12, **options)
    assert truth.replace().fingerprint == before


@pytest.mark.parametrize("n", [2, 3, 11])
@pytest.mark.parametrize("width", [1, 5])
@pytest.mark.parametrize(
    "options", [{}, {"covariance": "spherical"}, {"frozen": "means"}, {"frozen": "variances"}]
)
def test_gaussians_of_any_shape_are_replayed(n, width, options, monkeypatch, replays):
    rng = np.random.default_rng(n)
    emission = Gaussian(rng.normal(0, 2, (n, width)), 1.0)
    model = HMM(np.full(n, 1 / n), rng.dirichlet(np.ones(n), n), emission)
    xs = model.sample(400, rng)[0]
    assert_replays_change_no_bit(monkeypatch, [xs], model, iterations=8, **options)
    assert replays
    assert all(replays)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("steps", [100, 500])
def test_mixed_features_are_replayed(order, steps, monkeypatch, replays):
    parts = {
        "door": Categorical([[0.8, 0.2], [0.3, 0.7]], [4, 7]),
        "x": Gaussian([0, 2], 1),
        "y": Gamma([1, 3], 1),
    }
    model = HMM([0.5, 0.5], STICKY, Composite(dict(list(parts.items())[::order])))
    xs = np.array(model.sample(steps, 0)[0], float)
    assert_replays_change_no_bit(monkeypatch, xs, model)
    assert replays
    assert all(replays)


def test_a_run_goes_on_when_an_edge_closes_under_a_replay(monkeypatch, replays):
    xs = np.random.default_rng(0).normal(np.repeat([0, 9], 50))
    first = HMM([0.5, 0.5], STICKY, Gaussian([4, 5], 30))
    options = {"smoothing": 0, "tolerance": 0, "iterations": 100}
    assert_replays_change_no_bit(monkeypatch, xs, first, **options)
    assert not all(replays)
    assert len(fit(xs, first, **options).model.edges.sources) == 3


def test_leaps_reach_the_same_peak_in_fewer_passes(monkeypatch):
    casino = load("casino")
    rolls = casino.sample(3000, seed=0)[0]
    leaping = fit(rolls, casino, tolerance=1e-12)
    monkeypatch.setattr(leaps, "_MOST_NUMBERS", 0)
    plain = fit(rolls, casino, tolerance=1e-12)
    assert leaping.history[:3] == plain.history[:3]
    assert 3 * len(leaping.history) < len(plain.history)
    assert_allclose(leaping.history[-1], plain.history[-1], rtol=0, atol=1e-6)
    assert_allclose(leaping.model.transitions, plain.model.transitions, atol=1e-4)


@pytest.mark.parametrize("iterations", range(1, 40))
def test_a_run_that_is_cut_short_never_ends_on_a_failed_leap(iterations):
    rng = np.random.default_rng(3)
    chain = np.full(4, 0.25), 0.5 * np.eye(4) + 0.125
    xs = HMM(*chain, Gaussian([0, 0.5, 1.5, 3], 1)).sample(500, rng)[0]
    first = HMM(*chain, Gaussian([-1, 0, 0.2, 1], 3))
    result = fit(xs, first, smoothing=0, iterations=iterations)
    assert len(result.history) == iterations
    assert_never_falls([*result.history, result.log_likelihood])


@pytest.mark.parametrize("limits", [{"iterations": 10}, {"iterations": 120, "tolerance": 0}])
def test_counted_passes_are_textbook_steps(limits, monkeypatch):
    monkeypatch.undo()
    first = stepped = load("casino")
    rolls = first.sample(500, seed=1)[0]
    for _ in range(limits["iterations"]):
        stepped = fit(rolls, stepped, iterations=1, smoothing=0).model
    counted = fit(rolls, first, smoothing=0, **limits).model
    assert_allclose(counted.transitions, stepped.transitions, rtol=1e-9)
    assert_allclose(counted.emission.table, stepped.emission.table, rtol=1e-9)
