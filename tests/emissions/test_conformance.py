"""The promises that every emission family keeps."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from streamhmm import (
    HMM,
    AlertRule,
    Decoder,
    ObservationError,
    OnlineEM,
    SnapshotError,
    fit,
    fit_labelled,
    load,
)
from streamhmm.emissions.registry import family_names
from tests.support import models
from tests.support.own_family import Wald

pytestmark = pytest.mark.filterwarnings("error")

FAMILIES = {
    k: v
    for k, v in models.EVERY_FAMILY.items()
    if k not in ("ar", "var", "regression") and "composite" not in k
} | {
    "wald": lambda rng, n: Wald(mean=rng.uniform(0.2, 5, n), shape=rng.uniform(5, 50, n)),
    "walds": lambda rng, n: Wald(
        mean=rng.uniform(0.2, 5, (n, 2)), shape=rng.uniform(5, 50, (n, 2)), features="ab"
    ),
}


def random_model(family, n=3, seed=0):
    return models.random_model(family, n, seed, FAMILIES)


def scipy_log_likelihood(emission, state, x):
    if emission.kind != "wald":
        return models.scipy_log_likelihood(emission, state, x)
    mean, shape = (values[state] for values in emission.parameters().values())
    return np.nansum(stats.invgauss.logpdf(x, mean / shape, scale=shape))


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def model(family):
    return random_model(family)


def with_holes(emission, xs, seed=1):
    """Encoded, with some observations missing and, where that is allowed, some features."""
    rng = np.random.default_rng(seed)
    encoded = emission.encode(xs).copy()
    encoded[rng.random(len(xs)) < 0.15] = np.nan if emission.width else len(emission.symbols)
    if emission.width and emission.kind != "scores":
        encoded[rng.random(encoded.shape) < 0.2] = np.nan
    return encoded


@pytest.mark.parametrize("n", [1, 3, 11])
def test_likelihoods_are_scipys_with_missing_features_left_out(family, n):
    model = random_model(family, n)
    encoded = with_holes(model.emission, model.sample(25, seed=0)[0])
    expected = [[scipy_log_likelihood(model.emission, s, x) for s in range(n)] for x in encoded]
    assert_allclose(model.emission.log_likelihoods(encoded), expected, rtol=1e-11, atol=1e-12)


def test_a_missing_observation_is_no_evidence_at_all(model):
    encoded = model.emission.encode([None, float("nan"), "NA", "", " null ", pd.NA])
    assert (model.emission.log_likelihoods(encoded) == 0).all()
    assert model.emission.present(encoded) == [None] * 6


@pytest.mark.parametrize("size", [1, 7, 64])
def test_chunking_changes_no_bit(model, size):
    encoded = with_holes(model.emission, model.sample(200, seed=0)[0])
    measure = model.emission.rivals(0).measure
    for work in (model.emission.log_likelihoods, lambda xs: np.hstack(measure(xs))):
        parts = [work(encoded[first : first + size]) for first in range(0, 200, size)]
        assert_array_equal(np.concatenate(parts), work(encoded))


def test_every_container_and_text_encode_alike(model):
    xs = model.sample(300, seed=0)[0]
    texts = np.vectorize(str)(xs.astype(object))
    frozen = xs.copy()
    frozen.flags.writeable = False
    forms = [xs.tolist(), list(xs), tuple(xs.tolist()), iter(xs.tolist()), xs.astype(object)]
    forms += [texts, texts.tolist(), np.char.add(texts, " ").tolist(), frozen]
    forms += [np.asfortranarray(xs), np.repeat(xs, 2, axis=0)[::2], xs.reshape(300, -1)]
    forms += [xs.astype(xs.dtype.newbyteorder()), pd.DataFrame(xs), pl.DataFrame(xs)]
    if xs.ndim == 1:
        forms += [pd.Series(xs, index=range(7, 307)), pl.Series(xs), xs[:, None].tolist()]
    expected = model.emission.encode(xs)
    for form in forms:
        encoded = model.emission.encode(form)
        assert_array_equal(encoded, expected, strict=True)
        assert encoded.flags.carray


def test_presented_values_are_strict_json_that_encodes_back(model):
    encoded = with_holes(model.emission, model.sample(50, seed=0)[0])
    text = json.dumps(model.emission.present(encoded), allow_nan=False)
    assert_array_equal(model.emission.encode(json.loads(text)), encoded)


@pytest.mark.parametrize(
    "bad", ["oops", float("inf"), True, {"a": 1}, [[1, 2]], [], 10**5000, b"1", "1_0", 1j], ids=type
)
def test_a_bad_value_is_rejected_alone_and_by_position(model, bad):
    if bad is True and model.emission.kind == "bernoulli":
        bad = 2
    xs = model.sample(5, seed=0)[0].tolist()
    width = model.emission.width
    for value in (bad, [bad] * width) if width > 1 else (bad,):
        encoded, reasons = model.emission.encode_leniently([*xs[:3], value, *xs[3:]])
        assert list(reasons) == [3]
        assert_array_equal(encoded, model.emission.encode([*xs[:3], None, *xs[3:]]))
        with pytest.raises(ObservationError, match="position 3"):
            model.emission.encode([*xs[:3], value])


@pytest.mark.parametrize("not_a_column", [5, None, {"a": 1}, {1, 2}, np.float64(1), b"12"])
def test_only_a_column_is_taken(model, not_a_column):
    with pytest.raises(ObservationError, match="list or array"):
        model.emission.encode(not_a_column)


def test_no_observations_give_empty_results(model):
    emission = model.emission
    for empty in ([], np.array([]), model.sample(0)[0]):
        encoded = emission.encode(empty)
        assert emission.log_likelihoods(encoded).shape == (0, 3)
        assert emission.present(encoded) == []
        assert len(emission.rivals(0).measure(encoded)[0]) == 0


def test_extreme_values_never_give_nan(model):
    emission, rng = model.emission, np.random.default_rng(0)
    extremes = [0, 1, 5e-324, 1e9, 2.0**53, 1e154, 1e200, -1e200, 1.7e308, -1.7e308, np.nan]
    encoded, _ = emission.encode_leniently(rng.choice(extremes, (500, max(emission.width, 1))))
    assert (emission.log_likelihoods(encoded) < np.inf).all()
    log_ratios, statistics = emission.rivals(1).measure(encoded)
    assert np.isfinite(log_ratios).all()
    assert not np.isinf(statistics).any()


def test_samples_follow_the_likelihoods(model):
    """If so, the posterior of a state given one sample averages its prior, where it is true too."""
    path = np.arange(60_000) % 3
    xs = model.emission.sample(path, np.random.default_rng(0))
    logs = model.emission.log_likelihoods(model.emission.encode(xs))
    posterior = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
    assert_allclose(posterior.mean(axis=0), 1 / 3, atol=0.01)
    given_to_truth = posterior[np.arange(len(path)), path].mean()
    assert given_to_truth == pytest.approx((posterior**2).sum(axis=1).mean(), abs=0.01)


def test_departures_are_likelihood_ratios(model):
    emission, count = model.emission, 100_000
    rivals = emission.rivals(1)
    xs = emission.sample(np.ones(count, np.int64), np.random.default_rng(0))
    log_ratios, statistics = rivals.measure(with_holes(emission, xs))
    assert log_ratios.shape == statistics.shape == (count, len(rivals.weights))
    if emission.kind in ("scores", "wald"):
        assert len(rivals.weights) == 0
        return
    assert len(rivals.weights) <= 64
    assert rivals.weights.sum() == pytest.approx(1)
    # A widened Gaussian's ratio has infinite variance, so its sample mean runs low.
    assert_allclose(np.exp(log_ratios).mean(axis=0), 1, atol=0.2)
    assert np.median(np.abs(np.exp(log_ratios).mean(axis=0) - 1)) < 0.01
    assert (log_ratios.mean(axis=0) < 0).all()
    for k, mean in enumerate(np.nanmean(statistics, axis=0)):
        assert "expected" in rivals.describe(k, mean)
    log_ratios, statistics = rivals.measure(emission.encode([None]))
    assert (log_ratios == 0).all()
    assert np.isnan(statistics).all()


@pytest.mark.parametrize("name", ["model.toml", "model.json"])
def test_a_model_comes_back_bit_for_bit(model, name, tmp_path):
    model.save(tmp_path / name)
    encoded = model.emission.encode(model.sample(20, seed=0)[0])
    copies = (
        load(tmp_path / name),
        HMM.from_bytes(model.to_bytes()),
        pickle.loads(pickle.dumps(model)),
    )
    for copy in copies:
        assert type(copy.emission) is type(model.emission)
        assert copy.fingerprint == model.fingerprint
        assert copy.emission.features == model.emission.features
        assert_array_equal(copy.transitions, model.transitions)
        logs = copy.emission.log_likelihoods(encoded)
        assert_array_equal(logs, model.emission.log_likelihoods(encoded))


def test_streaming_agrees_with_the_whole_sequence(model):
    xs = model.emission.present(with_holes(model.emission, model.sample(40, seed=0)[0]))
    decoder = Decoder(model, lag=64)
    updates = [decoder.update(x) for x in xs]
    assert_allclose([update.posterior for update in updates], model.filter(xs), atol=1e-12)
    assert updates[-1].log_likelihood == pytest.approx(model.score(xs), rel=1e-12)
    assert [decision.state_index for decision in decoder.flush()] == model.viterbi(xs)[0].tolist()


def test_nothing_can_be_changed(model):
    for owner in (model, model.emission):
        for name, value in list(vars(owner).items()):
            with pytest.raises(AttributeError, match="immutable"):
                setattr(owner, name, value)
            if isinstance(value, np.ndarray) and not name.startswith("_"):
                assert not value.flags.writeable


def test_every_family_is_here():
    tested = {random_model(family).emission.kind for family in FAMILIES}
    assert tested == {kind for kind in family_names() if not kind.startswith("test-")}


def test_other_parameters_have_another_fingerprint_and_description(family, model):
    other = model.replace(emission=random_model(family, seed=1).emission)
    has_parameters = bool(model.emission.n_parameters)
    assert (other.fingerprint != model.fingerprint) == has_parameters
    assert (other.emission.describe(0) != model.emission.describe(0)) == has_parameters


def test_a_snapshot_goes_on_as_if_never_taken(family, model):
    model = model.replace(alert=AlertRule("0", 100))
    xs = model.emission.present(with_holes(model.emission, model.sample(80, seed=0)[0]))
    decoder = Decoder(model, lag=5)
    decoder.update_many(xs[:40])
    snapshot = decoder.snapshot()
    restored = Decoder.restore(pickle.loads(pickle.dumps(model)), snapshot)
    for x in xs[40:]:
        ours, theirs = decoder.update(x), restored.update(x)
        assert_array_equal(ours.posterior, theirs.posterior)
        assert (ours.decisions, ours.alerts) == (theirs.decisions, theirs.alerts)
    assert restored.snapshot() == decoder.snapshot()
    with pytest.raises(SnapshotError):
        Decoder.restore(random_model(family, seed=1).replace(alert=model.alert), snapshot)


def sticky(family):
    """Two states that last long enough to be told apart."""
    return random_model(family, 2).replace(transitions=[[0.98, 0.02], [0.02, 0.98]])


def test_an_alert_comes_once_the_baseline_is_left_and_not_before(family):
    model = sticky(family).replace(alert=AlertRule("0"))
    xs = model.emission.sample(np.repeat([0, 1], [300, 1500]), np.random.default_rng(0))
    first = Decoder(model).update_many(xs).alerts[0]
    assert first.type == "alert"
    assert first.t >= 300


def test_training_explains_new_data_nearly_as_well_as_the_truth(family):
    truth = sticky(family)
    emission, (xs, path) = truth.emission, truth.sample(4000, seed=0)
    xs, fresh = emission.present(with_holes(emission, xs)), truth.sample(2000, seed=1)[0]
    options = {"emission": emission.kind}
    if getattr(emission, "covariances", None) is not None:
        options["covariance"] = "full"
    result = fit([xs], n_states=2, restarts=3, iterations=40, **options)
    assert (np.diff(result.history) > -1e-6).all()
    online = OnlineEM(truth, block=2000)
    online.update(xs)
    for learnt in (result.model, fit_labelled([xs], [path], **options), online.model):
        assert type(learnt.emission) is type(emission)
        assert learnt.score(fresh) > truth.score(fresh) - 0.03 * len(fresh)
