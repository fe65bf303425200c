"""One EM step equals hmmlearn's, with its priors switched off."""

import numpy as np
import pytest
from hmmlearn import hmm

from streamhmm import HMM, Categorical, Gaussian, fit
from tests.support.learning import assert_alike, draws
from tests.support.models import random_model

LENGTHS = [300, 1, 150]
NO_PRIOR = {"covars_prior": 0.0, "covars_weight": 0.0}


def stepped(twin, model, sequences, **attributes):
    twin.set_params(n_components=model.n_states, n_iter=1, init_params="")
    for name, values in {"startprob_": model.start, "transmat_": model.transitions}.items():
        setattr(twin, name, np.array(values))
    for name, values in attributes.items():
        setattr(twin, name, np.array(values))
    return twin.fit(np.concatenate(sequences).reshape(sum(LENGTHS), -1), LENGTHS)


def check(twin, model, sequences, ignore=(), **options):
    result = fit(sequences, model, iterations=1, **{"smoothing": 0} | options)
    assert_alike(result.model, HMM.from_hmmlearn(twin), ignore=ignore)
    if "smoothing" not in options:
        assert result.history == pytest.approx(list(twin.monitor_.history))


@pytest.mark.parametrize("n", [2, 3, 7, 20])
@pytest.mark.parametrize("smoothing", [0, 0.7])
def test_categorical(n, smoothing):
    model = random_model("dice", n)
    model = model.replace(emission=Categorical(model.emission.table))
    sequences, _ = draws(model, LENGTHS)
    priors = dict.fromkeys(
        ("startprob_prior", "transmat_prior", "emissionprob_prior"), 1 + smoothing
    )
    twin = stepped(
        hmm.CategoricalHMM(**priors), model, sequences, emissionprob_=model.emission.table
    )
    check(twin, model, sequences, **{"smoothing": smoothing} if smoothing else {})


@pytest.mark.parametrize("form", ["diagonal", "full", "spherical", "tied"])
def test_gaussian(form):
    model = random_model("diagonal" if form in ("diagonal", "spherical") else "full")
    means, variances, matrices = (
        getattr(model.emission, n) for n in ("means", "variances", "covariances")
    )
    spreads = variances if matrices is None else matrices
    if form == "spherical":
        spreads = variances[:, 0]
        model = model.replace(emission=Gaussian(means, spreads))
    elif form == "tied":
        spreads = matrices[0]
        model = model.replace(emission=Gaussian(means, covariances=[spreads] * 3))
    sequences, _ = draws(model, LENGTHS)
    twin = hmm.GaussianHMM(covariance_type=form.replace("diagonal", "diag"), **NO_PRIOR)
    check(
        stepped(twin, model, sequences, means_=means, covars_=spreads),
        model,
        sequences,
        covariance=form,
    )


@pytest.mark.parametrize("n", [2, 4, 9])
def test_many_features(n):
    model = random_model("wide", n)
    sequences, _ = draws(model, LENGTHS)
    given, twin = model.emission, hmm.GaussianHMM(**NO_PRIOR)
    stepped(twin, model, sequences, means_=given.means, covars_=given.variances)
    check(twin, model, sequences)


def test_poisson():
    model = random_model("poisson")
    sequences, _ = draws(model, LENGTHS)
    twin = stepped(hmm.PoissonHMM(), model, sequences, lambdas_=model.emission.rates)
    check(twin, model, sequences)


def test_multinomial():
    model = random_model("multinomial")
    sequences, _ = draws(model, LENGTHS)
    twin = stepped(hmm.MultinomialHMM(), model, sequences, emissionprob_=model.emission.table)
    check(twin, model, sequences)


@pytest.mark.parametrize("frozen", [(), ("means",)])
def test_mixture(frozen):
    """hmmlearn takes variances about the old means, so they agree only if those stay."""
    model = random_model("mixture")
    sequences, _ = draws(model, LENGTHS)
    given = model.emission
    twin = hmm.GMMHMM(n_mix=3, params="stcw" if frozen else "stmcw")
    stepped(
        twin, model, sequences, weights_=given.weights, means_=given.means, covars_=given.variances
    )
    check(twin, model, sequences, ignore=() if frozen else ["variances"], frozen=frozen)
