"""The false-alarm budget, detection and episodes."""

import itertools

import numpy as np
import pytest

from streamhmm import (
    HMM,
    AlertRule,
    Categorical,
    Decoder,
    DecoderPool,
    Gaussian,
    GaussianMixture,
    Multinomial,
    Poisson,
    Scores,
    load,
)
from tests.support.cases import CASINO_NIGHT
from tests.support.models import EVERY_FAMILY, random_model

CASINO = load("casino")


def rolls(rng, count, favoured=None):
    chances = None if favoured is None else [0.25 if f == favoured else 0.15 for f in range(1, 7)]
    return rng.choice(6, count, p=chances) + 1


def opened(updates):
    return [alert for alert in updates.alerts if alert.type == "alert"]


def two_states(emission, budget):
    return HMM([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], emission, alert=AlertRule("0", budget))


def test_casino_night_raises_one_alert_that_says_what_was_seen():
    decoder = Decoder(CASINO)
    [alert] = decoder.update_many(CASINO_NIGHT).alerts
    seen = CASINO_NIGHT[alert.since : alert.t + 1]
    assert (alert.type, alert.since, alert.position) == ("alert", 4, alert.t)
    assert alert.reason == f"6 came up {seen.count(6) / len(seen):.0%} of the time, expected 17%"
    assert alert.evidence >= 100_000
    closing = decoder.closing_alert()
    assert (closing.type, closing.t, closing.since) == ("alert_end", len(CASINO_NIGHT) - 1, 4)
    decoder.flush()
    assert decoder.closing_alert() is None
    assert not Decoder(CASINO, alerts=False).update_many(CASINO_NIGHT).alerts


@pytest.mark.parametrize("face", range(1, 7))
def test_a_die_that_favours_any_face_is_caught_soon_and_once(face):
    rng, delays, named, repeats = np.random.default_rng(face), [], 0, 0
    while len(delays) < 100:
        decoder = Decoder(CASINO, lag=0)
        decoder.update_many(rolls(rng, 5000))
        if not decoder.closing_alert():
            first, *later = opened(decoder.update_many(rolls(rng, 5000, face)))
            delays.append(first.position + 1)
            named += first.reason.startswith(f"{face} came up")
            repeats += len(later)
    assert np.median(delays) <= 450
    assert named >= 90
    assert repeats <= 5


def test_an_episode_ends_when_the_cheating_does_and_the_next_is_caught():
    rng = np.random.default_rng(1)
    spells = [rolls(rng, 20_000, 5), rolls(rng, 3000), rolls(rng, 2000, 2)]
    alerts = Decoder(CASINO).update_many(np.concatenate(spells)).alerts
    assert [alert.type for alert in alerts] == ["alert", "alert_end", "alert"]
    assert 20_000 < alerts[1].t < 21_500
    assert alerts[1].since == alerts[0].since
    assert alerts[2].reason.startswith("2 came up")


FAMILIES = {
    "categorical": (CASINO.emission, Categorical([[0.3, *[0.14] * 5]], symbols=range(1, 7))),
    "gaussian": (Gaussian([[0, 5], [3, 5]], np.ones((2, 2))), Gaussian([[0, 4]], [[1, 1]])),
    "mixture": (
        GaussianMixture(np.full((2, 2), 0.5), [[0, 4], [8, 9]], np.ones((2, 2))),
        Gaussian([-2], [1]),
    ),
    "poisson": (Poisson([4, 9]), Poisson([2.5])),
    "multinomial": (
        Multinomial([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]),
        Multinomial([[0.3, 0.5, 0.2]]),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_keeps_its_budget_and_sees_what_no_state_describes(family):
    (emission, stranger), rng = FAMILIES[family], np.random.default_rng(2)
    model = two_states(emission, 500)
    honest = Decoder(model).update_many(emission.sample(np.zeros(300_000, np.int64), rng))
    assert 0 < len(opened(honest)) <= 600
    assert all(a.type != b.type for a, b in itertools.pairwise(honest.alerts))
    strange = Decoder(model).update_many(stranger.sample(np.zeros(300, np.int64), rng))
    assert "expected" in opened(strange)[0].reason


def test_scores_are_watched_by_the_model_alone():
    rng, model = np.random.default_rng(3), two_states(Scores(2), 500)
    scores = -0.5 * (rng.normal(size=(300_000, 1)) - [0, 1]) ** 2
    assert 0 < len(opened(Decoder(model).update_many(scores))) <= 600
    [alert] = Decoder(model).update_many([[-3, 0]] * 20).alerts
    assert alert.reason == "the observations look like 1, not 0"


def test_nothing_seen_raises_nothing():
    eager = CASINO.replace(alert=AlertRule("fair", 100))
    assert not Decoder(eager).update_many([None] * 5000).alerts
    alone = HMM([1], [[1]], Scores(1), alert=AlertRule("0", 100))
    assert not Decoder(alone).update_many([[-1.5]] * 5000).alerts


def test_a_symbol_that_the_baseline_cannot_emit_alerts_at_once_with_finite_evidence():
    pool = DecoderPool(two_states(Categorical([[1, 0], [0.5, 0.5]]), 1e6))
    [alert] = pool.update("table", 1).alerts
    assert (alert.t, alert.since) == (0, 0)
    assert 1e6 <= alert.evidence < np.inf
    assert not pool.update_many(["table"] * 50, [1] * 50).alerts


@pytest.mark.parametrize("family", [name for name in EVERY_FAMILY if name != "categorical"])
def test_one_spike_is_no_alert_in_any_family(family):
    model = random_model(family, families=EVERY_FAMILY).replace(alert=AlertRule("all"))
    rows = model.observed.encode(model.sample(200, seed=0)[0])
    rows = (
        rows if model.observed.symbolic else np.where(np.arange(200)[:, None] == 100, 65535, rows)
    )
    pool = DecoderPool(model)
    assert not pool.advance(np.full(200, pool.slot(0)), rows).alerts


def test_a_lasting_spike_is_an_alert_with_finite_evidence():
    [alert] = Decoder(two_states(Gaussian([0, 1], [1, 1]), 1e6)).update_many([1e9] * 50).alerts
    assert (alert.t, alert.since) == (6, 0)
    assert 1e6 <= alert.evidence < np.inf
