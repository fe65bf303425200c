"""The promises that every family's estimator keeps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamhmm import OnlineEM, fit, fit_labelled
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.moments import zero_weights
from streamhmm.emissions.rules import Rules, Smoothing
from streamhmm.model.packed import with_past
from tests.support.conformance import (
    FAMILIES,
    drawn,
    random_model,
    rows_of,
    sampled,
    sticky,
    with_holes,
)

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.parametrize("family", FAMILIES)]


def options_for(emission):
    options = {"emission": emission.write()[0].get("emission", emission.kind)}
    if getattr(emission, "covariances", None) is not None:
        options["covariance"] = "full"
    if emission.order or emission.kind == "composite":
        options["features"] = emission.features
        options |= {"order": emission.order, "inputs": emission.inputs or None}
    return options


def plain_rules(emission, rows, **more):
    return estimator_of(emission).scaled(Rules(Smoothing.of(0), **more), rows, emission)


def test_training_explains_new_data_nearly_as_well_as_the_truth(family):
    truth = sticky(family)
    emission, (xs, path) = truth.emission, sampled(truth, 4000)
    xs, fresh = emission.present(with_holes(emission, xs)), sampled(truth, 2000, seed=1)[0]
    options = options_for(emission)
    result = fit([xs], n_states=2, restarts=3, iterations=40, **options)
    assert (np.diff(result.history) > -1e-6).all()
    online = OnlineEM(truth, block=1000)
    online.update(xs)
    for learnt in (result.model, fit_labelled([xs], [path], **options), online.model):
        assert type(learnt.emission) is type(emission)
        assert learnt.score(fresh) > truth.score(fresh) - 0.03 * len(fresh)


def test_em_recovers_the_parameters(family):
    if "mixture" in family or family == "composite":
        pytest.skip("overlapping components are told apart only by the likelihood, as above")
    truth = sticky(family)
    xs = sampled(truth, 40_000)[0]
    options = options_for(truth.emission)
    learnt = fit([xs], n_states=2, restarts=4, smoothing=0, **options).model
    swapped = (learnt.viterbi(xs)[0] == truth.viterbi(xs)[0]).mean() < 0.5
    found = estimator_of(learnt.emission).reordered(
        learnt.emission, np.array([1, 0] if swapped else [0, 1])
    )
    if family == "words":  # Training sorts the symbols.
        found = found.replace(table=found.table[:, found.encode(truth.emission.symbols)])
    for name, expected in truth.emission.parameters().items():
        if isinstance(expected, np.ndarray):
            slack = 0.02 * np.abs(expected).max() + 0.01
            assert_allclose(
                found.parameters()[name],
                expected,
                rtol=0.2 if name == "df" else 0.07,
                atol=slack,
                err_msg=name,
            )


def test_each_step_climbs_and_ends_where_the_likelihood_is_flat(family):
    """Under soft weights and with holes; the slope is taken in the estimator's free parameters."""
    emission, rng = random_model(family, 2).emission, np.random.default_rng(0)
    path = np.arange(1200) // 600
    rows = with_past(emission, with_holes(emission, drawn(emission, path)))
    weights = zero_weights(len(path), 2)
    weights[:, :2] = np.eye(2)[path] * rng.uniform(0.2, 1, (len(path), 1))
    estimator, rules = estimator_of(emission), plain_rules(emission, rows)

    def objective(candidate):
        return (weights[:, :2] * candidate.log_likelihoods(rows)).sum(where=weights[:, :2] > 0)

    has_hidden_parts = "mixture" in family or family == "composite"
    for _ in range(40):
        before = objective(emission)
        emission = estimator.estimate(emission, estimator.gather(emission, rows, weights), rules)
        assert objective(emission) > before - 1e-8
    vector, rebuild = estimator.free(emission, rules)
    assert len(vector) == estimator.free_parameters(emission, rules)
    assert objective(rebuild(vector)) == pytest.approx(objective(emission), abs=1e-7)
    for step in [] if has_hidden_parts else 1e-5 * np.eye(len(vector))[:12]:
        assert abs(objective(rebuild(vector + step)) - objective(rebuild(vector - step))) < 1e-7


def test_a_heavy_prior_holds_the_parameters_and_a_light_one_does_not(family):
    truth = sticky(family)
    if truth.emission.kind in ("wald", "scores"):
        pytest.skip("it takes no prior, or has nothing to hold")
    prior = truth.replace(emission=random_model(family, 2, seed=3).emission)
    xs = sampled(truth, 1500)[0]
    scores = []
    for weight in (1e9, 0.01):
        result = fit([xs], initial=truth, prior=prior, prior_weight=weight, iterations=30)
        assert (np.diff(result.history) > -1e-6 - 1e-12 * weight).all()
        scores.append(result.model.score(xs))
    assert scores[0] == pytest.approx(prior.score(xs), rel=0.01)
    assert scores[1] > truth.score(xs) - 5


def test_several_models_are_estimated_as_each_would_be_alone(family):
    emission = random_model(family, 2).emission
    if emission.kind == "scores":
        pytest.skip("its states cannot be repeated")
    estimator, path = estimator_of(emission), np.arange(400) // 200
    rows = rows_of(emission, drawn(emission, path))
    tied = {"covariance": "tied"} if "covariance" in estimator.options_of(emission) else {}
    emission = estimator.constrained(emission, plain_rules(emission, rows, **tied))
    weights = np.random.default_rng(0).random((len(path), 4))
    both = estimator.reordered(emission, np.array([0, 1, 0, 1]))
    tally = estimator.gather(both, rows, weights)
    both = estimator.estimate(both, tally, plain_rules(both, rows, models=2, **tied))
    tally = estimator.gather(emission, rows, weights[:, 2:].copy())
    alone = estimator.estimate(emission, tally, plain_rules(emission, rows, **tied))
    assert_allclose(both.log_likelihoods(rows)[:, 2:], alone.log_likelihoods(rows), atol=1e-4)


def test_constant_data_gives_a_finite_model(family):
    truth = sticky(family)
    xs = np.repeat(sampled(truth, 1)[0], 60, axis=0)
    learnt = fit([xs], n_states=2, restarts=2, smoothing=0, **options_for(truth.emission)).model
    assert np.isfinite(learnt.score(xs))
