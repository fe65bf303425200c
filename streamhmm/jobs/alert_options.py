"""Overrides of a model's alert rule."""

from dataclasses import dataclass

from streamhmm.base.errors import ModelError
from streamhmm.model import HMM, AlertRule


@dataclass(frozen=True)
class AlertOptions:
    """What is left as None stays as the model has it."""

    baseline: str | None = None
    false_alarm_every: float | None = None
    no_alerts: bool = False

    @property
    def set_a_rule(self) -> bool:
        return self.baseline is not None or self.false_alarm_every is not None

    def applied_to(self, model: HMM) -> HMM:
        if self.no_alerts:
            return model.replace(alert=None)
        if not self.set_a_rule:
            return model
        baseline, budget = self.baseline, self.false_alarm_every
        if model.alert is not None:
            baseline = model.alert.baseline if baseline is None else baseline
            budget = model.alert.false_alarm_every if budget is None else budget
        if baseline is None or budget is None:
            raise ModelError(
                "the model has no [alert] section, so give both --baseline and --false-alarm-every"
            )
        return model.replace(alert=AlertRule(baseline, budget))
