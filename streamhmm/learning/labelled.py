"""Training from true states: by counting, and by EM over whatever they leave unknown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.alphabet import Symbol
from streamhmm.emissions.columns import input_names
from streamhmm.emissions.estimator import estimator_of, updated_rows, weighted_logs
from streamhmm.emissions.rules import Rules, Smoothing
from streamhmm.learning.baum_welch import BaumWelch, EMRun
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.frames import split_frame
from streamhmm.learning.initial import ChainForm, EmissionSpec, pooled, uniform_model
from streamhmm.learning.labels import UNLABELLED, joined_labels, path_of, spell_out
from streamhmm.learning.statistics import Statistics, counted
from streamhmm.learning.training_set import TrainingSet
from streamhmm.learning.update import leaving, rules_for, update
from streamhmm.model import HMM
from streamhmm.model.sampling import Seed, generator

#: Add-one comes first, and so wins where the held-out data cannot tell them apart.
_AMOUNTS = (1.0, 0.3, 3.0, 0.1, 10.0, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)
_FOLDS = 5
_LEAST_HELD_OUT = 20
#: EM starts from counts with at least this much added, since a zero would stay zero.
_LEAST_SMOOTHING = Smoothing(1.0, 1.0, 0.01)
_ITERATIONS, _TOLERANCE = 1000, 1e-8


class Labelled(NamedTuple):
    """A model from labels, and how it was made."""

    model: HMM
    smoothing: Smoothing
    #: How many readings of each feature were left out as wild.
    wild: dict[str, int]
    #: How many steps had no label.
    unlabelled: int


def fit_labelled(
    sequences: Any,
    labels: Any,
    emission: str | Mapping[str, str] | None = None,
    smoothing: float | Mapping[str, float] | Smoothing | Literal["auto"] = 1.0,
    **options: Any,
) -> HMM:
    """A model from sequences and their true states. None is a state that is not known.

    `smoothing` is added to every count, and "auto" chooses it on held-out data. `unknown` names a
    symbol for all that were never seen, which is counted as often as those seen once. `states`
    default to the labels in sorted order. The other options are as for `fit`: `by`, `order`,
    `inputs`, `transition_inputs`, `start`, `keep_wild`, `end`, `symbols`, `features`, `components`,
    `covariance`, `variance_floor` and `seed`. docs/training.md describes each.
    """
    return train_labelled(sequences, labels, emission, smoothing, **options).model


def train_labelled(
    sequences: Any,
    labels: Any,
    emission: str | Mapping[str, str] | None = None,
    smoothing: float | Mapping[str, float] | Smoothing | Literal["auto"] = 1.0,
    *,
    states: Iterable[Any] | None = None,
    by: str | Sequence[str] | None = None,
    order: int = 0,
    inputs: Iterable[str] | None = None,
    transition_inputs: Iterable[str] | None = None,
    start: str | None = None,
    keep_wild: bool = False,
    end: bool = False,
    symbols: Iterable[Any] | None = None,
    unknown: Symbol | None = None,
    features: Sequence[str] | None = None,
    components: int | None = None,
    covariance: str | None = None,
    variance_floor: float | Sequence[float] | None = None,
    seed: Seed = 0,
) -> Labelled:
    """`fit_labelled`, and how it went."""
    form = ChainForm(end, start, input_names(transition_inputs))
    regressors = input_names(inputs)
    spec = EmissionSpec(emission, symbols, unknown, features, components, order, regressors)
    sequences, labels = split_frame(sequences, by, labels)
    listed, single = spec.sequences(_spelt_out(sequences, labels), form, labels)
    data = spec.read(listed, form)
    given, columns = joined_labels(labels, listed, single), data.emission.features
    if states is None and columns and estimator_of(data.emission).features_name_states:
        states = columns if set(path_of(given, None)[0]) <= set(columns) else None
    names, path = path_of(given, states)
    amount = _AMOUNTS[0] if smoothing == "auto" else smoothing
    rules = rules_for(data.emission, amount, (), covariance, variance_floor)
    data, rules = data.labelled(path).tame(rules, keep_wild)
    one = pooled(data, rules._replace(smoothing=Smoothing.of(0)))
    uniform, unlabelled = uniform_model(one, names, end), int((path == UNLABELLED).sum())
    if smoothing == "auto":
        rules = rules._replace(smoothing=_held_out_smoothing(uniform, data.own, path))
    if estimator_of(one).tally_is_table:
        rules = rules._replace(least_count=-1.0)  # With no counts, smoothing alone decides.
    if unlabelled or form.stationary or form.inputs:
        model = _by_em(uniform, data, path, rules, form, seed)
    else:
        model = _by_counting(uniform, data.own, path, rules, seed)
    return Labelled(model.replace(range=data.range), rules.smoothing, data.wild or {}, unlabelled)


def _by_counting(uniform: HMM, corpus: Corpus, path: Integers, rules: Rules, seed: Seed) -> HMM:
    estimator, encoded = estimator_of(uniform.emission), corpus.encoded
    emission = estimator.seeded(uniform.emission, encoded, path, rules, generator(seed))
    uniform = uniform.replace(emission=estimator.settled(emission, encoded, path, rules))
    return update(uniform, _counts(uniform, corpus, path), rules)


def _by_em(
    uniform: HMM, data: TrainingSet, path: Integers, rules: Rules, form: ChainForm, seed: Seed
) -> HMM:
    cautious = rules._replace(smoothing=Smoothing(*map(max, rules.smoothing, _LEAST_SMOOTHING)))
    model, allowance = _by_counting(uniform, data.own, path, cautious, seed), None
    # Where few neighbours both have labels, as with every second one, the counts say nothing of
    # the transitions. Staying is the likelier guess, and equal odds may be a saddle for EM.
    staying = np.diag(model.transitions.sum(axis=1))
    model = model.replace(transitions=(model.transitions + staying) / 2)
    if estimator_of(model.emission).tally_is_table:
        seen = counted(uniform, data.own, path)
        allowance = replace(seen * 0.0, tally=_counts(uniform, data.own, path).tally - seen.tally)
    trainer = BaumWelch(data.corpus, rules, _ITERATIONS, _TOLERANCE, None, prior=allowance)
    return trainer.climb([EMRun(form.applied(model, data))])[0].model


def _held_out_smoothing(uniform: HMM, corpus: Corpus, path: Integers) -> Smoothing:
    """For each part, the amount under which four fifths of the data best predict the rest."""
    if (path != UNLABELLED).sum() < _FOLDS * _LEAST_HELD_OUT:
        return Smoothing.of(_AMOUNTS[0])
    # Whole sequences are held out if there are plenty, and otherwise stretches of the data.
    lengths, folds = np.diff(corpus.bounds), np.arange(len(path)) * _FOLDS // len(path)
    if lengths.max() * 2 * _FOLDS <= len(path):
        folds = np.repeat(np.arange(len(lengths)) % _FOLDS, lengths)
    scores = sum(_held_out_scores(uniform, corpus, path, folds == fold) for fold in range(_FOLDS))
    return Smoothing(*(_AMOUNTS[best] for best in np.round(scores, 6).argmax(axis=1)))


def _held_out_scores(uniform: HMM, corpus: Corpus, path: Integers, held: Any) -> Floats:
    """(parts, amounts) log-likelihoods."""
    emission = uniform.emission
    kept = _counts(uniform, corpus, np.where(held, UNLABELLED, path))
    tested = counted(uniform, corpus, np.where(held, path, UNLABELLED))
    rows, ways, moves = leaving(uniform, kept)
    parts = [
        (uniform.start, kept.start, tested.start, None),
        (ways, moves, leaving(uniform, tested)[2], rows),
    ]
    if (estimator := estimator_of(emission)).tally_is_table:
        estimator.hide_unseen(emission, tested.tally, kept.tally)
        parts.append((estimator.smoothed(emission), kept.tally, tested.tally, None))
    scores, rules = np.zeros((3, len(_AMOUNTS))), Rules(Smoothing.of(0), least_count=-1.0)
    for part, (current, counts, later, groups) in enumerate(parts):
        for index, amount in enumerate(_AMOUNTS):
            estimates = updated_rows(current, counts, amount, rules, groups)
            scores[part, index] = weighted_logs(later, estimates)
    return scores


def _spelt_out(sequences: Any, labels: Any) -> Any:
    """Texts that have a label for each character are sequences of characters."""
    texts = spell_out(labels, sequences) and all(isinstance(text, str) for text in sequences)
    return list(map(list, sequences)) if texts and any(x[1:] for x in sequences) else sequences


def _counts(uniform: HMM, corpus: Corpus, path: Integers) -> Statistics:
    statistics, emission = counted(uniform, corpus, path), uniform.emission
    estimator_of(emission).count_for_unseen(emission, statistics.tally, corpus.encoded, path)
    return statistics
