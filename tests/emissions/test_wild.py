"""Readings outside a model's range, and readings so large that rounding would hide the states."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import (
    HMM,
    AlertRule,
    Autoregressive,
    Categorical,
    Composite,
    Decoder,
    Gamma,
    Gaussian,
    GaussianMixture,
    ModelError,
    Multinomial,
    NegativeBinomial,
    Poisson,
    StudentT,
    load,
)
from tests.support.conformance import drawn, random_model, rows_of

pytestmark = pytest.mark.filterwarnings("error")

EVEN, STICKY = [0.5, 0.5], [[0.99, 0.01], [0.01, 0.99]]
ROOM = HMM(
    EVEN,
    STICKY,
    Gaussian([[20, 490], [450, 1000]], [[900, 20_000], [1800, 140_000]], features=["light", "co2"]),
    ["empty", "busy"],
    alert=AlertRule("empty"),
    range={"light": (-300, 2000), "co2": (0, 3500)},
)


def calm(length, seed=0):
    return drawn(ROOM.emission, np.zeros(length, np.int64), seed).clip(1)


@pytest.mark.parametrize("spike", [3501, 65535, -1, 1e17, 1e200, -1.7e308])
def test_one_wild_reading_flips_nothing_and_raises_nothing(spike):
    xs = calm(200)
    xs[100, 1] = spike
    for lag in (0, 10):
        updates = Decoder(ROOM, lag=lag).update_many(xs)
        assert not updates.decisions["state_index"].any()
        assert not updates.alerts
    assert -20 < ROOM.score(xs) - ROOM.score(calm(200)) < -5
    assert ROOM.filter([[None, spike]]).max() < 0.74


def test_a_run_of_them_moves_the_decision_and_is_a_departure():
    xs = calm(160)
    xs[100:130, 1] = 65535
    assert ROOM.viterbi(xs)[0].tolist() == [0] * 100 + [1] * 30 + [0] * 30
    first = Decoder(ROOM).update_many(xs).alerts[0]
    assert 102 <= first.t < 110
    assert first.reason == "co2 was outside its expected range, 0 to 3500, 100% of the time"


def test_the_other_features_keep_their_say_where_they_agree():
    assert_allclose(ROOM.filter([[450, 65535]]), ROOM.filter([[450, None]]), rtol=1e-9)


def test_readings_in_range_mean_what_they_did():
    assert_array_equal(ROOM.smooth(calm(50)), ROOM.replace(range=None).smooth(calm(50)))


@pytest.mark.parametrize(
    "family",
    [
        "gaussian",
        "full",
        "mixture",
        "poisson",
        "student-t",
        "gamma",
        "log-normal",
        "negative-binomial",
        "composite",
        "ar",
        "regression",
        "var",
        "wald",
    ],
)
def test_in_every_family_a_run_goes_to_the_state_that_explains_it(family, tmp_path):
    plain = random_model(family, 2).replace(transitions=STICKY)
    ranged = plain.replace(
        range={plain.emission.column_names[0]: (-1e4, 1e4)}, alert=AlertRule("0")
    )
    xs = drawn(plain.emission, np.zeros(90, np.int64))
    xs[50:] = xs[50]
    xs.reshape(90, -1)[50:, 0] = 65535
    best = plain.emission.log_likelihoods(rows_of(plain.emission, xs))[-1].argmax()
    assert ranged.viterbi(xs)[0][70] == best
    assert np.isfinite(ranged.score(xs))
    assert not Decoder(ranged).update_many(xs[:51]).alerts
    assert Decoder(ranged).update_many(xs).alerts[0].t < 60
    ranged.save(tmp_path / "ranged.toml")
    decoder = Decoder(load(tmp_path / "ranged.toml"))
    singly = [decoder.update(x).posterior for x in xs.tolist()]
    assert_array_equal(singly, Decoder(ranged).update_many(xs).posteriors)


@pytest.mark.parametrize(
    ("family", "limits", "message"),
    [
        ("diagonal", {"w": (0, 1)}, "not a feature"),
        ("diagonal", {"x": (1, 0)}, "range"),
        ("composite", {"door": (0, 1)}, "not a reading"),
        ("scores", {"1": (0, 1)}, "not a reading"),
    ],
)
def test_a_wrong_range_is_explained(family, limits, message):
    with pytest.raises(ModelError, match=message):
        random_model(family).replace(range=limits)


SHARED = [[[1, 0.5], [0.5, 1]]] * 2
#: The huge value says as much for either state, and another has odds of e to 1 for the second.
ODDS_OF_E = [1 / (1 + np.e), np.e / (1 + np.e)]


@pytest.mark.parametrize(
    ("emission", "xs", "expected"),
    [
        (Gaussian([0, 3], 1), [1e17], [0, 1]),
        (Gaussian([0, 3], 1), [-1e140], [1, 0]),
        (Gaussian([[0, 0], [0, 1]], 1), [[1e17, 1.5]], ODDS_OF_E),
        (Gaussian([[0, 0], [3, 0]], covariances=SHARED), [[1e17, 0]], [0, 1]),
        (Gaussian([[0, 0], [3, 0]], covariances=SHARED), [[1e17, None]], [0, 1]),
        (GaussianMixture([[0.5, 0.5]] * 2, [[0, 1], [-1, 3]], 1), [1e17], [0, 1]),
        (GaussianMixture([[0.75, 0.25], [0.25, 0.75]], [[0, 1]] * 2, 1), [1e17], [0.25, 0.75]),
        (Autoregressive([0, 3], 1, ar=[0.5, 0.5]), [1, 1e17], [0, 1]),
        (Autoregressive([0, 3], 1, ar=[0.5, 0.5]), [1e17, 1], [1, 0]),
        (Poisson([[5, 2], [5, 1]]), [[2**53, 0]], ODDS_OF_E),
        (Multinomial([[0.5, 0.1, 0.4], [0.5, 0.4, 0.1]]), [[2**53, 1, 0]], [0.2, 0.8]),
        (Gamma([1, 2], [1, 2]), [1e30], [1e-30, 1]),
        (NegativeBinomial([1, 2], [2, 4]), [2**53], [2.0**-52, 1]),
        (StudentT([0, 0], [1, 2], 2), [1e300], [0.2, 0.8]),
        (
            Composite({"x": Gaussian([0, 0], 1), "y": Categorical([[0.2, 0.8], [0.8, 0.2]])}),
            [[1e17, 0]],
            [0.2, 0.8],
        ),
    ],
)
def test_a_huge_reading_keeps_the_differences_between_states(emission, xs, expected):
    model = HMM(EVEN, [EVEN, EVEN], emission)
    assert_allclose(model.filter(xs)[-1], expected, rtol=1e-9)
    assert_allclose(Decoder(model).update_many(xs).posteriors[-1], expected, rtol=1e-9)
    assert model.viterbi(xs)[0][-1] == np.argmax(expected)
    logs = emission.log_likelihoods(rows_of(emission, xs))
    assert model.score(xs) == pytest.approx(np.logaddexp.reduce(logs - np.log(2), 1).sum())


def test_the_best_states_are_compared_with_each_other():
    emission = Gaussian([[0, 0], [3, 0], [3, 1]], 1)
    logs, _ = emission.split_logs(emission.encode([[1e17, 1.5]]))
    assert_allclose(logs, [[-3e17, -1, 0]])
