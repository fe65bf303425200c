"""Textbook answers, and faults that users of other HMM software have reported."""

import math
import tracemalloc

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from streamhmm import HMM, Categorical, Decoder, ModelError, ObservationError, load
from tests.support import cases
from tests.support.cases import model_m, never_switching


def decide(model, observations, **options):
    decoder = Decoder(model, **options)
    decisions = [one for x in observations for one in decoder.update(x).decisions]
    return decisions + decoder.flush()


def states(decisions):
    return [decision.state_index for decision in decisions]


def first_state_probabilities(decoder, observations):
    return [decoder.update(x).posterior[0] for x in observations]


def near(values):
    return approx(values, abs=1e-6)


def test_durbins_rolls_give_the_books_path():
    casino = load("casino")
    path, score = casino.viterbi(cases.DURBIN_ROLLS)
    assert path.tolist() == cases.DURBIN_VITERBI
    assert score == approx(-539.4940026458, abs=1e-9)
    assert casino.score(cases.DURBIN_ROLLS) == approx(cases.DURBIN_LOG_LIKELIHOOD, abs=1e-9)


@pytest.mark.parametrize(("lag", "expected"), cases.DURBIN_LAG_TABLE.items())
def test_durbins_rolls_give_the_lag_table(lag, expected):
    path = np.array(states(decide(load("casino"), cases.DURBIN_ROLLS, lag=lag)))
    assert ((path == cases.DURBIN_DIE).sum(), (path != cases.DURBIN_VITERBI).sum()) == expected


def test_casino_night_is_loaded_throughout():
    casino, rolls = load("casino"), cases.CASINO_NIGHT
    assert casino.viterbi(rolls)[0].all()
    assert casino.score(rolls) == approx(-43.1643918151, abs=1e-9)
    assert casino.score(rolls) - len(rolls) * math.log(1 / 6) == approx(12.38, abs=0.005)


@pytest.mark.parametrize(
    ("loaded_row", "probability", "state", "path_probability"),
    [(None, 6.946106712e-7, 1, 3.490037156e-7), ([0.89, 0.10], 2.131736571e-7, 0, 7.865055110e-8)],
)
def test_a_casino_with_an_end_state(loaded_row, probability, state, path_probability):
    model, rolls = load("casino-with-end"), [1, 2, 6, 6, 6, 5]
    if loaded_row:
        model = model.replace(transitions=[[0.94, 0.05], loaded_row])
    path, score = model.viterbi(rolls)
    assert math.exp(model.score(rolls)) == approx(probability, rel=1e-9, abs=0)
    assert math.exp(score) == approx(path_probability, rel=1e-9, abs=0)
    assert path.tolist() == states(decide(model, rolls)) == [state] * 6


def test_play_calling_has_its_sources_emissions():
    model = load("play-calling")
    assert list(model.emission.symbols) == ["run", "short", "long"]
    assert model.emission.table == approx(np.array([[0.1, 0.1, 0.8], [0.8, 0.15, 0.05]]))


def test_the_umbrella_world():
    model = HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], Categorical([[0.1, 0.9], [0.8, 0.2]]))
    seen = [1, 1, 0, 1, 1]
    assert math.exp(model.score(seen)) == approx(0.0343037005, abs=1e-10)
    assert model.smooth(seen)[:, 0] == near([0.867339, 0.820419, 0.307484, 0.820419, 0.867339])
    assert model.viterbi(seen)[0].tolist() == [0, 0, 1, 0, 0]


def test_posteriors_never_look_ahead():
    model, filtered = model_m(), [0.727273, 0.410526, 0.213610]
    assert first_state_probabilities(Decoder(model), "abb") == near(filtered)
    assert model.filter(list("abb"))[:, 0] == near(filtered)
    assert math.exp(model.score(list("abb"))) == approx(0.0867)
    assert model.smooth(list("abb"))[:, 0] == near([0.401384, 0.224913, 0.213610])


def test_state_outlives_a_call_and_a_restart():
    decoder = Decoder(model_m())
    decoder.update_many(["a"])
    restored = Decoder.restore(model_m(), decoder.snapshot())
    assert decoder.update_many(["b"]).posteriors[0, 0] == near(0.410526)
    assert restored.update("b").posterior[0] == near(0.410526)


def test_a_state_sinks_below_the_smallest_float_and_returns():
    model, symbols = never_switching([[0.9, 0.1], [0.1, 0.9]]), ["a"] * 400 + ["b"] * 401
    decoder = Decoder(model)
    decoder.update_many(symbols[:400])
    assert decoder.log_posterior == approx([0, -400 * math.log(9)], rel=1e-12, abs=1e-12)
    updates = decoder.update_many(symbols[400:])
    assert [updates.posteriors[-1, 0], model.filter(symbols)[-1, 0]] == approx([0.1, 0.1])
    assert [updates.log_likelihoods[-1], model.score(symbols)] == near([-963.871391] * 2)


def test_a_die_sinks_below_the_smallest_float_and_returns():
    model = never_switching(cases.DICE, symbols=range(1, 7))
    assert model.score([1] * 2000 + [6] * 2000) == near(-5992.157694)


def test_an_impossible_path_is_flagged_or_avoided():
    model = never_switching([[0.6, 0.4], [0.1, 0.9]])
    decisions = decide(model, "abbbb", lag=1)
    assert states(decisions) == [0, 0, 1, 1, 1]
    assert [decision.revises for decision in decisions] == [False, False, True, False, False]
    assert states(decide(model, "abbbb", lag=1, legal_path=True)) == [0] * 5


def test_a_legal_path_restarts_when_no_survivor_can_go_on():
    model = never_switching([[0.9, 0.1, 0], [0.1, 0.1, 0.8]], symbols="abc")
    decisions = decide(model, "aabcb", lag=1, legal_path=True)
    assert states(decisions) == [0, 0, 1, 1, 1]
    assert [decision.revises for decision in decisions] == [False, False, True, False, False]


@pytest.mark.parametrize(("symbols", "smoothed"), [("abb", 0.224913), ("bbb", 0.061633)])
def test_confidence_remembers_history(symbols, smoothed):
    decision = decide(model_m(), symbols, lag=1, confidence=True)[1]
    assert (decision.state_index, 1 - decision.confidence) == (1, near(smoothed))


def test_zeros_give_no_nan():
    emission = Categorical([[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]], symbols=["a", "b"])
    model = HMM([1, 0, 0], [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]], emission)
    assert math.exp(model.score(list("abb"))) == approx(0.171)
    assert model.viterbi(list("abb"))[0].tolist() == states(decide(model, "abb")) == [0, 1, 2]
    assert model.filter(list("abb"))[-1] == near([0.013158, 0.394737, 0.592105])


def test_an_impossible_observation_poisons_nothing():
    model = model_m(symbols=("a", "b", "c"))
    decoder = Decoder(model)
    decoder.update("a")
    with pytest.raises(ObservationError, match="impossible"):
        decoder.update("c")
    update = decoder.update("b")
    assert (update.t, update.posterior[0]) == (1, near(0.410526))
    assert model.score(list("acb")) == -math.inf


@pytest.mark.parametrize("index", [2, -1, 2**32])
def test_a_bad_index_is_rejected(index):
    model = model_m(symbols=(0, 1))
    with pytest.raises(ObservationError):
        Decoder(model).update(index)
    for method in (Decoder(model).update_many, model.filter, model.viterbi):
        with pytest.raises(ObservationError, match="position 0"):
            method(np.array([index]))


def test_true_is_not_a_roll_of_one():
    with pytest.raises(ObservationError):
        Decoder(load("casino")).update(True)


def test_a_score_counts_an_unknown_symbol_against_the_model_and_refuses_a_malformed_one():
    assert model_m().score(["a", "z"]) == -math.inf
    with pytest.raises(ObservationError, match="position 70000"):
        model_m().score(["a"] * 70_000 + [{}])


def test_a_missing_observation_advances_time_with_no_evidence():
    model, symbols = model_m(), ["a", None, "b"]
    assert first_state_probabilities(Decoder(model), symbols) == near(
        [0.727273, 0.709091, 0.395866]
    )
    assert math.exp(model.score(symbols)) == approx(0.1935)


@pytest.mark.parametrize("row", [(0.9, 0.2), (1.1, -0.1)])
def test_a_bad_row_is_refused_by_name(row):
    with pytest.raises(ModelError, match="wet"):
        HMM([0.5, 0.5], [[0.5, 0.5], row], model_m().emission, states=["dry", "wet"])


def test_ties_go_to_the_first_state():
    model = HMM([0.5, 0.5], np.full((2, 2), 0.5), Categorical(np.full((2, 2), 0.5)))
    assert model.viterbi([0, 1, 1, 0])[0].tolist() == [0] * 4
    for lag in (0, 1, 32):
        assert states(decide(model, [0, 1, 1, 0], lag=lag)) == [0] * 4


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_is_flat_when_paths_never_merge():
    decoder = Decoder(never_switching(np.full((2, 2), 0.5), symbols=(0, 1)), early=True)
    chunk = np.zeros(10_000, np.int64)
    decoder.update_many(chunk)

    def ten_million():
        for _ in range(1000):
            decisions = decoder.update_many(chunk).decisions
            assert len(decisions) == len(chunk)
            assert not decisions["certain"].any()

    assert peak_bytes(ten_million) < 2_000_000


def test_scoring_needs_constant_memory():
    casino, rolls = load("casino"), np.ones(10_000_000, np.int8)
    casino.score(rolls[:100_000])  # Long enough to compile the kernels for pieces.
    assert peak_bytes(lambda: casino.score(rolls)) < 2_000_000


def test_output_is_aligned_and_keeps_its_tail():
    decisions = decide(model_m(), "aaabbb", lag=5)
    assert [(one.t, one.state_index) for one in decisions] == list(enumerate([0, 0, 0, 1, 1, 1]))


def test_end_probabilities_count_only_once_the_sequence_ends():
    model = HMM([0.5, 0.5], [[0.89, 0.1], [0.1, 0.4]], model_m().emission, end=[0.01, 0.5])
    assert math.exp(model.score(["a"])) == approx(0.079)
    assert model.viterbi(["a"])[0].tolist() == states(decide(model, "a")) == [1]
    decoder = Decoder(model)
    assert math.exp(decoder.update("a").log_likelihood) == approx(0.55)
    assert math.exp(decoder.log_likelihood(ended=True)) == approx(0.079)
    assert [(one.state_index, one.certain) for one in decoder.flush(ended=False)] == [(0, False)]


def test_a_flush_ignores_end_probabilities_if_no_survivor_can_end():
    model = HMM([1, 0], [[0.5, 0.5], [0, 0.5]], model_m().emission, end=[0, 0.5])
    decisions = decide(model, "a", confidence=True)
    assert [(one.state_index, one.certain, one.confidence) for one in decisions] == [(0, True, 1)]


@pytest.mark.parametrize("observations", [6, None, np.array(6)])
def test_one_observation_is_not_a_sequence(observations):
    casino = load("casino")
    for method in (casino.score, casino.viterbi, Decoder(casino).update_many):
        with pytest.raises(ObservationError):
            method(observations)
