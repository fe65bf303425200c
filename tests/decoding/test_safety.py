"""No use of a decoder or a pool crashes the process, or leaves it half changed."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamhmm import Decoder, DecoderPool, ObservationError, load
from streamhmm.decoding.alerts import Watch
from streamhmm.kernels import stream

CASINO = load("casino")


def test_threads_that_share_a_pool_get_what_each_would_alone():
    pool, rolls = DecoderPool(CASINO), CASINO.sample(2000, seed=0)[0]

    def feed(thread):
        for key in range(thread, 600, 4):
            pool.update_many([key] * len(rolls), rolls)
            pool.update(key, 6)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(feed, range(4)))
    alone = Decoder(CASINO)
    alone.update_many([*rolls, 6])
    assert {pool.snapshot(key) for key in range(600)} == {alone.snapshot()}


@pytest.mark.parametrize(
    ("slots", "codes"),
    [([10**9], [0]), ([-1], [0]), ([0], [0]), ([[1]], [0]), ([1], [7]), ([1], [-1]), ([1], [[0]])],
)
def test_a_slot_or_a_code_that_is_not_the_pools_is_refused(slots, codes):
    pool = DecoderPool(CASINO)
    pool.update("table", 6)
    with pytest.raises(ObservationError):
        pool.advance(np.array(slots), np.array(codes))
    assert pool.count("table") == 1


def test_a_second_argument_to_update_reaches_no_other_memory():
    decoder = Decoder(CASINO)
    decoder.update(6)
    with pytest.raises((IndexError, TypeError)):
        decoder.update(6, 10**9)


def test_ctrl_c_inside_update_many_takes_nothing(monkeypatch):
    pool, calls, advance = DecoderPool(CASINO), iter([False, True]), stream.advance_many
    pool.update("old", 6)
    before = pool.snapshot("old")

    def interrupted(*arguments):
        if next(calls):
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(stream, "advance_many", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pool.update_many(["old", "new"] * 10_000, [6] * 20_000)
    assert (list(pool), pool.snapshot("old")) == (["old"], before)


@pytest.mark.parametrize("options", [{}, {"confidence": True, "early": True}])
def test_single_updates_leak_nothing(options):
    decoder, rolls = Decoder(CASINO, **options), CASINO.sample(5000, seed=1)[0].tolist()
    assert sum(len(decoder.update(roll).alerts) for roll in rolls * 2)
    gc.collect()
    blocks, references = sys.getallocatedblocks(), list(map(sys.getrefcount, CASINO.states))
    for roll in rolls:
        decoder.update(roll)
    gc.collect()
    assert sys.getallocatedblocks() < blocks + 200
    assert list(map(sys.getrefcount, CASINO.states)) == references


def test_posteriors_that_are_kept_are_never_written_again():
    decoder, rolls = Decoder(CASINO), CASINO.sample(700, seed=2)[0]
    kept = [decoder.update(roll).posterior for roll in rolls.tolist()]
    np.testing.assert_array_equal(kept, CASINO.filter(rolls))


def test_an_error_inside_update_comes_out_and_frees_the_lock(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Watch, "explain", interrupted)
    pool = DecoderPool(CASINO)
    with pytest.raises(KeyboardInterrupt):
        list(map(pool.update, ["table"] * 200, [6] * 200))
    with pytest.raises(TypeError):
        pool.update(["unhashable"], 6)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(pool.lock.acquire, False).result()
