"""The ways in which `train` gets from logs to a model."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.base.numbers import number_in
from streamhmm.emissions.registry import DEFAULT_FAMILY, family_named
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Logs
from streamhmm.jobs.overrides import Overrides
from streamhmm.jobs.sequences import SequenceBatch, SequenceReader
from streamhmm.jobs.training_options import TrainingOptions
from streamhmm.learning import OnlineEM, Smoothing, fit
from streamhmm.learning.collector import Collector, by_sequence
from streamhmm.learning.initial import MAX_DENSE_STATES, EmissionSpec, uniform_model
from streamhmm.learning.labelled import LabelledData
from streamhmm.model import HMM, ChainCounter, MarkovChain, Scores

Facts = dict[str, Any]

UNKNOWN = "<unk>"
#: Online training from nothing finds its first model on this many observations.
_HEAD = 200_000
_VALUES_LOOKED_AT = 10_000
_MOST_NUMBERS_AS_SYMBOLS = 25


class Training(NamedTuple):
    model: HMM | MarkovChain
    #: How it went, as `train --output jsonl` gives it.
    facts: Facts
    rejected: int


def train(
    logs: Logs,
    options: TrainingOptions,
    overrides: Overrides | None = None,
    listener: Listener | None = None,
    save: Callable[[HMM], None] = lambda model: None,
) -> Training:
    """Learns a model, from labels if the logs' options name their column.

    Online training hands its model to `save` every `options.save_every` observations.
    """
    overrides, labelled = overrides or Overrides(), logs.options.label_column is not None
    options.check(overrides, labelled)
    trainer = _Trainer(logs, options, overrides, listener or Listener())
    model: HMM | MarkovChain
    if options.chain:
        model, facts = trainer.chain()
    elif options.online:
        model, facts = trainer.online(save)
    else:
        model, facts = trainer.in_memory(labelled)
    read = trainer.read.observations
    return Training(model, {"observations": read.accepted, **facts}, read.rejections.report())


class _Trainer:
    def __init__(
        self, logs: Logs, options: TrainingOptions, overrides: Overrides, listener: Listener
    ) -> None:
        self._options, self._overrides, self._listener = options, overrides, listener
        self._initial = options.initial and overrides.applied_to(options.initial)
        self._kind = options.emission or DEFAULT_FAMILY
        self._names = options.states if isinstance(options.states, list) else None
        if states := options.states:
            # A misspelt name must not come to light only after training.
            n = len(states) if isinstance(states, list) else min(states[0] or 1, MAX_DENSE_STATES)
            self._finished(uniform_model(Scores(n), n, end=False))
        self._unknown = UNKNOWN if options.unknown else None
        self._symbols = None if options.symbols is None else _typed(options.symbols)
        family = type(self._initial.emission) if self._initial else family_named(self._kind)
        encoder: Any = self._spec(None).alphabet if family.symbolic else None
        encoder = self._initial.emission if self._initial else encoder
        self.read = SequenceReader(logs, listener, family, encoder)

    def in_memory(self, labelled: bool) -> tuple[HMM, Facts]:
        with self._listener.reading(self.read.reader):
            batches = list(self.read)
        model, facts = (self._count if labelled else self._fit)(batches)
        return self._finished(model), facts

    def online(self, save: Callable[[HMM], None]) -> tuple[HMM, Facts]:
        """Ctrl-C is how training on a live feed ends, so it keeps what has been learnt."""
        batches, listener = iter(self.read), self._listener
        model, head, facts = self._initial, list[SequenceBatch](), Facts()
        if model is None:
            for batch in batches:
                head.append(batch)
                if self.read.observations.accepted >= _HEAD:
                    break
            model, facts = self._fit(head)
            model, self.read.encoder = self._finished(model), model.emission
        learner = OnlineEM(model, **self._em_options("half_life"))
        every, saved, ended = self._options.save_every or math.inf, 0, 0
        facts = {"method": "online", "candidates": facts.get("candidates", [])}
        with listener.interruptible(batches) as rest, listener.reading(self.read.reader):
            try:
                for batch in chain(head, rest):
                    ended += _feed(batch, learner.update, learner.end)
                    if learner.count - saved >= every:
                        saved = learner.count
                        save(learner.model)
            except KeyboardInterrupt:
                facts["interrupted"] = True
        if not learner.count:
            raise ModelError("there are no observations: the input is empty")
        if learner.skipped:
            listener.warning("impossible observations were left out", count=learner.skipped)
            self.read.rejections.count += learner.skipped
        facts["log_likelihood"] = learner.log_likelihood
        return learner.model, {"sequences": ended, **facts}

    def chain(self) -> tuple[MarkovChain, Facts]:
        alphabet = self._spec(None).alphabet
        counter = ChainCounter(alphabet, self._unknown if alphabet is None else None)
        with self._listener.reading(self.read.reader):
            ended = sum(_feed(batch, counter.add, counter.end) for batch in self.read)
        smoothing = self._options.given("smoothing").get("smoothing", 1.0)
        return counter.chain(smoothing), {"sequences": ended, "method": "counting"}

    def _spec(self, features: tuple[str, ...] | None) -> EmissionSpec:
        components = self._options.components
        return EmissionSpec(self._kind, self._symbols, self._unknown, features, components)

    def _finished(self, model: HMM) -> HMM:
        return self._overrides.applied_to(model.replace(states=self._names or model.states))

    def _sequences(self, batches: list[SequenceBatch]) -> list[list[Any]]:
        """The values and the labels."""
        collector = Collector()
        for batch in batches:
            collector.add(batch.sequences, batch.values, batch.labels)
        columns = collector.split()
        if not self._options.given("emission", "initial", "symbols"):
            _check_for_readings(np.concatenate([b.values for b in batches[:8]]), self._listener)
        return columns

    def _count(self, batches: list[SequenceBatch]) -> tuple[HMM, Facts]:
        values, labels = self._sequences(batches)
        options = self._options.given("end", "covariance", "variance_floor")
        data = LabelledData(values, labels, self._spec(self.read.features), self._names, **options)
        amount = self._options.given("smoothing").get("smoothing", "auto")
        smoothing = data.held_out_smoothing() if amount == "auto" else Smoothing.of(amount)
        model = data.model(smoothing, self._options.seed or 0)
        if not self._names:
            _warn_of_lookalikes(model.states, self._listener)
        facts = {"sequences": len(values), "method": "counting", "smoothing": smoothing._asdict()}
        return model, facts

    def _em_options(self, *more: str) -> dict[str, Any]:
        names = "smoothing", "covariance", "variance_floor", "prior_weight"
        options = self._options.given(*names, *more)
        prior = self._initial if "prior_weight" in options else None
        return {**options, "prior": prior, "frozen": self._options.freeze or ()}

    def _fit(self, batches: list[SequenceBatch]) -> tuple[HMM, Facts]:
        values, _ = self._sequences(batches)
        search = "restarts", "seed", "criterion", "end", "components"
        options = self._em_options("iterations", "tolerance", "threads", *search)
        if self._initial is None:
            options |= {
                "n_states": len(self._names) if self._names else self._options.states,
                "emission": self._kind,
                "symbols": self._symbols,
                "unknown": self._unknown,
                "features": self.read.features,
            }
        with self._listener.fitting() as progress:
            result = fit(values, self._initial, progress=progress, **options)
        if not result.converged:
            self._listener.warning("EM had not converged when it stopped; --iterations allows more")
        return result.model, {
            "sequences": len(values),
            "method": "baum-welch",
            "iterations": len(result.history),
            "converged": result.converged,
            "log_likelihood": result.log_likelihood,
            "aic": result.aic,
            "bic": result.bic,
            "candidates": [candidate._asdict() for candidate in result.candidates],
        }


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


def _typed(symbols: Sequence[str]) -> list[Any]:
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
    texts = {str(value).strip() for value in values[:_VALUES_LOOKED_AT].tolist()}
    numbers = {number for number in map(number_in, texts) if number is not None}
    if 2 * len(numbers) <= len(texts):
        return
    if not all(float(number).is_integer() for number in numbers):
        raise ModelError(
            "the observations look like readings: give --emission gaussian, "
            "or --emission categorical if each distinct number is a symbol"
        )
    if len(numbers) > _MOST_NUMBERS_AS_SYMBOLS:
        listener.warning(
            "each distinct number is taken as a symbol; "
            "for counts or readings, give --emission poisson or --emission gaussian"
        )
