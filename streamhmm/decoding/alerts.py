"""Between a model's alert rule and the watch kernel: its rows going in, and words coming out."""

import math
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.decoding.results import Alert
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels import watch, words
from streamhmm.model import HMM, AlertRule

# The rest goes to the distortions of the baseline, which see what the model does not describe.
_MODEL_SHARE = 0.3


class Watch:
    def __init__(self, model: HMM, rule: AlertRule) -> None:
        self._states = model.states
        self.baseline = model.states.index(rule.baseline)
        self.budget = float(rule.false_alarm_every)
        self._rivals = model.observed.rivals(self.baseline)
        #: The key of the rival in each lane.
        self.names = ["model", *self._rivals.keys]
        self.lanes = -(-len(self.names) // 4) * 4

    def fill(self, encoded: Encoded, missing: np.typing.NDArray[np.bool_], columns: Floats) -> None:
        """Writes each observation's ratios, shares and statistics."""
        log_ratios, statistics = self._rivals.measure(encoded)
        ratio, share, statistic = (
            columns[:, part * self.lanes :][:, : len(self.names)]
            for part in (watch.RATIO, watch.SHARE, watch.STATISTIC)
        )
        columns[:] = 0.0
        ratio[:, 0] = watch.FROM_FILTER
        share[:, 0] = ~missing * (_MODEL_SHARE if self._rivals.keys else 1.0)
        ratio[:, 1:] = np.exp(np.minimum(log_ratios, math.log(watch.LARGEST_RATIO)))
        seen = ~np.isnan(statistics)
        share[:, 1:] = seen * self._rivals.weights * (1 - _MODEL_SHARE)
        bounded = np.clip(statistics, -watch.LARGEST_RATIO, watch.LARGEST_RATIO)
        statistic[:, 1:] = share[:, 1:] * np.where(seen, bounded, 0.0)

    def explain(self, crossing: Any, posterior: Floats) -> Alert:
        position, opens, t, since, lane, evidence, mean = crossing.item()
        baseline = self._states[self.baseline]
        if not opens:
            reason = f"the observations look like {baseline} again"
        elif lane:
            reason = self._rivals.describe(lane - 1, mean)
        else:
            others = np.where(np.arange(len(posterior)) == self.baseline, -1.0, posterior)
            reason = f"the observations look like {self._states[others.argmax()]}, not {baseline}"
        return Alert("alert" if opens else "alert_end", t, since, evidence, reason, position)

    def episode(self, state: Floats, t: int) -> Alert | None:
        """The record that would close a stream's open episode at `t`, if it has one."""
        if not state[words.IN_EPISODE]:
            return None
        since, evidence = int(state[words.EPISODE_SINCE]), float(state[words.EVIDENCE])
        return Alert("alert_end", t, since, evidence, "the sequence stopped")
