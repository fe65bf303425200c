"""Flags that override what a model's file says: its alert rule and its timing."""

from dataclasses import dataclass
from typing import Any

from streamhmm.base.errors import ModelError
from streamhmm.model import HMM, AlertRule


@dataclass(frozen=True)
class Overrides:
    """What is left as None stays as the model has it."""

    baseline: str | None = None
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
        return self.baseline is not None or self.false_alarm_every is not None

    def applied_to(self, model: HMM) -> HMM:
        changes = self.timing
        if self.no_alerts:
            changes["alert"] = None
        elif self.set_a_rule:
            changes["alert"] = self._rule(model.alert)
        return model.replace(**changes) if changes else model

    def _rule(self, own: AlertRule | None) -> AlertRule:
        baseline, budget = self.baseline, self.false_alarm_every
        if own is not None:
            baseline = own.baseline if baseline is None else baseline
            budget = own.false_alarm_every if budget is None else budget
        if baseline is None or budget is None:
            raise ModelError(
                "the model has no [alert] section, so give both --baseline and --false-alarm-every"
            )
        return AlertRule(baseline, budget)
