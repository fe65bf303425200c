"""One observation at a time, or a few, give the very bits of one long batch."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamhmm import (
    HMM,
    AlertRule,
    Decoder,
    DecoderPool,
    Gaussian,
    ObservationError,
    calibrate,
    load,
)
from streamhmm.decoding.runner import Runner
from streamhmm.model.inference import IMPOSSIBLE
from tests.support.models import EVERY_FAMILY, random_model


def watched(family, baseline=1, **more):
    model = random_model(family)
    rule = AlertRule(model.states[0] if baseline == 1 else list(model.states[:baseline]), 100)
    return HMM(model.start, model.transitions, model.emission, alert=rule, **more)


def readings(model, count=200):
    observed = model.observed
    return observed.present(observed.encode(model.sample(count, seed=1)[0]))


def ranged(family):
    model = random_model(family)
    column = model.observed.encode(readings(model))[:, 0]
    limits = tuple(np.quantile(column, [0.02, 0.98]))
    return watched(family, 2, range={model.observed.column_names[0]: limits})


def summary(parts):
    """Of several `Updates`, as if they were one."""
    fields = ["t", "state_index", "certain", "revises"]
    return (
        [np.concatenate([getattr(p, name) for p in parts]).tobytes() for name in ARRAYS],
        [row for part in parts for row in part.decisions[fields].tolist()],
        [(a.type, a.t, a.evidence, a.reason) for part in parts for a in part.alerts],
        [row for part in parts if part.wild is not None for row in part.wild.tolist()],
    )


ARRAYS = ("t", "posteriors", "log_likelihoods")


def check_same_bits(model, values, **options):
    whole, single, few = (Decoder(model, 3, **options) for _ in range(3))
    batch = whole.update_many(values)
    expected = summary([batch])
    updates = [single.update(value) for value in values]
    names = ("t", "posterior", "log_likelihood")
    assert [np.array([getattr(u, n) for u in updates]).tobytes() for n in names] == expected[0]
    decided = [(d.t, d.state_index, d.certain, d.revises) for u in updates for d in u.decisions]
    assert decided == expected[1]
    assert [(a.type, a.t, a.evidence, a.reason) for u in updates for a in u.alerts] == expected[2]
    assert [u.wild for u in updates] == ([any(row) for row in expected[3]] or [False] * len(values))
    parts = [few.update_many(values[at : at + 7]) for at in range(0, len(values), 7)]
    assert summary(parts) == expected
    assert single.snapshot() == few.snapshot() == whole.snapshot()


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_every_family_gives_the_bits_of_a_batch(family):
    model = watched(family)
    values = readings(model)
    values[50] = values[120] = None
    check_same_bits(model, values)
    check_same_bits(model, values, alerts=False, early=True)
    if model.observed.features:
        rows = [row if isinstance(row, list) else [row] for row in readings(model)]
        check_same_bits(model, [dict(zip(model.observed.features, r, strict=True)) for r in rows])


@pytest.mark.parametrize("family", ["gaussian", "full", "student-ts", "composite", "regression"])
def test_a_range_and_a_baseline_of_several_states_give_the_bits_of_a_batch(family):
    model = ranged(family)
    check_same_bits(model, readings(model))


@pytest.mark.parametrize("family", sorted(EVERY_FAMILY.keys() - {"wide"}))
def test_ordinary_readings_never_go_the_way_of_a_batch(family, monkeypatch):
    model = watched(family)
    decoder, values = Decoder(model), readings(model)
    decoder.update_many(values[:100])
    monkeypatch.delattr(Runner, "advance")
    assert [decoder.update(value).t for value in values[100:]] == list(range(100, 200))


ODD = [True, np.True_, "2", "x", b"2", 10**400, -1, 2.5, 1e200, 1e9, np.inf, -np.inf, np.nan, 2j]
ODD += [np.float32(2), np.int64(2), np.uint8(2), np.array(2), np.array([2]), np.timedelta64(2, "s")]
ODD += [[], [2], (2,), [[2]], {}, {"x": 2}, {2}, object(), "open", "", None, 1, 0]


@pytest.mark.parametrize(
    "family", ["dice", "gaussian", "diagonal", "poisson", "bernoulli", "composite"]
)
def test_an_odd_value_means_what_it_does_in_a_batch(family):
    model = watched(family)
    usual = readings(model)

    def outcome(feed, value):
        decoder = Decoder(model)
        decoder.update_many(usual[:1])
        try:
            feed(decoder, value)
        except ObservationError as error:
            return error.reason, decoder.snapshot()
        return decoder.snapshot()

    def batch(decoder, value):
        encoded, streams = model.observed.encode([value]), decoder._streams
        if streams._runner.advance(streams.words, np.zeros(1, np.int64), encoded).t[0] < 0:
            raise ObservationError(IMPOSSIBLE, 0)

    rows = [
        [*usual[1][:at], odd, *usual[1][at + 1 :]]
        for odd in ODD
        for at in (0, 1)
        if model.observed.width > 1
    ]
    for value in ODD + rows:
        expected = outcome(batch, value)
        assert outcome(lambda decoder, value: decoder.update(value), value) == expected, value
        assert outcome(lambda decoder, value: decoder.update_many([value]), value) == expected, (
            value
        )


def test_a_few_are_taken_all_or_none():
    decoder = Decoder(watched("ar"))
    decoder.update_many([0.1, 0.2, 0.3])
    before = decoder.snapshot()
    with pytest.raises(ObservationError) as raised:
        decoder.update_many([0.4, 0.5, "x"])
    assert (raised.value.position, decoder.snapshot()) == (2, before)


@pytest.mark.parametrize("family", ["dice", "ar"])
def test_a_pool_that_grows_keeps_every_stream(family):
    model = watched(family)
    pool, alone, values = DecoderPool(model), Decoder(model), readings(model, 8)
    for key in range(300):
        for value in values[:4]:
            pool.update(key, value)
    for key in range(0, 300, 2):
        updates = pool.update_many([key, key + 1] * 2, [values[4]] * 2 + [values[5]] * 2)
        assert updates.t.tolist() == [4, 4, 5, 5]
        slots, encoded = pool.slots([key, key + 1]), model.observed.encode([values[6]] * 2)
        assert pool.advance(slots, encoded).t.tolist() == [6, 6]
    alone.update_many(values[:7])
    assert {pool.snapshot(key) for key in pool} == {alone.snapshot()}


def test_update_outlives_its_decoder():
    decoder = Decoder(load("casino"))
    decoder.update(6)
    update = decoder.update
    del decoder
    gc.collect()
    assert [update(observation=6).t for _ in range(100)] == list(range(1, 101))


def test_a_subclass_keeps_its_own_density(monkeypatch):
    class Doubled(Gaussian):
        def log_likelihoods(self, encoded):
            return 2 * super().log_likelihoods(encoded)

    monkeypatch.setattr("streamhmm.model.hmm.require_registered", lambda family: None)
    model = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Doubled([0, 1], 1))
    check_same_bits(model, np.linspace(-1, 2, 100).tolist())


@pytest.mark.parametrize("family", ["diagonal", "poisson", "ar"])
def test_a_calibrated_alert_gives_the_bits_of_a_batch(family):
    model = ranged(family)
    model = calibrate(model, model.sample(3000, seed=2)[0], "all")
    values = readings(model)
    check_same_bits(model, values + values[:1] * 100 + values)


def test_threads_that_share_a_decoder_each_get_their_own_posterior():
    model = watched("gaussian")
    shared = Decoder(model)

    def feed(thread):
        if thread % 2:
            return [(u.t, u.posterior.tolist()) for u in map(shared.update, [0.5] * 3000)]
        parts = map(shared.update_many, [[0.5] * (10 if thread else 100)] * 30)
        return [pair for u in parts for pair in zip(u.t, u.posteriors.tolist(), strict=True)]

    with ThreadPoolExecutor(4) as threads:
        seen = sorted(pair for pairs in threads.map(feed, range(4)) for pair in pairs)
    assert seen == list(enumerate(Decoder(model).update_many([0.5] * 9300).posteriors.tolist()))
