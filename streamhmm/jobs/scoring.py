"""Scores every stream under several models at once, in memory that its length does not change."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import place
from streamhmm.decoding import Alert, DecoderPool
from streamhmm.engine import DEFAULT_STREAM, Batch, Record
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Ending, Logs, Observations
from streamhmm.jobs.rejections import Rejections
from streamhmm.model import HMM, AlertRule, Alphabet, Emission, MarkovChain, Unexplained
from streamhmm.model.chains.chain import ChainScorer

_POSTERIORS_AT_ONCE = 1 << 20
#: Of n honest observations, the chance that any raises an alert is at most n over the budget. An
#: alert settles the verdict if that is this small, under the model's budget or the strict one.
_SIGNIFICANCE = 0.05
_STRICT_BUDGET = 1e12


class Scoring(NamedTuple):
    #: One for each stream, made as it is asked for. docs/commands.md has the fields.
    records: Iterator[Record]
    rejected: int
    interrupted: bool


def score(
    models: Sequence[tuple[str, HMM | MarkovChain]], logs: Logs, listener: Listener | None = None
) -> Scoring:
    """Scores the logs under the first of the named models, and ranks it against the others."""
    listener, board, ended = listener or Listener(), _Scoreboard(models), True
    read = Observations(logs, listener, board.encoders)
    with listener.interruptible(read) as items, listener.reading(read.reader):
        try:
            for item in items:
                if isinstance(item, Ending):
                    board.end_sequence(*item)
                else:
                    read.accepted += board.feed(item, read.rejections)
        except KeyboardInterrupt:
            ended = False
    if ended and not read.accepted:
        listener.warning("the input holds no observations to score")
    return Scoring(board.results(ended), read.rejections.report(), not ended)


class _HiddenScorer:
    """Streams are known by number."""

    def __init__(self, model: HMM, alerts: bool) -> None:
        self.encoder: Emission | Alphabet = model.emission
        self.alert_counts: Counter[int] = Counter()
        self.first_alerts: dict[int, Alert] = {}
        self._pool = DecoderPool(model, lag=0, alerts=alerts)
        self._step = max(1, _POSTERIORS_AT_ONCE // model.n_states)

    def advance(self, streams: Integers, encoded: NDArray[Any]) -> list[int]:
        """Returns the positions that were impossible."""
        slots, impossible = self._pool.slots(streams), []
        for start in range(0, len(slots), self._step):
            part = slice(start, start + self._step)
            updates = self._pool.advance(slots[part], encoded[part])
            impossible += (start + np.flatnonzero(updates.t < 0)).tolist()
            for alert in updates.alerts:
                if alert.type == "alert":
                    stream = int(streams[start + alert.position])
                    self.alert_counts[stream] += 1
                    self.first_alerts.setdefault(stream, alert)
        return impossible

    def close(self, stream: int, ended: bool) -> float:
        score = self._pool.log_likelihood(stream, ended) if self._pool.count(stream) else 0.0
        self._pool.forget(stream)
        return score


class _ChainScorer:
    def __init__(self, chain: MarkovChain) -> None:
        self.encoder: Emission | Alphabet = chain.alphabet
        self._chain = chain
        self._scorers: dict[int, ChainScorer] = {}

    def advance(self, streams: Integers, encoded: NDArray[Any]) -> list[int]:
        order = np.argsort(streams, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(streams[order])) + 1):
            stream = int(streams[rows[0]])
            if stream not in self._scorers:
                self._scorers[stream] = self._chain.scorer()
            self._scorers[stream].advance(encoded[rows])
        return []

    def close(self, stream: int, ended: bool) -> float:
        return self._scorers.pop(stream).log_likelihood if stream in self._scorers else 0.0


class _Scoreboard:
    """The first model is the one that is scored and watched; the others are its rivals."""

    def __init__(self, models: Sequence[tuple[str, HMM | MarkovChain]]) -> None:
        self._names = [name for name, _ in models]
        self._scorers = [
            _HiddenScorer(model, alerts=not index)
            if isinstance(model, HMM)
            else _ChainScorer(model)
            for index, (_, model) in enumerate(models)
        ]
        self.encoders = [scorer.encoder for scorer in self._scorers]
        widths = [max(getattr(encoder, "width", 0), 1) for encoder in self.encoders]
        for name, width in zip(self._names, widths, strict=True):
            if width != widths[0]:
                raise ModelError(
                    f"{self._names[0]} reads {widths[0]} values an observation and {name} reads "
                    f"{width}, so their scores cannot be compared"
                )
        self._rule = getattr(models[0][1], "alert", None)
        self._strict: _HiddenScorer | None = None
        if self._rule is not None and isinstance(first := models[0][1], HMM):
            strict = AlertRule(self._rule.baseline, _STRICT_BUDGET)
            self._strict = _HiddenScorer(first.replace(alert=strict), alerts=True)
        self._streams: dict[str, int] = {}
        self._counts: Counter[int] = Counter()
        self._closed: dict[int, list[float]] = {}
        self._impossible: list[dict[int, str]] = [{} for _ in models]

    def feed(self, batch: Batch, rejections: Rejections) -> int:
        """Returns how many observations were scored."""
        encodings = [encoder.encode_leniently(batch.values) for encoder in self.encoders]
        malformed = {
            row: reason
            for _, reasons in reversed(encodings)
            for row, reason in reasons.items()
            if not isinstance(reason, Unexplained)
            # 1534662666 is a mistake in the call, not evidence against a model.
            or (reason.is_run and all(row in others for _, others in encodings))
        }
        kept = np.delete(np.arange(len(batch)), rejections.add_rows(batch, malformed))
        if not len(kept):
            return 0
        streams = self._number_streams(batch, kept)
        numbers, counts = np.unique(streams, return_counts=True)
        self._counts.update(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))
        for scorer, (encoded, reasons), impossible in zip(
            self._scorers, encodings, self._impossible, strict=True
        ):
            observations = encoded if len(kept) == len(batch) else encoded[kept]
            failed = scorer.advance(streams, observations)
            if self._strict and scorer is self._scorers[0]:
                self._strict.advance(streams, observations)
            unexplained = np.flatnonzero(np.isin(kept, list(reasons))).tolist() if reasons else []
            for position in sorted(failed + unexplained):
                if (stream := int(streams[position])) not in impossible:
                    row = int(kept[position])
                    reason = reasons.get(row, f"no reachable state can emit {batch.content(row)}")
                    line = None if batch.lines is None else int(batch.lines[row])
                    impossible[stream] = f"{place(batch.file, line)}: {reason}"
        return len(kept)

    def end_sequence(self, name: str | None, ended: bool) -> None:
        """Of one stream, or of all. A stream's next sequence adds to the same score."""
        for each in self._streams if name is None else self._streams.keys() & {name}:
            self._closed[self._streams[each]] = self._close(self._streams[each], ended)

    def results(self, ended: bool) -> Iterator[Record]:
        for name, stream in self._streams.items():
            scores = self._close(stream, ended)
            outcomes = [
                _outcome(score, impossible.get(stream))
                for score, impossible in zip(scores, self._impossible, strict=True)
            ]
            record = {"type": "score", "stream": name, "observations": self._counts[stream]}
            record |= outcomes[0] | self._verdict(stream)
            yield record | (_ranking(self._names, outcomes) if len(outcomes) > 1 else {})

    def _number_streams(self, batch: Batch, kept: Integers) -> Integers:
        known = self._streams
        if not isinstance(batch.streams, list):
            return np.full(len(kept), known.setdefault(batch.streams or DEFAULT_STREAM, len(known)))
        names = batch.streams
        if len(kept) < len(names):
            names = list(map(names.__getitem__, kept.tolist()))
        for name in dict.fromkeys(names):
            known.setdefault(name, len(known))
        return np.fromiter(map(known.__getitem__, names), np.int64, len(names))

    def _close(self, stream: int, ended: bool) -> list[float]:
        if self._strict:
            self._strict.close(stream, ended)
        earlier = self._closed.pop(stream, [0.0] * len(self._scorers))
        return [
            score + scorer.close(stream, ended)
            for score, scorer in zip(earlier, self._scorers, strict=True)
        ]

    def _verdict(self, stream: int) -> Record:
        scorer = self._scorers[0]
        if not (self._rule and self._strict) or not isinstance(scorer, _HiddenScorer):
            return {}
        count, first = scorer.alert_counts[stream], scorer.first_alerts.get(stream)
        if first is None:
            return {"verdict": "clear", "alerts": 0}
        expected = self._counts[stream] / self._rule.false_alarm_every
        by_chance = expected > _SIGNIFICANCE and not self._strict.alert_counts[stream]
        return {
            "verdict": "inconclusive" if by_chance else "alert",
            "alerts": count,
            "false_alarm_allowance": expected,
            "first_alert": {
                key: getattr(first, key) for key in ("t", "since", "evidence", "reason")
            },
        }


def _outcome(score: float, reason: str | None) -> Record:
    if reason is None and math.isfinite(score):
        return {"log_likelihood": score}
    reason = reason or "the model gives this sequence, or its ending here, no probability"
    return {"log_likelihood": None, "impossible": True, "reason": reason}


def _ranking(names: list[str], outcomes: list[Record]) -> Record:
    """The models by their posterior probability, given that each was as likely beforehand."""
    scores = [outcome["log_likelihood"] for outcome in outcomes]
    best = max((score for score in scores if score is not None), default=None)
    weights = [0.0 if score is None else math.exp(score - best) for score in scores]
    ranked = [
        {"model": name, "probability": None if best is None else weight / sum(weights), **outcome}
        for name, weight, outcome in zip(names, weights, outcomes, strict=True)
    ]
    ranked.sort(key=lambda each: math.inf if each.get("impossible") else -each["log_likelihood"])
    return {"best": None if best is None else ranked[0]["model"], "models": ranked}
