"""Pictures of a decoded sequence and of its residuals. They need matplotlib."""

from statistics import NormalDist
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.learning.diagnosis import autocorrelations, normal_scores
from streamhmm.model import HMM

_MOST_FEATURES = 8
_MOST_NAMED = 12
#: Past this many, points are drawn as pixels, so that a vector file stays small.
_MOST_POINTS = 5_000
_LAGS = 20
_INK = "0.15"


def plot_states(model: HMM, xs: Any) -> Any:
    """A matplotlib figure: each feature over the best path's states, and their probabilities.

    A pandas index is the horizontal axis. Wild readings are marked at the edge. Of many features,
    it shows the first eight.
    """
    observed, encoded = model.observed, _encoded(model, xs)
    path, smoothed = (
        model.inference.viterbi_encoded(encoded)[0],
        model.inference.smooth_encoded(encoded),
    )
    names = _feature_names(model)
    figure, axes = _figure(
        len(names) + 1,
        1,
        (10, 1.2 + 1.8 * len(names)),
        sharex=True,
        height_ratios=[2] * len(names) + [1],
    )
    times, colours = _times(xs, len(path)), _colours(model.n_states)
    rows, wild = encoded.reshape(len(path), -1), observed.wild(encoded)
    many = len(path) > _MOST_POINTS
    for column, (name, (panel,)) in enumerate(zip(names, axes, strict=False)):
        values, kind = rows[:, column].astype(np.float64), observed.column_kinds[column]
        edge = panel.get_xaxis_transform()
        if wild is not None and (outside := wild[:, column]).any():
            heights = np.where(
                values[outside] > (model.range or {})[observed.column_names[column]][1], 0.96, 0.04
            )
            panel.plot(times[outside], heights, "x", color="red", transform=edge, label="wild")
            values[outside] = np.nan
        if isinstance(kind, Alphabet):
            values[values == kind.missing] = np.nan
            panel.plot(times, values, ".", color=_INK, markersize=3, rasterized=many)
            if len(kind) <= _MOST_NAMED:
                panel.set_yticks(range(len(kind)), kind.spellings, parse_math=False)
                panel.set_ylim(-0.5, len(kind) - 0.5)
        else:
            panel.plot(
                times, values, ".-", color=_INK, linewidth=0.7, markersize=1.5, rasterized=many
            )
        ends = np.append(np.flatnonzero(np.diff(path, prepend=-1)), len(path) - 1)
        for state in np.unique(path).tolist():
            shade = {"facecolor": colours[state], "alpha": 0.3, "rasterized": many}
            panel.fill_between(
                times[ends], 0, path[ends] == state, step="post", transform=edge, **shade
            )
        panel.set_ylabel(name, parse_math=False)
    (last,) = axes[-1]
    bands = last.stackplot(
        times, smoothed.T, colors=colours, step="post", alpha=0.8, rasterized=many
    )
    last.set(
        ylabel="probability",
        ylim=(0, 1),
        xlabel="step" if times.dtype.kind == "i" and times[0] == 0 else None,
    )
    last.margins(x=0)
    if len(path) > 1:
        last.set_xlim(times[0], times[-1])
    if model.n_states <= _MOST_NAMED:
        legend = figure.legend(
            bands, model.states, loc="outside upper center", ncols=6, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def plot_residuals(model: HMM, xs: Any) -> Any:
    """A matplotlib figure of each feature's residuals: in order, by quantile, and by lag.

    If the model fits, they lie evenly about zero, along the diagonal, and within the grey band.
    """
    encoded, names = _encoded(model, xs), _feature_names(model)
    scores = normal_scores(model, encoded, np.random.default_rng(0))
    figure, axes = _figure(len(names), 3, (11, 0.6 + 2.4 * len(names)), width_ratios=[2, 1, 1])
    times = _times(xs, len(scores))
    dots = {"color": _INK, "markersize": 2.5, "rasterized": len(scores) > _MOST_POINTS}
    for name, column, (in_order, by_quantile, by_lag) in zip(names, scores.T, axes, strict=False):
        in_order.axhspan(-1.96, 1.96, color="0.9")
        in_order.plot(times, column, ".", **dots)
        in_order.set_ylabel(name, parse_math=False)
        ordered = np.sort(column[~np.isnan(column)])
        expected = list(map(NormalDist().inv_cdf, (np.arange(len(ordered)) + 0.5) / len(ordered)))
        by_quantile.axline((0, 0), slope=1, color="tab:red", linewidth=1)
        by_quantile.plot(expected, ordered, ".", **dots)
        if len(ordered) > 1:
            by_lag.axhspan(*np.array([-1.96, 1.96]) / np.sqrt(len(ordered)), color="0.9")
            by_lag.bar(range(1, _LAGS + 1), autocorrelations(column, _LAGS)[0], 0.5, color=_INK)
    for panel, title in zip(
        axes[0], ("Residuals", "Against a normal", "Autocorrelation"), strict=True
    ):
        panel.set_title(title)
    axes[-1, 1].set_xlabel("normal quantile")
    axes[-1, 2].set_xlabel("lag")
    return figure


def _encoded(model: HMM, xs: Any) -> Any:
    if not isinstance(model, HMM):
        raise ModelError("give an HMM, such as a fit's result.model, and then one sequence")
    if not len(encoded := model.observed.encode(xs)):
        raise ModelError("there are no observations to plot")
    return encoded


def _figure(rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Any, Any]:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ModelError("plots need matplotlib: pip install 'streamhmm[plot]'") from None
    return pyplot.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", **options
    )


def _colours(n: int) -> Any:
    from matplotlib import colormaps

    return colormaps["tab10"](np.arange(n)) if n <= 10 else colormaps["turbo"](np.linspace(0, 1, n))


def _feature_names(model: HMM) -> list[str]:
    observed = model.observed
    unnamed = "symbol" if observed.symbolic else "reading"
    names = observed.column_names if observed.features or observed.width > 1 else (unnamed,)
    return list(names[: min(model.emission.emitted or 1, _MOST_FEATURES)])


def _times(xs: Any, steps: int) -> Any:
    """An index of numbers or times that rises, and otherwise the steps."""
    index: Any = getattr(xs, "index", None)
    if getattr(index, "is_monotonic_increasing", False) and index.dtype.kind in "iufM":
        return np.asarray(index.tz_localize(None) if index.dtype.kind == "M" else index)
    return np.arange(steps)
