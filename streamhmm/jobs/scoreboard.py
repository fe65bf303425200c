"""Scores every stream under several models at once, in memory that its length does not change."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import place
from streamhmm.engine import Batch, Record
from streamhmm.engine.route import streams_in
from streamhmm.jobs.observations import numbers_of
from streamhmm.jobs.rejections import Rejections, place_of
from streamhmm.jobs.scorers import DecodingScorer, counts_of, scorer_of
from streamhmm.model import HMM, AlertRule, Alphabet, Emission, MarkovChain, Unexplained
from streamhmm.model.timing import Timing

#: Of n honest observations, the chance that any raises an alert is at most n over the budget. An
#: alert settles the verdict if that is this small, under the model's budget or the strict one.
_SIGNIFICANCE = 0.05
_STRICT_BUDGET = 1e12


def encoder_of(model: HMM | MarkovChain) -> Emission | Alphabet:
    return model.observed if isinstance(model, HMM) else model.alphabet


class Scoreboard:
    """The first model is the one that is scored and watched; the others are its rivals."""

    def __init__(self, models: Sequence[tuple[str, HMM | MarkovChain]]) -> None:
        self._names = [name for name, _ in models]
        self._scorers = [scorer_of(model, not index) for index, (_, model) in enumerate(models)]
        self.encoders = [encoder_of(model) for _, model in models]
        widths = [max(getattr(encoder, "width", 0), 1) for encoder in self.encoders]
        for name, width in zip(self._names, widths, strict=True):
            if width != widths[0]:
                raise ModelError(
                    f"{self._names[0]} reads {widths[0]} values an observation and {name} reads "
                    f"{width}, so their scores cannot be compared"
                )
        self.timing = _common_timing(models)
        self.features = next(
            filter(None, (getattr(e, "features", None) for e in self.encoders)), None
        )
        self.numeric = all(getattr(encoder, "width", 0) for encoder in self.encoders)
        own = self.encoders[0]
        self.symbols = own.symbol_columns if isinstance(own, Emission) else []
        rule = getattr(models[0][1], "alert", None)
        self._rule: AlertRule | None = rule if rule and rule.baseline else None
        self._strict: DecodingScorer | None = None
        if self._rule is not None and isinstance(first := models[0][1], HMM):
            strict = replace(self._rule, false_alarm_every=_STRICT_BUDGET)
            self._strict = DecodingScorer(first.replace(alert=strict), alerts=True)
        self._streams = defaultdict[str, int](count().__next__)
        self._counts: Counter[int] = Counter()
        self._with_evidence: set[int] = set()
        #: The rows that each stream lost, by its name.
        self.rejected: Counter[str] = Counter()
        self._scores = defaultdict[int, Floats](lambda: np.zeros(len(models)))
        self._impossible: list[dict[int, str]] = [{} for _ in models]

    def check(self, values: Any) -> tuple[Any, dict[int, str]]:
        """As `encode_leniently`, but of several models none is refused a row by another."""
        encodings = [encoder.encode_leniently(values) for encoder in self.encoders]
        return encodings[0] if len(encodings) == 1 else (encodings[0][0], _malformed(encodings))

    def feed(self, batch: Batch, rejections: Rejections) -> int:
        """Returns how many observations were scored."""
        encodings = [encoder.encode_leniently(batch.values) for encoder in self.encoders]
        for row, rejection in batch.rejected.items():
            for _, reasons in encodings:
                reasons[row] = rejection.reason
        malformed = _malformed(encodings)
        unread, every = malformed.keys(), np.arange(len(batch))
        if unread:
            read, streams = np.delete(every, list(unread)), np.empty_like(every)
            streams[read] = numbers_of(batch.take(read.tolist()), self._streams)
        else:
            streams = numbers_of(batch, self._streams)
        # Rivals are compared on the same rows, so only a lone model passes over what it lacks.
        skipped = rejections.add_rows(batch, malformed if len(encodings) > 1 else encodings[0][1])
        kept: Any = slice(None)
        if skipped:
            self.rejected.update(streams_in(batch.take(skipped)))
            kept = np.delete(every, skipped)
        for scorer, (encoded, reasons), impossible in zip(
            self._scorers, encodings, self._impossible, strict=True
        ):
            failed = every[kept][scorer.advance(streams[kept], encoded[kept])].tolist()
            for row in sorted((reasons.keys() - unread).union(failed)):
                if (stream := int(streams[row])) not in impossible:
                    reason = reasons.get(row, f"no reachable state can emit {batch.content(row)}")
                    impossible[stream] = f"{place(*place_of(batch, row))}: {reason}"
        streams = streams[kept]
        counts = counts_of(streams)
        self._counts.update(counts)
        if self._strict and isinstance(emission := self.encoders[0], Emission):
            encoded = encodings[0][0][kept]
            if counts.keys() - self._strict.alert_counts.keys():  # One alert settles a stream.
                self._strict.advance(streams, encoded)
            if not self._with_evidence.issuperset(counts):
                self._with_evidence.update(counts_of(streams[~emission.missing(encoded)]))
        return len(streams)

    def end_sequence(self, name: str | None, ended: bool, forgotten: bool) -> None:
        """Of one stream, or of all. A stream's next sequence adds to the same score."""
        for each in self._streams if name is None else self._streams.keys() & {name}:
            self._close(self._streams[each], ended, forgotten)

    def reset(self, name: str | None) -> None:
        """Drops the evidence of one stream, or of all. The alerts so far still count."""
        for each in self._streams if name is None else self._streams.keys() & {name}:
            for scorer in self._scorers[0], self._strict:
                if isinstance(scorer, DecodingScorer):
                    scorer.reset(self._streams[each])

    @property
    def streams(self) -> list[str]:
        return list(self._streams)

    def result(self, name: str, ended: bool, all_read: bool) -> Record:
        """`all_read` is false if input that may have been this stream's was not read."""
        stream = self._streams[name]
        self._close(stream, ended, forgotten=True)
        scores = self._scores.pop(stream).tolist()
        reasons = [impossible.get(stream) for impossible in self._impossible]
        outcomes = list(map(_outcome, scores, reasons))
        record = {"type": "score", "stream": name, "observations": self._counts[stream]}
        record |= ({"rejected": self.rejected[name]} if name in self.rejected else {}) | outcomes[0]
        if len(scores) == 1 and reasons[0] and self._counts[stream] and math.isfinite(scores[0]):
            record["log_likelihood_of_rest"] = scores[0]
        whole = all_read and name not in self.rejected and "impossible" not in record
        record |= self._verdict(stream, whole and stream in self._with_evidence)
        return record | (_ranking(self._names, outcomes) if len(outcomes) > 1 else {})

    def _close(self, stream: int, ended: bool, forgotten: bool) -> None:
        if self._strict:
            self._strict.close(stream, ended, forgotten)
        self._scores[stream] += [scorer.close(stream, ended, forgotten) for scorer in self._scorers]

    def _verdict(self, stream: int, can_clear: bool) -> Record:
        scorer = self._scorers[0]
        if not (self._rule and self._strict) or not isinstance(scorer, DecodingScorer):
            return {}
        if (first := scorer.first_alerts.get(stream)) is None:
            return {"verdict": "clear" if can_clear else "inconclusive", "alerts": 0}
        expected = self._counts[stream] / self._rule.false_alarm_every
        by_chance = expected > _SIGNIFICANCE and not self._strict.alert_counts[stream]
        return {
            "verdict": "inconclusive" if by_chance else "alert",
            "alerts": scorer.alert_counts[stream],
            "false_alarm_allowance": expected,
            "first_alert": {
                key: getattr(first, key) for key in ("t", "since", "evidence", "reason")
            },
        }


def _common_timing(models: Sequence[tuple[str, HMM | MarkovChain]]) -> Timing:
    """The first HMM's. A chain takes any, and holds may differ, since all get the same steps."""
    timings = [(name, model.timing) for name, model in models if isinstance(model, HMM)]
    for name, timing in timings[1:]:
        if timing._replace(hold=None) != timings[0][1]._replace(hold=None):
            raise ModelError(
                f"{timings[0][0]} and {name} differ in `every` or `combine`, so their scores "
                "cannot be compared: give --every and --combine"
            )
    return timings[0][1] if timings else Timing()


def _malformed(encodings: list[tuple[Any, dict[int, str]]]) -> dict[int, str]:
    """The rows that are no evidence against any model."""
    return {
        row: reason
        for _, reasons in reversed(encodings)
        for row, reason in reasons.items()
        if not isinstance(reason, Unexplained)
        # 1534662666 is a mistake in the call.
        or (reason.is_run and all(row in others for _, others in encodings))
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
