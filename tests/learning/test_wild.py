"""Stray readings do not bend a model, and rare states are still learnt."""

import numpy as np
import pytest

from streamhmm import HMM, Gaussian, OnlineEM, Poisson, evaluate, fit, fit_labelled
from tests.support.learning import STICKY, assert_alike

ROOM = HMM(
    [0.5, 0.5],
    [[0.99, 0.01], [0.02, 0.98]],
    Gaussian([[20, 450], [21, 600]], [[0.5, 60**2], [0.6, 120**2]], features=["temp", "co2"]),
)
PLUG = HMM([1, 0, 0], 0.94 * np.eye(3) + 0.02, Gaussian([0, 5, 2000], [1, 2, 900]))
QUEUE = HMM([0.5, 0.5], STICKY, Poisson([3, 8]))


def spiked(xs, rng, strays):
    xs = np.array(xs, float)
    places = rng.choice(xs.size, len(xs) // 1000, replace=False)
    xs.flat[places] = rng.choice(strays, len(places))
    return xs


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    ("truth", "strays"),
    [
        (ROOM, [65535]),
        (ROOM, [-127, 0, *range(3000, 65535, 997)]),
        (PLUG, [65535, -999]),
        (QUEUE, [255, 65535]),
    ],
)
def test_one_wild_reading_in_a_thousand_costs_under_a_third_of_a_point(truth, strays, labelled):
    rng = np.random.default_rng(0)
    (xs, states), (later, later_states) = truth.sample(10_000, rng), truth.sample(30_000, rng)

    def accuracy(training, test):
        kind = truth.emission.kind
        if labelled:
            model = fit_labelled(training, states, kind)
        else:
            model = fit(training, n_states=truth.n_states, emission=kind).model
        return evaluate(model, test, later_states, lags=[], match=True).accuracy

    clean = accuracy(xs, later)
    assert clean > 0.9
    assert accuracy(spiked(xs, rng, strays), spiked(later, rng, strays)) > clean - 0.003


def test_a_stray_counts_as_missing_and_is_reported():
    xs, _ = ROOM.sample(2000, seed=0)
    stray, hole = xs.copy(), xs.copy()
    stray[700, 1], hole[700, 1] = 65535, np.nan
    for options in (
        {"n_states": 2, "emission": "gaussian", "features": ["temp", "co2"]},
        {"initial": ROOM},
    ):
        result = fit(stray, **options)
        assert_alike(result.model, fit(hole, **options).model)
        assert result.wild == {"co2": 1}
        assert "co2 left out: 1" in result.summary()
        low, high = result.model.range["co2"]
        assert low < xs[:, 1].min() < xs[:, 1].max() < high < 3000
    assert stray[700, 1] == 65535


@pytest.mark.parametrize("options", [{"smoothing": 0}, {"keep_wild": True}])
def test_plain_maximum_likelihood_keeps_every_reading(options):
    xs = np.append(np.random.default_rng(0).normal(size=999), 65535)
    for model in (
        fit(xs, n_states=1, emission="gaussian", **options).model,
        fit_labelled(xs, [0] * 1000, "gaussian", **options),
    ):
        assert model.range is None
        assert model.emission.means[0, 0] == pytest.approx(xs.mean())


@pytest.mark.parametrize(
    ("length", "on"),
    [
        (8640, np.r_[1000:1043, 5000:5043]),
        (8640, np.r_[1000:1009]),
        (1440, np.arange(50, 1440, 100)),
        (288, np.r_[100:103]),
        (288, np.r_[30, 100, 200]),
    ],
    ids=["1% of a day", "a tenth of that", "single steps", "a short log", "both"],
)
def test_a_kettle_is_learnt_and_a_stray_beside_it_is_not(length, on):
    rng = np.random.default_rng(0)
    xs = rng.normal(2, 0.5, length)
    xs[on], xs[7] = rng.normal(2000, 30, len(on)), 65535
    result = fit(xs, n_states=2, emission="gaussian")
    assert result.wild == {"1": 1}
    assert result.model.emission.means.ravel() == pytest.approx([2, xs[on].mean()], rel=0.05)


def test_a_label_vouches_for_its_readings_however_rare():
    xs, labels = np.random.default_rng(0).normal(size=5000), np.zeros(5000, int)
    xs[::1000] += 500
    labels[::1000] = 1
    assert fit_labelled(xs, labels, "gaussian").emission.means[1, 0] == pytest.approx(500, abs=2)


@pytest.mark.parametrize("length", [8, 20, 100, 1000, 20_000])
@pytest.mark.parametrize("law", ["normal", "exponential", "uniform", "poisson"])
def test_ordinary_readings_are_hardly_ever_wild(law, length):
    rng = np.random.default_rng(length)
    shares = []
    for _ in range(10):
        xs, fresh = np.split(getattr(rng, law)(size=length + 5000).astype(float), [length])
        low, high = fit_labelled(xs, np.zeros(length, int), "gaussian").range["1"]
        shares.append(np.mean((fresh < low) | (fresh > high)))
    assert np.mean(shares) < 1e-3


def test_online_learning_passes_over_strays_and_follows_a_drift():
    rng = np.random.default_rng(0)
    learner = OnlineEM(
        fit(rng.normal(size=1000), n_states=1, emission="gaussian").model, half_life=500
    )
    learner.update(spiked(rng.normal(size=3000), rng, [65535]))
    assert learner.model.emission.variances[0, 0] == pytest.approx(1, abs=0.2)
    learner.update(rng.normal(100, 1, 8000))
    assert learner.model.emission.means[0, 0] == pytest.approx(100, abs=0.2)
    assert 105 < learner.model.range["1"][1] < 1000
