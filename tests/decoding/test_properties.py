"""What live decoding promises, on seeded random models."""

import copy
import itertools
import pickle
import zlib

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import (
    AlertRule,
    Decoder,
    DecoderPool,
    ModelError,
    ObservationError,
    Scores,
    SnapshotError,
    load,
)
from streamhmm.decoding import MAX_LAG
from tests.support.cases import DURBIN_ROLLS, model_m
from tests.support.reference import Reference, possible_symbols, random_model

SIZES = [1, 2, 3, 21, 90]


def trials(n_states, count=25, length=60):
    for seed in range(count if n_states < 20 else count // 4):
        rng = np.random.default_rng([n_states, seed])
        model = random_model(rng, n_states)
        yield (
            rng,
            model,
            possible_symbols(rng, model, length),
            int(rng.choice([0, 1, 2, 5, 17, 80])),
        )


def best_path(model, symbols, ended=False):
    """Offline Viterbi. A flush drops the end probabilities if no path can end, and so does this."""
    ended = ended and model.score(symbols) > -np.inf
    return model.inference.viterbi_encoded(model.emission.encode(symbols), ended)[0]


def decisions_with_times(model, symbols, ended=True, **options):
    """Each decision, with how many symbols had been seen. A flush counts as seeing one more."""
    decoder = Decoder(model, **options)
    timed = [(one, t + 1) for t, x in enumerate(symbols) for one in decoder.update(x).decisions]
    timed += [(one, len(symbols) + 1) for one in decoder.flush(ended)]
    assert [one.t for one, _ in timed] == list(range(len(symbols)))
    return timed


@pytest.mark.parametrize("n_states", SIZES)
def test_posteriors_equal_log_space(n_states):
    for _, model, symbols, lag in trials(n_states, length=200):
        reference, decoder = Reference(model, symbols), Decoder(model, lag)
        updates, alpha = decoder.update_many(symbols), reference.forward()
        totals = np.logaddexp.reduce(alpha, axis=1)
        assert_allclose(updates.posteriors, reference.filter(), rtol=1e-9, atol=1e-290)
        assert_array_equal(updates.posteriors, model.filter(symbols))
        assert_allclose(updates.log_likelihoods, totals, rtol=1e-9, atol=1e-9)
        assert_allclose(decoder.log_posterior, alpha[-1] - totals[-1], rtol=1e-9, atol=1e-9)
        assert_allclose(decoder.log_likelihood(), reference.score(), rtol=1e-9, atol=1e-9)
        ahead = Reference(model, [*symbols, None, None, None]).filter()[-1]
        assert_allclose(decoder.forecast(3), ahead, rtol=1e-9, atol=1e-290)


@pytest.mark.parametrize("n_states", SIZES)
@pytest.mark.parametrize("early", [False, True])
def test_each_decision_is_offline_viterbi_on_the_prefix_it_saw(n_states, early):
    for rng, model, symbols, lag in trials(n_states):
        ended, previous = bool(rng.integers(2)), None
        for decision, seen in decisions_with_times(model, symbols, ended, lag=lag, early=early):
            due = min(decision.t + lag, len(symbols)) + 1
            assert seen == due or (early and seen < due and decision.certain)
            path = best_path(model, symbols[:due], ended and due > len(symbols))
            assert decision.state_index == path[decision.t]
            assert decision.revises == (decision.t > 0 and path[decision.t - 1] != previous)
            previous = decision.state_index


@pytest.mark.parametrize("n_states", SIZES)
@pytest.mark.parametrize(("early", "legal_path"), list(itertools.product([False, True], repeat=2)))
def test_no_certain_decision_is_ever_contradicted(n_states, early, legal_path):
    certain = 0
    for _, model, symbols, lag in trials(n_states):
        paths = [best_path(model, symbols[:seen]) for seen in range(1, len(symbols) + 1)]
        paths.append(best_path(model, symbols, ended=True))
        options = {"lag": lag, "early": early, "legal_path": legal_path}
        for decision, seen in decisions_with_times(model, symbols, **options):
            if decision.certain:
                certain += 1
                assert {path[decision.t] for path in paths[seen - 1 :]} == {decision.state_index}
    assert certain > 50


@pytest.mark.parametrize("n_states", SIZES)
def test_a_legal_path_is_allowed_unless_it_says_that_it_restarted(n_states):
    for _, model, symbols, lag in trials(n_states):
        late, early = (
            [
                one
                for one, _ in decisions_with_times(
                    model, symbols, lag=lag, early=e, legal_path=True
                )
            ]
            for e in (False, True)
        )
        assert [one.state_index for one in late] == [one.state_index for one in early]
        for before, after in itertools.pairwise(late):
            assert model.transitions[before.state_index, after.state_index] > 0 or after.revises
        if model.emission.table.all():
            assert not any(one.revises for one in late)


@pytest.mark.parametrize("n_states", [1, 2, 3])
def test_confidence_is_the_smoothed_probability_on_the_prefix(n_states):
    for rng, model, symbols, lag in trials(n_states, length=25):
        options = {"lag": lag, "early": rng.integers(2), "confidence": True}
        for decision, seen in decisions_with_times(model, symbols, **options):
            ended = seen > len(symbols) and model.score(symbols) > -np.inf
            smoothed = Reference(model, symbols[:seen], ended).smooth()
            assert_allclose(
                decision.confidence, smoothed[decision.t, decision.state_index], 1e-9, 1e-290
            )


def comparable(updates, chosen=None):
    """Everything in some updates as exact Python values, for the observations in `chosen`."""
    chosen = np.ones(len(updates.t), bool) if chosen is None else chosen
    rows = zip(updates.t, updates.posteriors.tolist(), updates.log_likelihoods, strict=True)
    decisions = updates.decisions[chosen[updates.decisions["position"]]].tolist()
    alerts = [alert for alert in updates.alerts if chosen[alert.position]]
    return (
        list(itertools.compress(rows, chosen)),
        [(t, None if np.isnan(sure) else sure, *rest) for _, t, sure, *rest in decisions],
        [(alert.type, alert.t, alert.since, alert.evidence, alert.reason) for alert in alerts],
    )


def joined(parts):
    return tuple([item for part in column for item in part] for column in zip(*parts, strict=True))


@pytest.mark.parametrize("n_states", [1, 2, 3])
@pytest.mark.parametrize("numeric", [False, True])
def test_chunking_interleaving_and_snapshots_change_no_bit(n_states, numeric):
    for rng, model, xs, lag in trials(n_states, count=16, length=150):
        if numeric:
            model = model.replace(emission=Scores(n_states))
            xs = rng.normal(0, rng.choice([1, 300]), (150, n_states)).tolist()
        model = model.replace(alert=AlertRule(model.states[0], 100))
        options = lag, *(rng.random(3) < 0.5)
        whole = Decoder(model, *options)
        expected = comparable(whole.update_many(xs))

        single = Decoder(model, *options)
        steps = [single.update(x) for x in xs]
        assert [(s.t, s.posterior.tolist(), s.log_likelihood) for s in steps] == expected[0]
        assert [
            (one.t, one.confidence, one.state_index, one.certain, one.revises)
            for step in steps
            for one in step.decisions
        ] == expected[1]
        assert [one.t for step in steps for one in step.alerts] == [one[1] for one in expected[2]]

        chunked, parts = Decoder(model, *options), []
        for begin, stop in itertools.pairwise([0, *sorted(rng.integers(150, size=9)), 150]):
            parts.append(comparable(chunked.update_many(xs[begin:stop])))
            chunked = Decoder.restore(model, chunked.snapshot())
        assert joined(parts) == expected

        pool, keys = DecoderPool(model, *options), rng.permutation(np.repeat([7, -2, 30], 150))
        feeds = {key: iter(xs) for key in (7, -2, 30)}
        updates = pool.update_many(keys, [next(feeds[key]) for key in keys])
        for key in feeds:
            assert comparable(updates, keys == key) == expected
        assert whole.snapshot() == single.snapshot() == chunked.snapshot() == pool.snapshot(7)
        assert whole.flush() == single.flush() == chunked.flush() == pool.flush(-2)
        assert whole.snapshot() == Decoder(model, *options).snapshot()


@pytest.mark.parametrize("bad", ["c", "z", [1]])
def test_a_rejected_observation_undoes_the_whole_call(bad):
    model = model_m(symbols=("a", "b", "c"))
    decoder, pool = Decoder(model, lag=1), DecoderPool(model, lag=1)
    decoder.update("a")
    pool.update("old", "a")
    before = decoder.snapshot()
    with pytest.raises(ObservationError, match="position 2"):
        decoder.update_many(["b", "a", bad, "b"])
    with pytest.raises(ObservationError, match="position 2"):
        pool.update_many(["old", "new", "new", "old"], ["b", "a", bad, "b"])
    with pytest.raises(ObservationError):
        pool.update("other", bad)
    assert decoder.snapshot() == pool.snapshot("old") == before
    assert list(pool) == ["old"]


def test_a_pool_keeps_streams_apart_as_it_grows_and_reuses_slots():
    casino = load("casino")
    pool, alone = DecoderPool(casino), Decoder(casino)
    for key, roll in enumerate(DURBIN_ROLLS):
        assert pool.update("kept", roll).decisions == alone.update(roll).decisions
        assert pool.update(key, 6).t == 0
        if key % 3 == 0:
            pool.forget(key)
    assert len(pool) == 201
    assert (pool.flush("unknown"), pool.count("unknown"), len(pool)) == ([], 0, 201)
    with pytest.raises(ObservationError, match="2 keys for 1"):
        pool.update_many(["a", "b"], [1])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.uint64])
def test_integer_keys_name_the_same_streams_in_any_container(dtype):
    limits, pool = np.iinfo(dtype), DecoderPool(load("casino"))
    for keys in ([limits.min, limits.max] * 100, [limits.max - 1, limits.max]):
        assert pool.slots(np.array(keys, dtype)).tolist() == [pool.slot(key) for key in keys]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_its_own_way(duplicate):
    decoder, pool = Decoder(load("casino")), DecoderPool(load("casino"))
    decoder.update(6)
    pool.update("table", 6)
    assert duplicate(decoder).update(6).t == duplicate(pool).update("table", 6).t == 1
    assert decoder.count == pool.count("table") == 1


@pytest.mark.parametrize("lag", [-1, 1.5, "3", None, MAX_LAG + 1, 10**30])
def test_a_bad_lag_is_refused(lag):
    with pytest.raises(ModelError, match="lag"):
        Decoder(model_m(), lag)


def sealed(body):
    return bytes(body) + zlib.crc32(body).to_bytes(4, "little")


def test_a_wrong_snapshot_is_refused_with_the_cause():
    casino = load("casino")
    snapshot = Decoder(casino).snapshot()
    for model, data, cause in [
        (model_m(), snapshot, "another model"),
        (casino, snapshot[:-9], "damaged"),
        (casino, b"", "not a decoder's snapshot"),
        (casino, sealed(snapshot[:4] + b"\3" + snapshot[5:-4]), "format 3"),
    ]:
        with pytest.raises(SnapshotError, match=cause):
            Decoder.restore(model, data)
    with pytest.raises(SnapshotError, match="another lag"):
        DecoderPool(casino, lag=5).restore("table", snapshot)


def forge(fields, rng):
    """Changes one number, or some bytes of one array, at any depth."""
    places = fields if isinstance(fields, dict) else range(len(fields))
    keys = [key for key in places if key not in ("model", "options")]
    value = fields[key := keys[rng.integers(len(keys))]]
    if isinstance(value, list | dict):
        forge(value, rng)
    elif isinstance(value, bytes):
        number = rng.choice([np.nan, np.inf, -np.inf, -1, 0, 1e300, 5e-324, 2])
        at, forged = 8 * rng.integers(1 + len(value) // 8), [number.tobytes(), rng.bytes(8), b""]
        fields[key] = value[:at] + forged[rng.integers(3)] + value[at + 8 :]
    else:
        fields[key] = [-1, 0, 2, 2**61, 1e300, np.nan, "model", None][rng.integers(8)]


def test_a_forged_snapshot_is_refused_or_harmless():
    rng, casino, refused = np.random.default_rng(0), load("casino"), 0
    for _ in range(1500):
        decoder = Decoder(casino, 3, *(rng.random(3) < 0.5))
        decoder.update_many(DURBIN_ROLLS[: rng.integers(1, 9)])
        snapshot = decoder.snapshot()
        fields = msgspec.msgpack.decode(snapshot[8:-4])
        forge(fields, rng)
        body = snapshot[:8] + msgspec.msgpack.encode(fields)
        try:
            restored = Decoder.restore(casino, sealed(body))
            decided = restored.update_many([6] * 40).decisions["state_index"].tolist()
        except SnapshotError:
            refused += 1
        else:
            assert set(decided + [one.state_index for one in restored.flush()]) <= {0, 1}
    assert 300 < refused < 1500


@pytest.mark.parametrize("early", [False, True])
def test_a_commit_decides_from_the_best_path_so_far_and_the_sequence_goes_on(early):
    for rng, model, symbols, lag in trials(3):
        decoder, decided = Decoder(model, lag, early, confidence=True), 0
        for t, symbol in enumerate(symbols):
            decisions = decoder.update(symbol).decisions
            if rng.random() < 0.3:
                through = t - int(rng.integers(3))
                decisions += decoder.commit(None if through == t else through)
                assert decided + len(decisions) > through
                decoder = Decoder.restore(model, decoder.snapshot())
            path = best_path(model, symbols[: t + 1])
            found = [(decision.t, decision.state_index) for decision in decisions]
            assert found == list(enumerate(path))[decided : (decided := decided + len(found))]
        assert decoder.count == len(symbols) == decided + len(decoder.flush())
