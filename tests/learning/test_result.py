import pickle

import numpy as np
import pytest

from streamhmm import HMM, Gaussian, InputTransitions, ModelError, Poisson, fit
from tests.support.learning import STICKY, draws
from tests.support.models import EVERY_FAMILY, random_model


@pytest.mark.parametrize("scale", [1, 1e-8, 1e8])
def test_intervals_for_one_gaussian_are_the_textbook_ones(scale):
    xs = np.random.default_rng(0).normal(5, 2, 400) * scale
    found = fit(xs, n_states=1, emission="gaussian").intervals(0.9)
    error = xs.std() / 20
    wanted = xs.mean(), xs.mean() - 1.64485 * error, xs.mean() + 1.64485 * error, error
    assert found["0.mean"] == pytest.approx(wanted, rel=1e-4)
    assert found["0.variance"].error == pytest.approx(xs.var() * (2 / 400) ** 0.5, rel=1e-3)
    assert np.isnan(found["0.start"].low)


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    truth = HMM("stationary", STICKY, Poisson([4, 9]))
    values = {"0.rate": 4, "1.rate": 9, "0.to.1": 0.05, "1.to.1": 0.9}
    hits = []
    for seed in range(40):
        found = fit(truth.sample(800, seed)[0], truth).intervals(0.8)
        hits += [found[name].low < value < found[name].high for name, value in values.items()]
        assert 0 < found["0.to.1"].low < found["1.to.1"].high < 1
    assert np.mean(hits) == pytest.approx(0.8, abs=0.08)


def test_what_is_frozen_or_at_a_bound_has_no_interval():
    truth = HMM([0.5, 0.5], STICKY, Gaussian([0, 9], 1))
    found = fit(truth.sample(300, seed=0)[0], truth, frozen="means", smoothing=0).intervals()
    assert {name for name, each in found.items() if np.isnan(each.error)} == {
        f"{state}.{key}" for state in "01" for key in ("start", "mean")
    }


def test_coefficients_of_inputs_have_intervals():
    driven = InputTransitions([[0, -2], [-2, 0]], {"hour": [[0, 1], [0, 0]]})
    truth = HMM([1, 0], driven, Gaussian([0, 4], 1, features=["x"]))
    found = fit(truth.sample(6000, seed=0)[0], truth).intervals(0.99)
    assert 0.5 < found["0.to.1.hour"].low < 1 < found["0.to.1.hour"].high < 1.5
    assert found["1.to.0.hour"].low < 0 < found["1.to.0.hour"].high


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_a_result_pickles_and_sums_itself_up(family):
    truth = random_model(family, 2)
    result = fit(draws(truth, [60, 60])[0], truth, iterations=3, progress=lambda step: None)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.model.fingerprint == result.model.fingerprint
    assert (copy.candidates, repr(copy)) == (result.candidates, repr(result))
    assert f"log-likelihood {result.log_likelihood:.4f}" in copy.summary()


def test_a_summary_has_the_candidates_and_the_parameters():
    xs, _ = HMM([0.5, 0.5], STICKY, Poisson([4, 15])).sample(300, seed=0)
    result = fit(xs, n_states=[1, 2], emission="poisson")
    rows = {line.split()[0]: line.split()[1:] for line in result.summary().splitlines() if line}
    assert float(rows["1"][3]) == pytest.approx(result.candidates[0].bic, abs=0.01)
    assert list(map(float, rows["1.rate"])) == pytest.approx(result.intervals()["1.rate"], 1e-4)


def test_intervals_that_would_take_too_long_are_refused_at_once():
    result = fit(np.arange(3000) % 1000, n_states=2, restarts=1, iterations=1)
    with pytest.raises(ModelError, match="too long"):
        result.intervals()
    assert len(result.summary().splitlines()) == 2
    with pytest.raises(ModelError, match="level is 95"):
        fit("abba", n_states=1).intervals(95)
