"""The keys of the families in a model file, their limits, and rows that name their cells."""

import math
import re
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from streamhmm import (
    Autoregressive,
    Bernoulli,
    Categorical,
    Composite,
    Gamma,
    Gaussian,
    LogNormal,
    ModelError,
    NegativeBinomial,
    ObservationError,
    Poisson,
    StudentT,
    VonMises,
    fit,
    fit_labelled,
    load,
)
from streamhmm.emissions.negative_binomial import _log_ways
from tests.support.conformance import rows_of

pytestmark = pytest.mark.filterwarnings("error")

FRIDGE = """emission = { power = "student-t", door = "categorical" }
symbols = { door = ["open", "shut"] }"""
EMIT = "{ power = { mean = 80, scale = 5, df = 4 }, door = [0.1, 0.9] }"
PUMP = 'emission = "gaussian"\nfeatures = ["heat"]\norder = 2\ninputs = ["load"]'


@pytest.fixture
def loaded(tmp_path):
    def model(top, emit):
        text = f"format = 2\n{top}\n[states.on]\nstart = 1\nto = {{ on = 1 }}\nemit = {emit}\n"
        (tmp_path / "model.toml").write_text(text)
        return load(tmp_path / "model.toml")

    return model


def logs(emission, xs):
    return emission.log_likelihoods(rows_of(emission, xs))[:, 0]


def test_a_family_for_each_feature(loaded):
    model = loaded(FRIDGE, EMIT)
    expected = stats.t.logpdf(90, 4, 80, 5) + np.log(0.1 * 0.9)
    assert model.score([[90, "open"], {"door": "shut", "power": None}]) == pytest.approx(expected)
    assert model.emission.describe(0) == "power mean 80 scale 5 df 4; door open 10%, shut 90%"
    with pytest.raises(ObservationError, match="door: ajar is not one of"):
        model.filter([[90, "ajar"]])


@pytest.mark.parametrize("coefficients", ["3", "[3]", "{ load = 3 }"])
def test_a_regression_needs_its_past_and_its_inputs(loaded, coefficients):
    emit = f"{{ mean = 1, variance = 4, ar = [0.5, -0.25], coefficients = {coefficients} }}"
    xs = [[4, 0], [8, None], [7, True], [5, None], [None, 1], [1, 1], [1, 1], [2, 0]]
    expected = np.zeros(8)
    expected[[2, 7]] = stats.norm.logpdf([7, 2], [1 + 4 - 1 + 3, 1.25], 2)
    assert_allclose(logs(loaded(PUMP, emit).emission, xs), expected)


def test_each_feature_may_follow_its_own_past(loaded):
    emit = "{ mean = [0, 0], variance = 1, ar = [[0.5, 0.25]] }"
    assert loaded('emission = "gaussian"\norder = 1', emit).emission.ar.tolist() == [
        [[[0.5, 0], [0, 0.25]]]
    ]


@pytest.mark.parametrize(
    ("top", "emit", "message"),
    [
        (FRIDGE, EMIT.replace("5", "-5"), "'on': power: scale is -5"),
        (FRIDGE, EMIT.replace("df", "dof"), r"states.on.emit.power: 'dof' is not known"),
        (FRIDGE, "{ door = [0.1, 0.9] }", "`power` is missing"),
        (FRIDGE.split("\n")[0], EMIT, "door has no symbols"),
        (FRIDGE.replace("student-t", "studnet-t"), EMIT, "emission.power: .*student-t"),
        (FRIDGE.replace("student-t", "scores"), EMIT, "not of one feature"),
        (FRIDGE + "\norder = 1", EMIT, "none of these families has `order`"),
        (PUMP, "{ mean = 1, variance = 4, ar = 0.5, coefficients = 1 }", "found 1; give 2"),
        (PUMP, "{ mean = 1, variance = 4, ar = [0, 0] }", "`coefficients` is missing"),
        (
            PUMP.replace("load", "heat"),
            "{ mean = 1, variance = 4, ar = [0, 0], coefficients = 1 }",
            "twice",
        ),
        ('emission = "gaussian"\norder = -1', "{ mean = 1, variance = 4 }", "order is -1"),
        ('emission = "gaussian"', "{ mean = 1, variance = 4, ar = 1 }", "'ar' is not known"),
        ('emission = "negative-binomial"', "{ mean = 5, variance = 4 }", "less than the mean"),
        (
            'emission = "gamma"',
            "{ mean = 5, variance = 4, zero = 2 }",
            "zero is 2; use a number from 0 to 1",
        ),
    ],
)
def test_a_fault_in_the_file_is_explained(loaded, top, emit, message):
    with pytest.raises(ModelError, match=message):
        loaded(top, emit)


@pytest.mark.parametrize(
    ("emission", "xs", "expected"),
    [
        (NegativeBinomial([7], 7), [0, 3, 90], stats.poisson(7).logpmf),
        (NegativeBinomial([7], 7 + 1e-11), [0, 3, 90], stats.poisson(7).logpmf),
        (NegativeBinomial([1], 1001), [0, 1, 10**6], stats.nbinom(1e-3, 1 / 1001).logpmf),
        (VonMises([1], 0), [-3, 50], lambda xs: -np.log(2 * np.pi)),
        (VonMises([1], 501), [1, 1.1 + 2 * np.pi], stats.vonmises(501, 1).logpdf),
        (Gamma([1e12], 1e8), [1e12], stats.norm(1e12, 1e4).logpdf),
        (Gamma([1], 100), [1e-200, 1e5], stats.gamma(0.01, 0, 100).logpdf),
        (Gamma([1], 1), [0], lambda xs: -np.inf),
        (LogNormal([0], 1), [1e-300, 1e300], lambda xs: stats.norm.logpdf(np.log(xs)) - np.log(xs)),
        (Bernoulli([1]), [True, " FALSE", 1], lambda xs: [0, -np.inf, 0]),
    ],
)
def test_densities_hold_at_their_limits(emission, xs, expected):
    assert_allclose(logs(emission, xs), expected(xs), rtol=1e-9)


Row = namedtuple("Row", "door site power")


@pytest.mark.parametrize(
    ("emission", "expected"),
    [
        (Gaussian([[0, 0]], 1, features=["power", "door"]), [[80, 1]]),
        (Poisson([1], features=["power"]), [[80]]),
        (Categorical([[0.5, 0.5]], [1, 2], features=["door"]), [0]),
        (Composite({"power": Gamma([1], 1), "door": Categorical([[0.5, 0.5]], [2, 1])}), [[80, 1]]),
    ],
)
def test_a_row_is_read_by_its_names(emission, expected):
    row = Row(1, "x", 80)
    frame = pd.DataFrame([row], index=[7])
    rows = [row, row._asdict(), frame, frame.iloc[0], *frame.itertuples(), frame.to_records()[0]]
    for given in [frame, *([each] for each in [*rows, pl.DataFrame([row._asdict()])])]:
        assert emission.encode(given).tolist() == expected
    with pytest.raises(ObservationError, match="lacks"):
        emission.encode([namedtuple("Other", "a b")(1, 2)])


def test_a_frame_with_only_some_of_the_names_is_not_read_by_position():
    with pytest.raises(ObservationError, match="lacks a"):
        Gaussian([[0, 0]], 1, features="ab").encode(pd.DataFrame({"b": [1], "A": [2]}))


def test_a_repr_shows_the_parameters_briefly():
    assert repr(StudentT([0, 80], [1, 5], 4)) == "StudentT(mean=[0, 80], scale=[1, 5], df=[4, 4])"
    assert "ar=" in repr(Autoregressive([0], 1, ar=[0.5]))
    assert len(repr(Gaussian(np.zeros((500, 768)), 1, features=range(768)))) < 400


def test_every_hmm_in_the_manual_loads_and_scores_its_own_samples(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    texts = [text for text in re.findall("```toml\n(.*?)```", manual, re.DOTALL) if "emit" in text]
    assert len(texts) >= 5
    for text in texts:
        (tmp_path / "model.toml").write_text(text)
        model = load(tmp_path / "model.toml")
        assert np.isfinite(model.score(model.sample(30, seed=0)[0]))


@pytest.mark.parametrize("few", [1, 2, 5, 7, 8, 40])
@pytest.mark.parametrize("many", [1, 6, 8, 200, 30_000, 900_000, 10**12])
def test_a_negative_binomials_coefficient_keeps_its_digits_however_unlike_count_and_size(few, many):
    exact = math.log(math.comb(few + many - 2, few - 1))
    counts, sizes = np.array([few, many]) - 1.0, np.array([many, few], float)
    assert_allclose(_log_ways(counts, sizes), exact, rtol=1e-14, atol=2e-14)


@pytest.mark.parametrize("low", [0, -180])
def test_angles_in_degrees_are_refused_by_name_in_training(low):
    radians = np.random.default_rng(0).vonmises(np.repeat([0.0, 2.0], 150), 8)
    frame = pd.DataFrame({"speed": 2 + radians, "heading": (np.degrees(radians) - low) % 360 + low})
    frame.loc[7, "heading"] = np.nan
    with pytest.raises(ModelError, match="heading looks like degrees; give radians"):
        fit(frame, n_states=2, emission={"speed": "gaussian", "heading": "von-mises"})
    with pytest.raises(ModelError, match="the reading looks like degrees"):
        fit_labelled(frame.heading.tolist(), ["a", "b"] * 150, emission="von-mises")


def test_angles_that_are_some_turns_out_train_as_they_would_within_one():
    rng = np.random.default_rng(1)
    radians = rng.vonmises(np.repeat([0.0, 2.0], 150), 8)
    plain = fit(radians, n_states=2, emission="von-mises").log_likelihood
    for turns in (10, rng.integers(-3, 4, 300)):
        turned = fit(radians + math.tau * turns, n_states=2, emission="von-mises")
        assert turned.log_likelihood == pytest.approx(plain, abs=1e-4)


def test_a_mean_direction_in_degrees_is_refused():
    with pytest.raises(ModelError, match="the mean is 270, which looks like degrees"):
        VonMises([0, 270], [1, 1])
