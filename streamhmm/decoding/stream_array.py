"""Streams of one plan, held as the rows of one array and addressed by slot."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ObservationError
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.decoding.results import Alert, Decision, Update, Updates
from streamhmm.emissions.distributions import log_of
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels import stream
from streamhmm.kernels.belief import FORM, SCALE, VALUES, WIDE
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.jit import direct_call
from streamhmm.kernels.lanes import Layout
from streamhmm.kernels.stream import CERTAIN, DECISION, FLAG_BITS, REVISES
from streamhmm.kernels.watch import EVENT_SIZE
from streamhmm.model import Categorical
from streamhmm.model.inference import IMPOSSIBLE

_EVENT_BLOCK = 4096


class StreamArray:
    """Everything that `Decoder` and `DecoderPool` share."""

    def __init__(self, plan: CompiledDecoder) -> None:
        self.plan = plan
        self.streams = np.zeros((1, plan.words))
        self._work = np.zeros(plan.work_size)
        self._decisions = np.zeros(plan.lag + 1, DECISION)
        self._event = np.zeros(EVENT_SIZE)

    def grow(self) -> None:
        # In place, so that the allocator can remap the pages instead of holding two copies.
        # No view of `streams` outlives a call, so none can be left dangling.
        capacity = len(self.streams)
        self.streams.resize((capacity + capacity // 8 + 1, self.plan.words), refcheck=False)

    def count(self, slot: int) -> int:
        return int(self.streams.view(np.int64)[slot, stream.COUNT])

    def _pending(self, slots: Integers) -> int:
        headers = self.streams.view(np.int64)
        return int((headers[slots, stream.COUNT] - headers[slots, stream.DECIDED]).sum())

    def _distinct(self, slots: Integers) -> Integers:
        if len(slots) < len(self.streams):
            return np.unique(slots)
        return np.flatnonzero(np.bincount(slots))

    def _common_arguments(self) -> tuple[Layout, Floats, Floats | None, Floats, stream.Records]:
        plan = self.plan
        return (
            plan.inference.layout,
            plan.inference.matrix,
            plan.backward,
            plan.edges,
            plan.settings,
        )

    @cached_property
    def update(self) -> Callable[[Any, int], Update]:
        """The one-observation call, with all that it needs bound once: it is the hottest path."""
        plan, emission = self.plan, self.plan.model.emission
        symbols = np.empty((0, 0)) if emission.width else plan.symbol_table
        fixed = *self._common_arguments(), self._work, self._decisions, self._event, self.streams
        compiled = direct_call(stream.advance_one, *fixed, symbols, 0, 0, self._work)
        advance: Callable[..., tuple[int, float, int]] = partial(compiled, *fixed)
        codes = emission.codes if isinstance(emission, Categorical) else {}
        outcomes = [
            (name, index, bool(flags & CERTAIN), bool(flags & REVISES))
            for index, name in enumerate(plan.model.states)
            for flags in range(1 << FLAG_BITS)
        ]
        lag, n_states, empty = plan.lag, plan.model.n_states, np.empty

        def update(observation: Any, slot: int = 0) -> Update:
            try:
                table, row = symbols, codes[observation]
            except (KeyError, TypeError):
                row = -1
            if row < 0 or observation is True or observation is False:
                table, row = self._look_up(observation)
            posterior = empty(n_states)
            t, log_likelihood, outcome = advance(table, row, slot, posterior)
            if outcome < 0:
                return self._unusual_update(t, posterior, log_likelihood, outcome)
            name, index, certain, revises = outcomes[outcome]
            decision = Decision(t - lag, name, index, certain, revises)
            return Update(t, posterior, log_likelihood, [decision])

        return update

    def _look_up(self, observation: Any) -> tuple[Floats, int]:
        table, rows = self.plan.evidence(self.plan.model.emission.encode([observation]))
        return table, rows.item()

    def _unusual_update(
        self, t: int, posterior: Floats, log_likelihood: float, outcome: int
    ) -> Update:
        if t < 0:
            raise ObservationError(IMPOSSIBLE, 0)
        (made, alerted), watch = divmod(-1 - outcome, 2), self.plan.watch
        alerts = (watch.explain(self._event, posterior),) if watch and alerted else ()
        return Update(t, posterior, log_likelihood, self._read_decisions(made), alerts)

    def _read_decisions(self, made: int) -> list[Decision]:
        names, confident = self.plan.model.states, self.plan.confidence
        return [
            Decision(t, names[index], index, certain, revises, confidence if confident else None)
            for _, t, confidence, index, certain, revises in self._decisions[:made].tolist()
        ]

    def advance(self, slots: Integers, encoded: Encoded) -> Updates:
        """`slots` has one for each observation, or one for all. An impossible one gets t = -1."""
        plan, count = self.plan, len(encoded)
        times, log_likelihoods = np.empty(count, np.int64), np.empty(count)
        posteriors = np.empty((count, plan.inference.padded))
        backlog = self._pending(self._distinct(slots)) if plan.early else 0
        decisions = np.empty(count + backlog, DECISION)
        alerts: list[Alert] = []
        block, made = min(plan.inference.block, _EVENT_BLOCK), 0
        events = np.empty((min(block, count), EVENT_SIZE))
        for offset in range(0, count, block):
            table, rows = plan.evidence(encoded[offset : offset + block])
            made, raised = stream.advance_many(
                *self._common_arguments(), table, self._work, decisions, events, self.streams,
                slots, rows, offset, times, posteriors, log_likelihoods, made,
            )  # fmt: skip
            if raised and plan.watch:
                for event in events[:raised]:
                    posterior = posteriors[int(event[0]), : plan.model.n_states]
                    alerts.append(plan.watch.explain(event, posterior))
        posteriors = posteriors[:, : plan.model.n_states]
        return Updates(times, posteriors, log_likelihoods, decisions[:made], alerts)

    def advance_or_raise(self, slots: Integers, encoded: Encoded) -> Updates:
        """Takes in all of the observations, or none of them."""
        if not self.plan.may_reject or not len(encoded):
            return self.advance(slots, encoded)
        touched = self._distinct(slots)
        before = self.streams[touched]
        updates = self.advance(slots, encoded)
        if updates.t.min() < 0:
            self.streams[touched] = before
            raise ObservationError(IMPOSSIBLE, int(updates.t.argmin()))
        return updates

    def flush(self, slot: int, ended: bool) -> list[Decision]:
        words, inference, made = self.streams[slot], self.plan.inference, 0
        header = words.view(np.int64)
        if header[stream.COUNT] > header[stream.DECIDED]:
            layout, forward, backward, _, settings = self._common_arguments()
            made = stream.flush(
                layout, forward, backward, settings, words, inference.end, inference.ones,
                bool(ended), self._work, self._decisions,
            )  # fmt: skip
        words[:] = 0.0
        return self._read_decisions(made)

    def open_episode(self, slot: int) -> Alert | None:
        watch = self.plan.watch
        state = self.streams[slot, self.plan.watched]
        return watch.episode(state, self.count(slot) - 1) if watch else None

    def _log_values(self, slot: int) -> Floats:
        belief, n_states = self.streams[slot, self.plan.belief], self.plan.model.n_states
        logs = log_of(belief[VALUES:][:n_states])
        if belief[FORM] == WIDE:
            logs += belief[VALUES + self.plan.inference.padded :][:n_states] * LN2
        return logs

    def log_posterior(self, slot: int) -> Floats:
        if not self.count(slot):
            return log_of(self.plan.model.start)
        return self._log_values(slot) - np.log(self.streams[slot, stream.MASS : stream.BELIEF])

    def log_likelihood(self, slot: int, ended: bool) -> float:
        if not self.count(slot):
            return 0.0
        words, end = self.streams[slot], self.plan.model.end
        so_far = float(np.log(words[stream.MASS]) + words[self.plan.belief][SCALE] * LN2)
        if not ended or end is None:
            return so_far
        return so_far + float(np.logaddexp.reduce(self.log_posterior(slot) + log_of(end)))

    def forecast(self, slot: int, steps: int) -> Floats:
        if not hasattr(steps, "__index__") or steps < 0:
            raise ValueError(f"steps must be a whole number from 0 up, not {steps!r}")
        if steps == 0:
            return np.exp(self.log_posterior(slot))
        inference = self.plan.inference
        belief, scratch = inference.new_belief()
        belief[:] = self.streams[slot, self.plan.belief]
        block = min(steps, inference.block, _EVENT_BLOCK)
        unseen = inference.emission.encode([None]).repeat(block, axis=0)
        posteriors = np.empty((block, inference.padded))
        for offset in range(0, steps, block):
            part = unseen[: steps - offset]
            possible, _ = inference.advance(part, belief, scratch, posteriors)
            if possible < len(part):
                raise ObservationError(f"the model must end within {steps} steps")
        return posteriors[possible - 1, : inference.n_states].copy()
