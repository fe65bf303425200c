"""One model's score of each of many streams, which are known by number."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.decoding import Alert, DecoderPool
from streamhmm.kernels.together import AT
from streamhmm.learning.collector import by_sequence
from streamhmm.model import HMM, MarkovChain

_POSTERIORS_AT_ONCE = 1 << 20


class DecodingScorer:
    def __init__(self, model: HMM, alerts: bool) -> None:
        self.alert_counts: Counter[int] = Counter()
        self.first_alerts: dict[int, Alert] = {}
        self._alerts = alerts and model.alert is not None
        self._pool = DecoderPool(model, lag=0, alerts=alerts)
        self._step = max(1, _POSTERIORS_AT_ONCE // model.n_states)

    def advance(self, streams: Integers, encoded: NDArray[Any]) -> list[int]:
        """Returns the positions that were impossible."""
        if _is_one(streams):
            slots = np.full(len(streams), self._pool.slot(streams.item(0)))
        else:
            slots = self._pool.slots(streams)
        impossible = []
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

    def reset(self, stream: int) -> None:
        self._pool.reset_evidence(stream)

    def close(self, stream: int, ended: bool, forgotten: bool) -> float:
        """As in the engine, an alert's evidence outlasts the sequence."""
        score = self._pool.log_likelihood(stream, ended) if self._pool.count(stream) else 0.0
        if forgotten or not self._alerts:
            self._pool.forget(stream)
        elif self._pool.count(stream):
            self._pool.flush(stream, ended=False, keep_evidence=True)
        return score


class FilteringScorer:
    """Several times faster than decoding, but it has no alerts and no past observations."""

    def __init__(self, model: HMM) -> None:
        self._inference, self._nothing = model.inference, model.observed.encode([None])[:0]
        self._beliefs = self._inference.new_beliefs(0)

    def advance(self, streams: Integers, encoded: NDArray[Any]) -> list[int]:
        if len(streams) and (more := streams.max() + 1 - len(self._beliefs)) > 0:
            added = self._inference.new_beliefs(max(more, len(self._beliefs)))
            self._beliefs = np.vstack([self._beliefs, added])
        size, impossible = self._inference.block, []
        for start in range(0, len(streams), size):
            part = slice(start, start + size)
            impossible += (start + self._filter(streams[part], encoded[part])).tolist()
        return impossible

    def _filter(self, streams: Integers, encoded: NDArray[Any]) -> Integers:
        sweep, order = self._inference.sweep_over(encoded), np.arange(len(streams))
        if not _is_one(streams):
            order = np.argsort(streams, kind="stable")
            sweep, streams = sweep._replace(rows=sweep.rows[order]), streams[order]
        starts = np.append(0, np.flatnonzero(streams[1:] != streams[:-1]) + 1)
        stops, impossible = np.append(starts[1:], len(streams)), [starts[:0]]
        while len(starts):  # A leg stops at an impossible row, and goes on after it.
            numbers, legs = streams[starts], np.column_stack([starts, stops])
            beliefs = self._beliefs[numbers]
            sweep.filter(legs, beliefs)
            self._beliefs[numbers], reached = beliefs, legs[:, AT]
            impossible.append(reached[reached < stops])
            goes_on = reached + 1 < stops
            starts, stops = reached[goes_on] + 1, stops[goes_on]
        return order.take(np.concatenate(impossible))

    def close(self, stream: int, ended: bool, forgotten: bool) -> float:
        if not (belief := self._beliefs[stream : stream + 1]).any():
            return 0.0
        score = self._inference.advance(self._nothing, belief, ended=ended)[1]
        belief[:] = 0
        return score


class ChainScorer:
    def __init__(self, chain: MarkovChain) -> None:
        self._scorers = defaultdict[int, Any](chain.scorer)

    def advance(self, streams: Integers, encoded: NDArray[Any]) -> list[int]:
        for stream, symbols in by_sequence(streams, encoded):
            self._scorers[stream].advance(symbols)
        return []

    def close(self, stream: int, ended: bool, forgotten: bool) -> float:
        return self._scorers.pop(stream).log_likelihood if stream in self._scorers else 0.0


def scorer_of(
    model: HMM | MarkovChain, alerts: bool
) -> DecodingScorer | FilteringScorer | ChainScorer:
    if not isinstance(model, HMM):
        return ChainScorer(model)
    if (alerts and model.alert is not None) or model.observed.order:
        return DecodingScorer(model, alerts)
    return FilteringScorer(model)


def counts_of(streams: Integers) -> dict[int, int]:
    if _is_one(streams):
        return {streams.item(0): len(streams)}
    numbers, counts = np.unique(streams, return_counts=True)
    return dict(zip(numbers.tolist(), counts.tolist(), strict=True))


def _is_one(streams: Integers) -> bool:
    return bool(len(streams) and (streams == streams[0]).all())
