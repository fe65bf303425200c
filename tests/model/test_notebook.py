"""Many sequences at once, data frames, residuals, and the long run."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from streamhmm import HMM, Decoder, Gaussian, ObservationError, load
from streamhmm.base.durations import duration_text, seconds_in

PLUG = HMM(
    "stationary", [[0.9, 0.1], [0.3, 0.7]], Gaussian([0, 4], 1.0, features=["w"]), ["off", "on"]
)


def test_the_long_run_is_an_attribute():
    assert_allclose([PLUG.start, PLUG.stationary], [[0.75, 0.25]] * 2)
    assert_allclose(PLUG.mean_stay, [10, 10 / 3])
    assert "on: stays 0.7, emits w 4" in repr(PLUG)


@pytest.mark.parametrize(
    ("transitions", "start"),
    [([[1, 1e-200], [3e-200, 1]], [0.75, 0.25]), ([[0.5, 0.5], [0, 1]], [0, 1]), (np.eye(2), 0.5)],
)
def test_a_stationary_start_follows_the_transitions(transitions, start):
    assert_allclose(PLUG.replace(transitions=transitions).start, start, atol=1e-12)


def test_many_sequences_give_what_each_does():
    sequences = [PLUG.sample(length, seed=length)[0] for length in (5, 0, 40, 1)]
    assert PLUG.score_many(sequences).tolist() == list(map(PLUG.score, sequences))
    for job in ("filter", "smooth", "viterbi"):
        for found, xs in zip(getattr(PLUG, f"{job}_many")(sequences), sequences, strict=True):
            np.testing.assert_equal(found, getattr(PLUG, job)(xs))
    with pytest.raises(ObservationError, match=r"position 1.*sequence 2"):
        load("casino").filter_many([[1], [2], [3, 9]])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_is_decoded_by_group_and_keeps_its_rows(library):
    watts, devices = PLUG.sample(30, seed=1)[0], ["a", "b", None] * 10
    frame = library.DataFrame({"note": ["x"] * 30, "device": devices, "w": watts})
    if library is pd:
        frame.index = [7] * 30
    decoded = PLUG.decode(frame, by="device")
    assert type(decoded) is type(frame)
    assert library is pl or decoded.index.equals(frame.index)
    for first in range(3):
        path, _ = PLUG.viterbi(watts[first::3])
        assert decoded["state"].to_list()[first::3] == [PLUG.states[state] for state in path]
        on = decoded["posterior.on"].to_numpy()[first::3]
        assert_array_equal(on, PLUG.smooth(watts[first::3])[:, 1])
    with pytest.raises(ObservationError, match="no column 'room'"):
        PLUG.decode(frame, by="room")


def test_residuals_place_each_value_in_its_forecast():
    watts, decoder = [*PLUG.sample(20, seed=2)[0], None], Decoder(PLUG)
    for value, residual in zip(watts[:-1], PLUG.residuals(watts), strict=False):
        below = decoder.forecast() @ stats.norm.cdf(value, [0, 4])
        assert residual == pytest.approx(stats.norm.ppf(below))
        assert decoder.predictive().quantile(below) == pytest.approx(value, abs=1e-6)
        decoder.update(value)
    assert np.isnan(PLUG.residuals(watts)[-1])


def test_known_states_rule_the_others_out():
    casino = load("casino")
    rolls, known = casino.emission.encode([6, 6, 1]), np.array([0, -1, 1])
    found = casino.inference.expect(rolls, [0, 3], known=known)
    chances = casino.transitions[0] * casino.emission.table[:, 5] * casino.transitions[:, 1]
    assert_allclose(found.weights, [[1, 0], chances / chances.sum(), [0, 1]])


def test_timing_is_kept_in_a_file_of_format_2():
    timed = load("casino").replace(every="0.5s", hold="1h30m", combine="max")
    assert HMM.from_bytes(timed.to_bytes()).timing == (0.5, 5400, "max")
    assert b'"format":2' in timed.to_bytes()
    assert b'"format":1' in load("casino").to_bytes()
    assert timed.fingerprint != load("casino").fingerprint


def test_durations_have_one_grammar():
    for text, seconds in {"0.5s": 0.5, "10m": 600, "2h": 7200, "7d": 604_800, "90s": 90}.items():
        assert (seconds_in(text), duration_text(seconds)) == (seconds, text)
    assert [seconds_in(text) for text in ("10", "-1s", "1_0s", "10M", "s", "")] == [None] * 6
