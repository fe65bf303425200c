"""Bad training input gets a clear error or a valid model, never NaN."""

import numpy as np
import pytest

from streamhmm import HMM, Categorical, OnlineEM, StreamHMMError, evaluate, fit, fit_labelled, load
from tests.support.learning import M, parameters
from tests.support.models import random_model

pytestmark = pytest.mark.filterwarnings("error")

KINDS = ["categorical", "gaussian", "gaussian-mixture", "poisson", "multinomial", "scores"]
ONLY_A = Categorical([[1, 0], [1, 0]], "ab")
XS = [1, 2, 3, 1, 2]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("data", [[], [[]], [[], []], [None, None], np.empty((0, 2))], ids=repr)
def test_nothing_to_train_on(kind, data):
    with pytest.raises(StreamHMMError, match=r"empty|missing"):
        fit(data, n_states=2, emission=kind)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (XS, {}, "give either n_states"),
        (5, {"n_states": 2}, "expected a list"),
        ([XS, 5], {"n_states": 2}, "sequence 1 is 5"),
        (["aab", "abb"], {"n_states": 2}, "list of its symbols"),
        (XS, {"n_states": 6}, "6 states need at least as many observations"),
        (XS, {"n_states": 0}, "number of states is 0"),
        (XS, {"n_states": range(10**12)}, "number of states is 0"),
        (XS, {"n_states": 2.5}, "whole number"),
        (XS, {"n_states": []}, "is empty"),
        (XS, {"n_states": 2, "emission": "gausian"}, "did you mean 'gaussian'"),
        (XS, {"n_states": 2, "smoothing": -1}, "smoothing must be"),
        (XS, {"n_states": 2, "smoothing": np.nan}, "smoothing must be"),
        (XS, {"n_states": 2, "smoothing": {"emissions": 1}}, "did you mean 'emission'"),
        (XS, {"n_states": 2, "iterations": 0}, "iterations is 0"),
        (XS, {"n_states": 2, "tolerance": np.nan}, "tolerance is nan"),
        (XS, {"n_states": 2, "seed": -1}, "the seed must be"),
        (XS, {"n_states": 2, "covariance": "full"}, "is for gaussian or gaussian-mixture"),
        (XS, {"n_states": 2, "components": 2}, "is for gaussian-mixture"),
        (XS, {"n_states": 2, "frozen": ["start"]}, "need an initial model"),
        (XS, {"n_states": 2, "symbols": [1, 2]}, "position 2: 3 is not one of"),
        (XS, {"n_states": 2, "emission": "gaussian", "variance_floor": 0}, "above 0"),
        (XS, {"n_states": 2, "emission": "scores"}, "2 states, but 1 scores"),
        ([1, 1e200], {"n_states": 1, "emission": "gaussian"}, "position 1: it is too large"),
        ([1, np.inf], {"n_states": 1, "emission": "gaussian"}, "not a finite number"),
        ([[1], [2, -1]], {"n_states": 1, "emission": "poisson"}, r"1: -1 .*\(in sequence 1\)"),
        (
            [np.array([1]), np.array([], int), np.array([-1, 2])],
            {"n_states": 1, "emission": "poisson"},
            r"position 0: -1 .*\(in sequence 2\)",
        ),
        (np.array([[1, np.nan]] * 3), {"n_states": 1, "emission": "gaussian"}, "always missing"),
        (XS, {"initial": "casino"}, "initial must be an HMM"),
        ("ab", {"initial": M, "n_states": 3}, "settles the number of states"),
        ("ab", {"initial": M, "restarts": 3}, "would be the same"),
        ("ab", {"initial": M, "prior": load("casino")}, "the prior must be"),
        ([None], {"initial": M}, "every observation is missing"),
        ([0.0, 1e200], {"initial": random_model("gaussian")}, "too large"),
        (
            [*range(50), 1e200],
            {"initial": random_model("gaussian"), "keep_wild": True},
            "50: it is impossible",
        ),
        (["a", "b"], {"initial": M.replace(emission=ONLY_A)}, "position 1: it is impossible"),
        (
            ["ab", "a"],
            {"initial": M.replace(start=[1, 0], transitions=[[0, 1], [0, 0.5]], end=[0, 0.5])},
            r"cannot end after it.*\(in sequence 1\)",
        ),
    ],
)
def test_fit_says_what_is_wrong(data, options, message):
    with pytest.raises(StreamHMMError, match=message):
        fit(data, **options)


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        ([XS], [[0, 1]], "5 observations but 2 labels"),
        ([XS, XS], [XS], "2 sequences but 1 lists"),
        ([XS], [0], "not a list"),
        (XS, 3, "not a list"),
        (XS, [None] * 5, "no observation has a label"),
        (XS, [[0]] * 5, "one word or number"),
    ],
)
def test_labels_that_do_not_match(data, labels, message):
    with pytest.raises(StreamHMMError, match=message):
        fit_labelled(data, labels)
    with pytest.raises(StreamHMMError, match=message):
        evaluate(load("casino"), data, labels)


def test_a_label_for_every_observation_is_refused_quickly():
    with pytest.raises(StreamHMMError, match="too many"):
        fit_labelled(np.zeros(50_000, int), np.arange(50_000))


AWKWARD = {
    "constant": [[7, 7]] * 12,
    "zeros": [[0, 0]] * 12,
    "two points": [[1, 2], [3, 5]],
    "collinear": [[i, 2 * i] for i in range(12)],
    "one constant feature": [[i % 5, 3] for i in range(12)],
    "one wild reading": [[i % 3, i % 4] for i in range(30)] + [[1e12, 1e12]],
    "never together": [[i, np.nan] if i % 2 else [np.nan, i] for i in range(12)],
    "tiny": [[i * 1e-200, 1e-310 * (i % 2)] for i in range(12)],
    "huge": [[i * 1e130, -1e139 * (i % 2)] for i in range(12)],
}
FORMS = [
    *({"emission": "gaussian", "covariance": c} for c in ("diagonal", "full", "spherical", "tied")),
    *({"emission": "gaussian-mixture", "covariance": c} for c in ("diagonal", "full")),
    {"emission": "poisson"},
    {"emission": "multinomial"},
]


@pytest.mark.parametrize("smoothing", [0, 0.01])
@pytest.mark.parametrize(
    ("name", "form"),
    [(n, f) for n in AWKWARD for f in FORMS if "covariance" in f or n not in ("tiny", "huge")],
    ids=str,
)
def test_awkward_data_gives_a_valid_model(name, form, smoothing):
    xs = np.array(AWKWARD[name], float)
    result = fit(xs, n_states=2, restarts=2, iterations=15, smoothing=smoothing, **form)
    labels = [0] + [1] * (len(xs) - 1)
    learner = OnlineEM(result.model, block=8)
    learner.update(xs)
    for model in (
        result.model,
        fit_labelled(xs, labels, smoothing=smoothing, **form),
        learner.model,
    ):
        assert all(np.isfinite(values).all() for values in parameters(model).values())
        assert np.isfinite(HMM.from_bytes(model.to_bytes()).score(xs))
    assert np.isfinite([*result.history, result.aic, result.bic]).all()


@pytest.mark.parametrize("xs", ["a", "aaaa", ["a", None, None]])
def test_constant_symbols_give_a_valid_model(xs):
    model = fit(xs, n_states=2 if xs == "aaaa" else 1).model
    assert model.score(xs) == pytest.approx(0, abs=1e-12)
