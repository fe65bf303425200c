"""Sets a model's alert by how a log of normal running really behaves.

Real readings drift, follow each other and have tails, so a model's densities overrate the evidence
in them. Each feature therefore gets a *band* in each normal state: its mean may stray `_MARGIN`
times as far as its mean over any `_WINDOW` steps did in the log. A feature that is mostly slow
movement is measured from its own recent level. Ratios that come from the model are *tempered*,
raised to a power below 1. Both are widened until the log itself raises no more than chance allows.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError, ObservationError
from streamhmm.decoding import DecoderPool
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels.baseline import LEVEL_STEPS
from streamhmm.learning.corpus import encode_sequences, sequences_for
from streamhmm.model import HMM, AlertRule
from streamhmm.model.alert_rule import ALL_STATES, Band, Calibration

_WINDOW, _MARGIN = 20, 2.0
#: The share of a feature's variance in its means over a window, above which it wanders.
_WANDERING = 0.5
#: A run of one value may be this many times the longest in the log.
_REPEAT_MARGIN = 4
#: A state may read exactly 0 throughout a log. A move by less than this share of the distance
#: between the normal states is still no departure.
_NEGLIGIBLE = 0.05
_LEAST_STEPS = 2 * _WINDOW
_WIDENING, _MOST_ROUNDS = 1.25, 40
_DRAWS = 4096


def calibrate(
    model: HMM, sequences: Any, baseline: Any = None, false_alarm_every: float | None = None
) -> HMM:
    """The model with its alert calibrated on one sequence of normal running, or a list of them.

    `baseline` and `false_alarm_every` default to the model's own, and else to all states and
    100,000. `result.alert.calibration.steps` is the longest stretch that the log can vouch for.
    """
    rule = uncalibrated_rule(model, baseline, false_alarm_every)
    corpus = encode_sequences(sequences_for(sequences, model.observed)[0], model.observed)
    return calibrate_encoded(model.replace(alert=rule), corpus.encoded, corpus.bounds)


def uncalibrated_rule(
    model: HMM, baseline: Any = None, false_alarm_every: float | None = None
) -> AlertRule:
    """What calibration starts from. Every state is normal where nothing names a baseline."""
    own = model.alert or AlertRule(ALL_STATES)
    return dataclasses.replace(
        own,
        baseline=baseline or own.baseline or ALL_STATES,
        false_alarm_every=false_alarm_every or own.false_alarm_every,
        calibration=None,
    )


def calibrate_encoded(model: HMM, encoded: Encoded, bounds: Integers) -> HMM:
    """For a model that has its baseline. Stretches in other states are left out of the log."""
    assert model.alert is not None
    rule, observed = model.alert, model.observed
    normal = rule.normal_states(model.states)
    encoded = encoded if observed.symbolic else np.ascontiguousarray(encoded[:, : observed.width])
    sequences = [encoded[first:last] for first, last in itertools.pairwise(bounds)]
    try:
        paths = [model.inference.best_path(sequence)[0] for sequence in sequences]
    except ObservationError as error:
        raise ModelError(f"cannot calibrate on a log that the model rules out: {error}") from None
    path = np.concatenate([np.empty(0, np.int64), *paths])
    kept = np.isin(path, normal) & ~observed.missing(encoded)
    if (steps := int(kept.sum())) < _LEAST_STEPS:
        raise ModelError(
            f"the log has {steps} observations of normal running, and calibrating the alert "
            f"takes {_LEAST_STEPS} at least"
        )
    bands = _to_scale(list(_bands(model, normal, encoded, path))) if _takes_bands(model) else []
    # Paths through symbols are too unsure to cut by, so such a log must be normal throughout.
    kept |= observed.symbolic
    for round_ in range(_MOST_ROUNDS):
        widening = _WIDENING**round_
        calibration = Calibration(steps, 1 / widening, _widened(bands, widening**0.5))
        calibrated = model.replace(alert=dataclasses.replace(rule, calibration=calibration))
        if _is_quiet(calibrated, encoded[kept], steps):
            break
    return calibrated


def _takes_bands(model: HMM) -> bool:
    """A band's limits hold for the model's own data only if nothing else moves its readings."""
    observed = model.observed
    if observed.symbolic or observed.order or observed.inputs or not observed.generative:
        return False
    return not observed.symbol_columns


def _is_quiet(model: HMM, encoded: Encoded, steps: int) -> bool:
    """Whether the log raises no more alerts than chance allows, and with bands none.

    A short log is tried at a lower budget, which it could otherwise never reach.
    """
    rule = model.alert
    assert rule is not None
    assert rule.calibration is not None
    budget = min(rule.false_alarm_every, 100.0 * steps)
    pool = DecoderPool(model.replace(alert=dataclasses.replace(rule, false_alarm_every=budget)), 0)
    alerts, size = 0, max(1, (1 << 20) // model.n_states)
    for first in range(0, len(encoded), size):
        part = encoded[first : first + size]
        raised = pool.advance(np.full(len(part), pool.slot(0)), part).alerts
        alerts += sum(alert.type == "alert" for alert in raised)
    return alerts <= (0 if rule.calibration.bands else 3 * steps / budget)


def _widened(bands: Sequence[Band], factor: float) -> tuple[Band, ...]:
    return tuple(
        msgspec.structs.replace(band, tolerance=band.tolerance * factor, width=band.width * factor)
        for band in bands
    )


def _to_scale(bands: list[Band]) -> list[Band]:
    def floored(band: Band) -> Band:
        centres = [each.centre for each in bands if each.feature == band.feature]
        least = _NEGLIGIBLE * (max(centres) - min(centres))
        tolerance, width = max(band.tolerance, least), max(band.width, least)
        return msgspec.structs.replace(band, tolerance=tolerance, width=width)

    return list(map(floored, bands))


def _bands(model: HMM, normal: list[int], encoded: Floats, path: Integers) -> Iterator[Band]:
    observed, tame = model.observed, model.observed.tamed(encoded)
    for state in normal:
        rng = np.random.default_rng(0)
        drawn, _ = observed.encode_leniently(observed.sample(np.full(_DRAWS, state), rng))
        for feature, name in enumerate(observed.column_names):
            readings = tame[path == state, feature]
            sizes = _sizes(readings[~np.isnan(readings)], drawn[:, feature])
            is_counted = len(np.unique(drawn[:, feature])) < _DRAWS  # The model itself repeats.
            repeats = None if is_counted else _longest_repeat(encoded[:, feature])
            yield Band(model.states[state], name, *sizes, repeats)


def _sizes(readings: Floats, drawn: Floats) -> tuple[float, float, float, float, bool]:
    """A band's numbers, which also allow for what the model itself draws."""
    readings = readings if len(readings) >= _WINDOW else drawn
    centre = float(readings.mean())
    offsets = readings - centre
    spread = max(
        offsets.std(), np.sqrt(np.nanmean((drawn - centre) ** 2)), 1e-9 * abs(centre), 1e-150
    )
    wanders = bool(_window_means(offsets).var() > _WANDERING * spread**2)
    if wanders:
        offsets = offsets - _levels(offsets)
    tolerance = max(_MARGIN * np.abs(_window_means(offsets)).max(), spread)
    width = max(_MARGIN * _window_means(np.abs(offsets)).max(), _MARGIN * spread)
    return centre, float(spread), float(tolerance), float(width), wanders


def _window_means(values: Floats) -> Floats:
    return np.convolve(values, np.full(_WINDOW, 1 / _WINDOW), "valid")


def _levels(offsets: Floats) -> Floats:
    """What the watch takes for the level before each reading."""
    from scipy.signal import lfilter

    gain, early = 1 / LEVEL_STEPS, offsets[:LEVEL_STEPS]
    means = np.cumsum(early) / np.arange(1, len(early) + 1)
    later, _ = lfilter([gain], [1, gain - 1], offsets[LEVEL_STEPS:], zi=[(1 - gain) * means[-1]])
    return np.concatenate([offsets[:1], means, later])[:-1]


def _longest_repeat(readings: Floats) -> int | None:
    """None for a feature that never moved, which cannot be said to stick."""
    readings = readings[~np.isnan(readings)]
    runs = np.diff(np.flatnonzero(np.diff(readings, prepend=np.nan, append=np.nan)))
    return max(_REPEAT_MARGIN * int(runs.max()), _WINDOW) if len(runs) > 1 else None
