import numpy as np
import pytest

from streamhmm import HMM, Categorical, Decoder, Gaussian, ModelError, evaluate, load
from tests.support.cases import DURBIN_DIE, DURBIN_LAG_TABLE, DURBIN_ROLLS
from tests.support.learning import STICKY, M, draws
from tests.support.models import FAMILIES, random_model

CASINO = load("casino")
PLAIN = HMM([0.5, 0.5], STICKY, Gaussian([0, 100], 1), ["off", "on"])


def test_the_sweep_gives_the_textbook_table():
    result = evaluate(CASINO, DURBIN_ROLLS, DURBIN_DIE, lags=DURBIN_LAG_TABLE)
    counts = {
        s.lag: (round(300 * s.accuracy), round(300 * (1 - s.agreement))) for s in result.sweep
    }
    assert counts == DURBIN_LAG_TABLE
    assert (result.recommended_lag, result.offline_accuracy) == (10, pytest.approx(272 / 300))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_sweep_scores_what_a_decoder_decides(family):
    model = random_model(family, 2).replace(transitions=np.array(STICKY) * 0.99, end=[0.01, 0.01])
    sequences, paths = draws(model, [200, 1, 4, 5, 60], holes=True)
    truth = np.concatenate(paths)
    result = evaluate(model, sequences, paths, lag=4, lags=[0, 50])
    assert [score.lag for score in result.sweep] == [0, 4, 50]
    for score in result.sweep:
        decoder, states = Decoder(model, lag=score.lag), []
        for xs in sequences:
            states += decoder.update_many(xs).decisions["state_index"].tolist()
            states += [decision.state_index for decision in decoder.flush()]
        assert score.accuracy == pytest.approx(np.mean(states == truth))
    assert result.confusion.trace() / len(truth) == result.accuracy == result.sweep[1].accuracy
    assert result.baseline == pytest.approx(max(truth.mean(), 1 - truth.mean()))


def test_simulation_shows_a_true_model_to_be_calibrated():
    result = evaluate(CASINO)
    assert (result.simulated, result.observations, result.commonest) == (True, 100_000, "fair")
    assert (result.accuracy, result.baseline) == pytest.approx((0.80, 2 / 3), abs=0.015)
    assert result.calibration_error < 0.01
    assert result.recommended_lag in (4, 8)
    assert evaluate(CASINO).sweep == result.sweep != evaluate(CASINO, seed=1).sweep


def test_an_overconfident_model_is_shown_to_be():
    honest = PLAIN.replace(emission=Gaussian([0, 1], 1))
    data = draws(honest, [5000])
    assert evaluate(honest, *data).calibration_error < 0.03
    assert evaluate(PLAIN.replace(emission=Gaussian([0, 1], 0.01)), *data).calibration_error > 0.2


def test_the_delay_runs_from_a_switch_to_the_release_of_its_first_right_decision():
    labels = ["off"] * 10 + ["on"] * 20 + ["off"] * 2 + ["on"] * 20
    readings = [0] * 13 + [100] * 39
    result = evaluate(PLAIN, readings, labels, lag=2, lags=[0])
    # Of three switches, one is seen 3 steps late, one is missed, and one is there already.
    assert [(s.noticed, s.delay) for s in result.sweep] == [
        (pytest.approx(2 / 3), 1.5),
        (pytest.approx(2 / 3), 3.5),
    ]
    assert result.confusion.tolist() == [[10, 2], [3, 37]]
    apart = evaluate(PLAIN, [[0, 0], [100, 100]], [["off", "off"], ["on", "on"]])
    assert (apart.noticed, apart.delay) == (None, None)


def test_the_sweep_goes_on_while_a_longer_lag_helps():
    slow = HMM([0.5, 0.5], [[0.999, 0.001], [0.001, 0.999]], Gaussian([0, 0.25], 1))
    assert evaluate(slow).recommended_lag > 64


def test_labels_may_be_names_or_indices_and_some_may_be_absent():
    xs = [0, 0, 100, 100]
    for labels in (
        [0, 1, 1, None],
        ["OFF", "on", "on", ""],
        ["0", "1", "1", "NA"],
        np.array([0, 1, 1, np.nan]),
    ):
        result = evaluate(PLAIN, xs, labels)
        assert (result.observations, result.accuracy, result.matches) == (
            3,
            pytest.approx(2 / 3),
            None,
        )
    result = evaluate(PLAIN, xs, ["off", "broken", "on", "on"])
    assert (result.classes, result.accuracy) == (("off", "on", "broken"), 0.75)


def test_unnamed_states_are_matched_to_the_labels():
    model = HMM([1 / 3] * 3, np.full((3, 3), 1 / 3), Gaussian([0, 50, 100], 1))
    result = evaluate(model, [0, 50, 100, 100], ["off", "on", "on", "on"])
    assert (result.matches, result.accuracy) == ({"0": "off", "1": "on", "2": "on"}, 1)
    assert evaluate(PLAIN, [0, 100], [1, 0]).accuracy == 0
    assert evaluate(PLAIN, [0, 100], [1, 0], match=True).accuracy == 1


def test_what_the_decoder_rejects_counts_as_wrong():
    model = M.replace(emission=Categorical([[1, 0, 0], [0, 1, 0]], "abc"))
    result = evaluate(model, "acbz", [0, 0, 1, 1])
    assert (result.rejected, result.accuracy, result.confusion.sum()) == (2, 0.5, 2)
    with pytest.raises(ModelError, match="cannot explain any"):
        evaluate(model, "cz", [0, 1])


def test_wrong_calls_are_explained():
    with pytest.raises(ModelError, match="on a labelled log"):
        evaluate(random_model("scores"))
    with pytest.raises(ModelError, match="and their labels"):
        evaluate(CASINO, [1, 2])
    with pytest.raises(ModelError, match="a lag is -1"):
        evaluate(CASINO, lags=[-1], length=10)
