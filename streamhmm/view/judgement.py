"""What `score` and `evaluate` say of a report's logs. They are asked, so that all three agree."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from streamhmm import jobs
from streamhmm.base.errors import ModelError, StreamHMMError
from streamhmm.engine.route import Route
from streamhmm.learning import Evaluation
from streamhmm.readers import InputError, Reader, ReadOptions
from streamhmm.view.labels import are_true_states

_USUAL_LABEL_COLUMNS = ("state", "label")
_SWEPT_NUMBERS, _LEAST_SWEPT = 3_000_000, 10_000
_EVALUATED = (
    "observations rejected offline_accuracy baseline commonest matches sweep recommended_lag"
)


class Judgement:
    """`logs` gives the logs to be read once more. `route` has their models and options."""

    def __init__(self, route: Route, logs: Callable[[], jobs.Logs]) -> None:
        self._route, self._models, self._logs = route, route.models, logs
        widest = max(each.n_states + max(each.observed.width, 1) for each in route.models.values())
        self._swept = max(_SWEPT_NUMBERS // widest, _LEAST_SWEPT)
        self._evaluations: dict[str, Evaluation] = {}
        self.verdicts: dict[str, str] = {}
        self.notes: list[str] = []

    def evaluate(self, reading: ReadOptions) -> ReadOptions:
        """Returns the options for reading, with the column of labels if one was found."""
        if reading.label_column is not None:
            try:
                self._evaluations = self._evaluated(reading)
            except StreamHMMError as error:  # If the log is at fault, decoding it will say so.
                self.notes.append(f"Accuracy is not measured: {error}.")
            return reading
        used = {name.lower() for name in (*reading.named, *(self._route.observed.features or ()))}
        for name in _USUAL_LABEL_COLUMNS:
            labelled = replace(reading, label_column=name)
            if name in used or not self._has_labels(labelled):
                continue
            with contextlib.suppress(ModelError, InputError):
                found = self._evaluated(labelled)
                if any(are_true_states(found[key], self._models[key].states) for key in found):
                    self._evaluations = found
                    return labelled
            self.notes.append(
                f'The column "{name}" does not seem to hold the true states: '
                f"if it does, give --label-column {name}."
            )
        return reading

    def score(self, routes: int) -> None:
        if routes > 1:
            self.notes.append("There are no verdicts, since score takes one route's models.")
            return
        if not any(model.alert for model in self._models.values()):
            return
        try:
            results = jobs.score([("", self._models)], self._logs()).records
            self.verdicts = {r["stream"]: r["verdict"] for r in results if "verdict" in r}
        except StreamHMMError as error:
            self.notes.append(f"There are no verdicts: {error}.")

    def matches_for(self, states: list[str]) -> dict[str, str] | None:
        alike = (key for key in self._evaluations if list(self._models[key].states) == states)
        return next((self._evaluations[key].matches for key in alike), None)

    def accuracies(self, rows: int) -> list[dict[str, Any]]:
        """For logs of so many rows. A legal path is not what any lag of the sweep decides."""
        return [
            {
                **{key: getattr(evaluation, key) for key in _EVALUATED.split()},
                "model": name if len(self._models) > 1 else None,
                "partial": rows > self._swept,
                "drawn_lag": None if self._route.options.legal_path else evaluation.lag,
            }
            for name, evaluation in self._evaluations.items()
        ]

    def _evaluated(self, reading: ReadOptions) -> dict[str, Evaluation]:
        logs, options = replace(self._logs(), options=reading), self._route.options
        delay = options.max_delay if all(m.timing.every for m in self._models.values()) else None
        return jobs.evaluate_models(
            self._models, logs, lag=options.lag, max_delay=delay, most=self._swept
        )[0]

    def _has_labels(self, labelled: ReadOptions) -> bool:
        """Whether every log has some at its start."""
        for path in self._logs().paths or ["-"]:
            try:
                rows = next(iter(Reader([path], labelled, self._route.observed)))
            except (InputError, StopIteration):
                return False
            labels = enumerate(rows.labels or ())
            if all(each is None or at in rows.rejected for at, each in labels):
                return False
        return True
