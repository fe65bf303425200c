"""Whole-sequence jobs on models and inputs that could be slow."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import models
from benchmarks.harness import Row, best_seconds
from benchmarks.peers import JOBS, all_peers, hmmlearn_peers, in_hmmlearn, race
from streamhmm import HMM, Categorical, Gaussian, load


def _sparse(quick: bool) -> Iterator[Row]:
    for n, length in ((1000, 100),) if quick else ((1000, 100), (10_000, 60)):
        for name, below, above in (("left-to-right", 0, 2), ("banded", 3, 3)):
            model = models.banded(n, below, above)
            xs, _ = model.sample(length)
            for job in JOBS if n == 1000 else ("score",):
                work = f"{job}, {name}, {n:,} states"
                # At 10,000 states hmmlearn needs minutes.
                peers = all_peers(model, job, xs, hmmlearn=n == 1000)
                yield race("Sparse models", work, model, job, xs, peers, 20)


def _sunken() -> Iterator[Row]:
    for n in (2, 8, 32):
        apart = Gaussian(100.0 * np.arange(n), np.ones(n))
        for name, model in (
            ("never switching", models.dense(n).replace(transitions=np.eye(n))),
            ("means 100 sd apart", models.dense(n).replace(emission=apart)),
        ):
            xs, _ = model.sample(400_000 // n**2 + 5000)
            for job in ("score", "smooth"):
                peers = hmmlearn_peers(model, job, xs, ("log",))
                yield race("Sunken states", f"{job}, {name}, {n} states", model, job, xs, peers, 2)


def _awkward_input() -> Iterator[Row]:
    tiny = models.distributions(8, 8) * (models.rng.random((8, 8)) < 0.6) + np.eye(8) + 1e-310
    subnormal = models.dense(8).replace(transitions=tiny / tiny.sum(axis=1, keepdims=True))
    words = models.dense(8).replace(emission=Categorical(models.distributions(8, 50_000)))
    for name, model in (("subnormal transitions", subnormal), ("50,000 symbols", words)):
        xs, _ = model.sample(100_000)
        yield race(
            "Corners", f"score, {name}", model, "score", xs, all_peers(model, "score", xs), 2
        )

    model = load("play-calling")
    twin, plays = in_hmmlearn(model, "scaling"), model.sample(100_000)[0].tolist()
    index = {symbol: code for code, symbol in enumerate(model.emission.symbols)}
    numbered = model.replace(emission=Categorical(model.emission.table))
    for name, ours, xs in (
        ("strings", model, plays),
        ("ints", numbered, [index[x] for x in plays]),
    ):

        def theirs(xs: list = xs) -> float:
            codes = np.fromiter(map(index.get, xs) if xs is plays else xs, np.int64, len(xs))
            return twin.score(codes[:, None])

        peers = iter([("hmmlearn scaling", theirs)])
        yield race("Corners", f"score, a list of {name}", ours, "score", xs, peers, 2)


def _loading() -> Iterator[Row]:
    """Against merely parsing the file, since no peer has model files."""
    import json
    import tomllib

    model: HMM = models.dense(512)
    with tempfile.TemporaryDirectory() as folder:
        for suffix, parser in ((".json", json), (".toml", tomllib)):
            path = Path(folder, "model").with_suffix(suffix)
            model.save(path)
            ours = best_seconds(lambda path=path: load(path).score([0]))
            theirs = best_seconds(lambda path=path, parser=parser: parser.loads(path.read_text()))
            work, peer = f"load 512 dense states from {suffix}", f"{parser.__name__}.loads alone"
            yield Row("Corners", work, peer, 1e3 * ours, 1e3 * theirs, "ms", 0)


def rows(quick: bool) -> Iterator[Row]:
    yield from _sparse(quick)
    yield from _sunken()
    yield from _awkward_input()
    if not quick:
        yield from _loading()
