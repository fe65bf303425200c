"""Runs benchmark modules and prints their rows as a Markdown table."""

import argparse
import importlib
import statistics
from pathlib import Path

from benchmarks.harness import Row

MODULES = [
    "sequences",
    "corners",
    "training",
    "many",
    "families",
    "streaming",
    "command_line",
    "reading",
    "serving",
    "serving_devices",
    "serving_quiet",
    "history",
]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(row: Row) -> str:
    verdict = f"{row.target:.3g}{'' if row.ratio >= row.target else ' (missed)'}"
    costs = f"{figure(row.ours)} | {figure(row.theirs)} | {row.unit}"
    return (
        f"| {row.group} | {row.work} | {row.peer} | {costs} | {figure(row.ratio)} "
        f"| {verdict if row.target else ''} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULES, help=", ".join(MODULES))
    parser.add_argument("--quick", action="store_true", help="fewer and smaller cases")
    parser.add_argument("--chart", type=Path, help="draw the ratios to this PNG file")
    options = parser.parse_args()

    print("| Group | Work | Peer | streamhmm | Peer's | Unit | Times faster | Target |")
    print("|---|---|---|--:|--:|---|--:|--:|")
    rows: list[Row] = []
    for name in options.modules:
        for row in importlib.import_module(f"benchmarks.{name}").rows(options.quick):
            print(line(row), flush=True)
            rows.append(row)
    grid = [row.ratio for row in rows if row.group in ("Whole sequences", "EM pass")]
    if grid:
        mean = statistics.geometric_mean(grid)
        print(f"\nGeometric mean of the {len(grid)} whole-sequence and EM cells: {mean:.2f}")
    if options.chart:
        importlib.import_module("benchmarks.chart").draw(rows, options.chart)


if __name__ == "__main__":
    main()
