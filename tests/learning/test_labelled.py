import numpy as np
import pytest

from streamhmm import HMM, Categorical, ModelError, evaluate, fit_labelled
from streamhmm.learning.labelled import train_labelled
from tests.support.learning import STICKY, assert_alike, draws
from tests.support.models import FAMILIES, random_model


@pytest.mark.parametrize("epsilon", [0, 1e-6, 0.5, 1, 30])
def test_add_epsilon_applies_to_start_transitions_and_emissions(epsilon):
    def smoothed(counts):
        counts = np.array(counts) + epsilon
        return pytest.approx(counts / counts.sum(axis=-1, keepdims=True))

    model = fit_labelled(["aab", "bc"], ["xxy", "xy"], smoothing=epsilon, end=True)
    assert (model.states, model.emission.symbols) == (("x", "y"), ("a", "b", "c"))
    assert model.start == smoothed([2, 0])
    assert np.column_stack([model.transitions, model.end]) == smoothed([[1, 2, 0], [0, 0, 2]])
    assert model.emission.table == smoothed([[2, 1, 0], [0, 1, 1]])


def test_each_part_may_have_its_own_smoothing():
    model = fit_labelled("aab", "xxy", smoothing={"start": 1, "emission": 0.5})
    assert model.start == pytest.approx([2 / 3, 1 / 3])
    assert model.transitions.tolist() == [[0.5, 0.5], [0.5, 0.5]]
    assert model.emission.table[0] == pytest.approx([5 / 6, 1 / 6])


def test_a_step_without_a_value_counts_for_its_label():
    model = fit_labelled(["a", None, "b", "a"], "xxyy", smoothing=0)
    assert model.transitions.tolist() == [[0.5, 0.5], [0, 1]]
    assert model.emission.table.tolist() == [[1, 0], [0.5, 0.5]]


def test_states_are_sorted_unless_they_are_given():
    assert fit_labelled("abc", [10, 9, "9.0"]).states == ("9", "10")
    assert fit_labelled("abc", ["leak", "None", "NA"]).states == ("leak", "None")
    model = fit_labelled("aab", "xxy", states=["y", "z", "x"])
    assert model.emission.table == pytest.approx(
        np.array([[1 / 3, 2 / 3], [0.5, 0.5], [0.75, 0.25]])
    )
    with pytest.raises(ModelError, match="the label 'y' is not one of the states"):
        fit_labelled("aab", "xxy", states=["x"])


def test_readings_get_the_mean_and_variance_of_their_state():
    xs = np.random.default_rng(0).normal(size=(40, 2)) + np.repeat([[0], [1e8]], 20, axis=0)
    emission = fit_labelled(
        xs, [0] * 20 + [1] * 20, "gaussian", covariance="full", variance_floor=1e-3
    ).emission
    for state, part in enumerate(np.split(xs, 2)):
        assert emission.means[state] == pytest.approx(part.mean(axis=0), rel=1e-12)
        assert emission.covariances[state] == pytest.approx(np.cov(part.T, bias=True), rel=1e-6)


def test_smoothing_keeps_a_rate_off_zero_and_biases_no_other():
    counts, labels = [0, 0, 7, 9], "xxyy"
    assert fit_labelled(counts, labels, "poisson").emission.rates.ravel() == pytest.approx(
        [0.25, 8]
    )
    assert fit_labelled(counts, labels, "poisson", 0).emission.rates.ravel() == pytest.approx(
        [0, 8]
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_recovered_despite_missing_values(family):
    truth = random_model(family, 2).replace(transitions=STICKY)
    sequences, paths = draws(truth, [3000, 3000], holes=True)
    options = {"covariance": "full"} if "full" in family else {}
    if family == "mixture":
        options["components"] = 3
    model = fit_labelled(sequences, paths, truth.emission.kind, "auto", **options)
    fresh, _ = truth.sample(2000, seed=9)
    assert model.score(fresh) / 2000 == pytest.approx(truth.score(fresh) / 2000, abs=0.02)
    if "mixture" not in family and family != "words":
        assert_alike(model, truth, 0.15, ignore=["start"])


def test_the_unknown_symbol_is_as_common_as_the_words_seen_once():
    words, tags = ["the", "cat", "the", "dog", "the", "dog", "the", "yak"], "DNDNDNDN"
    model = fit_labelled([words], [tags], smoothing=0, unknown="?")
    assert model.emission.symbols[-1] == "?"
    assert model.emission.table[:, -1] == pytest.approx([0, 2 / 6])
    assert model.viterbi(["the", "gnu"])[0].tolist() == [0, 1]
    gapped = fit_labelled([words], [[*"DNDN", None, *"NDN"]], smoothing=0, unknown="?")
    assert_alike(gapped, model, 1e-6)


def language():
    """Two tags with a few common words, and one with a long tail of them."""
    table = np.zeros((3, 20_000))
    table[0, :5], table[1, 5:10], table[2, 10:] = 1, 1, 1 / np.arange(10, 20_000)
    moves = [[0.1, 0.3, 0.6], [0.6, 0.1, 0.3], [0.45, 0.45, 0.1]]
    words = Categorical(table / table.sum(axis=1, keepdims=True), [f"w{i}" for i in range(20_000)])
    return HMM([1, 0, 0], moves, words)


def test_held_out_smoothing_and_the_unknown_symbol_beat_add_one():
    training, test = draws(language(), [15] * 200), draws(language(), [15] * 100, seed=1)
    plain = fit_labelled(*training, symbols=language().emission.symbols)
    tuned = fit_labelled(*training, smoothing="auto", unknown="?")
    errors = [1 - evaluate(model, *test, lags=[]).accuracy for model in (plain, tuned)]
    assert errors[1] < 0.01 < errors[0] / 3


def test_held_out_smoothing_is_small_for_sharp_data_and_large_for_flat():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=600)
    sharp, flat = labels * 10 + rng.integers(10, size=600), rng.integers(40, size=600)
    chosen = [train_labelled(xs, labels, smoothing="auto").smoothing for xs in (sharp, flat)]
    assert chosen[0].emission < 0.01 < 1 < chosen[1].emission
