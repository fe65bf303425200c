"""Frames, a family for each feature, inputs, a stationary start, and labels with gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from streamhmm import HMM, Gaussian, InputTransitions, ModelError, OnlineEM, fit, fit_labelled
from tests.support.learning import STICKY, M, assert_alike, assert_never_falls, draws

LEVELS = HMM([0.5, 0.5], STICKY, Gaussian([0, 3], [1, 1.5], features=["x"]))
MIXED = {"x": "gaussian", "door": "categorical"}
DRIVEN = HMM(
    [1, 0, 0],
    InputTransitions(-2 * (1 - np.eye(3)), {"u": [[0, 1, -1], [0.5, 0, 0], [-1, 1, 0]]}),
    Gaussian([0, 3, 6], 1, features=["x"]),
)


def table(length=900, seed=0):
    """Three interleaved series of a reading and a door, with their true states."""
    rng = np.random.default_rng(seed)
    xs, states = (np.column_stack(each).ravel() for each in draws(LEVELS, [length // 3] * 3, seed))
    doors = np.where(rng.random(length) < 0.1 + 0.7 * states, "open", "shut")
    series = np.tile(["c", "a", "b"], length // 3)
    return pd.DataFrame({"door": doors, "series": series, "x": xs, "state": states})


def test_each_feature_has_its_own_family_in_every_form_of_data():
    frame = table()
    parts = [part[["x", "door"]] for _, part in frame.groupby("series", sort=False)]
    options = {"n_states": 2, "emission": MIXED, "restarts": 4}
    results = [
        fit(frame, by="series", **options),
        fit(pl.DataFrame(frame.to_dict("list")), by=["series"], **options),
        fit(parts, **options),
        fit([part.to_numpy() for part in parts], **options),
        fit(
            [part.to_numpy()[:, ::-1].tolist() for part in parts], features=["door", "x"], **options
        ),
        fit([part.to_dict("records") for part in parts], **options),
        fit([list(part.itertuples(index=False)) for part in parts], **options),
    ]
    assert len({result.model.fingerprint for result in results}) == 1
    found = results[0].model.emission.parts
    assert found["x"].means.ravel() == pytest.approx([0, 3], abs=0.2)
    assert found["door"].table[:, 0] == pytest.approx([0.1, 0.8], abs=0.06)
    assert results[0].log_likelihood == pytest.approx(sum(map(results[0].model.score, parts)))


def test_labels_may_be_a_column_or_a_list():
    frame = table()
    model = fit_labelled(frame, "state", MIXED, by="series")
    assert fit_labelled(frame, frame["state"], MIXED, by="series").fingerprint == model.fingerprint
    assert model.transitions == pytest.approx(np.array(STICKY), abs=0.04)


@pytest.mark.parametrize("lengths", [[60], [3] * 80])
def test_a_stationary_start_is_fitted_by_true_maximum_likelihood(lengths):
    sequences, _ = draws(LEVELS.replace(start=[0.1, 0.9]), lengths, seed=2)
    options = {"start": "stationary", "smoothing": 0, "tolerance": 1e-12}
    result = fit(sequences, n_states=2, emission="gaussian", **options)
    assert_never_falls(result.history)
    assert (result.model.stationary_start, result.n_parameters) == (True, 6)

    def cost(odds):
        model = result.model.replace(transitions=softmax(np.diag(odds), axis=1))
        return -sum(map(model.score, sequences))

    assert result.log_likelihood == pytest.approx(-minimize(cost, [1, 1]).fun, abs=1e-6)


def test_transitions_that_depend_on_an_input_are_recovered():
    rows, states = DRIVEN.sample(6000, seed=0)
    frame = pd.DataFrame({"u": 1000 + 50 * rows[:, 1], "x": rows[:, 0]})
    frame.loc[::50, "u"] = None
    options = {"emission": "gaussian", "transition_inputs": ["u"]}
    result = fit(frame, n_states=3, **options)
    assert_never_falls(result.history)
    assert result.n_parameters == 2 + 12 + 6
    assert result.log_likelihood == pytest.approx(result.model.score(frame))
    for model in (result.model, fit_labelled(frame, states, **options)):
        driven = model.input_transitions
        wanted = DRIVEN.input_transitions.coefficients["u"]
        assert 50 * driven.coefficients["u"] == pytest.approx(wanted, abs=0.3)
        assert driven.missing["u"] == pytest.approx(1000, abs=3)


def test_the_logits_stop_where_the_likelihood_peaks():
    rows, _ = DRIVEN.sample(500, seed=1)
    result = fit(rows, DRIVEN, smoothing=0, tolerance=1e-13)
    driven, rng = result.model.input_transitions, np.random.default_rng(0)
    for logits, slopes in rng.normal(0, 1e-3, (20, 2, 3, 3)):
        nearby = InputTransitions(driven.logits + logits, {"u": driven.coefficients["u"] + slopes})
        assert result.model.replace(transitions=nearby).score(rows) < result.log_likelihood


def test_the_logits_do_not_depend_on_how_many_steps_are_taken_at_a_time(monkeypatch):
    rows, _ = DRIVEN.sample(500, seed=1)
    whole = fit(rows, DRIVEN, iterations=5)
    monkeypatch.setattr("streamhmm.learning.logits._BLOCK", 37)
    in_blocks = fit(rows, DRIVEN, iterations=5)
    assert in_blocks.history == pytest.approx(whole.history, rel=1e-12)
    weights = (each.model.input_transitions.weights for each in (in_blocks, whole))
    assert next(weights) == pytest.approx(next(weights), rel=1e-9)


def test_an_input_that_separates_the_states_or_never_changes_gives_a_valid_model():
    flags = np.repeat(np.tile([0, 1], 10), 10)
    frame = pd.DataFrame({"x": np.where(flags, "on", "off"), "flag": flags, "same": 3.0})
    for smoothing in (0, 0.01):
        result = fit(frame, n_states=2, transition_inputs=["flag", "same"], smoothing=smoothing)
        assert result.log_likelihood == pytest.approx(0, abs=0.5)


def test_autoregression_and_inputs_are_recovered_by_every_way_of_training():
    rng = np.random.default_rng(0)
    states, load, xs = LEVELS.sample(4000, seed=0)[1], rng.normal(size=4000), [0.0]
    for state, u in zip(states, load, strict=True):
        xs.append(3 * state + [0.8, 0.3][state] * xs[-1] + [1, -1][state] * u + rng.normal())
    frame = pd.DataFrame({"load": load, "x": xs[1:]})
    options = {"emission": "gaussian", "order": 1, "inputs": ["load"]}
    fitted = fit(frame, n_states=2, **options).model
    whole, pieces = OnlineEM(fitted), OnlineEM(fitted)
    whole.update(frame)
    for first in range(0, 4000, 7):
        pieces.update(frame[first : first + 7])
    assert whole.model.fingerprint == pieces.model.fingerprint
    for model in (fitted, fit_labelled(frame, states, **options), whole.model):
        assert model.emission.ar.ravel() == pytest.approx([0.8, 0.3], abs=0.06)
        assert model.emission.coefficients.ravel() == pytest.approx([1, -1], abs=0.1)


@pytest.mark.parametrize("moves", [STICKY, [[0.1, 0.9], [0.8, 0.2]]])
@pytest.mark.parametrize("every", [2, 50])
def test_steps_without_labels_still_teach_the_transitions(moves, every):
    truth = LEVELS.replace(transitions=moves)
    xs, states = truth.sample(4000, seed=0)
    labels = [["busy", "asleep"][s] if t % every == 0 else None for t, s in enumerate(states)]
    options = {"emission": "gaussian", "states": ["busy", "asleep"]}
    for model in (fit_labelled(xs, labels, **options), fit(xs, labels=labels, **options).model):
        assert model.states == ("busy", "asleep")
        assert_alike(model, truth, 0.1, ignore=["start"])


def test_labels_may_name_only_some_of_the_states():
    truth = HMM([1, 0, 0], 0.85 * np.eye(3) + 0.05, Gaussian([0, 4, 8], 1))
    xs, states = truth.sample(1500, seed=0)
    labels = ["high" if state == 2 and t % 10 == 0 else None for t, state in enumerate(states)]
    model = fit(xs, n_states=3, emission="gaussian", labels=labels).model
    assert model.states == ("high", "0", "1")
    assert model.emission.means[0, 0] == pytest.approx(8, abs=0.2)
    assert np.sort(model.emission.means.ravel()) == pytest.approx([0, 4, 8], abs=0.2)


def test_with_every_label_em_gives_the_counts():
    xs, states = M.sample(300, seed=0)
    assert_alike(fit(xs, M, labels=states, smoothing=1).model, fit_labelled(xs, states))


def test_a_list_of_rows_is_never_taken_for_sequences_in_silence():
    xs = np.random.default_rng(0).normal(size=(40, 2))
    options = {"n_states": 1, "emission": "gaussian"}
    with pytest.raises(ModelError, match=r"one sequence of rows with 2 .* or 40 sequences of 2"):
        fit(xs.tolist(), **options)
    assert_alike(fit(xs.tolist(), features=["a", "b"], **options).model, fit(xs, **options).model)
    assert_alike(*(fit_labelled(rows, [0] * 40, "gaussian") for rows in (xs, xs.tolist())))
    assert fit(list(xs), **options).model.emission.width == 1


def test_readings_are_not_taken_for_symbols_unless_that_is_asked_for():
    xs = [0.5, 1.25, 0.5, 3.0]
    for train in (lambda: fit(xs, n_states=2), lambda: fit_labelled(xs, "abab")):
        with pytest.raises(ModelError, match="look like readings"):
            train()
    assert fit(xs, n_states=1, emission="categorical").model.emission.symbols == (0.5, 1.25, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "serie"}, "no column 'serie'; did you mean 'series'"),
        ({"emission": {"y": "gaussian"}}, "no column 'y'"),
        ({"emission": {"x": "gausian"}}, "did you mean 'gaussian'"),
        ({"emission": {}}, "is not an emission family"),
        ({"emission": {"door": "gaussian"}}, "is not a number"),
        ({"emission": {"door": "categorical"}, "order": 1}, "order is for gaussian"),
        ({"emission": {"x": "student-t"}, "covariance": "full"}, "covariance is for"),
        ({"symbols": ["open", "shut"]}, "by feature"),
        ({"order": -1}, "order is -1"),
        ({"inputs": ["x"]}, "both a feature and an input"),
        ({"transition_inputs": ["hour"]}, "no column 'hour'"),
        ({"start": "steady"}, 'use "stationary"'),
        ({"start": "stationary", "end": True}, "do not go together"),
        ({"labels": "state", "n_states": 1}, "no fewer"),
        ({"labels": [0, 1], "by": "series"}, "a label for each row"),
    ],
)
def test_a_form_that_cannot_be_met_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(table(30), **{"n_states": 2, "emission": MIXED} | options)


@pytest.mark.parametrize("kind", ["string", "Int64", "category", float, object])
def test_a_column_of_labels_may_mark_its_gaps_in_any_way(kind):
    frame = table(90)[["x", "state"]]
    labels = [state if t % 3 else None for t, state in enumerate(frame["state"])]
    expected = fit_labelled(frame[["x"]], labels, "gaussian")
    frame["state"] = pd.Series(labels, dtype="Int64").astype(kind)
    assert fit_labelled(frame, "state", "gaussian").fingerprint == expected.fingerprint
