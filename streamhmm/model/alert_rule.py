"""When a model raises alerts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief


@dataclass(frozen=True)
class AlertRule:
    """On data from the `baseline` state, raise one alert in `false_alarm_every` at the most.

    Give it to a model as `alert`, and its decoders report when a stream stops looking like that
    state. `false_alarm_every` counts observations. See docs/alerts.md.
    """

    baseline: str
    false_alarm_every: float = 100_000.0

    def __post_init__(self) -> None:
        every: Any = self.false_alarm_every
        if not (isinstance(every, int | float | np.integer | np.floating) and 1 < every <= 1e18):
            raise ModelError(
                f"false_alarm_every is {brief(every)}; give a number of observations "
                "above 1 and up to 1e18, such as 100000"
            )
        object.__setattr__(self, "baseline", str(self.baseline))
        object.__setattr__(self, "false_alarm_every", float(every))
