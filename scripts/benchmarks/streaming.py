"""Decoder and DecoderPool, beside a NumPy loop and beside themselves."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, best_seconds
from benchmarks.models import rng
from streamhmm import HMM, Decoder, DecoderPool, load


class NumPyDecoder:
    """What a user would write: a scaled filter, and Viterbi traced back over the lag."""

    def __init__(self, model: HMM, lag: int) -> None:
        self.transitions, self.log_transitions = model.transitions, np.log(model.transitions)
        self.likelihoods = dict(zip(model.emission.symbols, model.emission.table.T, strict=True))
        self.logs = {symbol: np.log(column) for symbol, column in self.likelihoods.items()}
        self.prior, self.reached = model.start, np.log(model.start)
        self.pointers: deque[np.ndarray] = deque(maxlen=lag)
        self.log_likelihood = 0.0

    def update(self, symbol: object) -> tuple[np.ndarray, float, int | None]:
        joint = self.prior * self.likelihoods[symbol]
        mass = joint.sum()
        posterior = joint / mass
        self.prior = posterior @ self.transitions
        self.log_likelihood += np.log(mass)

        scores, decision = self.reached + self.logs[symbol], None
        best = scores.argmax()
        if len(self.pointers) == self.pointers.maxlen:
            decision = best
            for pointers in reversed(self.pointers):
                decision = pointers[decision]
        ways = (scores - scores[best])[:, None] + self.log_transitions
        self.reached = ways.max(axis=0)
        self.pointers.append(ways.argmax(axis=0))
        return posterior, self.log_likelihood, decision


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
