"""When a model raises alerts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from streamhmm.base.durations import DURATION_ADVICE, seconds_in
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, suggestion

#: As a baseline, unless a state has this name: every state is normal.
ALL_STATES = "all"
MAX_BASELINE_STATES = 64
_Number = Annotated[float, msgspec.Meta(ge=-1e150, le=1e150)]
_Size = Annotated[float, msgspec.Meta(gt=0, le=1e150)]


class StayRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Alerts when the decisions stay in `state` for longer than a duration, or so many steps."""

    state: str
    longer_than: str | int

    def __post_init__(self) -> None:
        limit = self.longer_than
        if not ((self.seconds or 0) > 0 or (type(limit) is int and limit > 0)):
            raise ModelError(f"longer_than is {brief(limit)}; count steps, or {DURATION_ADVICE}")

    @property
    def seconds(self) -> float | None:
        """None for a number of steps."""
        return seconds_in(self.longer_than) if isinstance(self.longer_than, str) else None


class Band(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """How one feature behaved in one state of normal running, in its own units."""

    state: str
    feature: str
    centre: _Number
    #: The standard deviation.
    spread: _Size
    #: How far from the centre its mean may lie, and how far a reading may on average.
    tolerance: _Size
    width: _Size
    #: Whether those are measured from its recent level instead.
    wanders: bool = False
    #: How often in a row it may repeat one value. None for any number.
    longest_repeat: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Calibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What `calibrate` learnt from a log of normal running."""

    #: The log's length, which is the longest stretch that it can vouch for.
    steps: Annotated[int, msgspec.Meta(ge=1)]
    #: The power to which the model's likelihood ratios are raised.
    temper: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    bands: tuple[Band, ...] = ()


@dataclass(frozen=True)
class AlertRule:
    """On data from the `baseline`, raise one alert in `false_alarm_every` at the most.

    Give it to a model as `alert`, and its decoders report when a stream stops looking like that
    state, list of states, or "all". `false_alarm_every` counts observations. For symbols, `groups`
    ({name: symbols}) and `ring` (the symbols in a circle) say which may be favoured together.
    `rules` are `StayRule`s, which the engine follows. See docs/alerts.md.
    """

    baseline: str | tuple[str, ...] | None
    false_alarm_every: float = 100_000.0
    rules: tuple[StayRule, ...] = ()
    groups: Mapping[str, Any] | None = None
    ring: tuple[Any, ...] | None = None
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        every: Any = self.false_alarm_every
        if not (isinstance(every, int | float | np.integer | np.floating) and 1 < every <= 1e18):
            raise ModelError(
                f"false_alarm_every is {brief(every)}; give a number of observations "
                "above 1 and up to 1e18, such as 100000"
            )
        baseline: Any = self.baseline
        if isinstance(baseline, Iterable) and not isinstance(baseline, str):
            names = tuple(dict.fromkeys(map(str, baseline)))
            baseline = names if len(names) > 1 else next(iter(names), None)
        elif baseline is not None:
            baseline = str(baseline)
        if baseline is None and not self.rules:
            raise ModelError("an alert needs a baseline or a rule")
        if not all(isinstance(rule, StayRule) for rule in self.rules):
            raise ModelError("each of an alert's rules must be a StayRule(state, longer_than)")
        ring = tuple(self.ring) if self.ring else None
        plain = {
            "baseline": baseline,
            "false_alarm_every": float(every),
            "rules": tuple(self.rules),
        }
        for name, value in (plain | {"ring": ring}).items():
            object.__setattr__(self, name, value)

    def normal_states(self, states: tuple[str, ...]) -> list[int]:
        """The indices of the baseline's states, in order. It raises if any state is unknown."""
        if self.baseline == ALL_STATES and ALL_STATES not in states:
            names = states
        else:
            names = (self.baseline,) if isinstance(self.baseline, str) else self.baseline or ()
        for what, named in (("baseline", names), ("rule", [rule.state for rule in self.rules])):
            if unknown := [name for name in named if name not in states]:
                remedy = suggestion(unknown[0], states)
                raise ModelError(f"the alert's {what} {brief(unknown[0])} is not a state; {remedy}")
        if len(names) > MAX_BASELINE_STATES:
            raise ModelError(f"a baseline has at most {MAX_BASELINE_STATES} states")
        return sorted(map(states.index, names))

    def written(self) -> dict[str, Any]:
        """Its section of a model file."""
        every = self.false_alarm_every
        keys = {
            "baseline": self.baseline,
            "false_alarm_every": int(every) if every.is_integer() else every,
            "ring": self.ring,
            "groups": self.groups,
            "rule": self.rules,
            "calibration": self.calibration,
        }
        section = {key: value for key, value in keys.items() if value}
        return dict(
            msgspec.json.decode(msgspec.json.encode(section, enc_hook=lambda x: x.tolist()))
        )

    @property
    def file_format(self) -> int:
        is_plain = isinstance(self.baseline, str) and len(self.written()) == 2
        return 1 if is_plain and self.baseline != ALL_STATES else 2
