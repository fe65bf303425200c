"""The ways in which `train` gets from logs to a model."""

import contextlib
import sys
import unicodedata
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.base.numbers import number_in
from streamhmm.cli.driving import Interruption
from streamhmm.cli.logs import logger
from streamhmm.cli.options import Group, load_model, with_alert
from streamhmm.cli.reading import show_progress
from streamhmm.jobs.sequences import Gathering, Stretch
from streamhmm.learning import OnlineEM, fit
from streamhmm.learning.baum_welch import Step
from streamhmm.learning.blank import MAX_DENSE_STATES, Form, blank_model
from streamhmm.learning.collector import Collector, by_sequence
from streamhmm.learning.labelled import LabelledData
from streamhmm.learning.rules import Smoothing
from streamhmm.model import HMM, ChainCounter, MarkovChain, Scores

Facts = dict[str, Any]

UNKNOWN = "<unk>"
#: Online training from nothing finds its first model on this many observations.
_HEAD = 200_000
_VALUES_LOOKED_AT = 10_000
_MOST_NUMBERS_AS_SYMBOLS = 25


class Trainer:
    """`given` holds the training options that the user set, which suit one another."""

    def __init__(
        self,
        files: tuple[str, ...],
        reading: Group,
        given: Group,
        alerting: Group,
        save: Callable[[HMM], None],
    ) -> None:
        self._given, self._alerting, self._save = given, alerting, save
        self._initial = load_model(given["initial"], alerting) if "initial" in given else None
        self._kind: str = given.get("emission", "categorical")
        self._names = given["states"] if isinstance(given.get("states"), list) else None
        if states := given.get("states"):
            # A misspelt name must not come to light only after training.
            n = len(self._names) if self._names else min(max(states[0], 1), MAX_DENSE_STATES)
            self._finished(blank_model(Scores(n), n, end=False))
        self._unknown = UNKNOWN if "unknown" in given else None
        self._symbols = _typed(given["symbols"]) if "symbols" in given else None
        encoder: Any = self._form(None).alphabet if self._kind == "categorical" else None
        if self._initial is not None:
            encoder, self._kind = self._initial.emission, self._initial.emission.kind
        self.gathering = Gathering(files, reading, self._kind, encoder)
        self._labelled = reading["label_column"] is not None

    def train(self) -> tuple[HMM | MarkovChain, Facts]:
        model: HMM | MarkovChain
        if "chain" in self._given:
            model, facts = self._chain()
        elif "online" in self._given:
            model, facts = self._online()
        else:
            with show_progress(self.gathering.reader):
                stretches = list(self.gathering)
            model, facts = (self._count if self._labelled else self._climb)(stretches)
            model = self._finished(model)
        return model, {"observations": self.gathering.count, **facts}

    def _options(self, *names: str) -> Group:
        return {name: self._given[name] for name in names if name in self._given}

    def _form(self, features: tuple[str, ...] | None) -> Form:
        components = self._given.get("components")
        return Form(self._kind, self._symbols, self._unknown, features, components)

    def _finished(self, model: HMM) -> HMM:
        return with_alert(model.replace(states=self._names or model.states), **self._alerting)

    def _sequences(self, stretches: list[Stretch]) -> list[list[Any]]:
        """The values and the labels."""
        collector = Collector()
        for stretch in stretches:
            collector.add(stretch.sequences, stretch.values, stretch.labels)
        columns = collector.split()
        if not self._options("emission", "initial", "symbols"):
            _check_for_readings(np.concatenate([s.values for s in stretches[:8]]))
        return columns

    def _count(self, stretches: list[Stretch]) -> tuple[HMM, Facts]:
        if isinstance(self._given.get("states"), range):
            raise ModelError("the labels settle the number of states; --states may name them")
        values, labels = self._sequences(stretches)
        options = self._options("end", "covariance", "variance_floor")
        data = LabelledData(
            values, labels, self._form(self.gathering.features), self._names, **options
        )
        smoothing = self._given.get("smoothing", "auto")
        smoothing = data.held_out_smoothing() if smoothing == "auto" else Smoothing.of(smoothing)
        facts = {"sequences": len(values), "method": "counting", "smoothing": smoothing._asdict()}
        model = data.model(smoothing, self._given.get("seed", 0))
        if not self._names:
            _warn_of_lookalikes(model.states)
        return model, facts

    def _shared_options(self) -> Group:
        options = self._options("smoothing", "covariance", "variance_floor", "prior_weight")
        prior = self._initial if "prior_weight" in options else None
        return {**options, "prior": prior, "frozen": self._given.get("freeze", ())}

    def _climb(self, stretches: list[Stretch]) -> tuple[HMM, Facts]:
        values, _ = self._sequences(stretches)
        options = self._shared_options() | self._options(
            "iterations",
            "tolerance",
            "restarts",
            "seed",
            "criterion",
            "end",
            "components",
            "threads",
        )
        if self._initial is None:
            options |= {
                "n_states": len(self._names) if self._names else self._given["states"],
                "emission": self._kind,
                "symbols": self._symbols,
                "unknown": self._unknown,
                "features": self.gathering.features,
            }
        with _climb_progress() as progress:
            result = fit(values, self._initial, progress=progress, **options)
        if not result.converged:
            logger().warning("EM had not converged when it stopped; --iterations allows more")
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

    def _online(self) -> tuple[HMM, Facts]:
        """Ctrl-C is how training on a live feed ends, so it keeps what has been learnt."""
        stretches: Iterator[Stretch] = iter(self.gathering)
        model, head, facts = self._initial, list[Stretch](), Facts()
        if model is None:
            for stretch in stretches:
                head.append(stretch)
                if self.gathering.count >= _HEAD:
                    break
            model, facts = self._climb(head)
            model, self.gathering.encoder = self._finished(model), model.emission
        learner = OnlineEM(model, **self._shared_options(), **self._options("half_life"))
        every, saved, ended = self._given.get("save_every", np.inf), 0, 0
        facts = {"method": "online", "candidates": facts.get("candidates", [])}
        with Interruption() as interruption, show_progress(self.gathering.reader):
            try:
                for stretch in chain(head, interruption.between(stretches)):
                    ended += _feed(stretch, learner.update, learner.end)
                    if learner.count - saved >= every:
                        saved = learner.count
                        self._save(learner.model)
            except KeyboardInterrupt:
                facts["interrupted"] = True
        if not learner.count:
            raise ModelError("there are no observations: the input is empty")
        if learner.skipped:
            logger().warning("impossible observations were left out", count=learner.skipped)
            self.gathering.rejections.count += learner.skipped
        return learner.model, {
            "sequences": ended,
            **facts,
            "log_likelihood": learner.log_likelihood,
        }

    def _chain(self) -> tuple[MarkovChain, Facts]:
        alphabet = self._form(None).alphabet
        counter = ChainCounter(alphabet, self._unknown if alphabet is None else None)
        with show_progress(self.gathering.reader):
            ended = sum(_feed(stretch, counter.add, counter.end) for stretch in self.gathering)
        facts = {"sequences": ended, "method": "counting"}
        return counter.chain(self._given.get("smoothing", 1.0)), facts


def _feed(stretch: Stretch, add: Callable[[Any, int], None], end: Callable[[int], None]) -> int:
    """Returns how many sequences ended."""
    ending = dict.fromkeys(stretch.ended)
    parts = dict(by_sequence(stretch.sequences, stretch.values))
    for sequence in sorted(parts | ending):
        if sequence in parts:
            add(parts[sequence], sequence)
        if sequence in ending:
            end(sequence)
    return len(ending)


def _typed(symbols: list[str]) -> list[Any]:
    numbers = list(map(number_in, symbols))
    return symbols if None in numbers else numbers


def _warn_of_lookalikes(states: tuple[str, ...]) -> None:
    seen: dict[str, str] = {}
    for state in states:
        key = unicodedata.normalize("NFKC", state).casefold().rstrip(".\0") or state
        if seen.setdefault(key, state) != state:
            logger().warning(
                "two labels look alike but became two states; --states lists the ones meant",
                labels=[seen[key], state],
            )


def _check_for_readings(values: Any) -> None:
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
        logger().warning(
            "each distinct number is taken as a symbol; "
            "for counts or readings, give --emission poisson or --emission gaussian"
        )


@contextlib.contextmanager
def _climb_progress() -> Iterator[Callable[[Step], None] | None]:
    """A bar on a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Training", total=None)

        def show(step: Step) -> None:
            text = f"{step.n_states} states, iteration {step.iteration}: {step.objective:,.2f}"
            bar.update(task, description=text, total=1, completed=step.done)

        yield show
