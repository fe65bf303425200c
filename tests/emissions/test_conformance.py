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
    InputTransitions,
    ModelError,
    ObservationError,
    SnapshotError,
    load,
)
from streamhmm.emissions.registry import family_names
from streamhmm.model.packed import with_past
from tests.support import models
from tests.support.conformance import (
    FAMILIES,
    drawn,
    random_model,
    rows_of,
    sampled,
    sticky,
    with_holes,
)

pytestmark = pytest.mark.filterwarnings("error")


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


def holed_rows(model, length):
    return with_past(model.emission, with_holes(model.emission, sampled(model, length)[0]))


@pytest.mark.parametrize("n", [1, 3, 11])
def test_likelihoods_are_scipys_with_missing_features_left_out(family, n):
    model = random_model(family, n)
    encoded = holed_rows(model, 25)
    expected = [[scipy_log_likelihood(model.emission, s, x) for s in range(n)] for x in encoded]
    assert_allclose(model.emission.log_likelihoods(encoded), expected, rtol=1e-11, atol=1e-12)


def test_a_missing_observation_is_no_evidence_at_all(model):
    encoded = model.emission.encode([None, float("nan"), "NA", "", " null ", pd.NA])
    assert (model.emission.log_likelihoods(with_past(model.emission, encoded)) == 0).all()
    assert model.emission.present(encoded) == [None] * 6


@pytest.mark.parametrize("size", [1, 7, 64])
def test_chunking_changes_no_bit(model, size):
    encoded = holed_rows(model, 200)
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
    forms += [xs.astype(xs.dtype.newbyteorder()), pd.DataFrame(xs)]
    forms += [pl.DataFrame(xs.tolist(), orient="row") if xs.dtype == object else pl.DataFrame(xs)]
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
        encoded = rows_of(emission, empty)
        assert emission.log_likelihoods(encoded).shape == (0, 3)
        assert emission.present(encoded) == []
        assert len(emission.rivals(0).measure(encoded)[0]) == 0


def test_extreme_values_never_give_nan(model):
    emission, rng = model.emission, np.random.default_rng(0)
    extremes = [0, 1, 5e-324, 1e9, 2.0**53, 1e154, 1e200, -1e200, 1.7e308, -1.7e308, np.nan]
    encoded, _ = emission.encode_leniently(rng.choice(extremes, (500, max(emission.width, 1))))
    encoded = with_past(emission, encoded)
    assert (emission.log_likelihoods(encoded) < np.inf).all()
    assert (emission.split_logs(encoded)[0] < np.inf).all()
    log_ratios, statistics = emission.rivals(1).measure(encoded)
    assert np.isfinite(log_ratios).all()
    assert not np.isinf(statistics).any()


def test_samples_follow_the_likelihoods(model):
    """If so, the posterior of a state given one sample averages its prior, where it is true too."""
    path = np.random.default_rng(5).integers(3, size=60_000)
    logs = model.emission.log_likelihoods(rows_of(model.emission, drawn(model.emission, path)))
    posterior = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
    assert_allclose(posterior.mean(axis=0), 1 / 3, atol=0.01)
    given_to_truth = posterior[np.arange(len(path)), path].mean()
    assert given_to_truth == pytest.approx((posterior**2).sum(axis=1).mean(), abs=0.01)


def test_departures_are_likelihood_ratios(model):
    emission, count = model.emission, 100_000
    rivals = emission.rivals(1)
    xs = drawn(emission, np.ones(count, np.int64))
    log_ratios, statistics = rivals.measure(with_past(emission, with_holes(emission, xs)))
    assert log_ratios.shape == statistics.shape == (count, len(rivals.weights))
    if emission.kind in ("scores", "wald"):
        assert len(rivals.weights) == 0
        return
    if emission.symbolic:  # Each is watched by itself, so that a reason can name it.
        assert len(rivals.weights) == 4 * len(emission.alphabet)
    else:
        assert len(rivals.weights) <= 64 * (emission.width if emission.kind == "composite" else 1)
    assert rivals.weights.sum() == pytest.approx(1)
    # A widened Gaussian's ratio has infinite variance, so its sample mean runs low.
    assert_allclose(np.exp(log_ratios).mean(axis=0), 1, atol=0.2)
    assert np.median(np.abs(np.exp(log_ratios).mean(axis=0) - 1)) < 0.01
    assert (log_ratios.mean(axis=0) < 0).all()
    for k, mean in enumerate(np.nanmean(statistics, axis=0)):
        assert "expected" in rivals.describe(k, mean)
    log_ratios, statistics = rivals.measure(rows_of(emission, [None]))
    assert (log_ratios == 0).all()
    assert np.isnan(statistics).all()


@pytest.mark.parametrize("name", ["model.toml", "model.json"])
def test_a_model_comes_back_bit_for_bit(model, name, tmp_path):
    model.save(tmp_path / name)
    encoded = holed_rows(model, 20)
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
    assert tested - {"composite"} == {
        kind for kind in family_names() if not kind.startswith("test-")
    }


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


def test_an_alert_comes_once_the_baseline_is_left_and_not_before(family):
    model = sticky(family).replace(alert=AlertRule("0"))
    xs = drawn(model.emission, np.repeat([0, 1], [300, 1500]))
    first = Decoder(model).update_many(xs).alerts[0]
    assert first.type == "alert"
    assert first.t >= 300


def test_randomised_cumulative_probabilities_of_samples_are_uniform(model):
    emission, rng = model.emission, np.random.default_rng(2)
    path = rng.integers(3, size=3000)
    rows = with_past(emission, with_holes(emission, drawn(emission, path)))
    if emission.kind in ("scores", "wald"):
        with pytest.raises(ModelError, match="no cumulative"):
            emission.cumulative(rows)
        return
    below, through = (each[np.arange(len(path)), path] for each in emission.cumulative(rows))
    assert np.isnan(through[emission.missing(rows)]).all()
    for column in (below + rng.random(below.shape) * (through - below)).T:
        assert stats.kstest(column[~np.isnan(column)], "uniform").pvalue > 1e-4


def test_the_predicted_observation_is_what_sampling_gives(model):
    emission, weights, rng = model.emission, np.array([0.2, 0.3, 0.5]), np.random.default_rng(0)
    if emission.kind in ("scores", "wald", "multinomial"):
        return
    xs, emitted = sampled(model, 4)[0], emission.emitted or 1
    row, past = rows_of(emission, xs)[-1:], emission.encode(xs)[:-1]
    path = rng.choice(3, 2000, p=weights)
    given = row[:, emitted : emission.width] if emission.inputs else None
    pieces = path[:, None] if emission.order else [path]
    draws = emission.encode(
        np.concatenate([emission.sample_given(p, rng, given, past) for p in pieces])
    )
    draws = draws.reshape(len(path), -1)[:, :emitted]
    predicted = emission.predictive(weights, row)
    for q in (0.1, 0.7):
        found = [*np.atleast_1d(predicted.quantile(q)), *[None] * len(emission.inputs)]
        quantile = emission.encode([found]).ravel()[:emitted]
        assert ((draws < quantile).mean(axis=0) < q + 0.04).all()
        assert ((draws <= quantile).mean(axis=0) > q - 0.04).all()
    numeric = [not hasattr(kind, "symbols") for kind in emission.column_kinds[:emitted]]
    errors = np.abs(predicted.mean - draws.mean(axis=0)) / draws.std(axis=0)
    assert emission.kind == "von-mises" or (errors[numeric] < 0.1).all()
    expected = weights @ np.exp([scipy_log_likelihood(emission, s, row[0]) for s in range(3)])
    assert predicted.probability(xs.reshape(4, -1)[-1, :emitted].tolist()) == pytest.approx(
        expected
    )


def test_inputs_that_drive_no_transition_change_nothing(family, tmp_path):
    plain = random_model(family, 2).replace(transitions=[[0.5, 0.5], [0.5, 0.5]])
    idle = InputTransitions(np.zeros((2, 2)), {"hour": np.zeros((2, 2))})
    plain.replace(transitions=idle).save(tmp_path / "model.toml")
    model = load(tmp_path / "model.toml")
    xs = drawn(model.observed, np.arange(30) % 2)
    own = xs[:, :-1] if xs.shape[1] > 2 else xs[:, 0]
    assert_allclose(model.smooth(xs), plain.smooth(own), atol=1e-12)
    shown = model.observed.present(model.observed.encode(xs))
    assert_allclose(Decoder(model).update_many(shown).posteriors, plain.filter(own), atol=1e-12)
