"""The ways in which `train` gets from sequences to a model."""

import math
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.base.numbers import number_in
from streamhmm.emissions.registry import DEFAULT_FAMILY
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.overrides import Overrides
from streamhmm.jobs.sequences import SequenceBatch, SequenceReader
from streamhmm.jobs.training_options import TrainingOptions
from streamhmm.learning import OnlineEM, fit
from streamhmm.learning.calibration import calibrate
from streamhmm.learning.collector import Collector, by_sequence
from streamhmm.learning.initial import (
    MAX_DENSE_STATES,
    EmissionSpec,
    look_like_readings,
    uniform_model,
)
from streamhmm.learning.labelled import train_labelled
from streamhmm.learning.labels import index_labels
from streamhmm.model import HMM, Alphabet, ChainCounter, Emission, MarkovChain, Scores

Facts = dict[str, Any]

UNKNOWN = "<unk>"
#: Online training from nothing finds its first model on this many observations.
HEAD = 200_000
_VALUES_LOOKED_AT = 10_000
_MOST_NUMBERS_AS_SYMBOLS = 25
#: The options that say what kind of model is learnt from nothing, as `fit` names them.
_FORM = "end", "components", "order", "inputs", "transition_inputs", "start", "keep_wild"


class Trainer:
    def __init__(self, options: TrainingOptions, overrides: Overrides, listener: Listener) -> None:
        self._options, self._overrides, self._listener = options, overrides, listener
        self.initial = options.initial and overrides.applied_to(_uncalibrated(options.initial))
        own = options.initial and options.initial.alert
        self._calibrates = bool(overrides.baseline or (own and own.calibration))
        self._names = options.states if isinstance(options.states, list) else None
        if states := options.states:
            # A misspelt name must not come to light only after training.
            n = len(states) if isinstance(states, list) else min(states[0] or 1, MAX_DENSE_STATES)
            self._finished(uniform_model(Scores(n), n, end=False))
        self._unknown = UNKNOWN if options.unknown else None
        self._symbols = _typed(options.symbols)

    @property
    def encoder(self) -> Emission | Alphabet | None:
        """What is known beforehand of the values to be read."""
        if self.initial:
            return self.initial.observed
        if self._options.reads_numbers:
            return None
        kind, components = self._options.family_of(None), self._options.components
        return EmissionSpec(kind, self._symbols, self._unknown, None, components).alphabet

    def in_memory(self, read: SequenceReader, labelled: bool) -> tuple[HMM, Facts]:
        with self._listener.reading(read.reader):
            values, labels = self._sequences(list(read))
        features, states = read.check.features, self._options.states
        if not labelled:
            model, facts = self._fit(values, features)
        elif isinstance(states, range) or self.initial:
            self._check_number_of_states(labels)
            model, facts = self._fit(values, features, labels=labels)
        else:
            model, facts = self._count(values, labels, features)
        return self._calibrated(self._finished(model), values), facts

    def online(self, read: SequenceReader, save: Callable[[HMM], None]) -> tuple[HMM, Facts]:
        """Ctrl-C is how training on a live feed ends, so it keeps what has been learnt."""
        batches, listener = iter(read), self._listener
        if self._calibrates:
            listener.notice(
                "online training leaves the alert uncalibrated: run `streamhmm calibrate`"
            )
        model, head, facts = self.initial, list[SequenceBatch](), Facts()
        if model is None:
            for batch in batches:
                head.append(batch)
                if read.accepted >= HEAD:
                    break
            model, facts = self._fit(self._sequences(head)[0], read.check.features)
            model, read.check.encoder = self._finished(model), model.observed
        learner = OnlineEM(model, **self._em_options("half_life"))
        every, saved, ended = self._options.save_every or math.inf, 0, 0
        facts = {"method": "online", "candidates": facts.get("candidates", [])}
        with listener.interruptible(batches) as rest, listener.reading(read.reader):
            try:
                for batch in chain(head, rest):
                    ended += _feed(batch, learner.update, learner.end)
                    if learner.count - saved >= every:
                        saved = learner.count
                        save(self._finished(learner.model))
            except KeyboardInterrupt:
                facts["interrupted"] = True
        if not learner.count:
            raise ModelError("there are no observations: the input is empty")
        if learner.skipped:
            listener.warning("impossible observations were left out", count=learner.skipped)
            read.rejections.count += learner.skipped
        facts["log_likelihood"] = learner.log_likelihood
        return self._finished(learner.model), {"sequences": ended, **facts}

    def chain(self, read: SequenceReader) -> tuple[MarkovChain, Facts]:
        alphabet = self.encoder if isinstance(self.encoder, Alphabet) else None
        counter = ChainCounter(alphabet, self._unknown if alphabet is None else None)
        with self._listener.reading(read.reader):
            ended = sum(_feed(batch, counter.add, counter.end) for batch in read)
        smoothing = self._options.given("smoothing").get("smoothing", 1.0)
        return counter.chain(smoothing), {"sequences": ended, "method": "counting"}

    def _finished(self, model: HMM) -> HMM:
        return self._overrides.applied_to(model.replace(states=self._names or model.states))

    def _calibrated(self, model: HMM, values: list[Any]) -> HMM:
        if not (self._calibrates and model.alert):
            return model
        if (
            model.observed.symbolic
            and len(model.alert.normal_states(model.states)) < model.n_states
        ):
            # Calibrating on it would teach the alert to put up with the other states.
            self._listener.notice(
                "the log holds more than the baseline, so the alert goes by the model alone: "
                "`streamhmm calibrate` takes a log of normal running"
            )
            return model
        try:
            return calibrate(model, values)
        except ModelError as error:
            self._listener.warning(f"the alert is not calibrated, and may fire often: {error}")
            return model

    def _sequences(self, batches: list[SequenceBatch]) -> list[list[Any]]:
        """The values and the labels."""
        collector = Collector()
        for batch in batches:
            collector.add(batch.sequences, batch.values, batch.labels)
        columns = collector.split()
        if not (self._options.given("emission", "initial", "symbols") or self._options.by_column):
            _check_for_readings(np.concatenate([b.values for b in batches[:8]]), self._listener)
        return columns

    def _form(self, features: tuple[str, ...] | None) -> dict[str, Any]:
        return self._options.given(*_FORM) | {
            "emission": self._options.emission or DEFAULT_FAMILY,
            "symbols": self._symbols,
            "unknown": self._unknown,
            "features": features,
        }

    def _count(
        self, values: list[Any], labels: list[Any], features: tuple[str, ...] | None
    ) -> tuple[HMM, Facts]:
        options = {"smoothing": "auto", "states": self._names, **self._form(features)}
        options |= self._options.given("smoothing", "covariance", "variance_floor", "seed")
        result = train_labelled(values, labels, **options)
        if not self._names:
            _warn_of_lookalikes(result.model.states, self._listener)
        facts = {"sequences": len(values), "method": "counting"}
        facts |= {"smoothing": result.smoothing._asdict(), "unlabelled": result.unlabelled}
        return result.model, facts | self._wild(result.wild)

    def _check_number_of_states(self, labels: list[Any]) -> None:
        states, n_labels = self._options.states, len(index_labels(np.concatenate(labels))[0])
        if isinstance(states, range) and states and states[0] < n_labels:
            raise ModelError(f"the labels name {n_labels} states, and --states asks for fewer")

    def _em_options(self, *more: str) -> dict[str, Any]:
        names = "smoothing", "covariance", "variance_floor", "prior_weight"
        options = self._options.given(*names, *more)
        prior = self.initial if "prior_weight" in options else None
        return {**options, "prior": prior, "frozen": self._options.freeze or ()}

    def _fit(
        self, values: list[Any], features: tuple[str, ...] | None, **more: Any
    ) -> tuple[HMM, Facts]:
        search = "restarts", "seed", "criterion", "keep_wild", "start"
        options = self._em_options("iterations", "tolerance", "threads", *search) | more
        if self.initial is None:
            options |= self._form(features)
            options["n_states"] = len(self._names) if self._names else self._options.states
        with self._listener.fitting() as progress:
            result = fit(values, self.initial, progress=progress, **options)
        if not result.converged:
            self._listener.warning("EM had not converged when it stopped; --iterations allows more")
        if result.collapsed:
            self._listener.warning(
                "a state has collapsed onto a few equal readings in every start: "
                "try fewer --states, or a larger --variance-floor",
                states=list(result.collapsed),
            )
        facts = {
            "sequences": len(values),
            "method": "baum-welch",
            "iterations": len(result.history),
            "converged": result.converged,
            "starts": result.starts,
            "reached_best": result.reached_best,
            "log_likelihood": result.log_likelihood,
            "aic": result.aic,
            "bic": result.bic,
            "candidates": [candidate._asdict() for candidate in result.candidates],
        }
        if self._options.intervals:
            facts["intervals"] = {name: each._asdict() for name, each in result.intervals().items()}
        return result.model, facts | self._wild(result.wild)

    def _wild(self, wild: dict[Any, int]) -> Facts:
        if not (counts := {str(name): count for name, count in wild.items() if count}):
            return {}
        self._listener.warning(
            "wild readings were left out; --keep-wild keeps them", readings=counts
        )
        return {"wild": counts}


def _uncalibrated(model: HMM) -> HMM:
    """Its calibration would not hold for the model that it becomes."""
    return model.replace(alert=model.alert and replace(model.alert, calibration=None))


def _feed(batch: SequenceBatch, add: Callable[[Any, int], None], end: Callable[[int], None]) -> int:
    """Returns how many sequences ended."""
    ending = dict.fromkeys(batch.ended)
    parts = dict(by_sequence(batch.sequences, batch.values))
    for sequence in sorted(parts | ending):
        if sequence in parts:
            add(parts[sequence], sequence)
        if sequence in ending:
            end(sequence)
    return len(ending)


def _typed(symbols: Sequence[str] | Mapping[str, Sequence[str]] | None) -> Any:
    if symbols is None or isinstance(symbols, Mapping):
        return symbols and {name: _typed(own) for name, own in symbols.items()}
    numbers = list(map(number_in, symbols))
    distinct = None not in numbers and len(set(numbers)) == len(set(symbols))  # 0 is not 00.
    return numbers if distinct else list(symbols)


def _warn_of_lookalikes(states: tuple[str, ...], listener: Listener) -> None:
    seen: dict[str, str] = {}
    for state in states:
        key = unicodedata.normalize("NFKC", state).casefold().rstrip(".\0") or state
        if seen.setdefault(key, state) != state:
            listener.warning(
                "two labels look alike but became two states; --states lists the ones meant",
                labels=[seen[key], state],
            )


def _check_for_readings(values: Any, listener: Listener) -> None:
    """Numbers would pass for symbols, and give a useless model without a word."""
    if look_like_readings(values):
        raise ModelError(
            "the observations look like readings: give --emission gaussian, "
            "or --emission categorical if each distinct number is a symbol"
        )
    texts = {str(value).strip() for value in values[:_VALUES_LOOKED_AT].tolist()}
    numbers = set(map(number_in, texts)) - {None}
    if len(numbers) > max(_MOST_NUMBERS_AS_SYMBOLS, len(texts) / 2):
        listener.warning(
            "each distinct number is taken as a symbol; "
            "for counts or readings, give --emission poisson or --emission gaussian"
        )
