"""Decoder and DecoderPool, beside a NumPy loop and beside themselves."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import streamhmm
from benchmarks.harness import Row, best_seconds
from benchmarks.models import rng
from benchmarks.numpy_decoder import NumPyDecoder
from streamhmm import HMM, AlertRule, Decoder, DecoderPool, calibrate, load
from streamhmm.emissions.emission import Emission

Work = tuple[Callable[[Any], object], Sequence[Any]]


def _in_turns(*works: Work, rounds: int = 40) -> list[float]:
    """The least nanoseconds a call for each. Taking turns, all meet the same noise."""
    best = [np.inf] * len(works)
    for _ in range(rounds):
        for index, (call, arguments) in enumerate(works):
            began = time.perf_counter()
            for argument in arguments:
                call(argument)
            best[index] = min(best[index], 1e9 * (time.perf_counter() - began) / len(arguments))
    return best


def _updating(model: HMM, values: Sequence[Any], **options: Any) -> Work:
    decoder = Decoder(model, 32, **options)
    decoder.update(values[0])
    return decoder.update, values


def _single_updates(casino: HMM) -> Iterator[Row]:
    rolls = casino.sample(10_000)[0].tolist()
    plain, decoder = NumPyDecoder(casino, 32), Decoder(casino, 32)
    for roll in rolls:
        (posterior, log_likelihood, state), update = plain.update(roll), decoder.update(roll)
        assert np.allclose([*posterior, log_likelihood], [*update.posterior, update.log_likelihood])
        assert [one.state_index for one in update.decisions] == ([] if state is None else [state])

    rolls = rolls[:500]
    for work, options, target in (
        ("update, casino, lag 32", {}, 14),
        ("update, alerts off", {"alerts": False}, 14),
        ("update, with confidence", {"confidence": True}, 0),
    ):
        ours, theirs = _in_turns(_updating(casino, rolls, **options), (plain.update, rolls[:100]))
        yield Row("Streaming", work, "NumPy loop", ours, theirs, "ns/obs", target)

    pool = DecoderPool(casino)
    pool.update("table", 6)
    ours, theirs = _in_turns(
        (lambda roll: pool.update("table", roll), rolls), (lambda roll: decoder.update(roll), rolls)
    )
    yield Row("Streaming", "DecoderPool.update", "a decoder's", ours, theirs, "ns/obs", 1 / 1.2)
    yield _ten_at_once("casino", casino, rolls)


def _ten_at_once(name: str, model: HMM, values: list[Any]) -> Row:
    tens = [values[first : first + 10] for first in range(0, len(values), 10)]
    ours, theirs = _in_turns((Decoder(model).update_many, tens), _updating(model, values))
    return Row("Streaming", f"update_many of 10, {name}", "update", ours / 10, theirs, "ns/obs", 1)


def _families(width: int) -> Iterator[tuple[str, Emission]]:
    """Each with three states."""
    names = {"features": [f"x{index}" for index in range(width)]}
    means, spreads = rng.uniform(2, 9, (3, width)), rng.uniform(0.5, 2, (3, width))
    yield "gaussian", streamhmm.Gaussian(means, spreads, **names)
    components = np.stack([means, means + 1], axis=1)
    yield "mixture", streamhmm.GaussianMixture(np.full((3, 2), 0.5), components, 1.0, **names)
    yield (
        "autoregressive",
        streamhmm.Autoregressive(means, spreads, ar=spreads[:, None] / 4, **names),
    )
    yield "poisson", streamhmm.Poisson(means, **names)
    yield "student-t", streamhmm.StudentT(means, spreads, 5, **names)
    yield "gamma", streamhmm.Gamma(means, spreads, **names)
    yield "log-normal", streamhmm.LogNormal(means / 4, spreads / 9, **names)
    yield "negative-binomial", streamhmm.NegativeBinomial(means, means + spreads, **names)
    yield "bernoulli", streamhmm.Bernoulli(means / 10, **names)
    yield "von-mises", streamhmm.VonMises(means / 3, spreads * 4, **names)
    if width > 1:
        matrices = spreads[:, None] * np.eye(width) + 0.2
        yield "full covariance", streamhmm.Gaussian(means, covariances=matrices, **names)
        yield "multinomial", streamhmm.Multinomial(rng.dirichlet([9] * width, 3), **names)
        kinds = streamhmm.Poisson, partial(streamhmm.Gaussian, variances=1.0)
        parts = {name: kinds[at % 2](means[:, at]) for at, name in enumerate(names["features"])}
        yield "composite", streamhmm.Composite(parts)


def _readings(casino: HMM, width: int) -> Iterator[Row]:
    rolls = _updating(casino, casino.sample(500)[0].tolist())
    for family, emission in _families(width):
        chain = np.full(3, 1 / 3), np.eye(3) * 0.97 + 0.01, emission, "abc"
        model = HMM(*chain, alert=AlertRule("a"))
        normal = emission.sample_given(np.zeros(500, np.int64), rng)
        values, most = emission.present(emission.encode(normal)), 2 if family == "mixture" else 1.5
        cases = [("alerts off", _updating(model, values, alerts=False), most)]
        cases += [("alerts on", _updating(model, values), most)]
        if family == "gaussian":
            names, log = emission.column_names, model.sample(5000)[0]
            trained = calibrate(HMM(*chain, range=dict.fromkeys(names, (-50, 50))), log)
            cases += [("range, calibrated", _updating(trained, log[:500].tolist()), most)]
            dicts = [dict(zip(names, row, strict=True)) for row in emission.encode(normal).tolist()]
            cases += [("dict, alerts on", _updating(model, dicts), 2)]
            yield _ten_at_once(f"gaussian x {width}", model, values)
        theirs, *times = _in_turns(rolls, *(work for _, work, _ in cases))
        for (case, _, most), ours in zip(cases, times, strict=True):
            work = f"update, {family} x {width}, {case}"
            yield Row("Streaming", work, "itself, casino", ours, theirs, "ns/obs", 1 / most)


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
    for width in (1, 8):
        yield from _readings(casino, width)
    yield from _batches(casino, 200_000 if quick else 1_000_000)
