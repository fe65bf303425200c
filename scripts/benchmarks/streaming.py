"""Decoder and DecoderPool, beside a NumPy loop and beside themselves."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, best_seconds
from benchmarks.models import rng
from benchmarks.numpy_decoder import NumPyDecoder
from streamhmm import HMM, Decoder, DecoderPool, load


def _single_updates(casino: HMM) -> Iterator[Row]:
    rolls = casino.sample(10_000)[0].tolist()
    plain, decoder = NumPyDecoder(casino, 32), Decoder(casino, 32)
    for roll in rolls:
        (posterior, log_likelihood, state), update = plain.update(roll), decoder.update(roll)
        assert np.allclose([*posterior, log_likelihood], [*update.posterior, update.log_likelihood])
        assert [one.state_index for one in update.decisions] == ([] if state is None else [state])

    def nanoseconds(one: Decoder | NumPyDecoder) -> float:
        def feed() -> None:
            for roll in rolls:
                one.update(roll)

        return 1e9 * best_seconds(feed) / len(rolls)

    theirs = nanoseconds(plain)
    for work, options, target in (
        ("update, casino, lag 32", {}, 12),
        ("update, alerts off", {"alerts": False}, 12),
        ("update, with confidence", {"confidence": True}, 0),
    ):
        ours = nanoseconds(Decoder(casino, 32, **options))
        yield Row("Streaming", work, "NumPy loop", ours, theirs, "ns/obs", target)


def _batches(casino: HMM, length: int) -> Iterator[Row]:
    rolls, _ = casino.sample(length)

    def nanoseconds(**options: object) -> float:
        decoder = Decoder(casino, **options)
        return 1e9 * best_seconds(lambda: decoder.update_many(rolls)) / length

    plain = nanoseconds()
    for work, options, target in (
        ("lag 4,096", {"lag": 4096}, 1 / 1.5),
        ("alerts off", {"alerts": False}, 0),
        ("early", {"early": True}, 0),
        ("legal_path", {"legal_path": True}, 0),
        ("confidence", {"confidence": True}, 0),
    ):
        ours = nanoseconds(**options)
        yield Row(
            "Streaming", f"update_many, {work}", "itself, lag 32", ours, plain, "ns/obs", target
        )

    numbers = rng.integers(10_000, size=length)
    names = [f"table-{number}" for number in range(10_000)]
    for kind, keys, target in (
        ("integer", numbers, 1 / 3),
        ("string", [names[n] for n in numbers], 0),
    ):
        pool = DecoderPool(casino)
        ours = (
            1e9 * best_seconds(lambda pool=pool, keys=keys: pool.update_many(keys, rolls)) / length
        )
        work = f"pool of 10,000 streams, {kind} keys"
        yield Row("Streaming", work, "itself, one stream", ours, plain, "ns/obs", target)


def rows(quick: bool) -> Iterator[Row]:
    casino = load("casino")
    yield from _single_updates(casino)
    yield from _batches(casino, 200_000 if quick else 1_000_000)
