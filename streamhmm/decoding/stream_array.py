"""Streams of one compiled decoder, held as the rows of one array and addressed by slot."""

import operator
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, wraps
from threading import RLock
from typing import Any, TypeVar, cast

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ObservationError
from streamhmm.base.wording import brief
from streamhmm.decoding import saving
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.decoding.desk import BoundDesk
from streamhmm.decoding.results import Alert, Decision, Update, Updates
from streamhmm.decoding.runner import BLOCK, Runner, distinct
from streamhmm.decoding.snapshots import Snapshot
from streamhmm.emissions.distributions import log_of
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels import stream
from streamhmm.kernels.belief import WIDE
from streamhmm.kernels.calls import UnboundError
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.quick import DECLINED
from streamhmm.kernels.stream import DECISION
from streamhmm.kernels.words import (
    BELIEF,
    COUNT,
    DECIDED,
    EPISODE_SINCE,
    IN_EPISODE,
    PEAK_AT,
    SINCE,
)
from streamhmm.model.inference import IMPOSSIBLE

#: Up to so many observations go one by one through the desk, which spares a batch's fixed cost.
_FEW = 64
#: Up to so many words are copied sooner than the distinct slots are found.
_QUICKLY_COPIED = 8192
_NO_ROWS = np.empty((0, 0))
_EVIDENCE = ("episode", "watch", "levels", "followers")
Method = TypeVar("Method", bound=Callable[..., Any])


def locked(method: Method) -> Method:
    """Runs a method under its object's `lock`."""

    @wraps(method)
    def run(self: Any, *arguments: Any, **named: Any) -> Any:
        with self.lock:
            return method(self, *arguments, **named)

    return cast(Method, run)


class StreamArray:
    """Everything that `Decoder` and `DecoderPool` share.

    Kernels check no bounds and run without the GIL, and `grow` moves the words. So whatever
    touches them holds `lock`, and no view of them outlives it.
    """

    def __init__(self, compiled: CompiledDecoder) -> None:
        self.compiled, self.lock, self._runner = compiled, RLock(), Runner(compiled)
        self.words = np.zeros((1, compiled.stream_dtype.itemsize // 8))
        self._decisions = np.zeros(compiled.options.lag + 1, DECISION)
        observed = compiled.model.observed
        self._has_had_few = False
        self._has_range = observed.wild(np.empty((0, observed.width))) is not None

    def grow(self) -> None:
        # In place, so that the allocator can remap the pages instead of holding two copies.
        capacity, desk = len(self.words), vars(self).get("_desk")
        if desk:
            desk.suspend()
        self.words.resize((capacity + capacity // 8 + 1, self.words.shape[1]), refcheck=False)
        if desk:
            desk.resume()

    @cached_property
    def _desk(self) -> BoundDesk | None:
        try:
            return BoundDesk(self._runner, self._decisions, self.words, self.lock)
        except UnboundError:
            return None

    def _named(self, slot: int) -> Any:
        return self.words.view(self.compiled.stream_dtype)[slot, 0]

    @cached_property
    def _saver(self) -> saving.Saver:
        return saving.Saver(self.compiled)

    @locked
    def save(self, slot: int) -> bytes:
        return self._saver.save(self.words[slot])

    @locked
    def restore(self, slot: Callable[[], int], snapshot: Snapshot) -> None:
        """Asks for the slot only once the snapshot has proved sound."""
        words, place = self._saver.revive(snapshot), slot()
        self.words[place] = words

    @locked
    def count(self, slot: int) -> int:
        return int(self.words.view(np.int64)[slot, COUNT])

    @locked
    def updater(
        self, slots: dict[Hashable, int], otherwise: Callable[[Any, Any], Update]
    ) -> Callable[[Any, Any], Update]:
        """The one-observation call, with all that it needs bound once: it is the hottest path.

        What the desk declines goes to `otherwise`, as does a key that is not in `slots`.
        """
        if (desk := self._desk) is None:
            return otherwise
        advance, packed = desk.advance_one, desk.packed

        def update(key: Hashable, observation: Any) -> Update:
            return advance(packed, slots, key, observation) or otherwise(key, observation)

        return update

    @locked
    def update(self, observation: Any, slot: int) -> Update:
        """For any observation of any model."""
        observed = self.compiled.model.observed
        if desk := self._desk:
            is_row = type(observation) is np.ndarray and observation.shape == (observed.width,)
            given = observation.tolist() if is_row else observation
            if taken := desk.advance_one(desk.packed, {0: slot}, 0, given):
                return taken
        one = self._runner.advance(self.words, np.array([slot]), observed.encode([observation]))
        if one.t[0] < 0:
            raise ObservationError(IMPOSSIBLE, 0)
        head = one.t.item(), one.posteriors[0], one.log_likelihoods.item()
        wild = one.wild is not None and bool(one.wild.any())
        return Update(*head, self._read(one.decisions), tuple(one.alerts), wild)

    def _read(self, decisions: stream.Records) -> list[Decision]:
        names, confident = self.compiled.model.states, self.compiled.options.confidence
        return [
            Decision(t, names[index], index, certain, revises, confidence if confident else None)
            for _, t, confidence, index, certain, revises in decisions.tolist()
        ]

    def advance_few(self, slots: Integers, observations: Any) -> Updates | None:
        """Takes in a few ordinary observations, under the lock. None if it has changed nothing."""
        if (kind := type(observations)) is np.ndarray:
            if observations.ndim not in (1, 2) or observations.dtype.kind not in "iufU":
                return None
        elif kind is not list and kind is not tuple:
            return None
        if not 0 < len(observations) <= _FEW:
            return None
        given = tuple(observations.tolist() if kind is np.ndarray else observations)
        return self._advance_few(slots, len(given), given, _NO_ROWS)

    def _advance_few(
        self, slots: Integers, count: int, observations: tuple[Any, ...], encoded: Floats
    ) -> Updates | None:
        if not self._has_had_few:  # Binding pays only if the caller comes again.
            self._has_had_few = True
            return None
        if (desk := self._desk) is None or slots.shape not in ((1,), (count,)):
            return None
        times, log_likelihoods = np.empty(count, np.int64), np.empty(count)
        posteriors = np.empty((count, desk.n_states))
        decisions = self._runner.room_for_decisions(self.words, slots, count)
        touched, made = self._touched(slots), DECLINED
        before = self.words.take(touched, 0)
        try:
            made = desk.advance_few(
                desk.address, observations, encoded, slots, times, posteriors, log_likelihoods,
                decisions,
            )  # fmt: skip
        finally:
            if made == DECLINED:
                self.words[touched] = before
        if made == DECLINED:
            return None
        decisions = decisions if made == len(decisions) else decisions[:made]
        wild = np.zeros((count, desk.width), np.bool_) if self._has_range else None
        return Updates(times, posteriors, log_likelihoods, decisions, [], wild)

    def _touched(self, slots: Integers) -> Integers:
        """The slots to copy before a change that may have to be undone."""
        is_quick = len(slots) == 1 or len(slots) * self.words.shape[1] <= _QUICKLY_COPIED
        return slots if is_quick else distinct(self.words, slots)

    @locked
    def advance(self, slots: Integers, encoded: Encoded, spared: Integers | None = None) -> Updates:
        """`slots` has one for each observation, or one for all. An impossible one gets t = -1."""
        if spared is None and 0 < (count := len(encoded)) <= _FEW:
            rows = encoded if encoded.ndim == 2 else encoded[:, None].astype(np.float64)
            if few := self._advance_few(slots, count, (), rows):
                return few
        return self._runner.advance(self.words, slots, encoded, spared)

    @locked
    def advance_or_raise(self, slots: Integers, encoded: Encoded) -> Updates:
        """Takes in all of the observations or, if one is impossible or Ctrl-C comes, none."""
        touched = self._touched(slots)
        before = self.words.take(touched, 0)
        try:
            updates = self.advance(slots, encoded)
            if self.compiled.may_reject and updates.t.min(initial=0) < 0:
                raise ObservationError(IMPOSSIBLE, int(updates.t.argmin()))
        except BaseException:
            self.words[touched] = before
            raise
        return updates

    @locked
    def commit(self, slot: int, through: int | None = None, ended: bool = False) -> list[Decision]:
        count, decided = self.words.view(np.int64)[slot, [COUNT, DECIDED]].tolist()
        waiting = 0 if through is None else max(count - 1 - operator.index(through), 0)
        if count - decided <= waiting:
            return []
        layout, forward, backward, places, _, _, settings, _ = self._runner.fixed
        inference = self.compiled.inference
        made = stream.commit(
            layout, forward, backward, places, settings, self.words[slot], inference.end,
            inference.ones, bool(ended), waiting, self._runner.work, self._decisions,
        )  # fmt: skip
        return self._read(self._decisions[:made])

    @locked
    def flush(self, slot: int, ended: bool, keep_evidence: bool) -> list[Decision]:
        decisions, count = self.commit(slot, None, ended), self.count(slot)
        stream = self._named(slot)
        kept = {name: stream[name].copy() for name in _EVIDENCE} if keep_evidence else {}
        self.words[slot] = 0.0
        for name, value in kept.items():
            stream[name] = value
        if keep_evidence and self.compiled.watch:  # Its times now count back from the next start.
            stream["watch"][SINCE] -= count
            stream["episode"][[EPISODE_SINCE, PEAK_AT]] -= count * stream["episode"][IN_EPISODE]
        return decisions

    @locked
    def has_evidence(self, slot: int) -> bool:
        return bool(self._named(slot)["watch"].any())

    @locked
    def reset_evidence(self, slot: int) -> None:
        for name in _EVIDENCE:
            self._named(slot)[name] = 0

    @locked
    def open_episode(self, slot: int) -> Alert | None:
        watch = self.compiled.watch
        return watch.episode(self._named(slot)["episode"], self.count(slot) - 1) if watch else None

    @locked
    def log_posterior(self, slot: int) -> Floats:
        if not self.count(slot):
            return log_of(self.compiled.model.start)
        named, n_states = self._named(slot), self.compiled.model.n_states
        logs = log_of(named["belief"]["values"][:n_states])
        if named["belief"]["form"] == WIDE:
            logs += named["belief"]["powers"][:n_states] * LN2
        return logs - float(np.log(named["mass"]))

    @locked
    def log_likelihood(self, slot: int, ended: bool) -> float:
        if not self.count(slot):
            return 0.0
        named, end = self._named(slot), self.compiled.model.end
        so_far = float(np.log(named["mass"]) + named["belief"]["scale"] * LN2)
        if not ended or end is None:
            return so_far
        return so_far + float(np.logaddexp.reduce(self.log_posterior(slot) + log_of(end)))

    @locked
    def forecast(self, slot: int, steps: int, blank: Encoded | None = None) -> Floats:
        """`blank` is the row that stands for each coming observation: missing, but for inputs."""
        if not hasattr(steps, "__index__") or steps < 0:
            raise ValueError(f"steps must be a whole number from 0 up, not {steps!r}")
        if steps == 0:
            return np.exp(self.log_posterior(slot))
        inference = self.compiled.inference
        belief = inference.new_beliefs()
        belief[:] = self.words[slot, BELIEF:][: belief.size]
        block = min(steps, inference.block, BLOCK)
        unseen = (inference.rows_of([None]) if blank is None else blank).repeat(block, axis=0)
        posteriors = np.empty((block, inference.padded))
        for offset in range(0, steps, block):
            part = unseen[: steps - offset]
            possible, _ = inference.advance(part, belief, posteriors)
            if possible < len(part):
                raise ObservationError(f"the model must end within {steps} steps")
        return posteriors[possible - 1, : inference.n_states].copy()

    @locked
    def predictive(self, slot: int, steps: int, inputs: Mapping[str, float] | None) -> Any:
        observed = self.compiled.model.observed
        if steps == 0 or (observed.order and steps != 1):
            most = ", and under autoregression at most 1" if observed.order else ""
            raise ValueError(f"steps must be at least 1{most}, not {steps!r}")
        if unknown := set(inputs or ()).difference(observed.inputs):
            raise ObservationError(f"{brief(unknown.pop())} is not one of the model's inputs")
        given = {**dict.fromkeys(observed.features or ()), **inputs} if inputs else None
        row = self.compiled.inference.rows_of([given])
        if observed.order and self.count(slot):
            row[0, observed.width :] = self._named(slot)["past"][1:]
        return observed.predictive(self.forecast(slot, steps, row), row[0])
