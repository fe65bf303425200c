"""Training by counting, where the true states are known."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.alphabet import Symbol
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.estimator import updated_rows, weighted_logs
from streamhmm.learning.guesses import spread_components
from streamhmm.learning.initial import EmissionSpec, overall, rare_symbols, uniform_model
from streamhmm.learning.labels import UNLABELLED, joined_labels, path_of
from streamhmm.learning.rules import Rules, Smoothing
from streamhmm.learning.statistics import ESTIMATORS, Statistics, counted
from streamhmm.learning.update import is_gaussian, leaving, rules_for, scaled_to, update
from streamhmm.model import HMM, Categorical, GaussianMixture, Multinomial
from streamhmm.model.sampling import Seed, generator

#: Add-one comes first, and so wins where the held-out data cannot tell them apart.
_AMOUNTS = (1.0, 0.3, 3.0, 0.1, 10.0, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)
_FOLDS = 5
_LEAST_HELD_OUT = 20
_MOST_PASSES = 200
_SETTLED = 1e-8


def fit_labelled(
    sequences: Any,
    labels: Any,
    emission: str = "categorical",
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
    form = EmissionSpec(emission, symbols, unknown, features, components)
    data = LabelledData(sequences, labels, form, states, end, covariance, variance_floor)
    return data.model(data.held_out_smoothing() if smoothing == "auto" else smoothing, seed)


class LabelledData:
    def __init__(
        self,
        sequences: Any,
        labels: Any,
        form: EmissionSpec,
        states: Iterable[Any] | None = None,
        end: bool = False,
        covariance: str | None = None,
        variance_floor: float | Sequence[float] | None = None,
    ) -> None:
        listed, single = form.sequences(_spelt_out(sequences, labels))
        reader, self.corpus = form.read(listed)
        if states is None and form.kind == "scores":
            states = _states_of_scores(reader.features, joined_labels(labels, listed, single))
        names, self.path = path_of(joined_labels(labels, listed, single), states)
        rules = rules_for(reader, 0.0, (), covariance, variance_floor)
        self._rules = scaled_to(rules, reader, self.corpus.encoded)
        self._blank = uniform_model(overall(reader, self.corpus.encoded, self._rules), names, end)

    def model(self, smoothing: Any, seed: Seed = 0) -> HMM:
        rules = replace(self._rules, smoothing=Smoothing.of(smoothing))
        blank, encoded = self._blank, self.corpus.encoded
        emission = blank.emission
        if isinstance(emission, Categorical | Multinomial):
            rules = replace(rules, least_count=-1.0)  # With no counts, smoothing alone decides.
        if isinstance(emission, GaussianMixture):
            emission = spread_components(emission, encoded, self.path, rules, generator(seed))
        # What the labels leave hidden takes EM: components, and features that are missing.
        gaps = emission.kind != "scores" and emission.width > 1 and np.isnan(encoded).any()
        hidden = gaps or isinstance(emission, GaussianMixture)
        estimator, before = ESTIMATORS[emission.kind], np.inf
        for _ in range(_MOST_PASSES if hidden else is_gaussian(emission)):
            tally = estimator.count(emission, encoded, self.path)
            emission = estimator.estimate(emission, tally, rules)
            after = estimator.log_likelihood(emission, tally)
            if abs(after - before) < _SETTLED * len(encoded):
                break
            before = after
        blank = blank.replace(emission=emission)
        return update(blank, _counts(blank, self.corpus, self.path), rules)

    def held_out_smoothing(self) -> Smoothing:
        """For each part, the amount under which four fifths of the data best predict the rest."""
        folds = self._folds()
        if (self.path != UNLABELLED).sum() < _FOLDS * _LEAST_HELD_OUT:
            return Smoothing.of(_AMOUNTS[0])
        scores = sum(self._held_out_scores(folds == fold) for fold in range(_FOLDS))
        return Smoothing(*(_AMOUNTS[best] for best in np.round(scores, 6).argmax(axis=1)))

    def _folds(self) -> Integers:
        """Whole sequences if there are plenty, and otherwise stretches of the data."""
        lengths, size = np.diff(self.corpus.bounds), len(self.path)
        if lengths.max() * 2 * _FOLDS <= size:
            return np.repeat(np.arange(len(lengths)) % _FOLDS, lengths)
        return np.arange(size) * _FOLDS // size

    def _held_out_scores(self, held: Any) -> Floats:
        """(parts, amounts) log-likelihoods."""
        blank, emission = self._blank, self._blank.emission
        kept = _counts(blank, self.corpus, np.where(held, UNLABELLED, self.path))
        tested = counted(blank, self.corpus, np.where(held, self.path, UNLABELLED))
        rows, ways, moves = leaving(blank, kept)
        parts = [
            (blank.start, kept.start, tested.start, None),
            (ways, moves, leaving(blank, tested)[2], rows),
        ]
        if isinstance(emission, Categorical) and emission.unknown is not None:
            unseen = ~kept.tally.any(axis=0)
            strangers = tested.tally[:, unseen].sum(axis=1)
            tested.tally[:, unseen] = 0.0
            tested.tally[:, emission.alphabet.unknown_code] += strangers
        if isinstance(emission, Categorical | Multinomial):
            parts.append((emission.table, kept.tally, tested.tally, None))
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
    pairs = zip(sequences, labels, strict=False)
    if all(isinstance(a, str) and isinstance(b, Sized) and len(a) == len(b) for a, b in pairs):
        return (
            list(map(list, sequences))
            if any(len(a) > 1 for a in sequences[: len(labels)])
            else sequences
        )
    return sequences


def _counts(blank: HMM, corpus: Corpus, path: Integers) -> Statistics:
    statistics, emission = counted(blank, corpus, path), blank.emission
    if isinstance(emission, Categorical) and emission.unknown is not None:
        rare = rare_symbols(emission, corpus.encoded[path != UNLABELLED])
        statistics.tally[:, emission.alphabet.unknown_code] += statistics.tally[:, rare].sum(axis=1)
    return statistics


def _states_of_scores(columns: Sequence[str] | None, labels: Any) -> Sequence[str] | None:
    """Columns that are named after the labels give the order of the states."""
    return columns if columns and set(path_of(labels, None)[0]) <= set(columns) else None
