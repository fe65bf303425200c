"""`streamhmm report`."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamhmm.base.errors import StreamHMMError
from streamhmm.cli import options
from streamhmm.cli.destinations import refuse_overwriting
from streamhmm.cli.logs import logger
from streamhmm.cli.options import FILE, Option
from streamhmm.cli.reading import TERMINAL, logs_from
from streamhmm.cli.replaying import logs_argument, open_replay

if TYPE_CHECKING:
    from streamhmm.history.queries import History
    from streamhmm.recording.replay import Item, Replay


@click.command("report")
@click.argument("model")
@logs_argument
@Option(
    "-o --out",
    "FILE",
    "[default: report.html from a terminal, otherwise standard output]",
    type=FILE,
)
@Option("--stream streams", "NAME", "Show only it, in more detail. Repeatable.", multiple=True)
@Option("--from since", "TIME", "Show nothing before it. t=5000 is a position in each epoch.")
@Option("--to until", "TIME", "Show nothing after it.")
@options.topic_options
@options.decoder_options
@options.model_options
@options.labelled_reader_options
def command(model: str, logs: tuple[str, ...], out: str | None, **choices: Any) -> None:
    """Show a log's timelines, alerts and verdicts, as one HTML file that needs nothing else.

    It reads whatever `replay` reads. If a column called `state` or `label`, or --label-column,
    holds the true states, it adds those and the accuracy at each lag.

    \b
        streamhmm report casino rolls.csv -o rolls.html
    """
    from streamhmm.view.document import document

    out = out or ("report.html" if sys.stdout.isatty() else "-")
    refuse_overwriting(out, model, *logs or ["-"])
    if not Path(out).parent.is_dir():
        raise StreamHMMError(f"there is no folder {Path(out).parent}")
    with tempfile.TemporaryDirectory() as folder, _rereadable(logs, Path(folder)) as paths:
        report, rejected = _report(model, paths, Path(folder), **choices)
    first, name = (click.format_filename(path, shorten=True) for path in ((*logs, "-")[0], model))
    more = f" and {len(logs) - 1} more" if len(logs) > 1 else ""
    subject = f"{'standard input' if first == '-' else first}{more}, decoded with {name}"
    with click.open_file(out, "wb") as file:
        file.write(document(report | {"subject": subject}))
    for note in report["notes"]:
        TERMINAL.notice(note)
    if out != "-":
        logger().info("wrote the report", file=out, observations=report["status"]["observations"])
    if rejected:
        sys.exit(1)


def _report(
    model: str,
    paths: Callable[[], tuple[str, ...]],
    folder: Path,
    streams: tuple[str, ...],
    since: str | None,
    until: str | None,
    **groups: Any,
) -> tuple[dict[str, Any], int]:
    """The report's data, and how much input was rejected."""
    from streamhmm.base.times import TimeGrammar
    from streamhmm.cli.driving import drive
    from streamhmm.history.queries import History
    from streamhmm.history.writer import HistoryWriter
    from streamhmm.view.excerpt import Excerpt
    from streamhmm.view.judgement import Judgement
    from streamhmm.view.labels import Labels
    from streamhmm.view.window import Window

    fleet, replay, reader = open_replay(model, paths(), groups, afresh=True)
    grammar = TimeGrammar(reader.options.time_format, reader.options.timezone)
    Window.read(since, until, grammar, timed=True)  # A mistake in it is told before the work.
    route, labels = fleet.configuration.routes[0], Labels()
    judgement = Judgement(route, lambda: logs_from(paths(), groups["reading"], groups["topics"]))
    reader.options = judgement.evaluate(reader.options)
    classify = None if reader.options.label_column is None else labels.classify

    with HistoryWriter(folder / "history", classify) as writer:

        def items() -> Iterator["Item"]:
            paths()
            for item in _ended_at_breaks(replay):
                configuration = fleet.configuration
                yield item
                if fleet.configuration is not configuration:
                    writer.configured(fleet.configuration)

        writer.configured(fleet.configuration)
        rejected = drive(fleet, items(), writer, reader)
    judgement.score(len(fleet.configuration.routes))

    with History(folder / "history") as history:
        status = history.status()
        window = Window.read(since, until, grammar, timed=_has_times(history))
        excerpt = Excerpt(history, streams, window, judgement.verdicts)
        report = excerpt.content()
    for each in excerpt.models.values():
        each["labels"] = labels.described(each["states"], judgement.matches_for(each["states"]))
    rows = status["observations"] + status["rejected"]
    shown = f"Shown {window}. Verdicts, accuracy and counts of rejections are of the whole log."
    return report | {
        "evaluations": judgement.accuracies(rows),
        "notes": [shown] * (not window.is_whole) + excerpt.notes + judgement.notes,
    }, rejected


def _has_times(history: "History") -> bool:
    return any(epoch["first_time"] for epoch in history.epochs(limit=10_000)["items"])


@contextlib.contextmanager
def _rereadable(logs: tuple[str, ...], folder: Path) -> Iterator[Callable[[], tuple[str, ...]]]:
    """Copies what comes through pipes. Call the result for the paths, before each reading."""
    paths, given = list(logs), sys.stdin
    for index, path in enumerate(logs):
        if path != "-" and os.path.exists(path) and not os.path.isfile(path):
            (copy := folder / str(index) / Path(path).name).parent.mkdir()
            with open(path, "rb") as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            paths[index] = str(copy)
    with open(folder / "input", "w+") as copied:
        if "-" in (logs or "-"):
            shutil.copyfileobj(given.buffer, copied.buffer)
            copied.flush()

        def rewound() -> tuple[str, ...]:
            os.lseek(copied.fileno(), 0, os.SEEK_SET)
            return tuple(paths)

        sys.stdin = copied
        try:
            yield rewound
        finally:
            sys.stdin = given


def _ended_at_breaks(replay: "Replay") -> Iterator["Item"]:
    from streamhmm.engine import Batch
    from streamhmm.engine.events import Flush

    for item in replay:
        if not isinstance(item, Batch) or not item.breaks:
            yield item
            continue
        for start, stop in zip([0, *item.breaks], [*item.breaks, None], strict=True):
            yield item.take(range(len(item))[start:stop])
            if stop is not None:
                yield Flush(0.0, None, final=True)
