"""Training by counting, where the true states are known."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.alphabet import Symbol
from streamhmm.emissions.estimator import estimator_of, updated_rows, weighted_logs
from streamhmm.emissions.registry import DEFAULT_FAMILY
from streamhmm.emissions.rules import Rules, Smoothing
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.initial import EmissionSpec, pooled, uniform_model
from streamhmm.learning.labels import UNLABELLED, joined_labels, path_of
from streamhmm.learning.statistics import Statistics, counted
from streamhmm.learning.update import leaving, rules_for, update
from streamhmm.model import HMM
from streamhmm.model.sampling import Seed, generator

#: Add-one comes first, and so wins where the held-out data cannot tell them apart.
_AMOUNTS = (1.0, 0.3, 3.0, 0.1, 10.0, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)
_FOLDS = 5
_LEAST_HELD_OUT = 20


def fit_labelled(
    sequences: Any,
    labels: Any,
    emission: str = DEFAULT_FAMILY,
    smoothing: float | Mapping[str, float] | Smoothing | Literal["auto"] = 1.0,
    *,
    states: Iterable[Any] | None = None,
    end: bool = False,
    symbols: Iterable[Any] | None = None,
    unknown: Symbol | None = None,
    features: Sequence[str] | None = None,
    components: int | None = None,
    covariance: str | None = None,
    variance_floor: float | Sequence[float] | None = None,
    seed: Seed = 0,
) -> HMM:
    """A model counted from sequences and their true states. None is a state that is not known.

    `smoothing` is added to every count, and "auto" chooses it on held-out data. `unknown` names a
    symbol for all that were never seen, which is counted as often as those seen once. `states`
    default to the labels in sorted order. docs/training.md describes every option.
    """
    spec = EmissionSpec(emission, symbols, unknown, features, components)
    data = LabelledData(sequences, labels, spec, states, end, covariance, variance_floor)
    return data.model(data.held_out_smoothing() if smoothing == "auto" else smoothing, seed)


class LabelledData:
    """Encoded sequences and their true states, from which models are counted."""

    def __init__(
        self,
        sequences: Any,
        labels: Any,
        spec: EmissionSpec,
        states: Iterable[Any] | None = None,
        end: bool = False,
        covariance: str | None = None,
        variance_floor: float | Sequence[float] | None = None,
    ) -> None:
        listed, single = spec.sequences(_spelt_out(sequences, labels))
        template, self.corpus = spec.read(listed)
        given, columns = joined_labels(labels, listed, single), template.features
        if states is None and columns and estimator_of(template).features_name_states:
            states = columns if set(path_of(given, None)[0]) <= set(columns) else None
        names, self.path = path_of(given, states)
        rules = rules_for(template, 0.0, (), covariance, variance_floor)
        self._rules = estimator_of(template).scaled(rules, self.corpus.encoded)
        emission = pooled(template, self.corpus.encoded, self._rules)
        self._uniform = uniform_model(emission, names, end)

    def model(self, smoothing: Any, seed: Seed = 0) -> HMM:
        rules = replace(self._rules, smoothing=Smoothing.of(smoothing))
        uniform, encoded = self._uniform, self.corpus.encoded
        estimator = estimator_of(uniform.emission)
        if estimator.tally_is_table:
            rules = replace(rules, least_count=-1.0)  # With no counts, smoothing alone decides.
        emission = estimator.seeded(uniform.emission, encoded, self.path, rules, generator(seed))
        uniform = uniform.replace(emission=estimator.settled(emission, encoded, self.path, rules))
        return update(uniform, _counts(uniform, self.corpus, self.path), rules)

    def held_out_smoothing(self) -> Smoothing:
        """For each part, the amount under which four fifths of the data best predict the rest."""
        if (self.path != UNLABELLED).sum() < _FOLDS * _LEAST_HELD_OUT:
            return Smoothing.of(_AMOUNTS[0])
        # Whole sequences are held out if there are plenty, and otherwise stretches of the data.
        lengths, size = np.diff(self.corpus.bounds), len(self.path)
        folds = np.arange(size) * _FOLDS // size
        if lengths.max() * 2 * _FOLDS <= size:
            folds = np.repeat(np.arange(len(lengths)) % _FOLDS, lengths)
        scores = sum(self._held_out_scores(folds == fold) for fold in range(_FOLDS))
        return Smoothing(*(_AMOUNTS[best] for best in np.round(scores, 6).argmax(axis=1)))

    def _held_out_scores(self, held: Any) -> Floats:
        """(parts, amounts) log-likelihoods."""
        uniform, emission = self._uniform, self._uniform.emission
        kept = _counts(uniform, self.corpus, np.where(held, UNLABELLED, self.path))
        tested = counted(uniform, self.corpus, np.where(held, self.path, UNLABELLED))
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
    if not (isinstance(sequences, list | tuple) and isinstance(labels, list | tuple)):
        return sequences
    pairs = list(zip(sequences, labels, strict=False))
    spelt = all(isinstance(a, str) and isinstance(b, Sized) and len(a) == len(b) for a, b in pairs)
    return list(map(list, sequences)) if spelt and any(len(a) > 1 for a, _ in pairs) else sequences


def _counts(uniform: HMM, corpus: Corpus, path: Integers) -> Statistics:
    statistics, emission = counted(uniform, corpus, path), uniform.emission
    estimator_of(emission).count_for_unseen(emission, statistics.tally, corpus.encoded, path)
    return statistics
