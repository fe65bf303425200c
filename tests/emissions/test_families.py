"""What is particular to one emission family or another."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hmmlearn import hmm, vhmm
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import (
    HMM,
    Decoder,
    Gaussian,
    GaussianMixture,
    ModelError,
    Multinomial,
    ObservationError,
    Poisson,
    Scores,
    load,
)
from streamhmm.model import Unexplained
from tests.support.models import random_model

STICKY = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
TWO_LEVELS = HMM(*STICKY, Gaussian([0, 3], 1))
CLIMATE = Gaussian([[20, 50]], [[4, 25]], features=["temperature", "humidity"])


def logs(emission, values):
    return emission.log_likelihoods(emission.encode(values))


@pytest.mark.parametrize("wild", [1e200, -1e200, np.inf, "1e999"])
@pytest.mark.parametrize("family", ["gaussian", "mixture", "full"])
def test_a_wild_reading_is_rejected_and_leaves_no_trace(family, wild):
    model = random_model(family)
    xs = model.sample(20, seed=0)[0]
    clean, disturbed = Decoder(model, lag=3), Decoder(model, lag=3)
    for decoder in (clean, disturbed):
        decoder.update_many(xs[:10])
    with pytest.raises(ObservationError):
        disturbed.update([wild] * model.emission.width)
    expected, found = clean.update_many(xs[10:]), disturbed.update_many(xs[10:])
    assert_array_equal(found.posteriors, expected.posteriors)
    assert_array_equal(found.log_likelihoods, expected.log_likelihoods)
    assert disturbed.flush() == clean.flush()


def test_a_wild_but_possible_reading_costs_no_precision_later():
    later = TWO_LEVELS.sample(50, seed=1)[0]
    wild, sure = Decoder(TWO_LEVELS, lag=4), Decoder(TWO_LEVELS.replace(start=[0, 1]), lag=4)
    assert wild.update(1e9).posterior.tolist() == [0, 1]
    sure.update(3)
    found, expected = wild.update_many(later), sure.update_many(later)
    assert_allclose(found.posteriors, expected.posteriors, rtol=1e-12)
    assert_array_equal(found.decisions["state_index"], expected.decisions["state_index"])


def test_readings_far_from_zero_and_in_odd_units_keep_their_digits():
    near = Gaussian([[0, 0]], covariances=[[[1, 0.5], [0.5, 1]]])
    far = Gaussian([[2**40, 0]], covariances=[[[1, 0.5e-100], [0.5e-100, 1e-200]]])
    expected = logs(near, [[0.25, 2]]) + 100 * np.log(10)
    assert_allclose(logs(far, [[2**40 + 0.25, 2e-100]]), expected, rtol=1e-14)


def test_a_mixture_is_right_where_every_component_underflows():
    mixture = GaussianMixture([[0.25, 0.75, 0]], [[0, 1, 100]], 1)
    assert_allclose(logs(mixture, [100]), logs(Gaussian([1], 1), [100]) + np.log(0.75), rtol=1e-14)


def test_named_features_are_found_by_name():
    columns = {"humidity": [55.0], "site": ["x"], "temperature": [21.0]}
    for values in (pd.DataFrame(columns), pl.DataFrame(columns), pl.DataFrame(columns).to_dicts()):
        assert CLIMATE.encode(values).tolist() == [[21, 55]]
    _, reasons = CLIMATE.encode_leniently([{"temperature": 1}, 21, [1, 2, 3], ["3,5", 1]])
    assert "lacks humidity" in reasons[0]
    assert "expected 2 numbers (temperature, humidity)" in reasons[1]
    assert "expected 2 numbers" in reasons[2]
    assert "decimal with a point" in reasons[3]


def test_text_is_not_read_digit_by_digit_as_readings():
    with pytest.raises(ObservationError, match="list or array"):
        TWO_LEVELS.score("123")


def test_the_callers_array_is_never_changed():
    xs = np.array([1.0, np.inf])
    assert list(TWO_LEVELS.emission.encode_leniently(xs)[1]) == [1]
    assert xs[1] == np.inf


def test_what_is_no_count_is_unexplained_and_zeros_stay_zero():
    poisson = Poisson([0, 2])
    _, reasons = poisson.encode_leniently([-1, 2.5, "many", 3.0, "4.0", 1e300])
    kinds = {position: type(reason) for position, reason in reasons.items()}
    assert kinds == {0: Unexplained, 1: Unexplained, 2: str, 5: Unexplained}
    assert logs(poisson, [0, 1, 2**53])[:, 0].tolist() == [0, -np.inf, -np.inf]
    tallies = [[3, 0, 0], [3, 1, 0], [None, 0, 0], [None, 1, 0]]
    assert logs(Multinomial([[1, 0, 0]]), tallies)[:, 0].tolist() == [0, -np.inf, 0, -np.inf]


def test_scores_stand_in_for_any_family():
    xs = TWO_LEVELS.sample(30, seed=0)[0]
    scored = HMM(*STICKY, Scores(2))
    assert_array_equal(scored.smooth(logs(TWO_LEVELS.emission, xs)), TWO_LEVELS.smooth(xs))
    assert scored.filter([["-inf", -3]]).tolist() == [[0, 1]]
    assert scored.emission.present(scored.emission.encode([[-np.inf, 0]])) == [["-inf", 0]]
    with pytest.raises(ObservationError, match="all or none"):
        scored.filter([[None, -3]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Gaussian([0, 1], [1, 0]), "state 1: a variance is 0"),
        (lambda: Gaussian([0, np.nan], 1), "state 1: a mean is nan"),
        (lambda: Gaussian([0, 1]), "either variances or covariances"),
        (lambda: Gaussian([0, 1], [1, 1, 1]), "shape"),
        (lambda: Gaussian([[0, 0]], 1, features=["x"]), "needs 2"),
        (lambda: Gaussian([[0, 0]], covariances=[[[1, 1], [1, 1]]]), "positive definite"),
        (lambda: Gaussian([[0, 0]], covariances=[[[1, 2], [2, 1]]]), "correlation of 2"),
        (lambda: Gaussian([[0, 0]], covariances=[[[1, 0.5], [0, 1]]]), "symmetric"),
        (lambda: GaussianMixture([[0.5, 0.5]], [[0, 1]], [[1, -1]]), "state 0: component 2"),
        (lambda: GaussianMixture([[0.5, 0.6]], [[0, 1]], 1), "sum to 1.1"),
        (lambda: GaussianMixture([[0.5, 0.5]], [[0], [1]], 1), "shape"),
        (lambda: Poisson([1, -1]), "state 1: a rate is -1"),
        (lambda: Multinomial([[1]], trials=0), "trials"),
        (lambda: Multinomial([[1]], "ab"), "2 symbols but 1"),
        (lambda: Multinomial([[0.2, 0.8]], {"a", "b"}), "a set has none"),
        (lambda: Scores(0), "number of states"),
    ],
)
def test_wrong_parameters_are_explained(build, message):
    with pytest.raises(ModelError, match=message):
        build()


@pytest.mark.parametrize(
    ("emission", "values", "words"),
    [
        (
            load("casino").emission,
            [5] * 18 + [1, 2, 3, 4, 5, 6] * 12 + [1, 2, 3, 4, 6] * 7,
            "5 came up 24% of the time, expected 17%",
        ),
        (CLIMATE, [[22.1, 45], [24.1, 55]], "temperature averaged 23.1, expected 20"),
        (
            CLIMATE,
            [[20, 30], [22, 70], [18, 70], [22, 30]],
            "humidity strayed from 50 by 20 (root mean square), expected 5",
        ),
        (Poisson([9]), [2, 4], "the count averaged 3, expected 9"),
        (
            Multinomial([[0.2, 0.3, 0.5]], "abc"),
            [[40, 20, 40]],
            "a came up 40% of the time, expected 20%",
        ),
    ],
)
def test_the_strongest_departure_is_put_in_words(emission, values, words):
    rivals = emission.rivals(0)
    log_ratios, statistics = rivals.measure(emission.encode(values))
    k = log_ratios.sum(axis=0).argmax()
    assert rivals.describe(k, statistics[:, k].mean()) == words


def test_departures_are_the_stated_distortions():
    def ratios(emission, xs):
        return emission.rivals(0).measure(emission.encode(xs))[0]

    xs, weights = [-40, -1, 0.5, 7, 1e6], [[0.3, 0.7]]
    means, sds = np.array([[0.0, 5]]), np.array([[1, 2.0]])
    for build in (
        lambda m, s: GaussianMixture(weights, m, s**2),
        lambda m, s: Gaussian(m[:, 1], s[:, 1] ** 2),
    ):
        rivals = [build(means + shift * sds, sds) for shift in (0.5, -0.5, 2, -2)]
        rivals += [build(means, scale * sds) for scale in (2, 0.5)]
        expected = np.hstack([logs(rival, xs) for rival in rivals]) - logs(build(means, sds), xs)
        assert_allclose(ratios(build(means, sds), xs), expected, rtol=1e-9, atol=1e-12)
    counts, rivals = [0, 3, 40], Poisson(9 * np.exp(np.array([0.5, -0.5, 2, -2]) / 3))
    assert_allclose(ratios(Poisson([9]), counts), logs(rivals, counts) - logs(Poisson([9]), counts))


COVARIANCE_TYPES = ("spherical", "diag", "full", "tied")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "peer"),
    [
        ("dice", hmm.CategoricalHMM(3)),
        ("poisson", hmm.PoissonHMM(3)),
        ("multinomial", hmm.MultinomialHMM(3)),
        *(("diagonal", hmm.GaussianHMM(2, kind)) for kind in COVARIANCE_TYPES),
        *(("diagonal", hmm.GMMHMM(2, 2, covariance_type=kind)) for kind in COVARIANCE_TYPES),
    ],
)
def test_a_model_from_hmmlearn_gives_its_answers(family, peer):
    xs = random_model(family).sample(200, seed=0)[0].reshape(200, -1)
    peer.set_params(n_iter=2, random_state=0).fit(xs)
    model = HMM.from_hmmlearn(peer)
    assert model.score(xs) == pytest.approx(peer.score(xs), rel=1e-10)
    assert_allclose(model.smooth(xs), peer.predict_proba(xs), atol=1e-9)


@pytest.mark.parametrize("wrong", [hmm.GaussianHMM(2), vhmm.VariationalGaussianHMM(2), "casino"])
def test_only_a_fitted_hmmlearn_model_is_taken(wrong):
    with pytest.raises(ModelError, match="hmmlearn"):
        HMM.from_hmmlearn(wrong)
