"""No use of a decoder or a pool crashes the process, or leaves it half changed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamhmm import Decoder, DecoderPool, ObservationError, load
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
