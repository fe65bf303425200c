"""Whole-sequence jobs on dense models, through the public methods of HMM."""

from collections.abc import Iterator

from benchmarks import models
from benchmarks.harness import Row
from benchmarks.peers import JOBS, all_peers, hmmlearn_peers, race

SIZES = (2, 3, 4, 8, 16, 32, 128, 512)
FAMILIES = ("gaussian 1", "gaussian 8", "mixture", "poisson")


def length_for(n_states: int) -> int:
    return max(300, min(200_000, 20_000_000 // n_states**2))


def rows(quick: bool) -> Iterator[Row]:
    for n in (2, 8, 32, 128) if quick else SIZES:
        model = models.dense(n)
        xs, _ = model.sample(length_for(n))
        for job in ("score", "viterbi") if quick else JOBS:
            peers = all_peers(model, job, xs)
            yield race("Whole sequences", f"{job}, {n} states", model, job, xs, peers, 2)
        if n >= 128:
            peers = hmmlearn_peers(model, "score", xs, ("scaling", "log"))
            yield race("Large, hmmlearn alone", f"score, {n} states", model, "score", xs, peers, 2)
    if quick:
        return
    for family in FAMILIES:
        for n in (2, 4, 8, 32, 128):
            model = models.dense(n, family)
            xs, _ = model.sample(length_for(n) // 2)
            for job in JOBS:
                work = f"{job}, {family}, {n} states"
                yield race("Other emissions", work, model, job, xs, all_peers(model, job, xs), 2)
    for length in (10, 100):
        model = models.dense(4)
        xs, _ = model.sample(length)
        for job in JOBS:
            peers = hmmlearn_peers(model, job, xs, ("scaling", "log"))
            yield race(
                "Short sequences", f"{job}, {length} observations", model, job, xs, peers, 10
            )
