"""What `replay`, `report` and `flink` share: opening the logs for an engine."""

from typing import TYPE_CHECKING, Any

import click

from streamhmm import engine, jobs
from streamhmm.cli.logs import announce_compiling
from streamhmm.cli.options import FILE, Option, capture_topics, load_model
from streamhmm.cli.reading import TERMINAL, open_reader

if TYPE_CHECKING:
    from streamhmm.readers import Reader
    from streamhmm.recording.replay import Replay

RECORDED = "recorded"

logs_argument = click.argument("logs", nargs=-1, metavar="[LOG]...", type=FILE)
no_flush_option = Option("--no-flush", None, "Leave the last decisions pending, as they were.")
afresh_option = Option("--afresh", None, "Ignore a recording's states and changes of model.")


def open_replay(
    model: str, logs: tuple[str, ...], groups: dict[str, Any], afresh: bool
) -> tuple["engine.Engine", "Replay", "Reader"]:
    """`groups` holds the command's groups of options, and `only` if it has that flag."""
    from streamhmm.recording.replay import Replay, recorded_model

    alerting, reading, only = groups["alerting"], groups["reading"], groups.get("only")
    if model == RECORDED:
        announce_compiling()
        hmm = recorded_model(logs[0] if logs else "-", reading["encoding"])
        hmm = jobs.AlertOptions(**alerting).applied_to(hmm)
    else:
        hmm = load_model(model, alerting)
    reader = open_reader(logs, reading, hmm.observed)
    given = {name: value for name, value in groups["decoding"].items() if _was_given(name)}
    given |= reader.options.for_engine | ({} if only is None else {"only": only})
    replay = Replay(
        reader, hmm, given, capture_topics(**groups["topics"]), TERMINAL.warning, afresh
    )
    return engine.Engine(hmm, replay.options), replay, reader


def _was_given(parameter: str) -> bool:
    source = click.get_current_context().get_parameter_source(parameter)
    return source is not click.core.ParameterSource.DEFAULT
