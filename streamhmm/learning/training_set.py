"""Training data as EM takes it: encoded, with its labels and past, and without wild readings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.observed import observe
from streamhmm.emissions.rules import Rules
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.wild import FARTHEST, learnt_range
from streamhmm.model import Emission
from streamhmm.model.packed import with_past

Ranges = dict[str, tuple[float, float]]


class TrainingSet(NamedTuple):
    """`observed` is `emission` with any transition inputs, and has encoded the `corpus`."""

    emission: Emission
    observed: Emission
    corpus: Corpus
    range: Ranges | None = None
    #: How many readings of each feature were left out.
    wild: dict[str, int] | None = None

    @property
    def own(self) -> Corpus:
        """The corpus as the emission alone would have encoded it."""
        return self.corpus._replace(encoded=self.observed.inner(self.corpus.encoded))

    def columns(self, names: Sequence[str]) -> Any:
        return self.corpus.encoded[:, self.observed.positions(names)]

    def learnt_ranges(self) -> Ranges:
        """An input gets one only if it has strays, since a trend or a clock may run on and on."""
        readings, ranges = estimator_of(self.emission).readings(self.emission), Ranges()
        for place, name in enumerate(self.observed.column_names if self.observed.width else ()):
            column, is_input = self.corpus.encoded[:, place], place >= len(readings)
            if (is_input or readings[place]) and not np.isnan(column).all():
                low, high = learnt_range(column, self.corpus.known)
                wanted = not is_input or ((column < low) | (column > high)).any()
                if wanted and max(-low, high) <= FARTHEST:
                    ranges[name] = low, high
        return ranges

    def prepared(self, ranges: Ranges | None, rules: Rules) -> tuple["TrainingSet", Rules]:
        """Without the readings outside the ranges, and with the past that the emission looks at.

        Also the rules, with the defaults that depend on the data.
        """
        encoded, names, wild = self.corpus.encoded, self.observed.column_names, {}
        guard = observe(self.emission, self.observed.inputs, ranges) if ranges else self.observed
        if (tame := guard.tamed(encoded)) is not encoded:
            counts = (np.isnan(tame) > np.isnan(encoded)).sum(axis=0).tolist()
            wild = {name: count for name, count in zip(names, counts, strict=True) if count}
        rows = with_past(self.observed, tame, self.corpus.bounds)
        ready = TrainingSet(*self[:2], self.corpus._replace(encoded=rows), ranges or None, wild)
        own, missing = ready.own.encoded, self.emission.missing
        # The first step nearly always settles it.
        if missing(own[:1])[0] and missing(own).all():
            raise ModelError("there is nothing to train on: every observation is missing")
        return ready, estimator_of(self.emission).scaled(rules, own, self.emission)

    def tame(self, rules: Rules, keep_wild: bool) -> tuple["TrainingSet", Rules]:
        """`prepared` for training from nothing. Without smoothing, every reading counts."""
        plain = keep_wild or not any(rules.smoothing)
        ready, rules = self.prepared(None if plain else self.learnt_ranges(), rules)
        ready.corpus.refuse(self.emission.untrainable(ready.own.encoded))
        return ready, rules

    def labelled(self, known: Integers | None) -> "TrainingSet":
        return self._replace(corpus=self.corpus._replace(known=known))
