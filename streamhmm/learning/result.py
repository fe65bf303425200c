"""What `fit` returns."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from streamhmm.base.errors import ModelError
from streamhmm.emissions.estimator import estimator_of
from streamhmm.learning.baum_welch import BaumWelch, EMRun
from streamhmm.learning.intervals import Interval, intervals, named_values
from streamhmm.learning.training_set import TrainingSet
from streamhmm.model import HMM

#: Intervals take a pass over the data for each pair of parameters. In steps times states, with so
#: many for Python's share of a pass: the most that they may take, and the most within a summary.
_PASS_WORK, _MOST_WORK, _MOST_SUMMARY_WORK = 30_000, 10**10, 3 * 10**8
_MOST_SUMMARISED = 200


class Candidate(NamedTuple):
    """How well one number of states did. For AIC and BIC, less is better."""

    n_states: int
    log_likelihood: float
    n_parameters: int
    aic: float
    bic: float
    converged: bool
    collapsed: bool


class FitResult:
    """What `fit` returns: the trained `model`, and how training went. `summary()` tells it all.

    `history` has EM's objective before each update, and `converged` says whether that stopped
    rising. `log_likelihood`, `n_parameters`, `aic` and `bic` compare it with other models.
    """

    def __init__(
        self, trainer: BaumWelch, data: TrainingSet, run: EMRun, first: HMM, starts: int = 1
    ) -> None:
        self._trainer = replace(trainer, progress=None) if trainer.progress else trainer
        self._data, self._run = data, run
        self.model = run.model.replace(range=data.range) if data.range else run.model
        #: The objective before each update: the log-likelihood, plus the terms of smoothing and
        #: of the prior. It never falls.
        self.history = run.history
        #: True only if the objective stopped rising, and not if the iterations ran out.
        self.converged = run.converged
        self._first = first
        #: How many first guesses were tried, and how many of them led to this model's likelihood.
        self.starts, self.reached_best = starts, run.starts
        #: How many readings of each feature were left out as wild.
        self.wild = data.wild or {}
        self._others: list[Candidate] = []

    @classmethod
    def best(cls, results: Sequence["FitResult"], criterion: str) -> "FitResult":
        """By AIC or BIC, among those with no collapsed state if there are any."""
        best, *others = results
        if others:
            best = min(results, key=lambda each: (bool(each.collapsed), getattr(each, criterion)))
            best._others = [each.candidates[0] for each in results if each is not best]
        return best

    @cached_property
    def log_likelihood(self) -> float:
        """Of the training data but its wild readings, jointly with any labels.

        Unless EM converged, it takes one more pass.
        """
        known = self._run.log_likelihood
        return self._trainer.log_likelihood(self._run.model) if known is None else known

    @cached_property
    def n_parameters(self) -> int:
        """Counted before training, since a probability that fell to zero was still estimated."""
        return _free_parameters(self._first, self._trainer)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Less is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, over the steps that are not missing."""
        return math.log(self._observations) * self.n_parameters - 2 * self.log_likelihood

    @cached_property
    def collapsed(self) -> tuple[str, ...]:
        """The states that rest on a few readings or on one tied value."""
        return self._trainer.collapsed(self._run.model)

    @property
    def candidates(self) -> list[Candidate]:
        """Each number of states that was tried."""
        sizes = self.model.n_states, self.log_likelihood, self.n_parameters, self.aic, self.bic
        return sorted([*self._others, Candidate(*sizes, self.converged, bool(self.collapsed))])

    def intervals(self, level: float = 0.95) -> dict[str, Interval]:
        """Each parameter's `estimate`, `low`, `high` and standard `error`, by names like "0.mean".

        They come from the curvature of the likelihood, so they take the model for true.
        """
        if self._work > _MOST_WORK:
            raise ModelError(
                f"intervals for {self.n_parameters:,} parameters on this much data would take "
                "too long: they need a pass over it for each pair"
            )
        return intervals(self._run.model, self._trainer.rules, self._trainer.objective, level)

    def summary(self) -> str:
        """How training went, and each parameter with its 95% interval where that is quick."""
        lines = [self._outcome, f"AIC {self.aic:.2f}, BIC {self.bic:.2f}, {self._extent}"]
        lines += [f"Wild readings of {name} left out: {n:,}" for name, n in self.wild.items()]
        lines += [f"State {name} has collapsed: try fewer states" for name in self.collapsed]
        if not self.reached_best:
            lines.append("No start found a sound use for so many states, so one is doubled")
        if self._others:
            head = "states", "log-likelihood", "parameters", "AIC", "BIC", ""
            lines += ["", *_table([head, *map(_candidate_row, self.candidates)])]
        if self._work <= _MOST_SUMMARY_WORK:
            rows = [(name, *map(_figure, each)) for name, each in self.intervals().items()]
            lines += ["", *_table([("parameter", "estimate", "2.5%", "97.5%", "error"), *rows])]
        elif self.n_parameters <= _MOST_SUMMARISED:
            values = [(name, _figure(value)) for name, value in named_values(self.model).items()]
            lines += ["", *_table([("parameter", "estimate"), *values])]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<FitResult: {self._outcome}>"

    @property
    def _outcome(self) -> str:
        n, reached = (
            self.model.n_states,
            f"; {self.reached_best} of {self.starts} starts reached it",
        )
        return (
            f"{n} {self.model.emission.kind} state{'s' * (n > 1)}, "
            f"log-likelihood {self.log_likelihood:.4f}, {'not ' * (not self.converged)}converged"
            f"{reached * (self.starts > 1)}"
        )

    @property
    def _extent(self) -> str:
        return f"from {self.n_parameters:,} parameters and {self._observations:,} observations"

    @cached_property
    def _observations(self) -> int:
        return int((~self.model.emission.missing(self._data.own.encoded)).sum())

    @property
    def _work(self) -> int:
        cells = len(self._data.corpus.encoded) * self.model.n_states
        return self.n_parameters**2 * (cells + _PASS_WORK)


def _free_parameters(model: HMM, trainer: BaumWelch) -> int:
    """`model.n_parameters`, less those that are frozen or shared."""
    frozen, emission = trainer.rules.frozen, model.emission
    start = 0 if model.stationary_start else int((model.start > 0).sum()) - 1
    counts = {"start": start, "transitions": model.n_parameters - start - emission.n_parameters}
    counts["emission"] = estimator_of(emission).free_parameters(emission, trainer.rules)
    return int(sum(count for part, count in counts.items() if part not in frozen))


def _candidate_row(candidate: Candidate) -> tuple[str, ...]:
    n, log_likelihood, parameters, aic, bic, converged, collapsed = candidate
    remark = "collapsed" if collapsed else "" if converged else "not converged"
    return str(n), f"{log_likelihood:.2f}", str(parameters), f"{aic:.2f}", f"{bic:.2f}", remark


def _figure(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.5g}"


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    cells = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in rows)
    return ["  ".join(row).rstrip() for row in cells]
