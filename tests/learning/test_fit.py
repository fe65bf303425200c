import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamhmm import HMM, Categorical, Gaussian, GaussianMixture, Poisson, fit, load
from streamhmm.learning import baum_welch
from streamhmm.model import workers
from streamhmm.model.inference import Inference
from tests.support.learning import STICKY, M, assert_alike, assert_never_falls, draws, parameters
from tests.support.models import FAMILIES, random_model


def with_ends(model):
    return model.replace(transitions=model.transitions * 0.98, end=[0.02] * model.n_states)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(8))
def test_the_objective_never_falls(family, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 5))
    truth, initial = random_model(family, n, seed), random_model(family, n, seed + 100)
    sequences, _ = draws(truth, rng.integers(1, 80, 4), seed, holes=seed % 2)
    options = {"smoothing": rng.choice([0, 0.01, 2])}
    if seed % 3 == 0:
        initial = with_ends(initial)
    if seed >= 4:
        options["prior"] = random_model(family, n, seed + 200)
    if hasattr(truth.emission, "means"):
        options["covariance"] = [None, "full", "tied", "spherical", "diagonal"][seed % 5]
        options["variance_floor"] = [None, 1.5][seed % 3 == 1]
        options["frozen"] = ["means"] if seed == 6 else []
    result = fit(sequences, initial, iterations=25, **options)
    assert_never_falls(result.history)
    assert result.history[-1] > result.history[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_trains_from_nothing_to_at_least_the_true_likelihood(family):
    truth = random_model(family, 2).replace(transitions=STICKY)
    sequences, _ = draws(truth, [400, 400], holes=family in ("diagonal", "full", "poissons"))
    full = getattr(truth.emission, "covariances", None) is not None
    options = {"covariance": "full"} if full else {}
    if family == "mixture":
        options["components"] = 3
    result = fit(
        sequences, n_states=2, emission=truth.emission.kind, restarts=4, iterations=60, **options
    )
    assert_never_falls(result.history)
    assert result.log_likelihood == pytest.approx(sum(map(result.model.score, sequences)))
    assert result.log_likelihood > sum(map(truth.score, sequences))


@pytest.mark.parametrize(
    "family", ["diagonal", "wide", "full", "poissons", "multinomial", "full-mixture"]
)
def test_with_missing_features_it_stops_where_the_likelihood_peaks(family):
    truth = random_model(family, 1)
    (xs,), _ = draws(truth, [300], holes=True)
    result = fit(xs, truth, smoothing=0, tolerance=1e-13, iterations=5000)
    found = {k: v for k, v in parameters(result.model).items() if k not in ("start", "transitions")}
    if "covariances" in found:
        del found["variances"]
    rng = np.random.default_rng(0)
    for name in list(found) * 8:
        tilt = rng.normal(0, 1e-4, found[name].shape)
        moved = found[name] * (
            1 + (tilt + tilt.swapaxes(-1, -2) if name == "covariances" else tilt)
        )
        if name in ("table", "weights"):
            moved /= moved.sum(axis=1, keepdims=True)
        nearby = truth.replace(emission=type(truth.emission)(**found | {name: moved}))
        assert nearby.score(xs) < result.log_likelihood


def test_it_finds_the_casino():
    casino = load("casino")
    result = fit(casino.sample(50_000, seed=1)[0], n_states=2)
    assert result.converged
    assert result.model.emission.symbols == (1, 2, 3, 4, 5, 6)
    assert_alike(result.model, casino, 0.02, ignore=["start"])


def test_it_finds_states_that_alternate_and_states_that_differ_only_in_spread():
    for truth in (
        M.replace(transitions=[[0.05, 0.95], [0.9, 0.1]]),
        HMM([0.5, 0.5], STICKY, Gaussian([0, 0], [1, 16])),
    ):
        xs, _ = truth.sample(3000, seed=0)
        assert fit(xs, n_states=2, emission=truth.emission.kind).log_likelihood > truth.score(xs)


def test_it_learns_end_probabilities_from_nothing():
    truth = HMM([1, 0], [[0.8, 0.2], [0, 0.7]], Gaussian([0, 9], 1), end=[0, 0.3])
    sequences, _ = draws(truth, [1000] * 500)
    assert_alike(fit(sequences, n_states=2, emission="gaussian", end=True).model, truth, 0.07)


@pytest.mark.parametrize("smoothing", [0, 1])
def test_zeros_names_and_alerts_are_kept(smoothing):
    table = [[0.5, 0.5, 0], [0.2, 0.3, 0.5]]
    initial = load("casino").replace(
        start=[1, 0], transitions=[[0.9, 0.1], [0, 0.9]], end=[0, 0.1], emission=Categorical(table)
    )
    model = fit(draws(initial, [100] * 20)[0], initial, smoothing=smoothing).model
    for name, values in parameters(model).items():
        assert np.array_equal(values == 0, parameters(initial)[name] == 0), name
    assert (model.states, model.alert) == (initial.states, initial.alert)


@pytest.mark.parametrize(
    "part", ["start", "transitions", "weights", "means", "variances", "emission"]
)
def test_a_frozen_part_stays_and_the_rest_moves(part):
    initial = random_model("mixture", 2, seed=1)
    sequences, _ = draws(random_model("mixture", 2), [100, 100])
    result = fit(sequences, initial, frozen=[part], iterations=3)
    before, after = parameters(initial), parameters(result.model)
    same = {name for name in before if np.array_equal(before[name], after[name])}
    assert same == ({"weights", "means", "variances"} if part == "emission" else {part})
    assert initial.n_parameters - result.n_parameters == sum(
        {"start": 1, "transitions": 2, "weights": 4}.get(name, 6) for name in same
    )


def test_converged_is_false_when_the_iterations_run_out():
    xs, _ = M.sample(500, seed=0)
    stopped, finished = fit(xs, M, iterations=3), fit(xs, M)
    assert (stopped.converged, len(stopped.history)) == (False, 3)
    assert finished.converged
    assert finished.history[-1] - finished.history[-2] < 1e-8 * 500
    assert not fit(xs, M, iterations=len(finished.history) - 1).converged


def test_one_iteration_is_one_pass(monkeypatch):
    passes = []
    for name in ("expect", "advance"):
        original = getattr(Inference, name)
        monkeypatch.setattr(
            Inference, name, lambda *a, f=original, **k: passes.append(f) or f(*a, **k)
        )
    assert fit("abba", M, iterations=1).model is not M
    assert len(passes) == 1


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_a_criterion_chooses_the_number_of_states(criterion):
    truth = HMM([1, 0, 0], np.full((3, 3), 0.05) + 0.85 * np.eye(3), Poisson([2, 15, 40]))
    xs, _ = truth.sample(600, seed=0)
    options = {"emission": "poisson", "criterion": criterion, "smoothing": 0, "restarts": 3}
    result = fit(xs, n_states=range(1, 5), **options)
    assert result.model.n_states == 3
    assert [(c.n_states, c.n_parameters) for c in result.candidates] == [
        (1, 1),
        (2, 5),
        (3, 11),
        (4, 19),
    ]
    assert result.aic == pytest.approx(2 * 11 - 2 * result.model.score(xs))
    assert result.bic == pytest.approx(np.log(600) * 11 - 2 * result.model.score(xs))
    assert result.model.fingerprint == fit(xs, n_states=3, **options).model.fingerprint


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_the_units_of_the_readings_do_not_matter(scale, offset):
    xs = np.r_[np.zeros(50), np.random.default_rng(0).normal(5, 1, 50)]
    plain, moved = (
        fit(x, n_states=2, emission="gaussian").model.emission for x in (xs, xs * scale + offset)
    )
    assert (moved.means - offset) / scale == pytest.approx(plain.means, abs=1e-5)
    assert moved.variances / scale**2 == pytest.approx(plain.variances, rel=1e-4)


def test_the_floor_spares_narrow_states_that_lie_far_apart():
    truth = HMM([0.5, 0.5], STICKY, Gaussian([0, 2000], [1, 2500]))
    xs, _ = truth.sample(2000, seed=0)
    assert fit(xs, n_states=2, emission="gaussian").model.emission.variances[0] == pytest.approx(
        1, rel=0.1
    )


@pytest.mark.parametrize("family", ["dice", "full", "mixture"])
def test_the_result_is_the_same_on_any_number_of_threads(family, monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_WORK", 0)
    monkeypatch.setattr(baum_welch, "_SHARD_CELLS", 0)
    truth = random_model(family, 2)
    sequences, _ = draws(truth, [900] * 12)
    options = {"n_states": 2, "emission": truth.emission.kind, "restarts": 3, "iterations": 5}
    results = [fit(sequences, threads=threads, **options) for threads in (1, 2, 5)]
    assert len({(each.model.fingerprint, *each.history) for each in results}) == 1
    monkeypatch.undo()
    assert_alike(fit(sequences, **options).model, results[0].model)


def test_one_sequence_and_many_are_told_apart():
    def trained(data, initial=M):
        return fit(data, initial, iterations=2).model.fingerprint

    one = ["abba", ["abba"], list("abba"), [list("abba")], np.array(list("abba"))[:, None]]
    one += [pd.Series(list("abba")), [pl.Series(list("abba"))], iter("abba"), [[], iter("abba")]]
    two = [["ab", "ba"], [["a", "b"], ("b", "a")], np.array([["a", "b"], ["b", "a"]])]
    assert len(set(map(trained, one))) == len(set(map(trained, two))) == 1
    assert trained(one[0]) != trained(two[0])
    model = random_model("diagonal")
    xs, _ = model.sample(20, seed=0)
    frame = pd.DataFrame(xs[:, ::-1], columns=["z", "y", "x"])
    forms = [
        xs,
        [xs],
        xs[None],
        xs.tolist(),
        [xs.tolist()],
        frame,
        [frame],
        frame.to_dict("records"),
    ]
    assert len({trained(form, model) for form in forms}) == 1


def test_a_data_frame_names_the_features():
    frame = pl.DataFrame({"volts": [1.0, 2, 9, 8], "amps": [0.1, None, 0.9, 0.7]})
    assert fit(frame, n_states=2, emission="gaussian").model.emission.features == ("volts", "amps")


def test_words_seen_once_become_the_unknown_symbol():
    model = fit([["the", "cat", "the", "dog"]], n_states=1, unknown="?", smoothing=0).model
    assert model.emission.symbols == ("the", "?")
    assert model.score(["the", "yak"]) == pytest.approx(np.log(0.25))


def test_a_component_with_no_weight_stays_unused():
    initial = HMM([1], [[1]], GaussianMixture([[1, 0]], [[0, 5]], 1))
    emission = fit([4.0, 5.0, 6.0], initial).model.emission
    assert (emission.weights.tolist(), emission.means.ravel().tolist()) == ([[1, 0]], [5, 5])


def test_progress_is_reported_at_each_iteration():
    steps = []
    result = fit(M.sample(300, seed=0)[0], M, progress=steps.append)
    assert [step.objective for step in steps] == result.history
    assert all(0 <= step.done <= 1 for step in steps)
    assert steps[-1].done == 1
