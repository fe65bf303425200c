"""Which lanes a model's timeline has, and what of each observation is drawn in them."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.model import HMM

Array = NDArray[Any]
Role = Literal["observed", "posterior", "decided", "truth"]

MAX_STATE_ROWS = 8
MAX_SYMBOL_ROWS = 12
MAX_FEATURES = 3
FULL_SHARE = 250  # a probability travels as one byte
NO_SHARE = 255
_LARGEST = float(np.finfo(np.float32).max)


class Lane(NamedTuple):
    """`rows` and `stack` show each label's share; `range` shows the least and greatest value.

    A `range` with labels plots their numbers, because they are too many for a row each.
    """

    role: Role
    title: str
    kind: Literal["rows", "stack", "range"]
    labels: Sequence[str] = ()


class Lanes:
    def __init__(self, model: HMM) -> None:
        self.states = model.states
        self._few_states = model.n_states <= MAX_STATE_ROWS
        self._baseline = model.states.index(model.alert.baseline) if model.alert else 0
        self.alerts = model.alert is not None or model.timing.hold is not None
        emission = model.observed
        if emission.symbolic:
            symbols = [str(symbol) for symbol in emission.alphabet.symbols]
            self.observed = [_categories("observed", "Observations", symbols, MAX_SYMBOL_ROWS)]
        else:
            names = emission.features or [f"Feature {i + 1}" for i in range(emission.width)]
            if emission.width == 1 and not emission.features:
                names = ["Observations"]
            if (hidden := len(names) - MAX_FEATURES) > 0:
                *names, last = names[:MAX_FEATURES]
                names.append(f"{last} ({hidden} more not drawn)")
            self.observed = [Lane("observed", name, "range") for name in names]
        self.posterior = (
            Lane("posterior", "Posterior", "stack", model.states)
            if self._few_states
            else Lane("posterior", "Posterior of the likeliest state", "range")
        )
        self.decided = _categories("decided", "Decisions", model.states, MAX_STATE_ROWS)
        self.truth = _categories("truth", "Truth", model.states, MAX_STATE_ROWS)
        if self._few_states:  # Spare rows, for labels that name no state.
            self.truth = self.truth._replace(labels=[""] * MAX_SYMBOL_ROWS)
        self.belief_width = model.n_states if self._few_states else 1
        #: Equal for models whose streams can be drawn alike.
        self.key = repr((self.states, self.observed, self._baseline, self.alerts))

    def values(self, encoded: Array) -> Array:
        """One column for each lane of observations, NaN where missing."""
        if encoded.ndim == 1:
            missing = len(self.observed[0].labels)
            return np.where(encoded == missing, np.nan, encoded)[:, None]
        return encoded[:, :MAX_FEATURES].clip(-_LARGEST, _LARGEST)

    def beliefs(self, posteriors: Array) -> Array:
        return posteriors if self._few_states else posteriors.max(axis=1, keepdims=True)

    def sparkline(self, beliefs: Array) -> list[int]:
        """Percentages of the `trend`."""
        trend = 1 - beliefs[:, self._baseline] if self._few_states else beliefs[:, 0]
        percentages: list[int] = np.rint(100 * trend).astype(int).tolist()
        return percentages

    @property
    def trend(self) -> str:
        if not self._few_states:
            return "P(likeliest)"
        if len(self.states) == 2:
            return f"P({self.states[1 - self._baseline]})"
        return f"P(not {self.states[self._baseline]})"

    def describe(self, truth_rows: dict[int, str] | None = None) -> dict[str, object]:
        lanes = [
            lane._asdict() | {"labels": () if lane.kind == "range" else lane.labels}
            for lane in self.drawn(labelled=truth_rows is not None)
        ]
        if truth_rows is not None:
            lanes[-1]["labels"] = list(truth_rows.values())
        return {"lanes": lanes, "baseline": self._baseline, "alerts": self.alerts}

    def drawn(self, labelled: bool) -> list[Lane]:
        return [*self.observed, self.posterior, self.decided, *([self.truth] if labelled else [])]


def overview(drawn: Iterable[Lanes]) -> dict[str, object]:
    """What heads a list of streams of these models."""
    models = list(drawn)
    trends = {lanes.trend for lanes in models}
    trend = trends.pop() if len(trends) == 1 else "Posterior"
    return {"trend": trend, "watched": any(lanes.alerts for lanes in models)}


def _categories(role: Role, title: str, labels: Sequence[str], most_rows: int) -> Lane:
    if len(labels) <= most_rows:
        return Lane(role, title, "rows", labels)
    return Lane(role, f"{title}, by number", "range", labels)
