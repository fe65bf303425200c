"""How well a model recovers true states: those of a labelled log, or of its own simulation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.rules import whole_number
from streamhmm.learning.corpus import Corpus, sequences_for
from streamhmm.learning.labels import (
    UNLABELLED,
    find_states,
    index_labels,
    joined_labels,
    renumbered,
)
from streamhmm.learning.lags import LagScore, LagSweep, checked_lags, decoded_parts, explained
from streamhmm.model import HMM
from streamhmm.model.sampling import Seed, generator

DEFAULT_LENGTH = 100_000
_MOST_NUMBERS = 8_000_000
#: Simulation starts afresh this often, or a model with a final state would be judged on that.
_LONGEST_SIMULATED = 5_000
#: A shorter lag is recommended if it costs no more accuracy than this.
_NEGLIGIBLE_LOSS = 0.0025
_BINS = 10
_MOST_CLASSES = 4096


class CalibrationBin(NamedTuple):
    """The observations whose likeliest state had a posterior from `low` to `high`."""

    low: float
    high: float
    observations: int
    #: Their mean posterior, and how often that state was the true one.
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns: `accuracy` at one lag, a `sweep` of lags, and `calibration`.

    Shares are of the labelled observations. One that the decoder rejects counts as wrong.
    """

    simulated: bool
    observations: int
    rejected: int
    #: The lag that `accuracy`, `confusion`, `noticed` and `delay` are for.
    lag: int
    accuracy: float
    #: The accuracy of always answering `commonest`.
    baseline: float
    commonest: str
    #: The accuracy of offline Viterbi.
    offline_accuracy: float
    #: See `LagScore`.
    noticed: float | None
    delay: float | None
    #: `confusion[i, j]` counts the observations of `classes[i]` that were decided as `classes[j]`.
    classes: tuple[str, ...]
    confusion: Integers
    #: The label that each state was taken to mean, if they were matched.
    matches: dict[str, str] | None
    calibration: list[CalibrationBin]
    #: The mean gap between confidence and accuracy over the bins.
    calibration_error: float
    sweep: list[LagScore]
    recommended_lag: int


def evaluate(
    model: HMM,
    sequences: Any = None,
    labels: Any = None,
    *,
    lag: int = 32,
    lags: Iterable[int] | None = None,
    match: bool | None = None,
    length: int | None = None,
    seed: Seed = 0,
    threads: int | None = None,
) -> Evaluation:
    """Decodes labelled sequences, or else `length` simulated observations, at `lag` and at `lags`.

    A label is a state's name or index, or None. With `match`, each state is taken to mean the
    label that it most often coincides with. That is the default if no label names a state.
    """
    if not isinstance(model, HMM):
        raise ModelError("only an HMM has hidden states to evaluate")
    if (sequences is None) != (labels is None):
        raise ModelError("give sequences and their labels, or neither, to evaluate by simulation")
    if sequences is None:
        length = default_length(model) if length is None else length
        corpus, path = _simulate(model, whole_number(length, "length", 1), seed)
        return assess(LagSweep(model, corpus), path, lag, lags, False, threads, simulated=True)
    listed, single = sequences_for(sequences, model.observed)
    given = joined_labels(labels, listed, single)
    return assess(LagSweep(model, *explained(model, listed)), given, lag, lags, match, threads)


def default_length(model: HMM) -> int:
    """How many observations are simulated: fewer of those with many features."""
    return min(DEFAULT_LENGTH, _MOST_NUMBERS // max(model.observed.width, 1))


def assess(
    decoded: LagSweep,
    labels: Any,
    lag: int,
    lags: Iterable[int] | None,
    match: bool | None,
    threads: int | None = None,
    simulated: bool = False,
) -> Evaluation:
    """`evaluate` for data that is encoded already, with the labels of all sequences end to end."""
    (lag,) = checked_lags([lag])
    names, truth, classes, matched = _classes(decoded, labels, match, simulated)
    wanted = None if lags is None else checked_lags([*checked_lags(lags), lag])
    sweep = decoded.sweep(truth, classes, wanted, threads)
    if lag not in (score.lag for score in sweep):
        sweep = sorted([*sweep, *decoded.sweep(truth, classes, [lag])])
    chosen = next(score for score in sweep if score.lag == lag)
    enough = max(score.accuracy for score in sweep) - _NEGLIGIBLE_LOSS
    totals = np.bincount(truth[truth != UNLABELLED], minlength=len(names))
    count, accepted = int(totals.sum()), truth[decoded.accepted]
    calibration = _calibration(decoded, accepted, classes)
    gaps = sum(each.observations * abs(each.confidence - each.accuracy) for each in calibration)
    meanings = dict(zip(decoded.model.states, (names[index] for index in classes), strict=True))
    return Evaluation(
        simulated=simulated,
        observations=count,
        rejected=int((~decoded.accepted).sum()),
        lag=lag,
        accuracy=chosen.accuracy,
        baseline=int(totals.max()) / count,
        commonest=names[totals.argmax()],
        offline_accuracy=int((classes[decoded.offline] == accepted).sum()) / count,
        noticed=chosen.noticed,
        delay=chosen.delay,
        classes=names,
        confusion=_coincidences(accepted, classes[decoded.decisions(lag)], len(names), len(names)),
        matches=meanings if matched else None,
        calibration=calibration,
        calibration_error=gaps / max(sum(each.observations for each in calibration), 1),
        sweep=sweep,
        recommended_lag=min(score.lag for score in sweep if score.accuracy >= enough),
    )


def _simulate(model: HMM, length: int, seed: Seed) -> tuple[Corpus, Integers]:
    if not model.observed.generative:
        raise ModelError("only your classifier can make scores, so evaluate on a labelled log")
    rng, pieces, paths = generator(seed), [], []
    while length:
        observations, path = model.sample(min(length, _LONGEST_SIMULATED), rng)
        pieces.append(model.observed.encode(observations))
        paths.append(path)
        length -= len(path)
    return Corpus.of(pieces), np.concatenate(paths)


def _classes(
    decoded: LagSweep, labels: Any, match: bool | None, are_indices: bool
) -> tuple[tuple[str, ...], Integers, Integers, bool]:
    """The classes' names, the class of each label and of each state, and if those were matched."""
    states = decoded.model.states
    identity = np.arange(len(states))
    if len(states) > _MOST_CLASSES:
        raise ModelError(f"a confusion matrix is limited to {_MOST_CLASSES:,} states")
    if are_indices:
        return states, labels, identity, False
    names, truth = index_labels(labels)
    if len(names) > _MOST_CLASSES:
        raise ModelError(f"there are {len(names):,} distinct labels; are they the true states?")
    indices = find_states(names, states)
    strangers = indices.count(None) == len(names)
    numbers = find_states(names, range(len(states)))
    if strangers and None not in numbers:
        indices, strangers = numbers, False
    if match or (match is None and strangers):
        seen = _coincidences(truth[decoded.accepted], decoded.offline, len(names), len(states))
        return names, truth, seen.argmax(axis=0), True
    meant = [name if i is None else states[i] for name, i in zip(names, indices, strict=True)]
    every = tuple(dict.fromkeys([*states, *meant]))
    return every, renumbered(truth, list(map(every.index, meant))), identity, False


def _coincidences(truth: Integers, decided: Integers, rows: int, columns: int) -> Integers:
    cells = (truth * columns + decided)[truth != UNLABELLED]
    return np.bincount(cells, minlength=rows * columns).reshape(rows, columns)


def _calibration(decoded: LagSweep, truth: Integers, classes: Integers) -> list[CalibrationBin]:
    order = np.argsort(classes, kind="stable")
    present, firsts = np.unique(classes[order], return_index=True)
    confidence, guess = np.empty(len(truth)), np.empty(len(truth), np.int64)
    for _, part, updates in decoded_parts(decoded.model, decoded.corpus, 0):
        by_class = np.add.reduceat(updates.posteriors[:, order], firsts, axis=1)
        confidence[part], guess[part] = by_class.max(axis=1), present[by_class.argmax(axis=1)]
    known = truth != UNLABELLED
    bins = np.minimum(confidence[known] * _BINS, _BINS - 1).astype(np.int64)
    sizes, sure, right = (
        np.bincount(bins, weights, _BINS).tolist()
        for weights in (None, confidence[known], (guess == truth)[known])
    )
    return [
        CalibrationBin(i / _BINS, (i + 1) / _BINS, size, sure[i] / size, right[i] / size)
        for i, size in enumerate(sizes)
        if size
    ]
