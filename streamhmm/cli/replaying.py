"""What `replay`, `report` and `flink` share: opening the logs for a fleet."""

from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import asdict

from streamhmm import jobs, readers
from streamhmm.cli.logs import announce_compiling
from streamhmm.cli.options import FILE, USUAL_OPTIONS, Option, capture_topics
from streamhmm.cli.reading import TERMINAL, open_reader

if TYPE_CHECKING:
    from streamhmm.engine.fleet import Fleet
    from streamhmm.readers import Reader
    from streamhmm.recording.replay import Replay

RECORDED = "recorded"

logs_argument = click.argument("logs", nargs=-1, metavar="[LOG]...", type=FILE)
no_flush_option = Option("--no-flush", None, "Leave the last decisions pending, as they were.")
afresh_option = Option("--afresh", None, "Ignore a recording's states and changes of model.")


def open_replay(
    model: str, logs: tuple[str, ...], groups: dict[str, Any], afresh: bool
) -> tuple["Fleet", "Replay", "Reader"]:
    """`groups` holds the command's groups of options, and `only` if it has that flag."""
    from streamhmm.engine import Options
    from streamhmm.engine.configuration import Configuration
    from streamhmm.engine.fleet import Fleet
    from streamhmm.model.folder import load_models
    from streamhmm.recording.replay import Replay, recorded_configuration

    announce_compiling()
    reading, only = readers.ReadOptions(**groups["reading"]), groups.get("only")
    given = {name: value for name, value in groups["decoding"].items() if _was_given(name)}
    given |= reading.for_engine | ({} if only is None else {"only": only})
    if model == RECORDED:
        chosen = recorded_configuration(logs[0] if logs else "-", reading.encoding)
    else:
        chosen = Configuration.of(load_models(model))
    # These serve any log but a recording, which brings its own.
    chosen = chosen.with_options(**asdict(Options(**USUAL_OPTIONS | given)))
    chosen = chosen.with_models(jobs.Overrides(**groups["overrides"]).applied_to)
    reader = open_reader(logs, groups["reading"], chosen)
    topics = capture_topics(**groups["topics"])
    return Fleet(chosen), Replay(reader, chosen, given, topics, TERMINAL.warning, afresh), reader


def _was_given(parameter: str) -> bool:
    source = click.get_current_context().get_parameter_source(parameter)
    return source is not click.core.ParameterSource.DEFAULT
