"""Between a model's alert rule and the watch kernel: its rows going in, and words coming out."""

import math
import operator
from functools import cached_property
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import listing, shown
from streamhmm.decoding.bands import Bands
from streamhmm.decoding.results import Alert
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.rivals import Rivals, percent
from streamhmm.emissions.symbol_rivals import SymbolRivals, declared_shapes
from streamhmm.kernels import watch, words
from streamhmm.kernels.baseline import MODEL, OWN_LANES, REPEAT, pack_normal
from streamhmm.kernels.calls import Calls, Run
from streamhmm.kernels.densities import LANES
from streamhmm.kernels.rival_densities import fill_rivals
from streamhmm.kernels.rows import take_cells
from streamhmm.model import HMM, AlertRule

# The rest goes to the distortions of the baseline, which see what the model does not describe.
_MODEL_SHARE = 0.3
_ORDER_SHARE = 0.05
#: The most that one reading multiplies any evidence by, so that a spike is no alert.
_MOST_FROM_A_READING = 10.0
#: The evidence that an episode must lose to end, and the power of it that lets another rival go on.
_MOST_HELD, _HANDOVER = 1e5, 0.4
_LARGEST_SHIFT = 300
_OWN_NAMES = ("model", "repeat", "successor", "pattern")
#: With a larger share of repeats, they were mostly of the symbol that raised the alert.
_ONE_SYMBOL = 0.7
#: Symbols are remembered in 16 bits.
_MOST_SYMBOLS_IN_ORDER = 65_534


class Watch:
    def __init__(self, model: HMM, rule: AlertRule) -> None:
        observed, calibration = model.observed, rule.calibration
        self._states, self._observed = model.states, observed
        self._normal = normal = rule.normal_states(model.states)
        is_whole = len(normal) == model.n_states
        self._bands = (
            Bands(model, normal, calibration.bands) if calibration and calibration.bands else None
        )
        self._rivals = [] if self._bands else [_rivals_of(model, rule, state) for state in normal]
        each = [self._bands.keys] * len(normal) if self._bands else [r.keys for r in self._rivals]
        #: How many lanes each state has.
        self._pitch = -(-max(map(len, each)) // 4) * 4
        #: The key of the rival in each lane, or "-" for padding.
        self.names = list(_OWN_NAMES)
        for state, keys in zip(normal, each, strict=True):
            prefix = f"{state}:" * (len(normal) > 1)
            self.names += [prefix + key for key in keys] + ["-"] * (self._pitch - len(keys))
        self.lanes = len(self.names)
        #: How many words it adds to a row of evidence.
        self.row_size = 1 + observed.width if self._bands else 3 * self.lanes

        self.symbols = len(observed.alphabet) if observed.symbolic else 0
        self._temper = calibration.temper if calibration else 1.0
        self._cap = watch.LARGEST_RATIO if observed.symbolic else _MOST_FROM_A_READING
        is_ordered = 0 < self.symbols <= _MOST_SYMBOLS_IN_ORDER
        order_share = _ORDER_SHARE * (is_ordered and self._temper == 1)
        model_share = (not is_whole) * (_MODEL_SHARE if self.names[OWN_LANES:] else 1.0)
        self._share = (1 - model_share - order_share) / len(normal)
        self._shares = np.zeros((len(self._rivals), self._pitch))
        for shares, rivals in zip(self._shares, self._rivals, strict=True):
            shares[: len(rivals.keys)] = rivals.weights * self._share
        self._limits = np.array([self._temper, math.log(self._cap)])
        self.shape = words.WatchShape(
            self.lanes,
            len(normal) * (len(normal) > 1 and not is_whole),
            observed.width * len(normal) if self._bands else 0,
            bool(order_share),
        )
        #: Its fields of the kernels' settings.
        self.settings = {
            "baseline": normal[0],
            "normal_states": len(normal),
            "budget": rule.false_alarm_every,
            "held": (held := min(rule.false_alarm_every, _MOST_HELD)),
            "handover": held**_HANDOVER,
            "model_share": model_share,
            "order_share": order_share / (OWN_LANES - 1),
            "temper": self._temper,
            "cap": self._cap,
        }
        self.normal = None
        if self._bands or len(normal) > 1:
            bands = self._bands.table if self._bands else np.empty(0)
            self.normal = pack_normal(np.array(normal), *_own_chain(model, normal), bands)

    def fill(self, encoded: Encoded, shifts: Floats, table: Floats, start: int) -> None:
        """Writes `row_size` words of each row from `start` on. Observations come with a past."""
        observed, columns = self._observed, table[:, start : start + self.row_size]
        columns[:] = 0.0
        if self._bands:
            columns[:, 1:] = encoded.clip(-watch.LARGEST_RATIO, watch.LARGEST_RATIO)
        for place, rivals in enumerate(self._rivals):
            measured = (np.append(each, np.zeros(self._pitch)) for each in rivals.measure(encoded))
            self._fill_rivals(operator.call, place, table, start, *measured)
        if observed.symbolic:
            columns[:, watch.MAGNIFIED] = np.exp2(np.minimum(-shifts, _LARGEST_SHIFT))
        codes = encoded if observed.symbolic else 0
        columns[:, watch.CODE] = np.where(observed.missing(encoded), -1, codes)

    def bind(self, calls: Calls, row: Floats, table: Floats, start: int) -> None:
        """Adds the calls that `fill` a table of zeros for one ordinary row of numbers."""
        if self._bands:
            calls.add(take_cells, row[0], np.arange(self._observed.width), table[0, start + 1 :])
        for place, rivals in enumerate(self._rivals):
            logs, statistics = np.zeros((2, self._pitch + LANES))
            rivals.bind(calls, row, logs, statistics)
            self._fill_rivals(calls.add, place, table, start, logs, statistics)

    def _fill_rivals(
        self, run: Run, place: int, table: Floats, start: int, *measured: Floats
    ) -> None:
        count, first = len(self._rivals[place].keys), start + OWN_LANES + place * self._pitch
        run(
            fill_rivals,
            *measured,
            count,
            self._shares[place],
            self._limits,
            first,
            self.lanes,
            table,
        )

    def explain(self, crossing: Any, posterior: Floats) -> Alert:
        position, opens, t, since, until, lane, subject, evidence, peak, mean = crossing.item()
        if opens and lane == MODEL:
            others = posterior.copy()
            others[self._normal] = -1.0
            reason = (
                f"the observations look like {self._states[others.argmax()]}, not {self._usual}"
            )
        elif opens:
            reason = self._describe(lane, subject, mean)
        else:
            reason = f"the observations look like {self._usual} again"
            summary = self._describe(lane, subject, mean)
            return Alert("alert_end", t, since, evidence, reason, position, until, summary, peak)
        return Alert("alert", t, since, evidence, reason, position)

    def episode(self, header: Floats, t: int) -> Alert | None:
        """The record that would close a stream's open episode at `t`, if it has one."""
        if not header[words.IN_EPISODE]:
            return None
        places = words.EPISODE_SINCE, words.PEAK_AT, words.SPEAKER, words.SUBJECT
        since, until, lane, subject = (int(header[place]) for place in places)
        summary = self._describe(lane, subject, header.item(words.PEAK_MEAN))
        evidence, peak = header.item(words.EVIDENCE), header.item(words.PEAK_EVIDENCE)
        reason = "the sequence stopped"
        return Alert("alert_end", t, since, evidence, reason, 0, until, summary, peak)

    @cached_property
    def _usual(self) -> str:
        return " or ".join(
            listing([self._states[state] for state in self._normal], 4, str).split(", ")
        )

    def _describe(self, lane: int, subject: int, mean: float) -> str:
        place, own = divmod(lane - OWN_LANES, self._pitch or 1)
        if lane == MODEL or self.names[lane] == "-" or not math.isfinite(mean):
            return f"the observations did not look like {self._usual}"
        if lane == REPEAT:
            repeated = f"{percent(mean)} of the symbols repeated the one before"
            symbol = self._observed.present(np.array([subject], np.int32))[0]
            return f"{shown(symbol)} kept coming up: {repeated}" if mean > _ONE_SYMBOL else repeated
        if lane < OWN_LANES:
            return f"the symbols went in a cycle: {percent(mean)} followed as they had before"
        bands = self._bands
        seen = (
            bands.describe(own, place, mean) if bands else self._rivals[place].describe(own, mean)
        )
        return seen + f" while {self._states[self._normal[place]]}" * (len(self._normal) > 1)


def _rivals_of(model: HMM, rule: AlertRule, state: int) -> Rivals:
    observed = model.observed
    if not (rule.groups or rule.ring):
        return observed.rivals(state)
    shapes = declared_shapes(observed.alphabet, rule.groups, rule.ring)
    return SymbolRivals(observed.table[state], observed.alphabet.spellings, shapes)


def _own_chain(model: HMM, normal: list[int]) -> tuple[Floats, Floats]:
    """The start and the transitions among some states. One that only leaves them may go to any."""
    if model.input_transitions and 1 < len(normal) < model.n_states:
        raise ModelError("with transition inputs, the baseline is one state or all of them")
    places = np.full(model.n_states, -1)
    places[normal] = range(len(normal))
    sources, targets = places[model.edges.sources], places[model.edges.targets]
    rows, within = np.zeros((1 + len(normal), len(normal))), (sources >= 0) & (targets >= 0)
    rows[0] = model.start[normal]
    rows[1 + sources[within], targets[within]] = model.edges.probabilities[within]
    rows[~rows.any(axis=1)] = 1.0
    rows /= rows.sum(axis=1, keepdims=True)
    return rows[0], rows[1:]
