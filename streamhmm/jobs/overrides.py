"""Flags that override what a model's file says: its alert rule and its timing."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamhmm.base.errors import ModelError
from streamhmm.model import HMM, AlertRule

_LOGGER = logging.getLogger("streamhmm")


@dataclass(frozen=True)
class Overrides:
    """What is left as None stays as the model has it."""

    #: A state, several, or "all".
    baseline: str | Sequence[str] | None = None
    false_alarm_every: float | None = None
    no_alerts: bool = False
    #: In seconds.
    every: float | None = None
    hold: float | None = None
    combine: str | None = None

    @property
    def timing(self) -> dict[str, Any]:
        """Those of `every`, `hold` and `combine` that are set."""
        given = {"every": self.every, "hold": self.hold, "combine": self.combine}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def set_a_rule(self) -> bool:
        return bool(self.baseline) or self.false_alarm_every is not None

    def applied_to(self, model: HMM, warn: Callable[[str], object] = _LOGGER.warning) -> HMM:
        changes = self.timing
        rule = None if self.no_alerts else self._rule(model.alert)
        if rule and rule.calibration and model.alert:
            same_states = rule.normal_states(model.states) == model.alert.normal_states(
                model.states
            )
            steps = model.timing._replace(**changes)._replace(hold=model.timing.hold)
            if not same_states or steps != model.timing:
                rule = replace(rule, calibration=None)
                other = "other steps" if same_states else "another baseline"
                warn(
                    f"the alert was calibrated for {other}, so it now goes by the model alone: "
                    "`streamhmm calibrate` sets it again"
                )
        changes |= {} if rule is model.alert else {"alert": rule}
        return model.replace(**changes) if changes else model

    def _rule(self, own: AlertRule | None) -> AlertRule | None:
        if not self.set_a_rule:
            return own
        named = self.baseline if isinstance(self.baseline, str) else tuple(self.baseline or ())
        if not (baseline := named or (own and own.baseline)):
            raise ModelError("the model has no baseline to alert from, so give --baseline too")
        rule = replace(own, baseline=baseline) if own else AlertRule(baseline)
        budget = self.false_alarm_every
        return rule if budget is None else replace(rule, false_alarm_every=budget)
