"""One dot for each benchmark row, by group."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from benchmarks.harness import Row

_PEERS = ("dynamax", "hmmlearn", "librosa", "statsmodels", "NumPy", "pandas", "aiomqtt", "paho")


def draw(rows: list[Row], path: Path) -> None:
    rows = [row for row in rows if row.target and row.peer.startswith(_PEERS)]
    groups = list(dict.fromkeys(row.group for row in rows))
    figure = Figure(figsize=(8, 1.2 + 0.36 * len(groups)), layout="constrained")
    axes = figure.subplots()
    places = [row.ratio for row in rows], [groups.index(row.group) for row in rows]
    axes.scatter(*places, color="#0072b2", alpha=0.6, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.set_xlabel("Speed relative to the fastest peer, one dot for each case")
    axes.set_yticks(range(len(groups)), groups)
    axes.invert_yaxis()
    axes.grid(color="#dddddd")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
