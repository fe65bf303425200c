"""Rivals shaped like a game, the order of symbols, and evidence that outlasts a sequence."""

import re

import numpy as np
import pytest

from streamhmm import HMM, AlertRule, Categorical, Decoder, ModelError, load

WHEEL, CASINO = load("roulette"), load("casino")
GAMES = ["craps", "craps-totals", "roulette", "roulette-american"]


def spins(seed, count, pockets=(), factor=1.0):
    odds = np.where(np.isin(np.arange(37), pockets), factor, 1.0)
    return np.random.default_rng(seed).choice(37, count, p=odds / odds.sum())


def alerts(model, rounds):
    return Decoder(model, lag=0).update_many(rounds).alerts


@pytest.mark.parametrize("game", GAMES)
def test_a_game_keeps_its_budget_and_its_file(game, tmp_path):
    model = load(game)
    model.save(tmp_path / "game.toml")
    assert load(tmp_path / "game.toml").fingerprint == model.fingerprint
    rule = AlertRule("fair", 500, groups=model.alert.groups, ring=model.alert.ring)
    raised = alerts(model.replace(alert=rule), model.sample(100_000, seed=0)[0])
    assert 0 < sum(alert.type == "alert" for alert in raised) <= 200


def test_the_reason_names_the_pocket_the_sector_or_the_face():
    assert alerts(WHEEL, spins(0, 3000, [17], 3))[0].reason.startswith("17 came up")
    sector = alerts(WHEEL, spins(1, 3000, [32, 15, 19, 4, 21], 2))[0].reason
    assert sector.startswith("the sector 32, 15, 19, 4, 21 came up")
    rng = np.random.default_rng(0)
    loaded, fair = rng.choice(6, 20_000, p=[0.12] * 5 + [0.4]) + 1, rng.integers(1, 7, 20_000)
    throws = [f"{one}-{other}" for one, other in zip(fair, loaded, strict=True)]
    assert alerts(load("craps"), throws)[0].reason.startswith("6 on the second die came up")
    decoder = Decoder(load("craps-totals"))
    decoder.update_many((loaded + fair)[:5000])
    assert decoder.closing_alert().summary in {
        f"6 on one die came up {share}% of the time, expected 17%" for share in range(37, 44)
    }


def test_the_order_of_the_symbols_in_the_file_changes_no_alert():
    shuffled = np.random.default_rng(0).permutation(37).tolist()
    other = WHEEL.replace(emission=Categorical(WHEEL.emission.table, shuffled))
    rounds = spins(2, 5000, [9], 2.5)
    assert alerts(other, rounds)[0].t == alerts(WHEEL, rounds)[0].t


@pytest.mark.parametrize(
    ("model", "pattern", "within", "reason"),
    [
        (WHEEL, [33], 7, "33 kept coming up"),
        (WHEEL, list(range(37)), 50, "cycle"),
        (CASINO, [1, 2, 3, 4, 5, 6], 30, "cycle"),
        (CASINO, [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6], 100, "repeated the one before"),
        (CASINO, list(map(int, "123456135246214365")), 100, "cycle"),
    ],
)
def test_repeats_and_cycles_are_caught(model, pattern, within, reason):
    honest = model.emission.sample(np.zeros(500, np.int64), np.random.default_rng(3))
    [alert] = alerts(model, [*honest, *np.resize(pattern, within)])
    assert alert.t >= 500
    assert reason in alert.reason


def test_an_episode_ends_soon_after_the_cheating_and_says_what_it_showed():
    delays, misses = [], []
    for seed in range(40):
        path = np.repeat([0, 1, 0], [300, 400, 2000])
        rolls = CASINO.emission.sample(path, np.random.default_rng(seed))
        *_, end = (alert for alert in alerts(CASINO, rolls) if alert.since < 700)
        share = (rolls[end.since : end.until + 1] == 6).mean()
        said = re.fullmatch(r"6 came up (\d+)% of the time, expected 17%", end.summary)
        assert int(said[1]) == pytest.approx(100 * share, abs=0.51)
        delays.append(end.t - 700)
        misses.append(abs(end.until - 699))
    assert np.median(delays) < 60
    assert np.median(misses) < 10


def test_evidence_and_an_episode_can_outlast_flushes_and_snapshots():
    rounds, shifts, found = spins(4, 6000, [5], 2), Decoder(WHEEL), []
    [whole] = alerts(WHEEL, rounds)
    for first in range(0, 6000, 300):
        raised = shifts.update_many(rounds[first : first + 300]).alerts
        found += [(first + alert.t, first + alert.since, alert.reason) for alert in raised]
        shifts.flush(keep_evidence=True)
        shifts = Decoder.restore(WHEEL, shifts.snapshot())
    assert found == [(whole.t, whole.since, whole.reason)]
    assert shifts.closing_alert().since == whole.since - 6000
    shifts.reset_evidence()
    assert shifts.snapshot() == Decoder(WHEEL).snapshot()


@pytest.mark.parametrize(
    ("shapes", "fault"),
    [
        ({"ring": [1, 2, 9]}, "9 is not one of the symbols"),
        ({"ring": [1, 2, 1]}, "1 comes twice"),
        ({"groups": {"low": {1: 2.0}}}, "shares from 0 to 1"),
        ({"groups": {"low": 3}}, "a list of symbols"),
    ],
)
def test_a_wrong_shape_is_named(shapes, fault):
    with pytest.raises(ModelError, match=fault):
        HMM([1], [[1]], Categorical([[1 / 3] * 3], [1, 2, 3]), alert=AlertRule("0", **shapes))
