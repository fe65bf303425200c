"""One dot for each benchmark row, by group."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from benchmarks.harness import Row


def draw(rows: list[Row], path: Path) -> None:
    rows = [row for row in rows if row.target and not row.peer.startswith("itself")]
    groups = list(dict.fromkeys(row.group for row in rows))
    figure = Figure(figsize=(8, 1.2 + 0.36 * len(groups)), layout="constrained")
    axes = figure.subplots()
    for met, marker, colour, label in (
        (True, "o", "#0072b2", "meets its target"),
        (False, "X", "#d55e00", "misses it"),
    ):
        if chosen := [row for row in rows if (row.ratio >= row.target) == met]:
            places = [row.ratio for row in chosen], [groups.index(row.group) for row in chosen]
            axes.scatter(*places, marker=marker, color=colour, alpha=0.6, label=label, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.set_xlabel("Speed relative to the fastest peer, one dot for each case")
    axes.set_yticks(range(len(groups)), groups)
    axes.invert_yaxis()
    axes.grid(color="#dddddd")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="best", frameon=False)
    figure.savefig(path, dpi=130)
