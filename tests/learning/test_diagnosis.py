import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from streamhmm import HMM, Categorical, Gaussian, ModelError, fit, load
from streamhmm.learning.diagnosis import diagnose
from streamhmm.learning.plots import plot_residuals, plot_states
from tests.support.learning import STICKY, M, draws
from tests.support.models import EVERY_FAMILY, FAMILIES, random_model

matplotlib.use("agg")

LEVELS = HMM([0.5, 0.5], STICKY, Gaussian([0, 10], 1))


def kinds(model, xs):
    return {finding.kind for finding in diagnose(model, xs).findings}


def refitted(xs, **options):
    return fit(xs, n_states=2, emission="gaussian", **options).model


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_a_model_fits_its_own_samples(family):
    model = random_model(family, 3)
    for seed, lengths in enumerate([[3000], [20] * 20, [4]]):
        diagnosis = diagnose(
            model, draws(model, lengths, seed, holes=seed == 1 and family in FAMILIES)[0]
        )
        assert diagnosis.fits, str(diagnosis)
        assert diagnosis.observations == sum(lengths)


def test_a_model_with_ends_fits_its_own_samples():
    model = HMM([1, 0], [[0.8, 0.2], [0, 0.7]], Gaussian([0, 3], 1), end=[0, 0.3])
    assert diagnose(model, draws(model, [1000] * 300)[0]).fits


def test_autocorrelation_is_found_and_the_advice_mends_it():
    rng, xs = np.random.default_rng(0), [0.0]
    for state in LEVELS.sample(3000, seed=0)[1]:
        xs.append(10 * state + 0.3 * xs[-1] + rng.normal())
    diagnosis = diagnose(refitted(xs), xs)
    assert "autocorrelation" in {finding.kind for finding in diagnosis.findings}
    assert "Try: gaussian emissions of order 1" in str(diagnosis)
    assert diagnose(refitted(xs, order=1), xs).fits


def test_heavy_tails_are_found_and_the_advice_mends_them():
    xs = 20 * LEVELS.sample(4000, seed=0)[1] + np.random.default_rng(0).standard_t(4, 4000)
    (finding,) = diagnose(refitted(xs), xs).findings
    assert (finding.kind, finding.advice.split()[0]) == ("tails", "student-t")
    assert diagnose(fit(xs, n_states=2, emission="student-t").model, xs).fits


def test_stays_of_a_fixed_length_are_found():
    rng = np.random.default_rng(0)
    xs = np.repeat(np.tile([0, 10], 40), rng.integers(18, 23, 80))
    xs = xs + rng.normal(size=len(xs))
    findings = diagnose(refitted(xs), xs).findings
    assert [(each.kind, each.subject) for each in findings] == [("stays", "0"), ("stays", "1")]
    assert "not geometric" in findings[0].problem


def test_a_log_that_has_changed_is_told_from_the_model():
    xs, states = LEVELS.sample(2000, seed=0)
    assert "location" in kinds(LEVELS, xs + 1)
    assert "spread" in kinds(LEVELS, 10 * states + 1.6 * (xs - 10 * states))
    assert "stays" in kinds(LEVELS.replace(transitions=[[0.995, 0.005], [0.1, 0.9]]), xs)
    assert "wild" in kinds(
        LEVELS.replace(range={"1": (-6, 16)}), np.where(np.arange(2000) % 10, xs, 99)
    )
    assert "frequencies" in kinds(
        load("casino"), np.random.default_rng(0).choice([1, 1, 2, 3, 4, 5, 6], 3000)
    )
    assert "impossible" in kinds(M, list("abzab"))
    assert kinds(M.replace(emission=Categorical([[1, 0], [1, 0]], "ab")), "bb") == {"impossible"}


@pytest.mark.parametrize("family", ["dice", "gaussian", "diagonal", "poissons"])
def test_the_plots_have_a_row_for_each_feature(family):
    model = random_model(family, 3)
    (xs,), _ = draws(model, [200], holes=True)
    features = model.emission.width or 1
    for plot, panels in ((plot_states, features + 1), (plot_residuals, 3 * features)):
        figure = plot(model, xs)
        figure.canvas.draw()
        assert len(figure.axes) == panels
        pyplot.close(figure)


def test_a_plot_follows_the_index_and_keeps_a_wild_reading_off_the_scale():
    xs = pd.Series(
        LEVELS.sample(100, seed=0)[0], pd.date_range("2024-01-01", periods=100, tz="UTC")
    )
    xs.iloc[50] = 65535
    figure = plot_states(LEVELS.replace(range={"1": (-6, 16)}, states=["$\\no$", "_on"]), xs)
    figure.canvas.draw()
    assert figure.axes[0].get_ylim()[1] < 20
    assert matplotlib.dates.num2date(figure.axes[0].get_xlim()[0]).year == 2024
    assert [text.get_text() for text in figure.legends[0].get_texts()][:2] == ["$\\no$", "_on"]
    pyplot.close(figure)
    with pytest.raises(ModelError, match="no observations"):
        plot_states(LEVELS, [])
